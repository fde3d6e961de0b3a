"""Numbers packed into a short word that shows when it was mistyped."""

import hashlib
import string
from collections.abc import Sequence

_ALPHABET = string.digits + string.ascii_letters
_BASE = len(_ALPHABET)
_VALUES = {letter: value for value, letter in enumerate(_ALPHABET)}
_CHECK_BITS = 20
_LONGEST = 64


def digest(text: str | bytes, bits: int) -> int:
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return int.from_bytes(hashlib.blake2b(data, digest_size=16).digest()) >> (128 - bits)


def pack(purpose: str, values: Sequence[int], widths: Sequence[int]) -> str:
    number = 0
    for value, width in zip(values, widths, strict=True):
        number = number << width | value
    number = number << _CHECK_BITS | digest(f"{purpose}{number}", _CHECK_BITS)
    letters = []
    while number:
        number, letter = divmod(number, _BASE)
        letters.append(_ALPHABET[letter])
    return "".join(reversed(letters))


def unpack(purpose: str, word: str, widths: Sequence[int]) -> list[int] | None:
    """The packed values, or None unless `pack` made exactly this word for this purpose."""
    if not (0 < len(word) <= _LONGEST and word.isascii() and word.isalnum()):
        return None
    number = 0
    for letter in word:
        number = number * _BASE + _VALUES[letter]
    number, check = divmod(number, 1 << _CHECK_BITS)
    if (
        word[0] == "0"
        or number >> sum(widths)
        or check != digest(f"{purpose}{number}", _CHECK_BITS)
    ):
        return None
    values = []
    for width in reversed(widths):
        values.append(number & ((1 << width) - 1))
        number >>= width
    return values[::-1]
