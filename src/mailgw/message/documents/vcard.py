"""Contact cards: vCard 2.1, as Outlook and Android write it, 3.0 (RFC 2426) and 4.0 (RFC 6350)."""

import quopri
import re
from collections.abc import Iterator

from mailgw.message.charsets import decode_text

_LABELS = {
    "FN": "Name",
    "N": "Name parts",
    "ORG": "Organisation",
    "TEL": "Phone",
    "ADR": "Address",
    "BDAY": "Birthday",
    "URL": "Link",
}
_UNSHOWN = {"BEGIN", "VERSION", "PRODID", "UID", "REV", "PHOTO", "LOGO", "SOUND", "KEY"}
_PROPERTY = re.compile(r'(?:[\w-]++\.)?([\w-]++)((?:"[^"]*+"|[^:"])*+):(.*)')
_KINDS = re.compile(r"\b(?:home|work|cell|fax|pager)\b")


def to_text(text: str) -> str:
    lines = []
    for match in filter(None, map(_PROPERTY.match, _unfolded(text))):
        name, parameters, value = match[1].upper(), match[2].lower(), match[3]
        if name == "END":
            lines.append("")
        elif name not in _UNSHOWN and not name.startswith(("X-MS-", "X-ABUID")):
            if "quoted-printable" in parameters:
                charset = re.search(r"charset=([\w-]+)", parameters)
                value = decode_text(quopri.decodestring(value.encode()), charset and charset[1])
            fields = (_unescaped(field) for field in re.findall(r"(?:\\.|[^;])+", value))
            kinds = ", ".join(_KINDS.findall(parameters))
            label = _LABELS.get(name, name.removeprefix("X-").title()) + (kinds and f" ({kinds})")
            if shown := ", ".join(filter(None, fields)):
                lines.append(f"{label}: {shown}")
    return "\n".join(lines).strip()


def _unfolded(text: str) -> Iterator[str]:
    lines = iter(re.sub(r"\n[ \t]", "", text).split("\n"))
    for line in lines:
        pieces = [line]
        is_quoted = "quoted-printable" in line.partition(":")[0].lower()
        while is_quoted and pieces[-1].endswith("="):  # A soft line break.
            pieces[-1:] = pieces[-1][:-1], next(lines, "")
        yield "".join(pieces)


def _unescaped(field: str) -> str:
    text = re.sub(r"\\([nN,;:\\])", lambda m: "\n" if m[1] in "nN" else m[1], field)
    return text.replace("\r\n", "\n").strip()
