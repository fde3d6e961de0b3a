"""Turns what the assistant wrote into a letter: new mail, a reply or a forward."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mailgw.accounts.account import Account
from mailgw.message.addresses import Address
from mailgw.message.compose import mime, original
from mailgw.message.compose.fields import require_one_line, text_field
from mailgw.message.compose.markup import self_contained
from mailgw.message.compose.outgoing import Outgoing, new_message_id
from mailgw.message.compose.recipients import (
    MAX_RECIPIENTS,
    checked,
    distinct,
    is_own,
    too_many,
    typed_addresses,
)
from mailgw.message.html import html_to_text
from mailgw.message.parts import Message
from mailgw.model.errors import InvalidInput, LimitExceeded, Refused

MAX_SUBJECT = 2000
MAX_TEXT = 2_000_000

_UNWRITABLE = re.compile(r"[\0\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class Letter:
    """The arguments that `create_draft` and `send_message` share."""

    to: Sequence[str] = ()
    cc: Sequence[str] = ()
    bcc: Sequence[str] = ()
    subject: str = ""
    text: str = ""
    html: str = ""
    attachments: Sequence[str] = ()
    reply_to_ref: str = ""
    reply_all: bool = False
    forward_ref: str = ""
    sender: str = ""
    account: str = ""


@dataclass(frozen=True)
class Composed:
    outgoing: Outgoing
    warnings: tuple[str, ...] = ()
    # The ref of the message that it replies to.
    answers: str = ""


def own_addresses(account: Account) -> tuple[str, ...]:
    return (account.email, *account.aliases)


def usual_sender(account: Account) -> Address:
    return checked(Address(account.display_name, account.email))


def require_own(account: Account, sender: Address) -> None:
    if not is_own(sender.address, own_addresses(account)):
        raise Refused(
            f"Account {account.name} cannot send as {sender.address}. Use one of "
            f"{', '.join(own_addresses(account))}, or have the owner add it to `aliases`."
        )


def compose(
    account: Account, letter: Letter, followed: Message | None, files: Sequence[mime.File]
) -> Composed:
    """`followed` is the message that `reply_to_ref` or `forward_ref` names."""
    _check(letter)
    to, cc, bcc = (typed_addresses(getattr(letter, name), name) for name in ("to", "cc", "bcc"))
    subject, warnings = letter.subject.strip(), []
    if followed and letter.reply_to_ref:
        headers = followed.headers
        subject = subject or original.reply_subject(headers)
        if letter.reply_all or not to:
            first, others = original.reply_recipients(
                headers, own_addresses(account), letter.reply_all
            )
            if len(first + others) > 10 * MAX_RECIPIENTS:
                raise too_many()
            to, cc = [*map(checked, first), *to], [*map(checked, others), *cc]
            if original.diverts_replies(headers):
                warnings.append("The original's Reply-To sends replies elsewhere than its sender.")
    elif followed:
        subject = subject or original.forward_subject(followed.headers)
    markup, stripped = self_contained(letter.html) if letter.html else ("", False)
    if stripped:
        warnings.append("Remote pictures, style sheets or scripts were taken out of the HTML.")
    text, markup = _wording(account, letter, markup, followed)
    sender = _sender(account, letter, followed)
    outgoing = Outgoing(
        sender=sender,
        to=distinct(to),
        cc=distinct(cc, (one.address for one in to)),
        bcc=distinct(bcc, (one.address for one in to + cc)),
        ancestors=original.ancestors(followed.headers) if followed and letter.reply_to_ref else (),
        content=text_field("Subject", subject) + mime.body(text, markup, files),
        message_id=new_message_id(sender),
    )
    if len(outgoing.recipients) > MAX_RECIPIENTS:
        raise too_many()
    return Composed(outgoing, tuple(warnings), letter.reply_to_ref)


def _check(letter: Letter) -> None:
    if len(letter.subject) > MAX_SUBJECT or len(letter.text) + len(letter.html) > MAX_TEXT:
        raise LimitExceeded(
            f"A subject can have {MAX_SUBJECT:,} characters, and text and HTML {MAX_TEXT:,} "
            "together. Shorten it, or attach a file."
        )
    require_one_line(letter.subject, "subject")
    if _UNWRITABLE.search(letter.text + letter.html):
        raise InvalidInput("The text holds a NUL or half a Unicode character. Remove it.")


def _sender(account: Account, letter: Letter, followed: Message | None) -> Address:
    if letter.sender.strip():
        named = typed_addresses([letter.sender], "sender")
        if len(named) != 1:
            raise InvalidInput("`sender` takes one address: the account's own, or an alias.")
        require_own(account, named[0])
        address = named[0].address
    else:
        used = followed and original.address_used(followed.headers, own_addresses(account))
        address = used or account.email
    # The name is always the owner's, so that no letter poses as someone else.
    return checked(Address(account.display_name, address))


def _wording(
    account: Account, letter: Letter, markup: str, followed: Message | None
) -> tuple[str, str]:
    """Text and HTML, each with the signature and the original after it."""
    text = (letter.text or (html_to_text(markup) if markup else "")).rstrip()
    texts, blocks = [text], [markup]
    signature = account.signature.strip().removeprefix("-- \n").removeprefix("--\n")
    if signature and not f"\n{text}".endswith(f"\n{signature}"):
        texts.append(f"-- \n{signature}")  # RFC 3676 section 4.3
        blocks.append(_block("p", texts[-1]))
    if followed and letter.reply_to_ref:
        introduction, quoted = original.quotation(followed)
        marked = (f"> {line}".rstrip() for line in quoted.split("\n"))
        texts.append("\n".join([introduction, *marked]))
        blocks += [_block("p", introduction), _block("blockquote", quoted)]
    elif followed:
        texts.append(original.forwarded_text(followed))
        blocks.append(_block("p", texts[-1]))
    return "\n\n".join(filter(None, texts)), "\n".join(blocks) if markup else ""


def _block(tag: str, text: str) -> str:
    lines = html.escape(text, quote=False).replace("\n", "<br>\n")
    return f"<{tag}>{lines}</{tag}>"
