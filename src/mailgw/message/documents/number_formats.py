"""A cell's number as its format shows it (ECMA-376 part 1, 18.8.30 and 18.8.31).

What Excel takes from the reader's locale is written one way instead: dates are ISO 8601, the
decimal mark is a point, thousands are not grouped, and a negative number has a minus sign.
"""

import functools
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

BUILT_IN = {
    **dict.fromkeys((1, 3, 5, 6, 37, 38, 41, 42), "0"),
    **dict.fromkeys((2, 4, 7, 8, 39, 40, 43, 44), "0.00"),
    **dict.fromkeys((*range(14, 18), *range(27, 32), 36, *range(50, 59)), "y-m-d"),
    **dict.fromkeys((*range(18, 22), *range(32, 36), 45, 47), "h:mm:ss"),
    9: "0%",
    10: "0.00%",
    22: "y-m-d h:mm",
    46: "[h]:mm:ss",
}

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|.', re.IGNORECASE | re.DOTALL)
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]")
_DIGITS = ("0", "#", "?")
_LAST_DAY = 2_957_000  # Still in the year 9999, from either epoch.
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def show(value: float, code: str, from_1904: bool) -> str:
    tokens, symbols = _section(code, value < 0)
    if code and not tokens:  # Such as ;;; which hides the cell.
        return ""
    plain = f"{value:.15g}"  # Excel keeps 15 significant digits.
    if abs(value) < _LAST_DAY and any(_ELAPSED.fullmatch(symbol) for symbol in symbols):
        return "-" * (value < 0) + _clock(round(abs(value) * 86400))
    if not symbols.isdisjoint("ymdhs"):
        return _moment(value, symbols, from_1904) if 0 <= value < _LAST_DAY else plain
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    if not places or not symbols.isdisjoint("e/") or any(s[:2] in ("[<", "[>") for s in symbols):
        return plain
    first = places[0] - (tokens[places[0] - 1 : places[0]] == ["."])
    pattern = tokens[first : places[-1] + 1]
    before = "".join(map(_literal, tokens[:first]))
    after = "".join(map(_literal, tokens[places[-1] + 1 :]))
    if tokens[places[-1] + 1 : places[-1] + 2] == [","]:  # Shown in thousands or millions.
        return plain
    number = Decimal(plain) * 100 ** tokens.count("%")
    point = pattern.index(".") if "." in pattern else len(pattern)
    whole, fraction = pattern[:point], [t for t in pattern[point:] if t in _DIGITS]
    number = number.quantize(Decimal(1).scaleb(-len(fraction)), context=_ROUNDING)
    digits, _, decimals = f"{number.copy_abs():f}".partition(".")
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    text = _fill(whole, digits.zfill(whole.count("0"))) + (decimals and "." + decimals)
    return ("-" if number < 0 else "") + f"{before}{text}{after}".strip()


@functools.lru_cache(1024)
def _section(code: str, negative: bool) -> tuple[list[str], frozenset[str]]:
    """The tokens of the part of the format that applies, and the same in lower case."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    tokens = sections[0]
    if negative and len(sections) > 1 and sections[1] != ["@"]:
        tokens = [token for token in sections[1] if _literal(token) not in ("-", "(", ")")]
    return tokens, frozenset(token.lower() for token in tokens)


def _literal(token: str) -> str:
    if token.startswith("[$"):  # A currency and its locale: [$€-407].
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*,.":
        return ""
    return token.strip('"').removeprefix("\\")


def _fill(pattern: list[str], digits: str) -> str:
    """Sets digits into a pattern from the right, as in 000-0000."""
    waiting, text = list(digits), ""
    for token in reversed(pattern):
        text = (
            _literal(token) if token not in _DIGITS else waiting.pop() if waiting else ""
        ) + text
    return "".join(waiting) + text


def _moment(value: float, symbols: frozenset[str], from_1904: bool) -> str:
    days, seconds = divmod(round(value * 86400), 86400)
    has_time = not symbols.isdisjoint("hs")
    if has_time and symbols.isdisjoint("yd"):
        return _clock(seconds)
    # The 1900 system counts a 29 February 1900 that never was.
    epoch = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30 + (days < 60))
    date = (epoch + timedelta(days)).date().isoformat()
    return f"{date} {_clock(seconds)}" if has_time else date


def _clock(seconds: int) -> str:
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{text}:{seconds % 60:02}" if seconds % 60 else text
