"""Reading and saving attachments."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.reading.read import listed_files, readable, with_message
from mailgw.mailstore.download import Download, download_section
from mailgw.mailstore.session import Session
from mailgw.message.attachments import INSIDE, Attachment, decoded, files_inside, reachable_files
from mailgw.message.documents.document import Image
from mailgw.message.layout import is_opaque_signed
from mailgw.message.saving import save
from mailgw.message.signed import signed_content
from mailgw.model.errors import LimitExceeded, NotFound
from mailgw.model.mail import AttachmentInfo
from mailgw.model.results import RESULT_CHARACTERS, page_of, shortened, to_json

MAX_ATTACHMENT_BYTES = 150 * 2**20


@dataclass(frozen=True)
class AttachmentText:
    name: str
    kind: str
    note: str
    attachments: Sequence[AttachmentInfo]  # Those of a file that is itself mail.
    text: str
    next_offset: int | None
    next_page: int | None
    images: Sequence[Image]


@dataclass(frozen=True)
class Saved:
    path: str
    size: int


async def read_attachment(
    gateway: Gateway, ref: str, part_id: str, offset: int, page: int
) -> AttachmentText:
    _, file, data = await _download(gateway, ref, part_id)
    signed = signed_content(data) if is_opaque_signed(file.part) else b""
    document = await gateway.shared.documents.read(
        signed or data,
        name=file.name,
        declared_type="message/rfc822" if signed else file.type,
        charset=file.part.charset,
        first_page=page - 1,
    )
    inside = files_inside(file, data) if document.kind == "mail" and not offset else ()
    files = listed_files(one.info for one in inside)
    text, next_offset = page_of(document.text, offset, RESULT_CHARACTERS - len(to_json(files)))
    return AttachmentText(
        name=shortened(file.name, 255),
        kind=document.kind,
        note=document.note,
        attachments=files,
        text=text,
        next_offset=next_offset,
        next_page=None if document.next_page is None else document.next_page + 1,
        images=() if offset else document.images,
    )


async def save_attachment(gateway: Gateway, ref: str, part_id: str) -> Saved:
    opened, file, data = await _download(gateway, ref, part_id)
    path = await asyncio.to_thread(save, opened.account.attachments_dir, file.name, data)
    return Saved(str(path), len(data))


async def _content_of(session: Session, found: Download, file: Attachment) -> bytes:
    if file.size > MAX_ATTACHMENT_BYTES:
        raise LimitExceeded(
            f"The attachment is over {MAX_ATTACHMENT_BYTES >> 20} MB. Open it in a mail app."
        )
    if found.raw is not None or INSIDE in file.id:
        return decoded(file.part)
    return decoded(file.part, await download_section(session, found.hit, file.id))


async def _download(
    gateway: Gateway, ref: str, part_id: str
) -> tuple[OpenAccount, Attachment, bytes]:
    async def use(
        opened: OpenAccount, session: Session, found: Download
    ) -> tuple[OpenAccount, Attachment, bytes]:
        files = reachable_files(readable(found))
        # Mail that is large, or was attached as an ordinary file, is opened only when asked for.
        for wrapper in files:
            inside = wrapper.id + INSIDE
            if part_id.strip().startswith(inside) and not any(
                one.id.startswith(inside) for one in files
            ):
                files += files_inside(wrapper, await _content_of(session, found, wrapper))
        meant = [one for one in files if one.id == part_id.strip()]
        meant = meant or [one for one in files if one.name == part_id]
        if len(meant) != 1:
            ids = shortened(", ".join(one.id for one in files), 300)
            raise NotFound(
                f"This message has no attachment with the id {part_id[:60]!r}. "
                + (f"Use one of these ids: {ids}." if files else "It has none at all.")
            )
        return opened, meant[0], await _content_of(session, found, meant[0])

    return await with_message(gateway, ref, use)
