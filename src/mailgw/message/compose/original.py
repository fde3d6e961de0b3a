"""What a reply or a forward takes from the message that it follows."""

import re
from collections.abc import Sequence

from mailgw.message.addresses import Address
from mailgw.message.attachments import attachments, decoded
from mailgw.message.body import ENCLOSED_MARK, PGP_START, pieces
from mailgw.message.compose.mime import File
from mailgw.message.compose.recipients import is_own, key
from mailgw.message.headers import Headers
from mailgw.message.html import html_to_text
from mailgw.message.invisible import one_line
from mailgw.message.layout import shown_parts
from mailgw.message.parts import Message

# All that is quoted is shown for approval, so a long history would make every reply wait.
_QUOTED_CHARACTERS = 4000
_QUOTED_LINES = 80
_REPLY = re.compile(r"(?:re|aw|sv|antw|回复|回覆)\s*(?:\[\d+\])?\s*[:：]", re.IGNORECASE)
_FORWARD = re.compile(r"fwd?\s*:", re.IGNORECASE)


def reply_subject(headers: Headers) -> str:
    return _prefixed("Re:", _REPLY, headers)


def forward_subject(headers: Headers) -> str:
    return _prefixed("Fwd:", _FORWARD, headers)


def ancestors(headers: Headers) -> tuple[str, ...]:
    own = headers.message_id
    return (*(one for one in headers.references if one != own), *filter(None, [own]))


def reply_recipients(
    headers: Headers, own: Sequence[str], to_all: bool
) -> tuple[list[Address], list[Address]]:
    """To and Cc. A reply to one's own letter goes on to the people that it went to."""

    def others(*names: str) -> list[Address]:
        people = (person for name in names for person in headers.addresses(name))
        return [one for one in people if "@" in one.address and not is_own(one.address, own)]

    author = _reply_to(headers) or headers.addresses("from")
    to = others("reply-to" if _reply_to(headers) else "from")
    if not others("from") and headers.sender:
        # A web form writes in the owner's name, to the owner, with the visitor in Reply-To.
        to = others("to") or to
    cc = others("to", "cc") if to_all else []
    return (to, cc) if to else (cc or author, [])


def diverts_replies(headers: Headers) -> bool:
    authors = {key(one.address) for one in headers.addresses("from")}
    return any(key(one.address) not in authors for one in _reply_to(headers))


def address_used(headers: Headers, own: Sequence[str]) -> str | None:
    """Which of the owner's addresses the message was from, or for."""
    for name in ("from", "to", "cc", "delivered-to", "x-original-to"):
        for person in headers.addresses(name):
            if matching := [one for one in own if is_own(person.address, [one])]:
                return max(matching, key=lambda one: key(one) == key(person.address))
    return None


def quotation(message: Message) -> tuple[str, str]:
    """The line that introduces the quote, and the quoted text without marks."""
    headers, text = message.headers, _text(message)
    when = f"On {headers.date:%a, %d %b %Y at %H:%M}, " if headers.date else ""
    kept = "\n".join(text[:_QUOTED_CHARACTERS].split("\n")[:_QUOTED_LINES])
    introduction = f"{when}{one_line(str(headers.sender or 'someone'))[:300]} wrote:"
    return introduction, kept if kept == text else f"{kept}\n[...]"


def forwarded_text(message: Message) -> str:
    headers, lines = message.headers, [ENCLOSED_MARK]
    for name in ("From", "Date", "Subject", "To", "Cc"):
        is_list = name in ("From", "To", "Cc")
        value = ", ".join(map(str, headers.addresses(name))) if is_list else headers.get(name)
        if value:
            lines.append(f"{name}: {one_line(value)}")
    return "\n".join([*lines, "", _text(message)])


def forwarded_files(message: Message) -> list[File]:
    """Enclosed mail goes whole, so the files inside it are not attached again."""
    files = attachments(message)
    inner = {part.section for file in files for part in list(file.part.walk())[1:]}
    outer = (file for file in files if file.id not in inner)
    attached = [File(one.name, one.type, decoded(one.part), one.part.charset) for one in outer]
    # The text only notes where PGP's ciphertext stood.
    plain = (one for one in shown_parts(message.root) if one.content_type == "text/plain")
    taken = inner | {file.id for file in files}
    return attached + [
        File("encrypted.asc", "text/plain", data, one.charset)
        for one in plain
        if one.section not in taken and PGP_START.encode() in (data := decoded(one))
    ]


def _reply_to(headers: Headers) -> list[Address]:
    return [one for one in headers.addresses("reply-to") if "@" in one.address]


def _text(message: Message) -> str:
    """As a person sees it, with every link whole."""
    texts = (html_to_text(one.html) if one.html else one.text for one in pieces(message))
    return "\n\n".join(filter(None, texts))


def _prefixed(prefix: str, present: re.Pattern[str], headers: Headers) -> str:
    subject = one_line(headers.subject)[:900]
    return subject if present.match(subject) else f"{prefix} {subject}".strip()
