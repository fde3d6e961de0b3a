"""Content transfer encodings (RFC 2045 section 6), as forgiving as mail clients are."""

import binascii
import re
from contextlib import suppress

UNENCODED = frozenset({"", "7bit", "8bit", "binary"})
_UUENCODE = frozenset({"x-uuencode", "uuencode", "x-uue", "uue"})
_BASE64_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_NOT_BASE64 = bytes(set(range(256)) - set(_BASE64_ALPHABET))
# List servers append a plain footer to an encoded body.
_FOOTER = re.compile(rb"\n\r?\n(?=[^\n]{0,80}?(?:[-_*]{2}|\w \w))")
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]+(?=\r?\n)")


def undo_transfer_encoding(data: bytes, encoding: str) -> bytes:
    if encoding == "base64":
        return decode_base64(_FOOTER.split(data, maxsplit=1)[0])
    if encoding == "quoted-printable":
        return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"=", data))
    if encoding in _UUENCODE:
        return _decode_uu(data)
    return data


def decode_base64(data: bytes) -> bytes:
    """Also where padding is missing, or stands in the middle because pieces were joined."""
    decoded = []
    for piece in data.translate(None, _NOT_BASE64).split(b"="):
        if len(piece) > 1:
            decoded.append(
                binascii.a2b_base64((piece[:-1] if len(piece) % 4 == 1 else piece) + b"==")
            )
    return b"".join(decoded)


def _decode_uu(data: bytes) -> bytes:
    decoded = []
    for line in data.splitlines():
        if line.strip() == b"end":
            break
        if line and not line.startswith(b"begin "):
            # The first character counts the bytes; some encoders add a checksum after them.
            length = 1 + (((line[0] - 32) & 63) * 4 + 2) // 3
            with suppress(binascii.Error):
                decoded.append(binascii.a2b_uu(line[:length]))
    return b"".join(decoded)
