"""Bytes to text, for mail whose charset label may be missing or wrong."""

import codecs
from contextlib import suppress
from functools import lru_cache

import webencodings

# Mailers write the standard's name over the vendor's larger set. The WHATWG Encoding Standard
# decodes them so, but Python's codecs of these names are the narrow ones.
_SUPERSETS = {
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc-kr": "cp949",
    "iso-2022-jp": "iso2022_jp_ext",
}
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
_MAIL_CHARSETS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "koi8_r", "cp874", "iso8859_2"),
    *(f"cp{page}" for page in range(1250, 1258)),
    *("gb18030", "big5", "cp932", "euc_jp", "iso2022_jp", "cp949"),
]


def decode_text(data: bytes, declared: str | None) -> str:
    """Never fails. A label is believed unless the bytes themselves contradict it."""
    codec = _codec(declared or "")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and codec != "utf-32":
        return data.decode("utf-16", "replace")
    if not data.isascii():
        # Text in another charset is almost never valid UTF-8, so that outranks the label.
        candidates = ["utf-8-sig", codec]
    else:
        candidates = [codec or ("iso2022_jp_ext" if b"\x1b$" in data else "ascii")]
    for candidate in filter(None, candidates):
        with suppress(UnicodeError):
            return data.decode(candidate)
    text = data.decode(codec or "utf-8", "replace")
    if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return text  # A few broken characters, not a wrong label.
    return data.decode(_detect(data), "replace")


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
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=_MAIL_CHARSETS, preemptive_behaviour=False)
    # Short texts fit many charsets equally well. Then the one that is commonest in mail wins.
    cleanest = min((match.chaos for match in matches), default=0)
    fitting = {
        name for match in matches if match.chaos == cleanest for name in match.could_be_from_charset
    }
    best = matches.best()
    return best.encoding if best and "cp1252" not in fitting else "cp1252"
