"""Parses Gmail's search syntax. As there, OR binds tighter than the space between terms."""

import re
import time
from datetime import datetime
from typing import cast

from mailgw.model import query as q
from mailgw.model.errors import InvalidInput, LimitExceeded

MAX_QUERY_CHARACTERS = 2000
MAX_QUERY_DEPTH = 20

_TEXT_OPERATORS = ("from", "to", "cc", "subject", "filename", "list")
_OPERATORS = (
    *_TEXT_OPERATORS,
    *("in", "label", "is", "has", "larger", "smaller"),
    *("newer_than", "older_than", "after", "before"),
)
_STATES: dict[str, q.Query] = {
    "read": q.HasFlag(q.SEEN),
    "unread": q.Not(q.HasFlag(q.SEEN)),
    "starred": q.HasFlag(q.FLAGGED),
    "answered": q.HasFlag(q.ANSWERED),
}
_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "m": 30 * 24, "y": 365 * 24}
_CLOSERS = {"(": ")", "{": "}"}
_QUOTES = str.maketrans(dict.fromkeys("“”„", '"'))
_TOKEN = re.compile(
    rf"""(?P<phrase>"[^"]*"?)
      | (?P<mark>[(){{}}] | -(?=[^\s)}}]))
      | (?P<operator>(?i:{"|".join(_OPERATORS)}): | [A-Za-z][A-Za-z0-9_-]*+:(?=[^\s/)}}]))
      | (?P<word>[^\s(){{}}"]+)""",
    re.VERBOSE,
)


def parse_query(text: str) -> q.Query:
    if len(text) > MAX_QUERY_CHARACTERS:
        raise LimitExceeded(
            f"The query is over {MAX_QUERY_CHARACTERS:,} characters. Split it into several."
        )
    if re.search("[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]", text):
        raise InvalidInput("The query holds a control character. Remove it.")
    return _Parser(text.translate(_QUOTES)).sequence("", "", 0)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0

    def sequence(self, operator: str, closer: str, depth: int) -> q.Query:
        terms = []
        while (token := self._peek()) and token[0] not in _CLOSERS.values():
            if not self._accept("AND"):
                terms.append(self._alternatives(operator, depth))
        if (token[0] if token else "") != closer:
            raise InvalidInput(
                "The query's brackets do not match. Close each one, or put the text in quotes."
            )
        if closer and not terms:
            raise InvalidInput("The query has empty brackets. Remove them.")
        self._accept(closer)
        return q.any_of(*terms) if closer == "}" else q.all_of(*terms)

    def _alternatives(self, operator: str, depth: int) -> q.Query:
        terms = [self._term(operator, depth)]
        while self._accept("OR") or self._accept("|"):
            terms.append(self._term(operator, depth))
        return q.any_of(*terms)

    def _term(self, operator: str, depth: int) -> q.Query:
        if depth > MAX_QUERY_DEPTH:
            raise LimitExceeded(f"The query nests deeper than {MAX_QUERY_DEPTH}. Flatten it.")
        token = self._peek()
        if token is None or token[0] in ("OR", "|", *_CLOSERS.values()):
            raise InvalidInput(
                f"`{operator}:` needs a value, as in from:ada or is:unread."
                if operator
                else "OR, NOT and - need a term to apply to, as in: invoice OR receipt."
            )
        self._position = token.end()
        if token[0] in ("-", "NOT"):
            return q.negation(self._term(operator, depth + 1))
        if token[0] in _CLOSERS:
            return self.sequence(operator, _CLOSERS[token[0]], depth + 1)
        if token.lastgroup == "phrase":
            if len(token[0]) < 2 or not token[0].endswith('"'):
                raise InvalidInput("The query has a quote that is never closed. Close it.")
            return _leaf(operator, " ".join(token[0][1:-1].split()), phrase=True)
        if token.lastgroup == "word":
            return _leaf(operator, token[0], phrase=False)
        return self._operation(token, operator, depth)

    def _operation(self, token: re.Match[str], outer: str, depth: int) -> q.Query:
        name = token[0][:-1].lower()
        if outer:
            # Within a value a colon is text, as in subject:Re:hello. A known operator after a
            # space means that the value was forgotten.
            if name in _OPERATORS and self._text[token.start() - 1].isspace():
                raise InvalidInput(f"`{outer}:` needs a value before `{name}:` begins.")
            value = re.compile(r'[^\s(){}"]+').match(self._text, token.start())
            assert value
            self._position = value.end()
            return _leaf(outer, value[0], phrase=False)
        if name not in _OPERATORS:
            raise InvalidInput(
                f"Unknown search operator `{name[:40]}:`. Use {': '.join(_OPERATORS)}: or put the "
                "text in quotes."
            )
        return self._term(name, depth + 1)

    def _peek(self) -> re.Match[str] | None:
        return _TOKEN.search(self._text, self._position)

    def _accept(self, text: str) -> bool:
        token = self._peek()
        if token is None or token[0] != text:
            return False
        self._position = token.end()
        return True


