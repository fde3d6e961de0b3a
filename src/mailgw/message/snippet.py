"""A short extract that shows why a message matched a search."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

_ELLIPSIS = "…"


def snippet(text: str, terms: Sequence[str], width: int = 160) -> str:
    """One line of at most `width` characters around the first match, or else from the start."""
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    found = _first_match(text, terms)
    start = max(min(found - width // 4, len(text) - width + 1), 0)
    if start:
        start = text.find(" ", start - 1, found) + 1 or start
    lead = _ELLIPSIS if start else ""
    end = start + width - len(lead)
    if end >= len(text):
        return lead + text[start:]
    space = text.rfind(" ", max(found + 1, end - 20), end)
    return lead + text[start : space if space > 0 else end - 1] + _ELLIPSIS


def _first_match(text: str, terms: Sequence[str]) -> int:
    wanted = ["".join(map(_fold, " ".join(term.split()))) for term in terms]
    pattern = "|".join(re.escape(term) for term in wanted if term)
    if not pattern:
        return 0
    characters = None if text.isascii() else list(map(_fold, text))
    folded = text.lower() if characters is None else "".join(characters)
    # Search matches the start of a word, except on a server and in scripts without spaces.
    match = re.search(rf"(?<!\w)(?:{pattern})", folded) or re.search(pattern, folded)
    if not match:
        return 0
    if characters is None:
        return match.start()
    return bisect_right(list(accumulate(map(len, characters))), match.start())


@lru_cache(maxsize=8192)
def _fold(character: str) -> str:
    letters = unicodedata.normalize("NFKD", character).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
