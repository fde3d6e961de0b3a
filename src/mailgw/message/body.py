"""A message's text as a person would see it in a mail client."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from mailgw.message import layout
from mailgw.message.attachments import MAX_UNWRAPPING, decoded, unwrapped_mail
from mailgw.message.budget import one_budget
from mailgw.message.calendar import calendar_to_text
from mailgw.message.charsets import decode_markup, decode_text
from mailgw.message.flowed import unflow, unix_lines
from mailgw.message.headers import Headers
from mailgw.message.html import Anchor, read_html
from mailgw.message.invisible import strip_invisible
from mailgw.message.parts import Message, Part, parse
from mailgw.message.words import decode_words
from mailgw.model.errors import LimitExceeded

MAX_CALENDARS = 20  # Each may define time zones, which take long to work out.
_TOO_MANY_CALENDARS = (
    f"[Only the first {MAX_CALENDARS} calendar parts are shown. The source view has the rest.]"
)
ENCLOSED_MARK = "---------- Forwarded message ----------"
_RETURNED_MARK = "---------- Returned message ----------"
_ENCRYPTED = "[This message is encrypted. Open it in a mail client that holds the key.]"

PGP_START = "-----BEGIN PGP MESSAGE-----"
_PGP_MESSAGE = re.compile(
    rf"^{PGP_START}.*?(?:-----END PGP MESSAGE-----|\Z)", re.MULTILINE | re.DOTALL
)
_ENRICHED_COMMAND = re.compile(r"<<|<param>[^<]*</param>|</?[A-Za-z0-9-]{1,60}>", re.IGNORECASE)
_REPORT_FIELD = re.compile(r"^([\w-]+):[ \t]*(?:(?:rfc822|utf-8|smtp|dns);)?(.*)", re.M | re.I)
_REPORT_LABELS = {
    "final-recipient": "Recipient",
    "original-recipient": "Addressed to",
    "action": "Delivery",
    "status": "Status",
    "diagnostic-code": "Reason",
    "remote-mta": "Server",
    "will-retry-until": "Retried until",
    "disposition": "Receipt",
    "feedback-type": "Complaint",
}


class Body(NamedTuple):
    text: str
    hidden_text_dropped: bool = False
    encrypted: bool = False
    problem: str = ""


class Piece(NamedTuple):
    """What one part adds to the text."""

    text: str
    hidden_text_dropped: bool = False
    encrypted: bool = False
    html: str | None = None
    anchors: tuple[Anchor, ...] = ()
    is_calendar: bool = False  # The text is still iCalendar data, which is worded last.
    problem: str = ""  # Why the text is only a note that the part was not read.


def render(message: Message) -> Body:
    """Raises only LimitExceeded, and not for a part that leaves others to read."""
    texts, hidden, encrypted, problem = [], False, False, ""
    found = _readable_pieces(message)
    for piece in found:
        problem = problem or piece.problem
        if piece.text:
            texts.append(piece.text)
        hidden |= piece.hidden_text_dropped
        encrypted |= piece.encrypted
    if problem and all(piece.problem or not piece.text for piece in found):
        raise LimitExceeded(problem)
    return Body("\n\n".join(texts), hidden, encrypted, problem)


@one_budget
def html_source(message: Message) -> str | None:
    """The HTML as it was sent, hidden text included; None where there is none."""
    sources = [
        _text(part)
        for part in layout.shown_parts(message.root)
        if part.content_type == "text/html" and part.source is not None
    ]
    return "\n".join(sources) if sources else None


def pieces(message: Message) -> list[Piece]:
    """Every part's, or LimitExceeded."""
    found = _readable_pieces(message)
    if problem := next((piece.problem for piece in found if piece.problem), ""):
        raise LimitExceeded(problem)
    return found


@one_budget
def _readable_pieces(message: Message) -> list[Piece]:
    found = []
    calendars: list[str] = []
    for piece in _root(message.root, 0):
        if piece.is_calendar:
            is_read = len(calendars) < MAX_CALENDARS
            text = calendar_to_text(piece.text) if is_read else _TOO_MANY_CALENDARS
            # An invitation is often sent twice: as an alternative, and as a file.
            is_repeated = text in calendars[: MAX_CALENDARS + 1]
            piece = Piece("" if is_repeated else text, piece.hidden_text_dropped)
            calendars.append(text)
        found.append(piece)
    return found


def _root(part: Part, unwrapped: int) -> list[Piece]:
    return _part(part, unwrapped) if layout.is_shown(part) else _sealed([part])


def _sealed(parts: Iterable[Part]) -> list[Piece]:
    """What to say of S/MIME content that cannot be shown."""
    return [
        Piece("[The text is inside the S/MIME attachment. Use read_attachment.]")
        if layout.is_opaque_signed(part)
        else Piece(_ENCRYPTED, encrypted=True)
        for part in parts
        if part.content_type in layout.SMIME_TYPES or part.filename.lower() == "smime.p7m"
        if not layout.is_shown(part) and part.parameters.get("smime-type") != "certs-only"
    ]


