"""The bytes between the server and a worker. A reply is untrusted: JSON, checked field by field."""

import base64
import json
from typing import BinaryIO

from mailgw.message.documents.document import (
    IMAGES_PER_RESULT,
    Attachment,
    Document,
    Image,
    Unreadable,
)
from mailgw.model.errors import LimitExceeded, MailgwError

_MAX_REMARK = 1000


def request_header(attachment: Attachment) -> bytes:
    return json.dumps(vars(attachment) | {"data": len(attachment.data)}).encode() + b"\n"


def read_request(stream: BinaryIO) -> Attachment | None:
    if not (line := stream.readline()):
        return None
    fields = json.loads(line)
    return Attachment(**fields | {"data": stream.read(fields["data"])})


def encode_reply(outcome: Document | MailgwError) -> bytes:
    reply: dict[str, object]
    if isinstance(outcome, Document):
        images = [[base64.b64encode(i.data).decode(), i.media_type] for i in outcome.images]
        reply = vars(outcome) | {"images": images}
    else:
        reply = {"error": str(outcome), "limit": isinstance(outcome, LimitExceeded)}
    return json.dumps(reply, ensure_ascii=False).encode(errors="replace")


def decode_reply(reply: bytes) -> Document:
    try:
        match json.loads(reply):
            case {"error": str(reason), "limit": bool(limit)}:
                raise (LimitExceeded if limit else Unreadable)(_encodable(reason[:_MAX_REMARK]))
            case {
                "kind": str(kind),
                "text": str(text),
                "images": list(images),
                "next_page": int() | None as next_page,
                "note": str(note),
            } if kind.isalnum() and len(kind) < 20 and len(images) <= IMAGES_PER_RESULT:
                text, note = _encodable(text), _encodable(note[:_MAX_REMARK])
                return Document(kind, text, tuple(map(_image, images)), next_page, note)
    except (ValueError, RecursionError):
        pass
    raise Unreadable("its parser crashed, so the file is probably damaged")


def _image(fields: object) -> Image:
    match fields:
        case [str(data), "image/png" | "image/jpeg" as media_type]:
            return Image(base64.b64decode(data, validate=True), media_type)
    raise ValueError("not an image")


def _encodable(text: str) -> str:
    """JSON can spell a lone surrogate, which would fail whoever writes the text out."""
    return text.encode(errors="replace").decode()
