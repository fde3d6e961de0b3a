"""The one encoder of IMAP commands. Whatever is not marked as `Syntax` travels as a string."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mailgw.model.errors import InvalidInput

# RFC 7162 section 4 asks clients to keep a command line under 8,192 octets.
_RANGES_PER_COMMAND = 350
_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
_READING = frozenset(
    {"CAPABILITY", "NOOP", "LOGOUT", "STARTTLS", "LOGIN", "AUTHENTICATE", "ID", "NAMESPACE"}
    | {"LIST", "LSUB", "STATUS", "EXAMINE", "UNSELECT", "IDLE", "FETCH", "SEARCH", "SORT"}
)


class Syntax(str):
    """Protocol text that mailgw itself wrote, sent without quotes."""


@dataclass(frozen=True)
class Literal:
    """A message: the only argument that may hold line breaks."""

    data: bytes


Argument: TypeAlias = "str | bytes | int | Literal | Sequence[Argument]"


class Command:
    def __init__(self, name: str, *arguments: Argument) -> None:
        self.name = name
        self.verb = name.removeprefix("UID ")
        self.arguments = arguments

    def __repr__(self) -> str:
        return f"Command({self.name})"  # The arguments may be a password.

    @property
    def writes(self) -> bool:
        return self.verb not in _READING

    def encode(self, tag: bytes, *, unasked_literal_limit: int) -> list[bytes]:
        """The bytes to send, split wherever the server must first say "go on".

        Literals of up to `unasked_literal_limit` bytes need no such wait (RFC 7888).
        """
        pieces = [bytearray(b"%s %s" % (tag, self.name.encode()))]
        for argument in self.arguments:
            pieces[-1] += b" "
            _add(pieces, argument, unasked_literal_limit)
        pieces[-1] += b"\r\n"
        return [bytes(piece) for piece in pieces]


def _add(pieces: list[bytearray], argument: Argument, unasked_limit: int) -> None:
    if isinstance(argument, int):
        pieces[-1] += b"%d" % argument
    elif isinstance(argument, Literal):
        if len(argument.data) <= unasked_limit:
            pieces[-1] += b"{%d+}\r\n" % len(argument.data)
            pieces[-1] += argument.data
        else:
            pieces[-1] += b"{%d}\r\n" % len(argument.data)
            pieces.append(bytearray(argument.data))
    elif isinstance(argument, str | bytes):
        data = argument.encode() if isinstance(argument, str) else argument
        if _CONTROL.search(data):
            raise InvalidInput(
                "A line break or other control character cannot be sent to a mail server. Remove "
                "it and try again."
            )
        if isinstance(argument, Syntax):
            pieces[-1] += data
        elif data.isascii():
            pieces[-1] += b'"%s"' % data.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
        else:
            _add(pieces, Literal(data), unasked_limit)
    else:
        pieces[-1] += b"("
        for position, item in enumerate(argument):
            pieces[-1] += b" " if position else b""
            _add(pieces, item, unasked_limit)
        pieces[-1] += b")"


def uid_sets(uids: Iterable[int], most_messages: int | None = None) -> Iterator[Syntax]:
    """`uids` as sequence sets, each short enough for one command."""
    ranges: list[list[int]] = []
    count = 0
    for uid in sorted(set(uids)):
        extends = bool(ranges) and ranges[-1][1] == uid - 1
        if count == most_messages or (not extends and len(ranges) == _RANGES_PER_COMMAND):
            yield _sequence_set(ranges)
            ranges, count, extends = [], 0, False
        if extends:
            ranges[-1][1] = uid
        else:
            ranges.append([uid, uid])
        count += 1
    if ranges:
        yield _sequence_set(ranges)


def _sequence_set(ranges: list[list[int]]) -> Syntax:
    return Syntax(",".join(str(low) if low == high else f"{low}:{high}" for low, high in ranges))
