"""OpenDocument text, spreadsheets, presentations and drawings (ODF 1.3 part 3)."""

from collections import defaultdict
from xml.etree.ElementTree import Element

from mailgw.message.documents import layout, numbering
from mailgw.message.documents.document import HIDDEN_NOTE, Document, Unreadable, locked
from mailgw.message.documents.package import Package, attribute
from mailgw.model.errors import LimitExceeded

_KINDS = {"text": "odt", "spreadsheet": "ods", "presentation": "odp", "drawing": "odg"}
_CHARACTERS = {"tab": "\t", "line-break": "\n"}
_NOT_TEXT = {"desc", "binary-data", "forms", "number", "page-number"}
_INLINE = {"p", "h", "span", "a", "meta", "ruby-base"}
_MAX_REPEATED_CHARACTERS = 50_000_000


def read(package: Package) -> Document:
    if package.xml("META-INF/manifest.xml").find(".//encryption-data") is not None:
        raise locked()
    content = package.xml("content.xml")
    styles = package.xml("styles.xml") if "styles.xml" in package else Element("styles")
    body = content.find("body/*")
    if body is None or body.tag not in _KINDS:
        raise Unreadable("this kind of OpenDocument file is not supported")
    reader = _Reader(body.tag, styles, content)

    def margins(kind: str) -> list[str]:
        nodes = styles.findall("master-styles/master-page/*") if body.tag == "text" else []
        texts = (reader.text(node).strip() for node in nodes if node.tag.startswith(kind))
        return [f"[{kind.title()}] {text}" for text in dict.fromkeys(texts) if text]

    blocks = [*margins("header"), reader.text(body), *reader.notes, *margins("footer")]
    text = layout.lines("\n".join(blocks).split("\n"))
    return Document(_KINDS[body.tag], text, note=HIDDEN_NOTE if reader.dropped else "")


class _Reader:
    def __init__(self, kind: str, *trees: Element) -> None:
        self.notes: list[str] = []
        self.dropped = False
        self._is_sheet = kind == "spreadsheet"
        self._styles = {s.get("name"): s for tree in trees for s in tree.findall("*/style")}
        self._list_styles = {s.get("name"): s for t in trees for s in t.findall("*/list-style")}
        self._outline = trees[0].find("*/outline-style")
        self._counts: dict[Element | None, dict[int, int]] = defaultdict(dict)
        self._lists: list[Element | None] = []
        self._hidden_columns: list[set[int]] = []
        self._pages = self._repeated = 0

    def text(self, node: Element) -> str:
        tag = node.tag
        if tag in _NOT_TEXT:
            return ""
        self._pages += tag == "page"
        if tag == "tracked-changes" or self._is_hidden(node):
            self.dropped |= any("".join(p.itertext()) for p in node.iter("p")) or bool(node.text)
            return ""
        match tag:
            case "s":
                return " " * min(int(node.get("c", 1)), 100)
            case "tab" | "line-break":
                return _CHARACTERS[tag]
            case "note":
                mark = f"[{node.get('note-class')} {node.findtext('note-citation')}]"
                self.notes.append(f"{mark} {''.join(map(self.text, node.findall('note-body')))}")
                return mark
            case "annotation":
                return f"[Comment: {' '.join(self.text(p).strip() for p in node.iter('p'))}] "
            case "table":
                return self._table(node)
            case "table-row":
                return self._row(node)
            case "list":
                return self._list(node)
            case "h" if not self._lists:
                level = int(node.get("outline-level", 1))
                return f"{self._number(self._outline, level, node)}{self._inner(node)}\n"
            case "p" | "h":
                return self._inner(node) + "\n"
            case "a":
                return layout.link(self._inner(node), node.get("href", ""))
            case "page":
                return f"[Slide {self._pages}]\n{self._inner(node)}"
            case "notes":
                return (said := self._inner(node).strip()) and f"[Notes] {said}\n"
        return self._inner(node)

    def _inner(self, node: Element) -> str:
        if node.tag not in _INLINE and len(node):
            # Outside a paragraph, a title is a shape's alternative text.
            return "".join([self.text(child) for child in node if child.tag != "title"])
        return (node.text or "") + "".join([self.text(c) + (c.tail or "") for c in node])

    def _is_hidden(self, node: Element) -> bool:
        if node.get("display") == "none" or node.get("visibility") in ("collapse", "filter"):
            return True
        if node.tag == "hidden-text" and node.get("is-hidden") == "true":
            return True
        style = self._styles.get(node.get("style-name", ""))
        for _ in range(20):  # Styles may inherit in a circle.
            if style is None:
                break
            for settings in style:
                if shown := settings.get("display") or settings.get("visibility"):
                    return shown in ("none", "false", "hidden")
            style = self._styles.get(style.get("parent-style-name", ""))
        return False

    def _table(self, table: Element) -> str:
        hidden, position = set[int](), 0
        for column in table.iter("table-column") if self._is_sheet else ():
            end = min(position + int(column.get("number-columns-repeated", 1)), 16384)
            hidden.update(range(position, end) if self._is_hidden(column) else ())
            position = end
        self._hidden_columns.append(hidden)
        rows = self._inner(table)
        self._hidden_columns.pop()
        return f"[Sheet: {table.get('name')}]\n{rows}" if self._is_sheet else rows

    def _row(self, row: Element) -> str:
        cells: dict[int, str] = {}
        hidden, position = self._hidden_columns[-1], 0
        for cell in row:
            end = min(position + int(cell.get("number-columns-repeated", 1)), 16384)
            # The shown form of a date depends on the author's locale.
            date = cell.get("date-value", "").removesuffix("T00:00:00").replace("T", " ")
            if text := date or self._inner(cell).strip():
                cells |= dict.fromkeys(range(position, end), text)
            position = end
        self.dropped |= not hidden.isdisjoint(cells)
        line = layout.sparse_row(cells, hidden)
        times = int(row.get("number-rows-repeated", 1)) if line else 0
        self._repeated += times * len(line)
        if self._repeated > _MAX_REPEATED_CHARACTERS:
            raise LimitExceeded("its cells repeat far more often than a real sheet's do")
        return f"{line}\n" * times

    def _list(self, node: Element) -> str:
        outer = self._lists[-1] if self._lists else None
        style = self._list_styles.get(node.get("style-name", ""), outer)
        if not self._lists and not (node.get("continue-list") or node.get("continue-numbering")):
            self._counts.pop(style, None)
        self._lists.append(style)
        items = [
            (self._number(style, len(self._lists), item) if _is_labelled(item) else "")
            + self._inner(item)
            for item in node
        ]
        self._lists.pop()
        return "".join(items)

    def _number(self, style: Element | None, level: int, item: Element) -> str:
        own = None if style is None else style.find(f"*[@level='{level}']")
        if own is None or not own.get("num-format"):
            return "- " if item.tag == "list-item" else ""
        counts = self._counts[style]
        numbering.advance(counts, level, int(own.get("start-value", 1)))
        counts[level] = int(item.get("start-value", counts[level]))
        label = ".".join(
            numbering.spell(
                counts.get(n, 1), attribute(style, f"*[@level='{n}']", "num-format") or ""
            )
            for n in range(max(level - int(own.get("display-levels", 1)), 0) + 1, level + 1)
        )
        return f"{own.get('num-prefix', '')}{label}{own.get('num-suffix', '')} "


def _is_labelled(item: Element) -> bool:
    return item.tag == "list-item" and len(item) > 0 and item[0].tag != "list"
