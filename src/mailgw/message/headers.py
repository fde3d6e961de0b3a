"""A message's header block. Encoded words are decoded only when they are asked for."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from mailgw.message.addresses import Address, parse_addresses
from mailgw.message.budget import one_budget
from mailgw.message.charsets import ESCAPE, decode_text
from mailgw.message.dates import written_date
from mailgw.message.invisible import one_line
from mailgw.message.words import decode_words

__all__ = ["Address", "Headers", "header_end"]

# Asked of every message, and so found together in one pass. Any other costs a pass of its own.
_USUAL = frozenset(
    {"from", "to", "cc", "subject", "date", "message-id", "references", "in-reply-to", "list-id"}
    | {"content-type", "content-transfer-encoding", "content-disposition", "content-id"}
    | {"x-pm-internal-id"}
)
_VALUE = rb"[ \t]*+:(.*+(?:\n[ \t].*+)*+)"
_FIELD = re.compile(rb"\n([!-9;-~]++)" + _VALUE)
_USUAL_FIELD = re.compile(rb"\n(%b)" % "|".join(sorted(_USUAL)).encode() + _VALUE)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_CHARSET = re.compile(rb'\ncontent-type:(?:[^\n]|\n[ \t]){0,200}?charset="?([\w-]+)', re.IGNORECASE)
_BRACKETED = re.compile(r"<[^<>]+>")
_BRIDGE_DOMAIN = "@protonmail.internalid>"


def header_end(raw: bytes, start: int, end: int) -> int:
    """Where the body begins: after the first empty line, or at `end` if there is none."""
    if raw.startswith((b"\n", b"\r\n"), start, end):
        return raw.index(b"\n", start) + 1
    blank = _BLANK_LINE.search(raw, start, end)
    return blank.end() if blank else end


class Headers:
    """No property or method raises, whatever the bytes hold."""

    def __init__(self, header: bytes) -> None:
        """For a header that is already cut at its `header_end`."""
        # Begins with a line feed, so that one precedes every field.
        self._block = block = b"\n" + header.removeprefix(b"\xef\xbb\xbf")
        self._usual: dict[str, list[str]] = {}
        for found in _USUAL_FIELD.finditer(block.lower()):
            value = self._text(block[found.start(2) : found.end()])
            self._usual.setdefault(found[1].decode(), []).append(value)

    @classmethod
    @one_budget
    def parse(cls, raw: bytes) -> "Headers":
        """Anything after the first empty line is ignored."""
        return cls(raw[: header_end(raw, 0, len(raw))])

    def get(self, name: str) -> str:
        return decode_words(self.raw(name))

    @one_budget
    def items(self) -> list[tuple[str, str]]:
        return [(name, decode_words(value)) for name, value in self.raw_items()]

    def raw(self, name: str) -> str:
        """The first such field, unfolded, with its encoded words left as they are."""
        values = self._usual.get(name) if name in _USUAL else self._values(name)
        return values[0] if values else ""

    @one_budget
    def raw_items(self) -> list[tuple[str, str]]:
        return [(name.decode(), self._text(value)) for name, value in _FIELD.findall(self._block)]

    def without_charset(self) -> "Headers":
        """As they read where no Content-Type tells the charset of raw 8-bit text."""
        return Headers(_CHARSET.sub(b"\nx:", self._block)[1:]) if self._charset else self

    def addresses(self, name: str) -> list[Address]:
        return parse_addresses(*self._values(name))

    def addresses_as_written(self, name: str, marks: str = ":(") -> str:
        """Empty unless it may have a group's name or a comment, which `addresses` leaves out."""
        value = ", ".join(self._values(name))
        return decode_words(value) if any(map(value.__contains__, marks)) else ""

    @property
    def subject(self) -> str:
        return self.get("subject")

    @property
    def sender(self) -> Address | None:
        senders = self.addresses("from") or self.addresses("sender")
        return senders[0] if senders else None

    @property
    def date(self) -> datetime | None:
        return written_date(self.raw("date"))

    @property
    def message_id(self) -> str:
        found = _message_ids(self.raw("message-id"))
        return found[0] if found else ""

    @property
    def references(self) -> list[str]:
        """The messages that this one follows, oldest first."""
        if "references" not in self._usual and "in-reply-to" not in self._usual:
            return []
        ancestors = _message_ids(" ".join(self._values("references")))
        # Proton Bridge appends the message's own internal id. Any other such id is a real
        # reference, to mail that had no Message-ID.
        if internal_id := self.raw("x-pm-internal-id"):
            ancestors = [item for item in ancestors if item != f"<{internal_id}{_BRIDGE_DOMAIN}"]
        elif ancestors and ancestors[-1].endswith(_BRIDGE_DOMAIN):
            ancestors.pop()
        return list(dict.fromkeys(ancestors + _message_ids(self.raw("in-reply-to"))))

    @property
    def list_id(self) -> str:
        """The identifier alone, without its description or angle brackets (RFC 2919)."""
        value = self.get("list-id")
        return value.rpartition("<")[2].partition(">")[0].strip().lower()

    def _values(self, name: str) -> Sequence[str]:
        name = name.lower()
        if name in _USUAL:
            return self._usual.get(name, ())
        return self._search(name.encode("ascii", "replace"))

    @one_budget
    def _search(self, name: bytes) -> list[str]:
        fields = _FIELD.finditer(self._block)
        return [self._text(found[2]) for found in fields if found[1].lower() == name]

    def _text(self, value: bytes) -> str:
        value = value.translate(None, b"\r\n").strip()
        if value.isascii() and ESCAPE not in value:
            return value.decode()
        return decode_text(value, self._charset)

    @cached_property
    def _charset(self) -> str | None:
        """Raw text that is not UTF-8 (RFC 6532) is most likely in the body's charset."""
        found = _CHARSET.search(self._block, 0, 65536)
        return found[1].decode() if found else None


def _message_ids(value: str) -> list[str]:
    if not value:
        return []
    value = one_line(value)
    found = _BRACKETED.findall(value)
    if not found:  # Some mailers leave the brackets out.
        words = value.replace("<", " ").replace(">", " ").split()
        return [f"<{word}>" for word in words if "@" in word or len(words) == 1]
    return [item.replace(" ", "") for item in found] if " " in value else found
