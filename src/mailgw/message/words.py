"""The encodings inside a header field: encoded words (RFC 2047) and parameters (RFC 2231)."""

import binascii
import re
from urllib.parse import unquote_to_bytes

from mailgw.message.budget import one_budget
from mailgw.message.charsets import decode_text
from mailgw.message.invisible import one_line
from mailgw.message.transfer import decode_base64

# Spaces are not allowed inside a word, but mailers leave them there.
ENCODED_WORD = r"=\?([^?\s]{1,60})\?([bBqQ])\?([^?]*)\?="
_ENCODED_WORD = re.compile(ENCODED_WORD)
_PARAMETER = re.compile(
    r"""[;\s]([^\s=;"]+)\s*=[ \t]*(?:"((?:[^"\\]|\\.)*+)"?|([^;]*))""", re.DOTALL
)
_NEXT_PARAMETER = re.compile(r"\s(?=(?:charset|format|delsp|name|filename|boundary)=)", re.I)
_CONTINUATION = re.compile(r"([^*]+)\*(?:([0-9]{1,4})(\*)?)?")


def decode_words(value: str) -> str:
    """One visible line."""
    return one_line(_decode(value) if "=?" in value else value)


@one_budget
def _decode(value: str) -> str:
    """Adjacent words are joined as bytes, since mailers cut characters in two."""
    pieces: list[str] = []
    pending, charset, position = bytearray(), "", 0
    for word in _ENCODED_WORD.finditer(value):
        gap = value[position : word.start()]
        label = word[1].partition("*")[0].lower()
        if gap.strip() or label != charset:
            pieces += decode_text(bytes(pending), charset), gap if gap.strip() else ""
            pending, charset = bytearray(), label
        payload = word[3].encode("utf-8", "replace")
        pending += (
            decode_base64(payload) if word[2] in "bB" else binascii.a2b_qp(payload, header=True)
        )
        position = word.end()
    pieces += decode_text(bytes(pending), charset), value[position:]
    return "".join(pieces)


def split_parameters(value: str) -> tuple[str, dict[str, str]]:
    """A Content-Type or Content-Disposition: its lower-case value and its parameters."""
    if not value:
        return "", {}
    pairs: list[tuple[str, str]] = []
    for match in _PARAMETER.finditer(value):
        name, quoted, bare = match.groups()
        if quoted is not None:
            pairs.append((name, quoted.replace('\\"', '"').replace("\\\\", "\\")))
            continue
        # An unquoted file name may hold spaces, and some mailers forget the semicolons.
        first, *others = _NEXT_PARAMETER.split(bare) if "=" in bare else (bare,)
        pairs.append((name, first.strip() if "name" in name.lower() else _token(first)))
        for other in others:
            name, _, rest = other.partition("=")
            pairs.append((name, rest.strip().strip('"')))
    return _token(value.partition(";")[0]).lower(), join_parameters(pairs)


def _token(value: str) -> str:
    return value.strip().partition(" (")[0].strip()


def join_parameters(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Parameters by lower-case name, with RFC 2231 continuations joined and decoded."""
    parameters: dict[str, str] = {}
    continued: dict[str, dict[int, tuple[str, bool]]] = {}
    for name, value in pairs:
        name = name.lower()
        if "*" in name and (piece := _CONTINUATION.fullmatch(name)):
            is_encoded = piece[2] is None or piece[3] is not None
            continued.setdefault(piece[1], {})[int(piece[2] or 0)] = value, is_encoded
        else:
            parameters.setdefault(name, value)
    for name, pieces in continued.items():
        charset, data = None, bytearray()
        for position, (_, (value, is_encoded)) in enumerate(sorted(pieces.items())):
            if position == 0 and is_encoded and value.count("'") >= 2:
                charset, _, value = value.split("'", 2)
            raw = value.encode("utf-8", "replace")
            data += unquote_to_bytes(raw) if is_encoded else raw
        parameters[name] = decode_text(bytes(data), charset)
    return parameters
