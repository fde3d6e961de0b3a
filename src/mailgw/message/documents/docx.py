"""Word documents (ECMA-376 part 1, chapter 17), with tracked changes accepted."""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from mailgw.message.documents import layout, numbering
from mailgw.message.documents.document import HIDDEN_NOTE, Attachment, Document
from mailgw.message.documents.package import Package, attribute

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Fallback repeats its sibling, Choice, for older readers.
_NOT_TEXT = {"pPr", "rPr", "sdtPr", "sectPr", "Fallback"}
_NUMBER_STYLES = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_OFF = ("0", "false", "off")


def read(package: Package, main: str, root: Element) -> Document:
    reader = _Reader(package, main, root)

    def text_of(part: str, tree: Element) -> str:
        reader.links = package.targets(part)
        return reader.text(tree, boxed=part != main)

    def margins(kind: str) -> Iterator[str]:
        texts = (text_of(part, package.xml(part)).strip() for part in package.related(main, kind))
        return (f"[{kind.title()}] {text}" for text in dict.fromkeys(texts) if text)

    blocks = [*margins("header"), text_of(main, root)]
    for kind in ("footnote", "endnote", "comment"):
        for part in package.related(main, kind + "s"):
            reader.links = package.targets(part)
            for note in package.xml(part):
                if mark := reader.marks.get((kind, note.get("id"))):
                    blocks.append(f"{mark} {reader.text(note).strip()}")
    text = layout.lines("\n".join([*blocks, *margins("footer")]).split("\n"))
    return Document("docx", text, note=HIDDEN_NOTE if reader.dropped else "")


