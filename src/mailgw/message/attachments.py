"""The files in a message, including those inside enclosed mail."""

import mimetypes
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from mailgw.message.budget import one_budget
from mailgw.message.layout import MAIL_TYPES, TEXT_TYPES, is_opaque_signed, is_shown, shown_parts
from mailgw.message.outline import structure
from mailgw.message.parts import Message, Part, parse
from mailgw.message.signed import signed_content
from mailgw.message.transfer import undo_transfer_encoding
from mailgw.model.errors import LimitExceeded, NotFound
from mailgw.model.mail import AttachmentInfo

MAX_UNWRAPPING = 4
# Joins the id of a part that servers cannot see into with a section inside it.
INSIDE = "/"

_SIGNATURES = frozenset(
    {"application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature"}
)
_PLUMBING = frozenset({"application/pgp-encrypted", "application/applefile"})


@dataclass(frozen=True, slots=True)
class Attachment:
    id: str  # The IMAP section, and after each INSIDE a section of the mail that it wraps.
    name: str  # As the sender gave it, so not safe as a path.
    type: str
    size: int  # Decoded; estimated where the body was not downloaded.
    inline: bool
    part: Part

    @property
    def info(self) -> AttachmentInfo:
        return AttachmentInfo(self.id, self.name, self.type, self.size)


def attachments(message: Message) -> list[Attachment]:
    return [
        Attachment(
            id=part.section,
            name=part.filename or _made_up_name(part),
            type=part.content_type,
            size=_decoded_size(part),
            inline=part.disposition == "inline" or _is_embedded(part, parent),
            part=part,
        )
        for part, parent in _files(message.root, into_mail=True)
    ]


def reachable_files(message: Message, prefix: str = "") -> list[Attachment]:
    """Also those inside shown mail that is wrapped in a transfer encoding or a signature."""
    return [] if _is_only_text(message.root) else _reachable(message, prefix)


@one_budget
def _reachable(message: Message, prefix: str) -> list[Attachment]:
    files = []
    for file in attachments(message):
        files.append(file := replace(file, id=prefix + file.id) if prefix else file)
        part = file.part
        is_wrapper = part.content_type in MAIL_TYPES or is_opaque_signed(part)
        if is_wrapper and is_shown(part) and part.source is not None:
            files += files_inside(file, decoded(part)) if not part.children else ()
    return files


def files_inside(file: Attachment, content: bytes) -> list[Attachment]:
    """The files of the mail that `content` is, with ids that lead to them."""
    if file.id.count(INSIDE) < MAX_UNWRAPPING:
        with suppress(LimitExceeded):  # Reading its text reports this.
            return reachable_files(parse(unwrapped_mail(file.part, content)), file.id + INSIDE)
    return []


def unwrapped_mail(part: Part, content: bytes) -> bytes:
    return signed_content(content) if is_opaque_signed(part) else content


def attachment_count(bodystructure: object) -> int:
    """What a person would call attachments: no embedded pictures, signatures or bounced mail."""
    try:
        root = structure(bodystructure)
    except LimitExceeded:
        return 0
    return count_files(root)


def count_files(root: Part) -> int:
    """`attachment_count` for a tree that is already parsed."""
    if _is_only_text(root):
        return 0
    return sum(
        not _is_embedded(part, parent)
        and part.content_type not in _SIGNATURES
        and parent not in ("multipart/report", "multipart/encrypted")
        for part, parent in _files(root, into_mail=False)
    )


def decoded(part: Part, body: bytes | None = None) -> bytes:
    """The part's content. Pass `body` where it was fetched separately."""
    body = part.body if body is None else body
    if body is None:
        raise NotFound(f"Part {part.section} was not downloaded. Read the message again.")
    return undo_transfer_encoding(body, part.encoding)


def _is_only_text(root: Part) -> bool:
    """As most mail is, which then needs no search for files."""
    return root.content_type in TEXT_TYPES and not (root.filename or root.disposition)


def _files(root: Part, into_mail: bool) -> Iterator[tuple[Part, str]]:
    """Each file, with the type of the multipart that holds it."""
    shown = {part.section for part in shown_parts(root)}
    pending = [(root, "")]
    while pending:
        part, parent = pending.pop()
        if not part.is_multipart and _is_file(part, parent, part.section in shown):
            yield part, parent
        if part.is_multipart or into_mail:
            pending += ((child, part.content_type) for child in reversed(part.children))


def _is_file(part: Part, parent: str, is_in_text: bool) -> bool:
    if part.content_type in _PLUMBING:
        return False
    if part.filename or part.disposition == "attachment" or part.content_type in MAIL_TYPES:
        return True
    is_other_wording = parent == "multipart/alternative" and part.content_type.startswith("text/")
    return not is_in_text and not is_other_wording


def _is_embedded(part: Part, parent: str) -> bool:
    """A picture that the HTML places by its Content-ID."""
    if not part.content_type.startswith("image/"):
        return parent == "multipart/related" and bool(part.content_id) and not part.disposition
    if parent == "multipart/related":
        return bool(part.content_id) or part.disposition != "attachment"
    # Apple Mail gives attached photos an id too, but logos are small.
    return bool(part.content_id) and part.disposition != "attachment" and part.size < 50_000


def _decoded_size(part: Part) -> int:
    if part.encoding != "base64":
        return len(decoded(part)) if part.source is not None else part.size
    if part.source is None:
        return part.size * 57 // 78  # 57 bytes to a line of 76 characters and its line break.
    return len(decoded(part))


def _made_up_name(part: Part) -> str:
    is_mail = part.content_type in MAIL_TYPES
    extension = ".eml" if is_mail else _known_types().guess_extension(part.content_type)
    return f"part-{part.section}{extension or ''}"


@cache
def _known_types() -> mimetypes.MimeTypes:
    return mimetypes.MimeTypes()  # Python's own table, so that names agree between systems.
