"""Bytes to text, for mail whose charset label may be missing or wrong."""

import codecs
import re
from contextlib import suppress
from functools import cache, lru_cache

import webencodings

from mailgw.message.budget import spent

# Mailers write the standard's name over the vendor's larger set. The WHATWG Encoding Standard
# decodes them so, but Python's codecs of these names are the narrow ones.
_SUPERSETS = {
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc-kr": "cp949",
    "iso-2022-jp": "iso2022_jp_ext",
}
# These are no supersets, so they are tried only on bytes that the label has no character for.
_WINDOWS_TWINS = {
    "iso8859-2": "cp1250",
    "iso8859-7": "cp1253",
    "iso8859-8": "cp1255",
    "iso8859-13": "cp1257",
    "iso8859-15": "cp1252",
    "big5hkscs": "cp950",
}
_C1_CONTROL = re.compile(rb"[\x80-\x9f]")
# Written by mailers that never looked at the text, so they say nothing about 8-bit bytes.
_EMPTY_LABELS = {"", "us-ascii", "ascii", "ansi_x3.4-1968"}
# Used in mail, but kept off the web, or spelt as only mailers do.
_MAIL_LABELS = {
    "utf-7": "utf-7",
    "unicode-1-1-utf-7": "utf-7",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
    "utf-32": "utf-32",
    "cp850": "cp850",
    "ibm850": "cp850",
    "cp932": "cp932",
    "cp936": "gb18030",
    "cp949": "cp949",
    "cp950": "cp950",
}
# The commonest in mail first: short texts fit many equally well.
_MAIL_CHARSETS = [
    *("cp1252", "cp1250", "cp1251", "koi8_r", "cp932", "euc_jp", "gb18030", "cp949", "big5"),
    *("iso8859_2", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874"),
    *("utf_16_le", "utf_16_be"),
]
# A page whose label can be read as ASCII is not the UTF-16 that Word says it is.
_META_CHARSET = re.compile(
    rb"""<meta[^<>]{0,200}?charset\s*=\s*["']?(?!unicode|utf-16)([\w-]+)""", re.IGNORECASE
)
_ASCII_RUN = re.compile(r"[\x00-\x7f]+")
_SAMPLE_BYTES = 512
_ASCII_SUPERSETS = (None, "utf-8", "cp1252")  # Most mail, which needs no further look.
ESCAPE = 0x1B  # Shifts ISO 2022 out of ASCII.

MAX_GUESSES = 100  # A guess takes a thousand times as long as reading a word does.


def decode_text(data: bytes, declared: str | None) -> str:
    """Never fails. A label is believed unless the bytes themselves contradict it."""
    codec = _codec(declared or "")
    if codec in _ASCII_SUPERSETS and data.isascii() and (codec or ESCAPE not in data):
        return data.decode()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and codec != "utf-32":
        return data.decode("utf-16", "replace")
    if not data.isascii():
        # Text in another charset is almost never valid UTF-8, so that outranks the label.
        windows = _WINDOWS_TWINS.get(codec or "")
        is_windows = windows and codec != "big5hkscs" and _C1_CONTROL.search(data)
        candidates = ["utf-8-sig", *([windows, codec] if is_windows else [codec, windows])]
    else:
        candidates = [codec or ("iso2022_jp_ext" if b"\x1b$" in data else "ascii")]
    for candidate in filter(None, candidates):
        with suppress(UnicodeError):
            return data.decode(candidate)
    text = data.decode(codec or "utf-8", "replace")
    if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return text  # A few broken characters, not a wrong label.
    so_far = spent()
    so_far.guesses += 1
    if so_far.guesses <= MAX_GUESSES:
        so_far.last_guess = _detect(data)
    return data.decode(so_far.last_guess, "replace")


def decode_markup(data: bytes, declared: str | None) -> str:
    """`decode_text` for what may be HTML, which can name its own charset."""
    # A server reports us-ascii for a part that declares nothing.
    if _codec(declared or "") is None and (meta := _META_CHARSET.search(data, 0, 4096)):
        declared = meta[1].decode()
    return decode_text(data, declared)


@lru_cache(maxsize=256)
def _codec(label: str) -> str | None:
    label = label.strip("\"' \t").lower()
    if label in _EMPTY_LABELS or not label.isascii():
        return None
    if label in _MAIL_LABELS:
        return _MAIL_LABELS[label]
    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    return _SUPERSETS.get(encoding.name, str(encoding.codec_info.name))


def _detect(data: bytes) -> str:
    """charset-normalizer's measures, each applied to what the one before it left as a tie."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        _sample(data), threshold=0.4, cp_isolation=_MAIL_CHARSETS, preemptive_behaviour=False
    )
    cleanest = min((match.chaos for match in matches), default=0)
    fitting = [match for match in matches if match.chaos <= cleanest + 0.02]
    likeliest = max((match.coherence for match in fitting), default=0)
    fitting = [match for match in fitting if match.coherence >= likeliest - 0.2]
    readings = {name: str(match) for match in fitting for name in match.could_be_from_charset}
    names = [name for name in _MAIL_CHARSETS if name in readings] or _MAIL_CHARSETS[:1]
    if len(names) == 1 or names[0] != "cp1252":
        return names[0]
    # One letter proves nothing: the è of Italian is the č of Czech.
    scores = {reading: _native_letters(reading) for reading in set(readings.values())}
    return max(names, key=lambda name: scores[readings[name]] + (name == "cp1252"))


def _sample(data: bytes) -> bytes:
    """The lines that differ between charsets. Of a few words the library names no language."""
    if b"\0" in data:
        return data  # UTF-16 cannot be cut into lines as bytes.
    sample = b""
    for line in data.splitlines():
        if not line.isascii() and len(sample) < _SAMPLE_BYTES:
            sample += line + b"\n"
    return sample * (1 + 200 // len(sample)) if sample else data


def _native_letters(text: str) -> int:
    """How many of its letters beyond ASCII one language has, by the library's own tables."""
    letters = set(_ASCII_RUN.sub("", text).lower())
    return max([len(letters & alphabet) for alphabet in _alphabets()])


@cache
def _alphabets() -> set[frozenset[str]]:
    from charset_normalizer.constant import FREQUENCIES

    return {frozenset(_ASCII_RUN.sub("", "".join(letters))) for letters in FREQUENCIES.values()}