class _Reader:
    def __init__(self, package: Package, main: str, root: Element) -> None:
        self.links: dict[str, str] = {}
        self.marks: dict[tuple[str, str | None], str] = {}
        self.dropped = False
        self._package = package
        self._styles = {
            style.get("styleId"): style
            for part in package.related(main, "styles")
            for style in package.xml(part).iter("style")
        }
        definitions = [e for part in package.related(main, "numbering") for e in package.xml(part)]
        self._lists = {e.get("numId"): e for e in definitions if e.tag == "num"}
        self._schemes = {e.get("abstractNumId"): e for e in definitions if e.tag == "abstractNum"}
        self._counts: dict[str | None, dict[int, int]] = defaultdict(dict)
        self._started: set[tuple[str | None, int]] = set()
        self._noted: dict[str, int] = defaultdict(int)
        # A page colour or a floating shape may lie behind white text.
        self._white_paper = all(root.find(f".//{tag}") is None for tag in ("background", "anchor"))

    def text(self, node: Element, paragraph: Element | None = None, boxed: bool = False) -> str:
        tag = node.tag
        if tag == "t":
            return node.text or ""
        if tag in _CHARACTERS:
            return _CHARACTERS[tag]
        if tag in _NOT_TEXT:
            return ""
        if tag in ("footnoteReference", "endnoteReference", "commentReference"):
            kind = tag.removesuffix("Reference")
            self._noted[kind] += 1
            return self.marks.setdefault((kind, node.get("id")), f"[{kind} {self._noted[kind]}]")
        if tag == "altChunk":
            return self._imported(self.links[node.attrib["r:id"]]) + "\n"
        if tag == "checkBox":
            state = node.find("checked")
            state = node.find("default") if state is None else state
            return "☒" if state is not None and state.get("val") not in _OFF else "☐"
        if (
            tag in ("del", "moveFrom")
            or (tag == "tr" and node.find("trPr/del") is not None)
            or (tag == "r" and self._is_hidden(node, paragraph, boxed))
        ):
            self.dropped |= any(e.text for e in node.iter() if e.tag in ("t", "delText"))
            return ""
        if tag == "tr":
            cells = [""] * _columns(node, "trPr/gridBefore", 0)
            for cell in _cells(node):
                cells += [self.text(cell, None, True)]
                cells += [""] * (_columns(cell, "tcPr/gridSpan", 1) - 1)
            return layout.row(cells) + "\n"
        paragraph, boxed = node if tag == "p" else paragraph, boxed or tag == "txbxContent"
        inner = "".join([self.text(child, paragraph, boxed) for child in node])
        if tag == "p":
            if node.find("pPr/rPr/del") is not None:  # The paragraph break itself was deleted.
                return inner
            return f"{self._number(node)}{inner}\n"
        if tag == "hyperlink":
            return layout.link(inner, self.links.get(node.get("r:id", ""), ""))
        return f"\n{inner}" if tag == "txbxContent" else inner

    def _imported(self, part: str) -> str:
        """Report generators often put the whole body in as HTML or RTF, for Word to convert."""
        from mailgw.message.documents import formats

        document = formats.convert(Attachment(self._package.read(part), part, "", None, 0))
        self.dropped |= HIDDEN_NOTE in document.note
        return document.text

    def _lineage(self, node: Element | None, reference: str) -> list[Element]:
        """The element, then the styles that it inherits from."""
        found = [] if node is None else [node]
        style = self._styles.get(attribute(node, reference) or "")
        while style is not None and style not in found:
            found.append(style)
            style = self._styles.get(attribute(style, "basedOn") or "")
        return found

    def _is_hidden(self, run: Element, paragraph: Element | None, boxed: bool) -> bool:
        sources = self._lineage(run, "rPr/rStyle") + self._lineage(paragraph, "pPr/pStyle")
        look: dict[str, Element] = {}
        for source in reversed(sources):
            look |= {setting.tag: setting for setting in source.findall("rPr/*")}
        if "vanish" in look and look["vanish"].get("val") not in _OFF:
            return True
        if "sz" in look and look["sz"].get("val") in ("0", "1", "2"):  # Half-points.
            return True
        if "color" not in look or look["color"].get("val", "").upper() != "FFFFFF":
            return False
        fills = [attribute(s, f"{kind}/shd", "fill") for s in sources for kind in ("rPr", "pPr")]
        shaded = "highlight" in look or any(f not in (None, "auto", "FFFFFF") for f in fills)
        return self._white_paper and not boxed and not shaded

    def _number(self, paragraph: Element) -> str:
        sources = self._lineage(paragraph, "pPr/pStyle")
        list_id, depth = (
            next(filter(None, (attribute(s, f"pPr/numPr/{name}") for s in sources)), "0")
            for name in ("numId", "ilvl")
        )
        scheme_id = attribute(self._lists.get(list_id), "abstractNumId")
        if scheme_id not in self._schemes:
            return ""
        levels = {int(e.get("ilvl", 0)): e for e in self._schemes[scheme_id].findall("lvl")}
        level, counts = int(depth), self._counts[scheme_id]
        if attribute(levels.get(level), "numFmt") == "bullet":
            return "- "
        numbering.advance(counts, level, int(attribute(levels.get(level), "start") or 1))
        restart = attribute(self._lists[list_id], f"lvlOverride[@ilvl='{level}']/startOverride")
        if restart and (list_id, level) not in self._started:
            counts[level] = int(restart)
        self._started.add((list_id, level))

        def spell(placeholder: re.Match[str]) -> str:
            index = int(placeholder[1]) - 1
            style = _NUMBER_STYLES.get(attribute(levels.get(index), "numFmt") or "", "1")
            return numbering.spell(counts.get(index, 1), style)

        label = re.sub(r"%(\d)", spell, attribute(levels.get(level), "lvlText") or "")
        return label and label + " "


def _cells(node: Element) -> Iterator[Element]:
    """A row's cells, which content controls may wrap."""
    for child in node:
        yield from [child] if child.tag == "tc" else _cells(child)


def _columns(node: Element, path: str, default: int) -> int:
    return min(int(attribute(node, path) or default), 63)  # Word's widest table.
