"""Cuts the server's byte stream into responses, and parses their values (RFC 3501 section 9).

IMAPClient's parser takes several times as long as the server does to list a large mailbox, so
it serves only as the oracle in this module's tests.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mailgw.model.errors import ConnectionLost

MAX_LINE_BYTES = 64 * 2**20
MAX_RESPONSE_BYTES = 256 * 2**20

_STATUS_KINDS = frozenset({"OK", "NO", "BAD", "BYE", "PREAUTH"})
_HEAD = re.compile(rb"(\S+) *(?:(\d{1,10}) +)?([A-Za-z-]*) ?")
_TEXT_ONLY = re.compile(rb"\+|\S+ +(?:OK|NO|BAD|BYE|PREAUTH)\b", re.IGNORECASE)
_LITERAL = re.compile(rb"~?\{(\d{1,12})\}$")
_CODE = re.compile(r"\[([^\] ]+) ?([^\]]*)\]")
# A NUL, which IMAP allows nowhere in a line, stands for the next literal.
_TOKEN = re.compile(
    rb'[()\0]|"[^"\\]*+(?:\\.[^"\\]*+)*+"?|(?i:BODY)\[[^\]\[]*+\](?:<\d+>)?|[^ ()"\0]+', re.DOTALL
)
_ESCAPE = re.compile(rb'\\([\\"])')


@dataclass(frozen=True, slots=True)
class Response:
    tag: bytes
    kind: str
    number: int
    data: bytes
    literals: tuple[bytes, ...] = ()

    @property
    def ok(self) -> bool:
        return self.kind == "OK"

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def code(self) -> tuple[str, str]:
        """The bracketed code of a status response, and its argument."""
        found = _CODE.match(self.text) if self.kind in _STATUS_KINDS else None
        return (found[1].upper(), found[2]) if found else ("", "")

    def values(self) -> list[Any]:
        """Nested lists of bytes, numbers and None. Unbalanced lists end with the response."""
        top: list[Any] = []
        current, parents = top, []
        literals = iter(self.literals)
        for token in _TOKEN.findall(self.data):
            first = token[0]
            if first == 34:  # quote
                text = token[1:-1]
                current.append(_ESCAPE.sub(rb"\1", text) if b"\\" in text else text)
            elif first == 40:  # (
                parents.append(current)
                current.append(current := [])
            elif first == 41:  # )
                current = parents.pop() if parents else top
            elif first == 0:
                current.append(next(literals, b""))
            elif token.isdigit() and len(token) <= 20 and (first != 48 or token == b"0"):
                current.append(int(token))
            else:
                current.append(None if token == b"NIL" else token)
        return top


def as_bytes(value: bytes | int | None) -> bytes:
    """An astring as the server spelled it: a mailbox may be called 2024, or NIL."""
    if isinstance(value, bytes):
        return value
    return b"NIL" if value is None else b"%d" % value


class Framer:
    """Takes bytes as they arrive and yields each response once it is whole."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._scanned = 0
        self._lines: list[bytes] = []
        self._literals: list[bytes] = []
        self._awaited: int | None = None
        self._size = 0

    @property
    def is_empty(self) -> bool:
        return not (self._buffer or self._lines)

    def feed(self, data: bytes) -> Iterator[Response]:
        buffer = self._buffer
        buffer += data
        while True:
            if self._awaited is not None:
                if len(buffer) < self._awaited:
                    return
                self._literals.append(bytes(memoryview(buffer)[: self._awaited]))
                del buffer[: self._awaited]
                self._awaited = None
            end = buffer.find(b"\n", self._scanned)
            if end < 0:
                self._scanned = len(buffer)
                if self._scanned > MAX_LINE_BYTES:
                    raise _oversized(MAX_LINE_BYTES)
                return
            line = bytes(buffer[:end]).removesuffix(b"\r")
            del buffer[: end + 1]
            self._scanned = 0
            if line.endswith(b"}") and self._starts_literal(line):
                continue
            if response := self._finish(line):
                yield response

    def _starts_literal(self, line: bytes) -> bool:
        literal = _LITERAL.search(line, max(len(line) - 16, 0))
        # Human-readable text may echo a name that ends in "{5}".
        if not literal or (not self._lines and _TEXT_ONLY.match(line)):
            return False
        self._awaited = int(literal[1])
        self._size += self._awaited + len(line)
        if self._size > MAX_RESPONSE_BYTES:
            raise _oversized(MAX_RESPONSE_BYTES)
        self._lines.append(line[: literal.start()])
        return True

    def _finish(self, line: bytes) -> Response | None:
        literals = tuple(self._literals)
        if literals:
            line = b"\0".join([*self._lines, line])
            self._lines, self._literals, self._size = [], [], 0
        if line.startswith(b"+"):
            return Response(b"+", "", 0, line[2:])
        head = _HEAD.match(line)
        if not head:
            return None
        kind = head[3].decode().upper()
        return Response(head[1], kind, int(head[2] or 0), line[head.end() :], literals)


def _oversized(limit: int) -> ConnectionLost:
    return ConnectionLost(
        f"The mail server sent a reply of over {limit >> 20} MB, which is past the limit. "
        "Open this message in a mail app."
    )
