"""The MIME tree, numbered as IMAP numbers it (RFC 3501 section 6.4.5).

The standard library's parser cannot give a part's original bytes or its place in the mail, and
takes longer than all the rest of reading. This one only finds boundaries and copies nothing.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mailgw.message.budget import one_budget
from mailgw.message.headers import Headers, header_end
from mailgw.message.transfer import UNENCODED
from mailgw.message.words import decode_words, split_parameters
from mailgw.model.errors import LimitExceeded

MAX_DEPTH = 64
MAX_PARTS = 4000

_MEDIA_TYPE = re.compile(r"[\w.+!#$&^-]+/[\w.+!#$&^-]+", re.ASCII)
_ENCODING = re.compile(r"[a-z0-9-]+")
_AFTER_BOUNDARY = re.compile(rb"(--)?[ \t\r]*+(?:\n|\Z)")


class Part(NamedTuple):
    """`BODY[section]` fetches the body. A multipart at the top of a message is its `TEXT`."""

    section: str
    content_type: str
    parameters: Mapping[str, str]
    encoding: str = ""
    disposition: str = ""
    filename: str = ""
    filename_may_be_cut: bool = False  # Only in an outline, until the part's header is filled in.
    content_id: str = ""
    size: int = 0  # In the transfer encoding.
    children: tuple["Part", ...] = ()  # For enclosed mail, its root.
    headers: Headers | None = None  # Of enclosed mail, once downloaded.
    source: bytes | None = None  # Holds the body, from `offset`.
    offset: int = 0

    def __repr__(self) -> str:
        return f"<Part {self.section} {self.content_type}>"  # Never the mail that `source` holds.

    @property
    def body(self) -> bytes | None:
        """Still in its transfer encoding; None where it was not downloaded."""
        return None if self.source is None else self.source[self.offset : self.offset + self.size]

    @property
    def charset(self) -> str | None:
        return self.parameters.get("charset")

    @property
    def is_multipart(self) -> bool:
        return self.content_type.startswith("multipart/")

    def walk(self) -> Iterator["Part"]:
        pending = [self]
        while pending:
            part = pending.pop()
            yield part
            pending += reversed(part.children)


class Message(NamedTuple):
    headers: Headers
    root: Part


@one_budget
def parse(raw: bytes) -> Message:
    """Raises only LimitExceeded."""
    return _Parser(raw).message(0, len(raw), "", 0)


def check_limits(depth: int, count: int) -> None:
    if depth > MAX_DEPTH or count > MAX_PARTS:
        raise LimitExceeded(
            f"This message is past the limit of {MAX_PARTS:,} parts, nested at most {MAX_DEPTH} "
            "deep, so it was not read. Use the headers or source view to look at it."
        )


def top_section(prefix: str, is_multipart: bool) -> str:
    return prefix + ("TEXT" if is_multipart else "1")


def child_section(parent: str, number: int) -> str:
    return f"{parent[:-4]}{number}" if parent.endswith("TEXT") else f"{parent}.{number}"


def media_type(declared: str) -> str:
    """RFC 2045 section 5.2: a type that cannot be read is text/plain."""
    match = _MEDIA_TYPE.match(declared)
    return match[0].lower() if match else "text/plain"


def encoding_name(declared: str) -> str:
    match = _ENCODING.search(declared.lower())
    return match[0] if match else ""


def file_name(disposition: Mapping[str, str], parameters: Mapping[str, str]) -> str:
    # Encoded words are forbidden here (RFC 2047 section 5), and most mailers use them.
    name = disposition.get("filename") or parameters.get("name")
    return decode_words(name) if name else ""


def encloses_mail(content_type: str, encoding: str) -> bool:
    """Whether the part has sections of its own. Servers cannot see into an encoded one."""
    return content_type == "message/rfc822" and encoding in UNENCODED


class _Parser:
    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.count = 0

    def message(self, start: int, end: int, prefix: str, depth: int) -> Message:
        body = header_end(self.raw, start, end)
        headers = Headers(self.raw[start:body])
        is_multipart = headers.raw("content-type").lower().startswith("multipart/")
        section = top_section(prefix, is_multipart)
        return Message(headers, self.part(headers, body, end, section, depth, "text/plain"))

    def part(
        self, headers: Headers, start: int, end: int, section: str, depth: int, default: str
    ) -> Part:
        self.count += 1
        check_limits(depth, self.count)
        declared, parameters = split_parameters(headers.raw("content-type"))
        content_type = media_type(declared or default)
        encoding = encoding_name(headers.raw("content-transfer-encoding"))
        disposition, details = split_parameters(headers.raw("content-disposition"))
        children: list[Part] = []
        enclosed = None
        if content_type.startswith("multipart/"):
            inner = "message/rfc822" if content_type == "multipart/digest" else "text/plain"
            for first, last in self.spans(parameters.get("boundary", ""), start, end):
                body = header_end(self.raw, first, last)
                own = Headers(self.raw[first:body])
                number = child_section(section, len(children) + 1)
                children.append(self.part(own, body, last, number, depth + 1, inner))
        elif encloses_mail(content_type, encoding):
            mail = self.message(start, end, f"{section}.", depth + 1)
            children, enclosed = [mail.root], mail.headers
        return Part(
            section=section,
            content_type=content_type,
            parameters=parameters,
            encoding=encoding,
            disposition=disposition,
            filename=file_name(details, parameters),
            content_id=headers.raw("content-id"),
            size=end - start,
            children=tuple(children),
            headers=enclosed,
            source=self.raw,
            offset=start,
        )

    def spans(self, boundary: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Where each part of a multipart lies (RFC 2046 section 5.1.1)."""
        if not boundary:
            return
        raw, delimiter = self.raw, b"\n--" + boundary.rstrip().encode("utf-8", "replace")
        opened = None
        position = raw.find(delimiter, max(start - 1, 0), end)
        while position >= 0:
            after = position + len(delimiter)
            if line := _AFTER_BOUNDARY.match(raw, after, end):
                if opened is not None:
                    yield opened, max(opened, position - (raw[position - 1] == ord("\r")))
                if line[1]:
                    return
                opened = line.end()
            position = raw.find(delimiter, after, end)
        if opened is not None:
            yield opened, end  # The final boundary is missing.
