"""Small builders for raw mail."""

import json
from itertools import count
from pathlib import Path

from mailgw.message.body import render
from mailgw.message.parts import parse

SAMPLES = Path(__file__).parents[1] / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
_boundaries = count()


def part(content_type, body, *fields):
    head = "\r\n".join([f"Content-Type: {content_type}", *fields])
    return f"{head}\r\n\r\n".encode() + (body if isinstance(body, bytes) else body.encode())


def plain(text, *fields):
    return part("text/plain; charset=utf-8", text, *fields)


def html(text):
    return part("text/html; charset=utf-8", text)


def file(name, content_type="application/pdf", *fields):
    disposition = f'Content-Disposition: attachment; filename="{name}"'
    return part(content_type, "AAECAwQF", "Content-Transfer-Encoding: base64", disposition, *fields)


def multipart(subtype, *parts):
    boundary = f"b{next(_boundaries)}x"
    body = b"".join(b"--%s\r\n%s\r\n" % (boundary.encode(), child) for child in parts)
    return part(f"multipart/{subtype}; boundary={boundary}", body + f"--{boundary}--\r\n".encode())


def enclosed(raw, subject="Inner"):
    return part("message/rfc822", f"From: ann@example.com\r\nSubject: {subject}\r\n".encode() + raw)


def text_of(raw):
    return render(parse(raw)).text
