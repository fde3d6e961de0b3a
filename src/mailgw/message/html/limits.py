"""Refuses HTML on which tree construction would take quadratic time or memory."""

import re
from collections import Counter

from selectolax.lexbor import LexborHTMLParser

from mailgw.message.budget import spent
from mailgw.model.errors import LimitExceeded

MAX_DEPTH = 4000
MAX_TAGS = 500_000
MAX_ATTRIBUTES = 1000  # lexbor compares each with all before it.
MAX_NAMES = 20_000  # Of different tags and attributes: the table that holds them never grows.
_ALWAYS_CHEAP = 1500
_ALWAYS_CHEAP_CHARACTERS = 50_000
_MAX_REOPENED = 1_000_000

_TAG = re.compile(
    r"""<!--.*?(?:--!?>|\Z)
    |<(script|style|textarea|title|xmp)\b.*?(?:</\1|\Z)
    |<(/?)([a-z][^\s/>]*+)((?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+)""",
    re.DOTALL | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|\S*+))?+""")
_NEVER_NESTED = re.compile(
    r"area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr|html|head|body"
    r"|p|td|th|tr|tbody|thead|tfoot|colgroup|option|a|nobr|form"
)
_CLOSE_CHILDREN = {"table", "div", "p", "blockquote", "ul", "ol", "dl", "center", "section"}
_ITEMS = {"li": "list", "dd": "definitions", "dt": "definitions"}
_FORMATTING = re.compile(r"b|big|code|em|font|i|s|small|strike|strong|tt|u")


def too_deep() -> LimitExceeded:
    return LimitExceeded(
        f"This HTML is past the limit of {MAX_TAGS:,} tags, nested at most {MAX_DEPTH:,} deep, so "
        "it was not read. Use the html view to look at it."
    )


def parse_within_limits(html: str) -> LexborHTMLParser:
    _check_nesting(html, html.count("<"))
    return LexborHTMLParser(html.encode("utf-8", "replace"))


def _check_nesting(html: str, tag_count: int) -> None:
    """An estimate from the tags alone. The exact depth is checked while the tree is read."""
    so_far = spent()
    so_far.html_tags += tag_count
    so_far.html_characters += len(html)
    if so_far.html_tags <= _ALWAYS_CHEAP and so_far.html_characters <= _ALWAYS_CHEAP_CHARACTERS:
        return
    if tag_count > MAX_TAGS:
        raise too_deep()
    stack: list[tuple[str, str]] = []
    open_names: Counter[str] = Counter()
    # Formatting left open when its parent closes is built again for each later run of text, up to
    # three of a kind (the HTML Standard's "list of active formatting elements").
    left_open: set[tuple[str, str]] = set()
    merged = 0
    names: set[str] = set()
    for tag in _TAG.finditer(html.lower()):
        _, is_closing, name, attributes = tag.groups()
        if not name:
            continue
        if name in ("html", "body"):  # A repeated one adds its attributes to the first.
            merged += len(_ATTRIBUTE.findall(attributes))
        if len(html) > 4 * MAX_NAMES:
            names.update(_ATTRIBUTE.findall(attributes), [name])
        if merged > MAX_ATTRIBUTES or _has_too_many(attributes) or len(names) > MAX_NAMES:
            raise LimitExceeded(
                f"This HTML is past the limit of {MAX_ATTRIBUTES:,} attributes on a tag, or of "
                f"{MAX_NAMES:,} different names, so it was not read. Use the html view to see it."
            )
        if name in ("td", "th", "tr") and open_names["table"]:  # These close what a cell holds.
            while stack[-1][0] != "table":
                open_names[stack.pop()[0]] -= 1
        so_far.reopened_tags += len(left_open)
        if not is_closing:
            if name in _ITEMS and _follows_open_item(stack, name):
                continue
            if not _NEVER_NESTED.fullmatch(name) or (name == "p" and not open_names["p"]):
                stack.append((name, attributes))
                open_names[name] += 1
        elif open_names[name] and (name in _CLOSE_CHILDREN or stack[-1][0] == name):
            while (closed := stack.pop())[0] != name:
                open_names[closed[0]] -= 1
                if name != "table" and _FORMATTING.fullmatch(closed[0]):
                    left_open.add(closed)
            open_names[name] -= 1
        if len(stack) > 2 * MAX_DEPTH or so_far.reopened_tags > _MAX_REOPENED:
            raise too_deep()


def _has_too_many(attributes: str) -> bool:
    return len(attributes) > MAX_ATTRIBUTES and len(_ATTRIBUTE.findall(attributes)) > MAX_ATTRIBUTES


def _follows_open_item(stack: list[tuple[str, str]], name: str) -> bool:
    """A list item closes the one before it, instead of nesting in it."""
    parents = (parent for parent, _ in reversed(stack[-8:]) if not _FORMATTING.fullmatch(parent))
    return _ITEMS.get(next(parents, "")) == _ITEMS[name]
