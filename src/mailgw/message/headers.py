"""A message's header block. Fields are found and decoded only when they are asked for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache

from mailgw.message.addresses import Address, parse_addresses
from mailgw.message.charsets import decode_text
from mailgw.message.invisible import one_line
from mailgw.message.words import decode_words

__all__ = ["Address", "Headers", "header_end"]

_VALUE = rb"[ \t]*:([^\n]*(?:\n[ \t][^\n]*)*+)"
_AFTER_NAME = re.compile(_VALUE)
_FIELD = re.compile(rb"\n([!-9;-~]+)" + _VALUE)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_CHARSET = re.compile(rb'\ncontent-type:(?:[^\n]|\n[ \t]){0,200}?charset="?([\w-]+)')
_BRACKETED = re.compile(r"<[^<>]+>")
_COLON_IN_ZONE = re.compile(r"(?<=\s[+-]\d\d):(?=\d\d\b)")
_BRIDGE_DOMAIN = "@protonmail.internalid>"


def header_end(raw: bytes, start: int, end: int) -> int:
    """Where the body begins: after the first empty line, or at `end` if there is none."""
    if raw.startswith((b"\n", b"\r\n"), start, end):
        return raw.index(b"\n", start) + 1
    blank = _BLANK_LINE.search(raw, start, end)
    return blank.end() if blank else end


@dataclass(frozen=True, slots=True)
class Headers:
    """No property or method raises, whatever the bytes hold."""

    _block: bytes  # Begins with a line feed, so that one precedes every field.
    _lowered: bytes = field(repr=False, compare=False)

    @classmethod
    def parse(cls, raw: bytes) -> "Headers":
        """Anything after the first empty line is ignored."""
        return cls.of_block(raw[: header_end(raw, 0, len(raw))])

    @classmethod
    def of_block(cls, header: bytes) -> "Headers":
        """For a header that is already cut at its `header_end`."""
        block = b"\n" + header.removeprefix(b"\xef\xbb\xbf")
        return cls(block, block.lower())

    def get(self, name: str) -> str:
        return decode_words(self.raw(name))

    def get_all(self, name: str) -> list[str]:
        return [decode_words(value) for value in self._values(name)]

    def items(self) -> list[tuple[str, str]]:
        return [(name, decode_words(value)) for name, value in self.raw_items()]

    def raw(self, name: str) -> str:
        """The first such field, unfolded, with its encoded words left as they are."""
        return next(self._values(name), "") if _needle(name) in self._lowered else ""

    def raw_items(self) -> list[tuple[str, str]]:
        return [(name.decode(), self._text(value)) for name, value in _FIELD.findall(self._block)]

    def addresses(self, name: str) -> list[Address]:
        return [address for value in self._values(name) for address in parse_addresses(value)]

    @property
    def subject(self) -> str:
        return self.get("subject")

    @property
    def sender(self) -> Address | None:
        return next(iter(self.addresses("from") or self.addresses("sender")), None)

    @property
    def date(self) -> datetime | None:
        value = self.raw("date")
        for parse in (parsedate_to_datetime, datetime.fromisoformat):
            try:
                date = parse(_COLON_IN_ZONE.sub("", value))
                date = date if date.tzinfo else date.replace(tzinfo=UTC)
                date.astimezone(UTC)  # Overflows at the ends of the calendar.
            except (ValueError, OverflowError, IndexError, TypeError):
                continue
            return date
        return None

    @property
    def message_id(self) -> str:
        return next(iter(_message_ids(self.raw("message-id"))), "")

    @property
    def references(self) -> list[str]:
        """The messages that this one follows, oldest first."""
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

    def _values(self, name: str) -> Iterator[str]:
        needle = _needle(name)
        position = self._lowered.find(needle)
        while position >= 0:
            position += len(needle)
            if value := _AFTER_NAME.match(self._block, position):
                yield self._text(value[1])
            position = self._lowered.find(needle, position)

    def _text(self, value: bytes) -> str:
        value = value.translate(None, b"\r\n").strip()
        if value.isascii() and b"\x1b" not in value:
            return value.decode()
        # Raw text that is not UTF-8 (RFC 6532) is most likely in the body's charset.
        charset = _CHARSET.search(self._lowered, 0, 65536)
        return decode_text(value, charset[1].decode() if charset else None)


@lru_cache(maxsize=128)
def _needle(name: str) -> bytes:
    return b"\n" + name.lower().encode("ascii", "replace")


def _message_ids(value: str) -> list[str]:
    value = one_line(value)
    found = _BRACKETED.findall(value)
    if not found:  # Some mailers leave the brackets out.
        words = value.replace("<", " ").replace(">", " ").split()
        found = [f"<{word}>" for word in words if "@" in word or len(words) == 1]
    return [item.replace(" ", "") for item in found]
