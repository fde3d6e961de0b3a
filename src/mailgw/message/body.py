"""A message's text as a person would see it in a mail client."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from mailgw.message import layout
from mailgw.message.attachments import MAX_UNWRAPPING, decoded, unwrapped_mail
from mailgw.message.calendar import calendar_to_text
from mailgw.message.charsets import decode_markup, decode_text
from mailgw.message.flowed import unflow, unix_lines
from mailgw.message.headers import Headers
from mailgw.message.html import Anchor, read_html
from mailgw.message.invisible import strip_invisible
from mailgw.message.parts import Message, Part, parse
from mailgw.message.words import decode_words

ENCLOSED_MARK = "---------- Forwarded message ----------"
_RETURNED_MARK = "---------- Returned message ----------"
_ENCRYPTED = "[This message is encrypted. Open it in a mail client that holds the key.]"

_PGP_MESSAGE = re.compile(
    r"^-----BEGIN PGP MESSAGE-----.*?(?:-----END PGP MESSAGE-----|\Z)", re.MULTILINE | re.DOTALL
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


@dataclass(frozen=True, slots=True)
class Body:
    text: str
    hidden_text_dropped: bool = False
    encrypted: bool = False


@dataclass(frozen=True, slots=True)
class Piece:
    """What one part adds to the text."""

    text: str
    hidden_text_dropped: bool = False
    encrypted: bool = False
    html: str | None = None
    anchors: tuple[Anchor, ...] = ()


def render(message: Message) -> Body:
    """Raises only LimitExceeded."""
    found = pieces(message)
    return Body(
        text="\n\n".join(piece.text for piece in found if piece.text),
        hidden_text_dropped=any(piece.hidden_text_dropped for piece in found),
        encrypted=any(piece.encrypted for piece in found),
    )


def html_source(message: Message) -> str | None:
    """The HTML as it was sent, hidden text included; None where there is none."""
    sources = [
        _text(part)
        for part in layout.shown_parts(message.root)
        if part.content_type == "text/html" and part.source is not None
    ]
    return "\n".join(sources) if sources else None


def pieces(message: Message) -> list[Piece]:
    return _root(message.root, 0)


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
    # An invitation is often sent twice: as an alternative, and as a file.
    invitations: set[str] = set()
    return [piece for piece in found if not _is_repeated_invitation(piece, invitations)] + _sealed(
        part.children
    )


def _is_repeated_invitation(piece: Piece, seen: set[str]) -> bool:
    if not isinstance(piece, _Invitation):
        return False
    is_repeated = piece.text in seen
    seen.add(piece.text)
    return is_repeated


class _Invitation(Piece):
    __slots__ = ()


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
        page = read_html(text, shorten_links=True)
        seen, encrypted = _without_ciphertext(page.text)
        return Piece(seen, page.hidden_text_dropped, encrypted, text, page.anchors)
    text, hidden = strip_invisible(unix_lines(text))
    if kind == "text/calendar":
        return _Invitation(calendar_to_text(text), hidden)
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
    if "-----BEGIN PGP MESSAGE-----" not in text:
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
