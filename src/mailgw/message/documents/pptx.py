"""PowerPoint slides in their shown order, with tables, charts and speaker notes."""

from xml.etree.ElementTree import Element

from mailgw.message.documents import layout
from mailgw.message.documents.document import HIDDEN_NOTE, Document
from mailgw.message.documents.package import Package, attribute


def read(package: Package, main: str, root: Element) -> Document:
    parts = package.targets(main)
    blocks: list[str] = []
    dropped: list[Element] = []
    for number, entry in enumerate(root.findall("sldIdLst/sldId"), 1):
        part = parts[entry.attrib["r:id"]]
        slide = package.xml(part)
        if slide.get("show") in ("0", "false"):
            dropped.append(slide)
            continue
        blocks += [f"[Slide {number}]", _text(slide, package.targets(part), dropped)]
        for diagram in package.related(part, "diagramData"):
            blocks.append(_text(package.xml(diagram), {}, dropped))
        for chart in package.related(part, "chart"):
            blocks += ["[Chart]", *_series(package.xml(chart))]
        for notes in package.related(part, "notesSlide"):
            for shape in package.xml(notes).iter("sp"):
                if attribute(shape, ".//ph", "type") != "sldNum" and (
                    said := _text(shape, {}, dropped).strip()
                ):
                    blocks.append(f"[Notes] {said}")
    text = layout.lines("\n".join(blocks).split("\n"))
    return Document("pptx", text, note=HIDDEN_NOTE if dropped else "")


def _text(node: Element, links: dict[str, str], dropped: list[Element]) -> str:
    if node.tag == "t":
        return node.text or ""
    if node.tag == "Fallback":
        return ""
    if node.tag in ("sp", "grpSp", "graphicFrame") and (
        attribute(node, "*/cNvPr", "hidden") in ("1", "true")
    ):
        dropped.append(node)
        return ""
    if node.tag == "tr":
        return layout.row(_text(cell, links, dropped) for cell in node.findall("tc")) + "\n"
    inner = "".join([_text(child, links, dropped) for child in node])
    if node.tag == "r":
        return layout.link(inner, links.get(attribute(node, "rPr/hlinkClick", "r:id") or "", ""))
    return inner + "\n" if node.tag in ("p", "br") else inner


def _series(chart: Element) -> list[str]:
    rows = []
    for series in chart.iter("ser"):
        labels = {p.get("idx"): p.findtext("v", "") for p in series.findall("cat//pt")}
        values = (
            f"{labels.get(point.get('idx'), '')}: {point.findtext('v', '')}"
            for point in series.findall("val//pt")
        )
        rows.append(layout.row([series.findtext("tx//v", ""), *values]))
    return rows
