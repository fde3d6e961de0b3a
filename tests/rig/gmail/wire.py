"""IMAP syntax. Text is Latin-1 throughout, so that one character stands for one byte."""

import asyncio
import bisect
import re

from imapclient import imap_utf7

_LITERAL = re.compile(r"\{(\d+)(\+?)\}$")
_TOKEN = re.compile(r' *(?:([()])|"((?:[^"\\]|\\["\\])*)"|((?:\[[^\]]*\]|[^ ()"{\[])+))')
_LONGEST_EAGER_LITERAL = 4096  # LITERAL-, RFC 7888


class Bad(Exception):
    def __init__(self, text="Could not parse command"):
        super().__init__(f"BAD {text}")


class No(Exception):
    def __init__(self, text):
        super().__init__(f"NO {text} (Failure)")


async def read_line(reader: asyncio.StreamReader) -> str:
    return (await reader.readuntil(b"\n")).decode("latin-1").rstrip("\r\n")


async def read_arguments(line: str, reader: asyncio.StreamReader, send) -> list:
    """Read the command that starts with `line`, as strings in nested lists."""
    pieces, oversized = [], False
    while literal := _LITERAL.search(line):
        size, eager = int(literal[1]), literal[2]
        oversized |= bool(eager) and size > _LONGEST_EAGER_LITERAL
        if not eager:
            send("+ go ahead")
        content = await reader.readexactly(size)
        pieces.append((line[: literal.start()], [content.decode("latin-1")]))
        line = await read_line(reader)
    if oversized:
        raise Bad("[TOOBIG] Non-synchronizing literal too large")
    return _nest([*pieces, (line, [])])


def _nest(pieces: list) -> list:
    stack = [[]]
    for text, literals in pieces:
        position, end = 0, len(text.rstrip(" "))
        if not text.isascii():  # Gmail takes other characters only in a literal.
            raise Bad
        while position < end:
            token = _TOKEN.match(text, position)
            if not token or (token[1] == ")" and len(stack) == 1):
                raise Bad
            position = token.end()
            if token[1] == "(":
                stack[-1].append([])
                stack.append(stack[-1][-1])
            elif token[1] == ")":
                stack.pop()
            else:
                stack[-1].append(token[3] or re.sub(r"\\(.)", r"\1", token[2]))
        stack[-1] += literals
    if len(stack) > 1:
        raise Bad
    return stack[0]


def as_list(argument) -> list:
    return argument if isinstance(argument, list) else [argument]


def string(text: str | None) -> str:
    if text is None:
        return "NIL"
    if text.isascii() and text.isprintable():
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return literal(text)


def literal(text: str) -> str:
    return f"{{{len(text)}}}\r\n{text}"


def decode_name(name: str) -> str:
    return imap_utf7.decode(name.encode("ascii"))


def encode_name(name: str) -> str:
    return imap_utf7.encode(name).decode()


def positions(spec: str, numbers) -> list[int]:
    """Where the members of a sequence set are in ascending `numbers`."""
    found = set()
    for span in spec.split(","):
        if not re.fullmatch(r"(\*|[1-9]\d*)(:(\*|[1-9]\d*))?", span):
            raise Bad
        if numbers:
            ends = [numbers[-1] if end == "*" else int(end) for end in span.split(":")]
            first = bisect.bisect_left(numbers, min(ends))
            found.update(range(first, bisect.bisect_right(numbers, max(ends))))
    return sorted(found)


def sequence_set(numbers) -> str:
    """Join runs, keeping the order: COPYUID pairs its two sets by position."""
    runs = []
    for number in numbers:
        if runs and runs[-1][1] + 1 == number:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(low) if low == high else f"{low}:{high}" for low, high in runs)
