"""Gathers what a letter needs, from the mailbox and the disk, for drafting and for sending."""

import asyncio
import contextlib
from collections.abc import Iterator
from functools import partial

from mailgw.accounts.account import Access
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.reading.read import readable
from mailgw.mailstore.download import download_ref
from mailgw.mailstore.drafts import download_whole
from mailgw.message.addresses import parse_addresses
from mailgw.message.compose import files
from mailgw.message.compose.composer import Composed, Letter, compose, own_addresses
from mailgw.message.compose.original import forwarded_files
from mailgw.message.compose.recipients import is_own
from mailgw.model.errors import InvalidInput, MailgwError, NotFound, Refused
from mailgw.model.ref import Ref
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

    followed = None
    if ref := letter.reply_to_ref or letter.forward_ref:
        download = download_whole if letter.forward_ref else download_ref
        followed = readable(await opened.store.run(partial(download, ref=Ref.parse(ref))))

    def assemble() -> Composed:
        served = [one.account for one in gateway.accounts]
        attached = forwarded_files(followed) if followed and letter.forward_ref else []
        attached += files.read_files(opened.account, letter.attachments, served)
        if sum(len(one.data) for one in attached) > files.MAX_BYTES:
            raise files.too_large()
        return compose(opened.account, letter, followed, attached)

    return await asyncio.to_thread(assemble)
