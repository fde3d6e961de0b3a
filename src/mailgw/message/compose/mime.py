"""The MIME body of a letter: seven-bit clean, and the same bytes for the same content."""

import base64
import email.policy
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from email.message import MIMEPart

from mailgw.message.invisible import one_line

_POLICY = email.policy.SMTP.clone(cte_type="7bit")
# RFC 2045 section 2.7
_NOT_7BIT = re.compile(rb"[\0\x80-\xff]|^.{1000}", re.MULTILINE)
_TOKEN = re.compile(r"[\w.:-]{1,40}", re.ASCII)


@dataclass(frozen=True)
class File:
    name: str
    type: str
    data: bytes = field(repr=False)
    charset: str | None = None


def crlf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")


def body(text: str, html: str, files: Sequence[File]) -> bytes:
    """Begins with the body's own headers."""
    entity = _text(text, "plain")
    if html:
        entity = _multipart("alternative", [entity, _text(html, "html")])
    if files:
        entity = _multipart("mixed", [entity, *map(_file, files)])
    return b"MIME-Version: 1.0\r\n" + entity


def _text(text: str, subtype: str) -> bytes:
    part = MIMEPart(_POLICY)
    part.set_content(text, subtype=subtype)
    return part.as_bytes()


def _file(file: File) -> bytes:
    """Only the headers go through the generator, which is slow and rewrites enclosed mail."""
    is_mail = file.type == "message/rfc822" and not _NOT_7BIT.search(file.data)
    # RFC 2046 sections 5.1 and 5.2.1 forbid base64 for these.
    is_composite = file.type.startswith(("message/", "multipart/")) and not is_mail
    name = one_line(file.name).replace("=?", "=_")[-255:] or "attachment"
    charset = {"charset": file.charset} if file.charset and _TOKEN.fullmatch(file.charset) else {}
    kind = "application/octet-stream" if is_composite or len(file.type) > 200 else file.type
    part = MIMEPart(_POLICY)
    part.add_header("Content-Type", kind, **charset)
    part.add_header("Content-Disposition", "attachment", filename=name)
    part["Content-Transfer-Encoding"] = "7bit" if is_mail else "base64"
    headers = b"".join(_POLICY.fold_binary(*header) for header in part.raw_items())
    return headers + b"\r\n" + crlf(file.data if is_mail else base64.encodebytes(file.data))


def _multipart(subtype: str, parts: Sequence[bytes]) -> bytes:
    # No part can hold a hash of itself.
    boundary = b"=_" + hashlib.sha256(b"".join(parts)).hexdigest()[:32].encode()
    heading = b'Content-Type: multipart/%s;\r\n boundary="%s"\r\n' % (subtype.encode(), boundary)
    delimiter = b"\r\n--" + boundary
    return (delimiter + b"\r\n").join([heading, *parts]) + delimiter + b"--\r\n"