def _part(part: Part, unwrapped: int, parent: str = "") -> list[Piece]:
    kind = part.content_type
    if kind == "multipart/encrypted":
        return [Piece(_ENCRYPTED, encrypted=True)]
    if not part.children:
        if part.source is None:
            return [Piece(f"[Part {part.section} of this message was not downloaded.]")]
        if kind in layout.MAIL_TYPES or kind in layout.SMIME_TYPES:
            return _unwrap(part, unwrapped + 1)
        return [_leaf(part)]
    if not part.is_multipart:
        mark = _RETURNED_MARK if parent == "multipart/report" else ENCLOSED_MARK
        return [_heading(mark, part.headers), *_root(part.children[0], unwrapped)]
    children = layout.shown_children(part)
    if kind == "multipart/alternative":
        return _choose(children, unwrapped)
    found = [piece for child in children for piece in _part(child, unwrapped, kind)]
    return found + _sealed(part.children)


def _choose(alternatives: list[Part], unwrapped: int) -> list[Piece]:
    """The HTML, as a client shows it: a plain part may be a stub, or say something else."""
    invitations = [part for part in alternatives if part.content_type == "text/calendar"]
    wordings = [part for part in alternatives if part.content_type != "text/calendar"]
    wordings.sort(key=lambda part: part.content_type == "text/html" or part.is_multipart)
    chosen: list[Piece] = []
    for part in reversed(wordings):
        chosen = _part(part, unwrapped)
        if any(piece.text or piece.hidden_text_dropped for piece in chosen):
            break
    return chosen + [piece for part in invitations for piece in _part(part, unwrapped)]


def _unwrap(part: Part, unwrapped: int) -> list[Piece]:
    """Mail inside a transfer encoding or a signature, which has no sections on the server."""
    is_signed = part.content_type in layout.SMIME_TYPES
    raw = unwrapped_mail(part, decoded(part))
    if is_signed and not raw and "smime-type" not in part.parameters:
        return [Piece(_ENCRYPTED, encrypted=True)]
    if not raw or unwrapped > MAX_UNWRAPPING:
        return [Piece("[Enclosed content could not be shown. Save the attachment to open it.]")]
    mail = parse(raw)
    found = [] if is_signed else [_heading(ENCLOSED_MARK, mail.headers)]
    return found + _root(mail.root, unwrapped)


def _heading(mark: str, headers: Headers | None) -> Piece:
    lines = [mark]
    if headers is not None:
        for name in ("From", "Date", "Subject", "To", "Cc"):
            is_list = name in ("From", "To", "Cc")
            value = ", ".join(map(str, headers.addresses(name))) if is_list else headers.get(name)
            if value:
                lines.append(f"{name}: {value}")
    return Piece("\n".join(lines))


def _leaf(part: Part) -> Piece:
    kind = part.content_type
    if kind in layout.HEADER_TYPES:
        return _heading(_RETURNED_MARK, Headers.parse(decoded(part).lstrip()))
    text = _text(part)
    if part.filename and ("%PDF-" in text[:16] or "\0" in text[:1024]):
        return Piece("")  # A file that a script declared as text.
    if kind == "text/html":
        try:
            page = read_html(text, shorten_links=True)
        except LimitExceeded as error:
            note = f"[Part {part.section} is past a limit, and was not read.]"
            return Piece(note, problem=str(error))
        seen, encrypted = _without_ciphertext(page.text)
        return Piece(seen, page.hidden_text_dropped, encrypted, text, page.anchors)
    text, hidden = strip_invisible(unix_lines(text))
    if kind == "text/calendar":
        return Piece(text if text.strip() else "", hidden, is_calendar=True)
    if kind in layout.REPORT_TYPES:
        text = _report(text)
    elif kind in ("text/enriched", "text/richtext"):
        text = _ENRICHED_COMMAND.sub(lambda command: "<" if command[0] == "<<" else "", text)
    elif part.is_multipart and f"\n--{part.parameters.get('boundary')}\n" in f"\n{text}":
        text = ""  # Its parts are empty. Had the boundary never appeared, this would be the text.
    elif part.parameters.get("format", "").lower() == "flowed":
        text = unflow(text, delete_space=part.parameters.get("delsp", "").lower() == "yes")
    text, encrypted = _without_ciphertext(text.rstrip().lstrip("\n"))
    return Piece(text, hidden, encrypted)


def _text(part: Part) -> str:
    decode = decode_markup if part.content_type == "text/html" else decode_text
    return decode(decoded(part), part.charset)


def _without_ciphertext(text: str) -> tuple[str, bool]:
    if PGP_START not in text:
        return text, False
    text, count = _PGP_MESSAGE.subn(_ENCRYPTED, text)
    return text, count > 0


def _report(text: str) -> str:
    """The fields of a delivery report (RFC 3464) or receipt (RFC 8098) that concern a person."""
    blocks = [
        "\n".join(
            f"{_REPORT_LABELS[name.lower()]}: {decode_words(value)}"
            for name, value in _REPORT_FIELD.findall(block)
            if name.lower() in _REPORT_LABELS
        )
        for block in re.sub(r"\n[ \t]+", " ", text).split("\n\n")
    ]
    return "\n\n".join(filter(None, blocks)) or text