def _leaf(operator: str, value: str, *, phrase: bool) -> q.Query:
    if not value:
        raise InvalidInput("The query has empty quotes. Put text between them, or remove them.")
    lowered = value.lower()
    match operator:
        case "in" | "label":
            return q.Anywhere() if lowered == "anywhere" else q.In(value)
        case "is" if lowered in _STATES:
            return _STATES[lowered]
        case "is":
            raise _bad_value(operator, value, ", ".join(_STATES))
        case "has" if lowered in ("attachment", "attachments"):
            return q.HasAttachment()
        case "has":
            raise _bad_value(operator, value, "attachment")
        case "larger":
            return q.Larger(_size(operator, lowered))
        case "smaller":
            size = _size(operator, lowered)
            return q.Not(q.Larger(size - 1)) if size else q.NOTHING
        case "after" | "newer_than":
            return q.Since(_moment(operator, lowered))
        case "before" | "older_than":
            return q.Not(q.Since(_moment(operator, lowered)))
    # A star, as in invoic* or *@example.com, asks for what a word does anyway.
    text = value if phrase else value.strip("*") or value
    return q.Text(cast(q.Field, operator or "any"), text, phrase)


def _size(operator: str, value: str) -> int:
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([kmg]?)b?", value)
    if not found:
        raise _bad_value(operator, value, "a size such as 500K or 10M")
    size = int(float(found[1]) * 1024 ** " kmg".index(found[2] or " "))
    # IMAP's sizes are 32 bits, and signed on some servers. SMALLER needs one more.
    return min(size, 2**31 - 2)


def _moment(operator: str, value: str) -> int:
    if operator.endswith("_than"):
        found = re.fullmatch(r"([0-9]{1,6})([hdwmy])", value)
        if not found:
            raise _bad_value(operator, value, "a number and h, d, w, m or y, such as 7d")
        return max(int(time.time()) - int(found[1]) * _HOURS[found[2]] * 3600, 0)
    if re.fullmatch(r"[0-9]{9,10}", value):
        return int(value)
    try:
        if day := re.fullmatch(r"([0-9]{4})[/.-]([0-9]{1,2})[/.-]([0-9]{1,2})", value):
            moment = datetime(int(day[1]), int(day[2]), int(day[3]))
        else:
            moment = datetime.fromisoformat(value.upper())
        return 0 if moment.year < 1971 else min(int(moment.timestamp()), 2**33)
    except (ValueError, OverflowError, OSError):
        raise _bad_value(operator, value, "a date with the year first, as 2025-03-31") from None


def _bad_value(operator: str, value: str, expected: str) -> InvalidInput:
    return InvalidInput(f"`{operator}:` does not take {value[:40]!r}. Use {expected}.")
