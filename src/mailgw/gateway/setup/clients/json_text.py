"""Setting one value in JSON, with or without comments, and changing no other character."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

# Each alternative ends at the end of the line or text at the latest, so no scan is repeated.
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*+,|,(?=\s*+[}}\]])")
_SEPARATORS = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _Member:
    name: str
    name_at: int
    start: int
    end: int


@dataclass(frozen=True)
class Json:
    comments: bool = False
    trailing_commas: bool = False

    def parse(self, text: str) -> dict[str, Any]:
        bare = _without_comments(text) if self.comments else text
        if self.trailing_commas:
            bare = _without_trailing_commas(bare)
        data = json.loads(bare, parse_constant=_refuse) if bare.strip() else {}
        if not isinstance(data, dict):
            raise ValueError("the top level is not an object")
        return data

    def put(self, text: str, keys: tuple[str, ...], value: object) -> str:
        newline = "\r\n" if "\r\n" in text else "\n"
        bare = _without_comments(text)
        if not bare.strip():
            gap = newline if text and not text.endswith("\n") else ""
            return self.put(f"{text}{gap}{{}}{newline}", keys, value)
        plain = _without_trailing_commas(bare)
        opening = plain.index("{")
        members, closing = _members(plain, opening)
        step = (_indent_at(plain, members[0].name_at) if members else "") or "  "
        for key in keys[:-1]:
            # Of two members with one name, JavaScript keeps the last.
            opening = next(one.start for one in reversed(members) if one.name == key)
            members, closing = _members(plain, opening)

        def written(indent: str) -> str:
            lines = json.dumps(value, indent=step, ensure_ascii=False).split("\n")
            return (newline + indent).join(lines)

        for one in reversed(members):
            if one.name == keys[-1]:
                return text[: one.start] + written(_indent_at(plain, one.name_at)) + text[one.end :]

        outer = _indent_at(plain, opening)
        on_own_line = members and "\n" in plain[opening : members[-1].name_at]
        indent = _indent_at(plain, members[-1].name_at) if on_own_line else outer + step
        last = members[-1].end if members else opening + 1
        had_comma = "," in bare[last:closing]
        # After any comment on the last member's line, so that it stays with that member.
        end = last + len(text[last:closing].rstrip())
        if "\n" in text[end:closing]:
            end = _after(_INDENT, text, end)
        before = "," if members and not had_comma else ""
        after = ("," if had_comma else "") + ("" if "\n" in text[end:closing] else newline + outer)
        added = f"{newline}{indent}{json.dumps(keys[-1])}: {written(indent)}{after}"
        return text[:last] + before + text[last:end] + added + text[end:]


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


def _blanked(pattern: re.Pattern[str], text: str, is_blanked: Callable[[str], bool]) -> str:
    """Spaces take the place of a token, so that every offset and line number still holds."""
    return pattern.sub(lambda found: _spaces(found[0]) if is_blanked(found[0]) else found[0], text)


def _spaces(token: str) -> str:
    return "\n".join(" " * len(line) for line in token.split("\n"))


def _without_comments(text: str) -> str:
    return _blanked(
        _COMMENT,
        text,
        lambda token: token[:2] == "//" or (token[:2] == "/*" and token[2:].endswith("*/")),
    )


def _without_trailing_commas(text: str) -> str:
    return _blanked(_COMMA, text, lambda token: token == ",")


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _indent_at(text: str, position: int) -> str:
    start = text.rfind("\n", 0, position) + 1
    return text[start : _after(_INDENT, text, start)]


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the valid object that opens here, and where it closes."""
    members = []
    position = _after(_SEPARATORS, plain, opening + 1)
    while plain[position] != "}":
        name, name_end = _DECODER.raw_decode(plain, position)
        start = _after(_SEPARATORS, plain, name_end)
        end = _DECODER.raw_decode(plain, start)[1]
        members.append(_Member(name, position, start, end))
        position = _after(_SEPARATORS, plain, end)
    return members, position
