"""Reading and saving attachments."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.read import readable, with_message
from mailgw.mailstore.download import Download, download_section
from mailgw.mailstore.session import Session
from mailgw.message.attachments import Attachment, attachments, decoded
from mailgw.message.documents.document import Image
from mailgw.message.saving import save
from mailgw.model.errors import LimitExceeded, NotFound
from mailgw.model.results import page_of, shortened

MAX_ATTACHMENT_BYTES = 150 * 2**20


@dataclass(frozen=True)
class AttachmentText:
    name: str
    kind: str
    note: str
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
    document = await gateway.shared.documents.read(
        data,
        name=file.name,
        declared_type=file.type,
        charset=file.part.charset,
        first_page=page - 1,
    )
    text, next_offset = page_of(document.text, offset)
    return AttachmentText(
        name=shortened(file.name, 255),
        kind=document.kind,
        note=document.note,
        text=text,
        next_offset=next_offset,
        next_page=None if document.next_page is None else document.next_page + 1,
        images=() if offset else document.images,
    )


async def save_attachment(gateway: Gateway, ref: str, part_id: str) -> Saved:
    opened, file, data = await _download(gateway, ref, part_id)
    path = await asyncio.to_thread(save, opened.account.attachments_dir, file.name, data)
    return Saved(str(path), len(data))


async def attachment_bytes(session: Session, found: Download, file: Attachment) -> bytes:
    if file.size > MAX_ATTACHMENT_BYTES:
        raise LimitExceeded(
            f"The attachment is over {MAX_ATTACHMENT_BYTES >> 20} MB. Open it in a mail app."
        )
    if found.raw is not None:
        return decoded(file.part)
    return decoded(file.part, await download_section(session, found.hit, file.id))


async def _download(
    gateway: Gateway, ref: str, part_id: str
) -> tuple[OpenAccount, Attachment, bytes]:
    async def use(
        opened: OpenAccount, session: Session, found: Download
    ) -> tuple[OpenAccount, Attachment, bytes]:
        files = attachments(readable(found))
        meant = [one for one in files if one.id == part_id.strip()]
        meant = meant or [one for one in files if one.name == part_id]
        if len(meant) != 1:
            ids = shortened(", ".join(one.id for one in files), 300)
            raise NotFound(
                f"This message has no attachment with the id {part_id[:60]!r}. "
                + (f"Use one of these ids: {ids}." if files else "It has none at all.")
            )
        return opened, meant[0], await attachment_bytes(session, found, meant[0])

    return await with_message(gateway, ref, use)
