"""Rich Text Format 1.9.1. The libraries for it return hidden and deleted text as ordinary text."""

import codecs
import re
from dataclasses import dataclass, replace

from mailgw.message.documents import layout
from mailgw.message.documents.document import HIDDEN_NOTE, Document
from mailgw.message.documents.package import MAX_DEPTH
from mailgw.model.errors import LimitExceeded

_TOKEN = re.compile(
    rb"\\([a-zA-Z]{1,32})(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.DOTALL
)
_CELL, _ROW = "\x1f", "\x1e"
_CHARACTERS = {
    **dict.fromkeys(("par", "line", "sect", "page", "nestrow", "\n", "\r"), "\n"),
    **dict.fromkeys(("nestcell", "emspace", "enspace", "~"), " "),
    "cell": _CELL,
    "row": _ROW,
    "tab": "\t",
    "emdash": "—",
    "endash": "–",
    "bullet": "•",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "_": "-",
}
_NOT_TEXT = {
    *("fonttbl", "colortbl", "stylesheet", "info", "pict", "fldinst", "objdata", "nonesttables"),
    *("listtable", "revtbl", "xe", "tc", "shprslt", "sp"),
}
_ASIDES = {"footnote": "Footnote"} | {
    kind + side: kind.title() for kind in ("header", "footer") for side in ("", "l", "r", "f")
}
# Code pages by \fcharset.
_CODE_PAGES = {77: 10000, 128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254}
_CODE_PAGES |= {163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}


@dataclass
class _Group:
    out: list[str]
    skipped: bool = False
    hidden: bool = False
    deleted: bool = False
    in_table: bool = False
    font: int | None = None
    fallback_length: int = 1


def read(data: bytes) -> Document:
    parser = _Parser()
    position = data.index(b"{")
    while token := _TOKEN.search(data, position):
        position = token.end()
        word, number, escaped, symbol, brace, literal = token.groups()
        if escaped or literal or symbol in (b"\\", b"{", b"}"):
            parser.add_bytes(bytes.fromhex(escaped.decode()) if escaped else literal or symbol)
            continue
        parser.flush()
        if word == b"bin":
            position += max(int(number or 0), 0)
        elif not brace:
            parser.control((word or symbol).decode("latin-1"), int(number) if number else None)
        elif not parser.brace(brace):
            break
    parser.flush()
    asides = dict.fromkeys(f"[{label}] {t}" for label, out in parser.asides if (t := _text(out)))
    text = layout.lines([_text(parser.groups[0].out), *asides])
    return Document("rtf", text, note=HIDDEN_NOTE if parser.dropped else "")


def _text(pieces: list[str]) -> str:
    # \u gives UTF-16 code units, so the halves of a pair have to be joined.
    text = "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    lines = text.replace(_ROW, "\n").split("\n")
    return layout.lines(layout.row(s.split(_CELL)) if _CELL in s else s for s in lines).strip()


class _Parser:
    def __init__(self) -> None:
        self.groups = [_Group([])]
        self.asides: list[tuple[str, list[str]]] = []
        self.dropped = False
        self._code_pages: dict[int | None, int] = {None: 1252}
        self._default_font: int | None = None
        self._bytes = bytearray()
        self._to_skip = 0
        self._starred = False

    def brace(self, brace: bytes) -> bool:
        """Whether the document goes on."""
        self._to_skip = 0
        if brace == b"}":
            self.groups.pop()
        elif len(self.groups) > MAX_DEPTH:
            raise LimitExceeded(f"it is nested over {MAX_DEPTH} levels deep")
        else:
            self.groups.append(replace(self.groups[-1]))
        return len(self.groups) > 1

    def add_bytes(self, data: bytes) -> None:
        self._bytes += data[self._to_skip :]
        self._to_skip = max(self._to_skip - len(data), 0)

    def flush(self) -> None:
        if self._bytes and not self.groups[-1].skipped:
            font = self.groups[-1].font
            font = self._default_font if font is None else font
            self._write(self._bytes.decode(_codec(self._code_pages, font), "replace"))
        self._bytes.clear()

    def _write(self, text: str) -> None:
        group = self.groups[-1]
        if group.skipped:
            return
        if (group.hidden or group.deleted) and text not in (_CELL, _ROW):
            self.dropped |= bool(text.strip())
        else:
            group.out.append(" " if text == "\n" and group.in_table else text)

    def control(self, word: str, number: int | None) -> None:
        group = self.groups[-1]
        starred, self._starred = self._starred, word == "*"
        match word:
            case _ if word in _ASIDES and not (group.skipped or group.hidden or group.deleted):
                group.out, group.in_table = [], False
                self.asides.append((_ASIDES[word], group.out))
            case _ if word in _NOT_TEXT or (starred and word != "shpinst"):  # It holds text boxes.
                group.skipped = True
            case _ if word in _CHARACTERS:
                self._write(_CHARACTERS[word])
            case "u" if number is not None:
                self._write(chr(number % 0x10000))
                self._to_skip = group.fallback_length
            case "uc":
                group.fallback_length = max(number or 0, 0)
            case "v":
                group.hidden = number != 0
            case "deleted":
                group.deleted = number != 0
            case "plain":
                group.hidden, group.deleted, group.font = False, False, None
            case "intbl" | "pard":
                group.in_table = word == "intbl"
            case "f":
                group.font = number
            case "deff":
                self._default_font = number
            case "ansicpg" if number:
                self._code_pages[None] = number
            case "fcharset" if number in _CODE_PAGES:
                self._code_pages[group.font] = _CODE_PAGES[number]


def _codec(code_pages: dict[int | None, int], font: int | None) -> str:
    page = code_pages.get(font, code_pages[None])
    try:
        return codecs.lookup("mac-roman" if page == 10000 else f"cp{page}").name
    except LookupError:
        return "cp1252"
