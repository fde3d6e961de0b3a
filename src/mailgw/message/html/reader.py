"""Walks the tree once, writing the text that can be seen."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from mailgw.message.html import Anchor, Page, shortening
from mailgw.message.html.appearance import UNSTYLED, Look, restyle, shared_look
from mailgw.message.html.colours import attribute_colour, parse_colour
from mailgw.message.html.css import Declarations, declarations, matched_rules
from mailgw.message.html.limits import MAX_DEPTH, parse_within_limits, too_deep
from mailgw.message.html.writer import (
    BREAK,
    FIX_SPACES,
    FIXED_SPACE,
    JOIN,
    LINE,
    PARAGRAPH,
    QUOTE_IN,
    QUOTE_OUT,
    Table,
    end_row,
    finish,
)
from mailgw.message.invisible import one_line, strip_invisible

Attributes = Mapping[str, str | None]
Closer = str | Callable[[], None]

_NOT_CONTENT = frozenset({"head", "title", "style", "script", "-comment", "-text"})
_NOT_DRAWN = frozenset(
    {"template", "iframe", "noembed", "noframes", "datalist", "desc", "metadata", "defs", "rp"}
    | {"video", "audio", "canvas", "symbol"}
)
_GAPS = (
    dict.fromkeys(("p", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "hr"), PARAGRAPH)
    | dict.fromkeys(("div", "dl", "dt", "dd", "center", "address", "caption", "form"), LINE)
    | dict.fromkeys(("section", "article", "header", "footer", "main", "nav", "aside"), LINE)
    | dict.fromkeys(("figure", "figcaption", "details", "summary", "fieldset", "legend"), LINE)
    | dict.fromkeys(("button", "option", "select", "textarea", "text", "label"), " ")
)
_BUILT_IN: dict[str, Declarations] = {
    "pre": declarations("white-space:pre"),
    "textarea": declarations("white-space:pre"),
    "mark": declarations("color:black;background:yellow"),
} | dict.fromkeys(("s", "del", "strike"), declarations("text-decoration:line-through"))
_HIDDEN = declarations("display:none")
_BACKGROUND_TAGS = frozenset({"body", "table", "thead", "tbody", "tfoot", "tr", "td", "th"})
_PRESENTATIONAL = frozenset(
    {"hidden", "color", "size", "href", "bgcolor", "background", "text", "link"}
)
_SCHEME = re.compile(r"(?:https?|ftp|mailto|tel|sms|webcal):|(?!javascript)[a-z][\w+.-]*://", re.I)
_TINY = re.compile(r"\s*[0-3](?:px)?\s*")
_WORD = re.compile(r"\w")
_MAX_ALT = 120
_MAX_BASE = 500  # It is repeated in every relative link.
# A private-use character, around the number of a link until it is known which to shorten.
_LINK = "\U0010fffd"


class _StyleCaches:
    """A style may hold a whole picture, so a limit on entries alone would not bound them."""

    MAX_CHARACTERS = 16_000_000  # Of the pages that they may hold pieces of.
    _characters = 0

    def note(self, html: str) -> None:
        self._characters += len(html)
        if self._characters > self.MAX_CHARACTERS:
            self._characters = 0
            for cached in (declarations, restyle, shared_look, parse_colour, _hint):
                cached.cache_clear()


_STYLE_CACHES = _StyleCaches()


def read(html: str, shorten_links: bool) -> Page:
    tree = parse_within_limits(html)
    try:
        reader = _Reader(tree, tag_count=html.count("<"))
        reader.walk(tree.root)
    finally:
        _STYLE_CACHES.note(html)
    text = _with_links(finish(reader.out), reader.anchors, shorten_links)
    text, had_invisible = strip_invisible(text)
    if had_invisible:  # Padding made of them leaves rows of spaces behind.
        lines = (re.sub(r"(?<=\S)  +", " ", line.rstrip()) for line in text.split("\n"))
        text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
    return Page(text, reader.dropped or had_invisible, tuple(reader.anchors))


def _with_links(text: str, anchors: list[Anchor], shorten: bool) -> str:
    shortened = shortening.urls_to_shorten(anchors) if shorten else set()

    pieces = text.split(_LINK)
    for slot in range(1, len(pieces), 2):
        anchor = anchors[int(pieces[slot])]
        if anchor.url in shortened:
            pieces[slot - 1] = pieces[slot - 1].removesuffix(" ")
            pieces[slot] = shortening.MARK if anchor.text else _LINK
        else:
            pieces[slot] = f"<{anchor.url}>"
    text = "".join(pieces)
    if not shortened:
        return text
    if _LINK in text:
        text = _without_blank_links(text)
    return f"{text}\n\n{shortening.NOTE}"


def _without_blank_links(text: str) -> str:
    """A picture link that is shortened leaves nothing, so the cell or line that held it goes."""
    lines = []
    for line in text.split("\n"):
        if _LINK in line:
            cells = (cell for cell in line.split(" | ") if not cell or cell.strip(f" {_LINK}"))
            if not (line := " | ".join(cells).replace(_LINK, "").rstrip()):
                continue
        lines.append(line)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")


class _Reader:
    def __init__(self, tree: LexborHTMLParser, tag_count: int) -> None:
        self.out: list[str] = []
        self.anchors: list[Anchor] = []
        self.dropped = False
        self.rules = matched_rules(tree, tag_count)
        self.tables = [Table()]
        self.rows = 0
        self.counters: list[int | None] = []  # For each open list; None where it has bullets.
        self.in_link = False
        self.link_style = declarations("color:#00e")
        bases = tree.tags("base")
        address = (bases and bases[0].attributes.get("href")) or ""
        self.base = address if len(address) <= _MAX_BASE else ""

    def walk(self, node: LexborNode | None) -> None:
        write = self.out.append
        stack: list[tuple[LexborNode, Look, Closer]] = []
        look = UNSTYLED
        while True:
            while node is None:
                if not stack:
                    return
                parent, look, closer = stack.pop()
                if not isinstance(closer, str):
                    closer()
                elif closer:
                    write(closer)
                node = parent.next
            if text := node.text_content:
                if text.isspace() and not look.keeps_lines:
                    write(" ")
                else:
                    self.text(text, look)
            elif (tag := node.tag) == "br":
                write(BREAK)
            elif tag and tag not in _NOT_CONTENT and (opened := self.open(node, tag, look)):
                stack.append((node, look, opened[1]))
                if len(stack) > MAX_DEPTH:
                    raise too_deep()
                look, node = opened[0], node.first_child
                continue
            node = node.next

    def text(self, text: str, look: Look) -> None:
        if not look.is_seen:
            self.dropped = self.dropped or bool(_WORD.search(text))
            # It still takes up room, so it parts the words around it, unless it has no size.
            self.out.append(" " if look.font_size >= 1 else "")
            return
        if look.keeps_lines:
            self.out.append(text.replace(_LINK, "").expandtabs(4).translate(FIX_SPACES))
        elif "  " not in (line := text.replace("\n", " ")) and line.isprintable():
            self.out.append(line)  # No other white space counts as printable.
        elif words := " ".join((text := text.replace(_LINK, "")).split()):
            if text[0].isspace():
                words = " " + words
            if text[-1].isspace():
                words += " "
            self.out.append(words)

    def open(self, node: LexborNode, tag: str, look: Look) -> tuple[Look, Closer] | None:
        """The look of the children and what to do after them; None to skip them."""
        attributes = node.attributes
        declared, opener, gap, is_drawn = _ELEMENTS.get(tag, _UNKNOWN_ELEMENT)
        if (attributes and not _PRESENTATIONAL.isdisjoint(attributes)) or tag == "dialog":
            declared += self.presentation(tag, attributes)
        if self.rules:
            declared += self.rules.get(node.mem_id, ())
        if style := attributes.get("style"):
            declared += declarations(style)
        display, is_struck = "", False
        if declared:
            look, display, is_struck = restyle(look, declared)
        if look.is_gone or not is_drawn:
            content = (node.html or "")[10:-11] if tag == "template" else node.text()
            self.dropped = self.dropped or bool(_WORD.search(content))
            return None
        if opener:
            return look, opener(self, node, attributes, look)
        if not (gap or display or is_struck):
            return look, ""
        if display:
            gap = _gap_for(display, gap)
        elif tag == "p" and "Mso" in (attributes.get("class") or ""):
            gap = LINE  # Outlook makes each line a paragraph without margins.
        if is_struck and look.is_seen and not gap:
            gap = "~~"
        self.out.append(gap)
        return look, gap

    def presentation(self, tag: str, attributes: Attributes) -> Declarations:
        """The styles that HTML attributes stand for."""
        declared: Declarations = ()
        if "hidden" in attributes or (tag == "dialog" and "open" not in attributes):
            declared = _HIDDEN
        if tag == "font":
            declared += _hint("color", attributes.get("color"))
            if attributes.get("size"):  # Even the smallest can be read.
                declared += (("font-size", "small", False),)
        elif tag == "a" and "href" in attributes:
            declared += self.link_style
        elif tag in _BACKGROUND_TAGS:
            if "bgcolor" in attributes:
                declared += _hint("background-color", attributes["bgcolor"])
            if attributes.get("background"):
                declared += (("background-image", "url(picture)", False),)
            if tag == "body":
                declared += _hint("color", attributes.get("text"))
                self.link_style += _hint("color", attributes.get("link"))
        return declared

    def link(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        url = one_line((attributes.get("href") or "").replace("\n", "").replace("\t", ""))
        if self.base and url and not url.startswith("#") and not _SCHEME.match(url):
            try:
                url = one_line(urljoin(self.base, url))
            except ValueError:
                return ""
        if url.startswith(("www.", "//")):
            url = "https://" + url.removeprefix("//")
        if self.in_link or not _SCHEME.match(url):
            return ""
        self.in_link = True
        url = url.replace(" ", "%20").replace("<", "%3C").replace(">", "%3E")
        return partial(self.end_link, node, url, len(self.out), look)

    def end_link(self, node: LexborNode, url: str, start: int, look: Look) -> None:
        self.in_link = False
        written = "".join(self.out[start:])
        text = one_line(" ".join(written.split()))
        if not text and not (look.is_visible and _holds_picture(node)):
            return  # There is nothing to click.
        is_repeat = bool(self.anchors) and self.anchors[-1].url == url and not text
        self.anchors.append(Anchor(url, text))
        if is_repeat or url in (text, f"mailto:{text}", f"tel:{text}", f"{text}/"):
            return
        visible = written.rstrip()
        slot = f" {_LINK}{len(self.anchors) - 1}{_LINK}"
        self.out[start:] = [visible + slot + (written[len(visible) :] or " " * (not text))]

    def image(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        """Clients show the alternative text until the reader lets them load pictures."""
        if (alt := attributes.get("alt")) and look.is_seen and _is_drawn(attributes):
            alt = " ".join(alt.replace(_LINK, "").split())
            is_emoji = len(alt) <= 8 and not _WORD.search(alt)
            self.dropped = self.dropped or len(alt) > _MAX_ALT
            self.out.append(alt if is_emoji else f" [{alt[:_MAX_ALT]}] ")
        return ""

    def field(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        kind = (attributes.get("type") or "").lower()
        if kind in ("checkbox", "radio"):
            self.text(" [x] " if "checked" in attributes else " [ ] ", look)
        elif kind not in ("hidden", "password", "image"):
            self.text(f" {attributes.get('value') or ''} ", look)
        return ""

    def superscript(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        first = node.first_child
        if look.is_seen and first and (first.text_content or "")[:1].isdigit():
            self.out.append("^")  # Or 10² would read as 102.
        return ""

    def quote(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        self.out.append(QUOTE_IN)
        return QUOTE_OUT

    def listing(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        start = attributes.get("start") or ""
        first = int(start) if start.isdecimal() and len(start) < 10 else 1
        self.counters.append(first if node.tag == "ol" else None)
        self.out.append(LINE)
        return self.end_listing

    def end_listing(self) -> None:
        self.counters.pop()
        self.out.append(LINE)

    def item(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        number = self.counters[-1] if self.counters else None
        if number is not None:
            self.counters[-1] = number + 1
        indent = FIXED_SPACE * 2 * min(len(self.counters) - 1, 6)
        bullet = "-" if number is None else f"{number}."
        self.out.append(f"{LINE}{indent}{bullet}{JOIN}" if look.is_seen else LINE)
        return partial(self.end_item, len(self.out))

    def end_item(self, start: int) -> None:
        if not any(self.out[index].strip() for index in range(start, len(self.out))):
            del self.out[start - 1 :]
        self.out.append(LINE)

    def table(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        self.tables.append(Table())
        self.out.append(LINE)
        return self.end_table

    def end_table(self) -> None:
        self.tables.pop()
        self.out.append(LINE)

    def row(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        self.rows += 1
        self.tables[-1].rows_before = self.rows
        self.out.append(LINE)
        return self.end_row

    def end_row(self) -> None:
        table = self.tables[-1]
        if len(table.cells) > 1:
            end_row(self.out, table, self.rows - table.rows_before)
        table.cells.clear()
        self.out.append(LINE)

    def cell(self, node: LexborNode, attributes: Attributes, look: Look) -> Closer:
        self.tables[-1].cells.append(len(self.out))
        return LINE


_OPENERS: dict[str, Callable[[_Reader, LexborNode, Attributes, Look], Closer]] = {
    "a": _Reader.link,
    "img": _Reader.image,
    "input": _Reader.field,
    "sup": _Reader.superscript,
    "blockquote": _Reader.quote,
    "ul": _Reader.listing,
    "ol": _Reader.listing,
    "li": _Reader.item,
    "table": _Reader.table,
    "tr": _Reader.row,
    "td": _Reader.cell,
    "th": _Reader.cell,
}
# The tables above in one, since this is looked up for every element.
_ELEMENTS = {
    tag: (_BUILT_IN.get(tag, ()), _OPENERS.get(tag), _GAPS.get(tag, ""), tag not in _NOT_DRAWN)
    for tag in (*_BUILT_IN, *_OPENERS, *_GAPS, *_NOT_DRAWN)
}
_UNKNOWN_ELEMENT = ((), None, "", True)


@lru_cache(maxsize=1024)
def _hint(name: str, value: str | None) -> Declarations:
    return ((name, attribute_colour(value), False),) if value else ()


def _gap_for(display: str, usual: str) -> str:
    if display == "inline":
        return ""
    if display.startswith(("inline", "table-cell")):
        return " "
    return usual or (LINE if display in ("block", "flex", "grid", "table", "table-row") else "")


def _holds_picture(node: LexborNode) -> bool:
    return any(inner.tag == "img" and _is_drawn(inner.attributes) for inner in node.traverse())


def _is_drawn(attributes: Attributes) -> bool:
    """False for a picture that is a spacer or a tracking pixel."""
    sizes = {"width": attributes.get("width") or "", "height": attributes.get("height") or ""}
    for name, value, _ in declarations(attributes.get("style") or ""):
        if name in ("width", "height", "max-width", "max-height"):
            sizes[name] = value
    return not any(map(_TINY.fullmatch, sizes.values()))
