"""Gathers what a letter needs, from the mailbox and the disk, for drafting and for sending."""

import asyncio
import contextlib
from collections.abc import Iterator

from mailgw.accounts.account import Access
from mailgw.gateway.attachments import attachment_bytes
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.read import readable, with_message
from mailgw.mailstore.download import Download
from mailgw.mailstore.session import Session
from mailgw.message.addresses import parse_addresses
from mailgw.message.compose import files
from mailgw.message.compose.composer import Composed, Letter, compose, own_addresses
from mailgw.message.compose.mime import File
from mailgw.message.compose.original import forwarded_files
from mailgw.message.compose.recipients import is_own
from mailgw.message.parts import Message
from mailgw.model.errors import InvalidInput, MailgwError, NotFound, Refused
from mailgw.state import audit


def account_for(gateway: Gateway, letter: Letter, draft_ref: str = "") -> OpenAccount:
    refs = filter(None, (draft_ref, letter.reply_to_ref, letter.forward_ref))
    named = {gateway.of_ref(ref)[0] for ref in refs}
    if letter.account:
        named.add(gateway.one(letter.account))
    if len(named) > 1:
        # Otherwise one account's mail could leave under another's trusted recipients.
        raise Refused(
            "Mail is answered and forwarded from the account that holds it. Leave out `account`, "
            "and use refs of one account."
        )
    if not named and letter.sender:
        senders = [one.address for one in parse_addresses(letter.sender[:1000])]
        named = {
            one
            for one in gateway.some("")
            if any(is_own(address, own_addresses(one.account)) for address in senders)
        }
    return named.pop() if len(named) == 1 else gateway.one("")


@contextlib.contextmanager
def attempt(gateway: Gateway, opened: OpenAccount, action: str, access: Access) -> Iterator[None]:
    """Requires the access, and logs a failure by its kind alone: its text may quote the letter."""
    try:
        gateway.require(opened, access)
        yield
    except MailgwError as error:
        outcome = "refused" if isinstance(error, Refused | InvalidInput | NotFound) else "failed"
        audit.record(opened.state, action, outcome, reason=type(error).__name__)
        raise


async def write(gateway: Gateway, opened: OpenAccount, letter: Letter) -> Composed:
    if letter.reply_to_ref and letter.forward_ref:
        raise InvalidInput("A letter is a reply or a forward. Give one of the two refs.")
    if letter.reply_all and not letter.reply_to_ref:
        raise InvalidInput("`reply_all` needs `reply_to_ref`, the message to answer.")

    async def take(_: OpenAccount, session: Session, found: Download) -> tuple[Message, list[File]]:
        message = readable(found)
        wanted = forwarded_files(message) if letter.forward_ref else []
        if len(wanted) > files.MAX_FILES or sum(one.size for one in wanted) > files.MAX_BYTES:
            raise files.too_large()
        return message, [
            File(one.name, one.type, await attachment_bytes(session, found, one), one.part.charset)
            for one in wanted
        ]

    ref = letter.reply_to_ref or letter.forward_ref
    followed, attached = await with_message(gateway, ref, take) if ref else (None, [])

    def assemble() -> Composed:
        served = [one.account for one in gateway.accounts]
        everything = attached + files.read_files(opened.account, letter.attachments, served)
        if sum(len(one.data) for one in everything) > files.MAX_BYTES:
            raise files.too_large()
        return compose(opened.account, letter, followed, everything)

    return await asyncio.to_thread(assemble)
