"""Reading one message."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from mailgw.gateway.finding import find
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.summaries import Heading, heading, person
from mailgw.mailstore.download import Download, download_ref, download_section
from mailgw.mailstore.session import Session
from mailgw.message.body import html_source
from mailgw.message.headers import Headers
from mailgw.message.parts import Message
from mailgw.model.errors import LimitExceeded, NotFound
from mailgw.model.mail import AttachmentInfo, Content, Hit
from mailgw.model.results import RESULT_CHARACTERS, as_many_as_fit, page_of, shortened, to_json

T = TypeVar("T")
View = Literal["text", "html", "headers", "source"]

LATEST = "latest"
_RECIPIENT_CHARACTERS = 2000
_ATTACHMENT_CHARACTERS = 9000


@dataclass(frozen=True, kw_only=True)
class Reading(Heading):
    to: Sequence[str] = ()
    cc: Sequence[str] = ()
    bcc: Sequence[str] = ()
    reply_to: Sequence[str] = ()
    message_id: str = ""
    attachments: Sequence[AttachmentInfo] = ()
    attachments_not_listed: int | None = None
    hidden_text_dropped: bool = False
    encrypted: bool = False
    quotes_trimmed: bool = False
    incomplete: str = ""
    text: str = ""
    next_offset: int | None = None


async def with_message(
    gateway: Gateway, ref: str, use: Callable[[OpenAccount, Session, Download], Awaitable[T]]
) -> T:
    """Downloads the message that `ref` names, and uses it within the same session."""
    opened, parsed = gateway.of_ref(ref)

    async def operation(session: Session) -> T:
        return await use(opened, session, await download_ref(session, parsed))

    return await opened.store.run(operation)


async def parsed_message(gateway: Gateway, ref: str) -> tuple[OpenAccount, Message]:
    async def use(opened: OpenAccount, _: Session, found: Download) -> tuple[OpenAccount, Message]:
        return opened, readable(found)

    return await with_message(gateway, ref, use)


def readable(found: Download) -> Message:
    if found.message is None:
        raise LimitExceeded(found.problem)
    return found.message


async def get_message(gateway: Gateway, ref: str, account: str, view: View, offset: int) -> Reading:
    if ref.strip().lower() == LATEST:
        newest = await find.search_messages(gateway, "", account, "inbox", 1, "", snippets=False)
        if newest.incomplete or not newest.messages:
            raise NotFound(newest.incomplete or "The inbox is empty. Search the other mailboxes.")
        ref = newest.messages[0].ref

    async def use(opened: OpenAccount, session: Session, found: Download) -> Reading:
        content, headers = found.content(), Headers.parse(found.header)
        reply_to = [str(one) for one in headers.addresses("reply-to")]
        result = replace(
            reading(gateway, opened, found.hit, content),
            bcc=_people([str(one) for one in headers.addresses("bcc")]),
            reply_to=_people(reply_to) if reply_to != [found.hit.envelope.sender] else (),
            hidden_text_dropped=content.hidden_text_dropped and view == "text",
        )
        room = max(RESULT_CHARACTERS - len(to_json(result)), 1000)
        if view == "source":
            text, next_offset = await _source_page(session, found, offset, room)
        else:
            text, next_offset = page_of(_view(found, content, view), offset, room)
        return replace(result, text=text, next_offset=next_offset)

    return await with_message(gateway, ref, use)


def reading(gateway: Gateway, opened: OpenAccount, hit: Hit, content: Content) -> Reading:
    """All but the text."""
    common = heading(opened.account, hit, name_account=len(gateway.accounts) > 1, name_mailbox=True)
    files = listed_files(content.attachments)
    return Reading(
        **vars(common),
        to=_people(hit.envelope.to),
        cc=_people(hit.envelope.cc),
        message_id=shortened(hit.envelope.message_id, 500),
        attachments=files,
        attachments_not_listed=len(content.attachments) - len(files) or None,
        hidden_text_dropped=content.hidden_text_dropped,
        encrypted=content.encrypted,
        incomplete=content.problem,
    )


def listed_files(files: Iterable[AttachmentInfo]) -> list[AttachmentInfo]:
    short = (
        replace(file, name=shortened(file.name, 255), type=shortened(file.type, 100))
        for file in files
    )
    return as_many_as_fit(short, _ATTACHMENT_CHARACTERS)


def _people(people: Sequence[str]) -> list[str]:
    shown = as_many_as_fit(map(person, people), _RECIPIENT_CHARACTERS)
    rest = len(people) - len(shown)
    return [*shown, f"and {rest} more, in the headers view"] if rest else shown


def _view(found: Download, content: Content, view: View) -> str:
    if view == "headers":
        return "\n".join(f"{name}: {value}" for name, value in Headers.parse(found.header).items())
    if view == "html":
        html = html_source(readable(found))
        if html is None:
            raise NotFound("This message has no HTML part. Use the text view.")
        return html
    if content.problem and not content.text:
        raise LimitExceeded(content.problem)
    return content.text


async def _source_page(
    session: Session, found: Download, offset: int, room: int
) -> tuple[str, int | None]:
    """Offsets count bytes here, so that a page of a large message costs only that page."""
    wanted = 4 * room + 4
    if found.raw is None:
        data = await download_section(session, found.hit, "", f"<{offset}.{wanted}>")
    else:
        data = found.raw[offset : offset + wanted]
    page, rest = page_of(data.decode(errors="surrogateescape"), 0, room)
    shown = page.encode(errors="surrogateescape")
    return shown.decode(errors="replace"), offset + len(shown) if rest else None
