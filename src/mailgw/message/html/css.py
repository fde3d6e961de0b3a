"""The part of the CSS cascade that decides whether text can be seen, in a desktop mail client."""

import re
from collections.abc import Iterator
from functools import lru_cache

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from mailgw.message.budget import spent
from mailgw.message.html.selectors import Matcher, check_work

# Property, value, and whether it is !important.
Declarations = tuple[tuple[str, str, bool], ...]

WINDOW_WIDTH = 1024
_MAX_APPLIED = 1_000_000

_RELEVANT = re.compile(
    r"--.*|display|(?:content-)?visibility|opacity|color|font(?:-size)?|overflow(?:-[xy])?"
    r"|background(?:-color|-image|-clip)?|(?:m(?:ax|in)-)?(?:height|width)|position|left|right"
    r"|top|bottom|inset|line-height|margin(?:-left|-top)?|text-(?:indent|shadow|fill-color)"
    r"|clip(?:-path)?|transform|scale|translate|zoom|filter|white-space|text-decoration(?:-line)?"
)
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_URL = r"""url\([^()"']*+\)"""
_COMMENT = re.compile(rf"({_STRING}|{_URL})|/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_DECLARATION = re.compile(rf"(?:[^;\"'(]++|{_STRING}|\([^()]*+\)|\()++", re.DOTALL)
_STRUCTURE = re.compile(rf"{_STRING}|\\.|[{{}};]", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,6})\s?|(.))")
_IMPORTANT = re.compile(r"!\s*important\s*$")
_SELECTOR = re.compile(r"(?:[^,(\[]++|\([^()]*+\)|\[[^][]*+\]|[(\[])++")
_STATE = re.compile(r"(?<!:not\():(?:hover|active|focus|visited|target|:|before|after|first-l)")
_WIDTH_QUERY = re.compile(r"(min|max)-(?:device-)?width\s*:\s*(\d+)[\d.]*(r?em)?")
_RANGE_QUERY = re.compile(r"width\s*([<>])=?\s*(\d+)[\d.]*(r?em)?")
_OTHER_DEVICE = re.compile(r"print|speech|aural|handheld|dark|portrait|forced-colors:\s*active")


@lru_cache(maxsize=4096)
def declarations(block: str) -> Declarations:
    found = []
    for declaration in _DECLARATION.findall(_without_comments(block.lower())):
        if "\\" in declaration:
            declaration = _ESCAPE.sub(_unescape, declaration).lower()
        name, _, value = declaration.partition(":")
        name = name.strip().removeprefix("-webkit-")
        if _RELEVANT.fullmatch(name):
            value, important = _IMPORTANT.subn("", value) if "!" in value else (value, 0)
            if value := value.strip():
                found.append((name, value, bool(important)))
    return tuple(found)


def matched_rules(tree: LexborHTMLParser, tag_count: int) -> dict[int, Declarations]:
    """What the style sheets declare for each element, by `mem_id`, weakest first."""
    rules = [
        (selector.strip(), declared)
        for sheet in tree.tags("style")
        if _media_applies(sheet.attributes.get("media") or "")
        for selectors, block in _rules(_without_comments(sheet.text()))
        if (declared := declarations(block))
        for selector in _SELECTOR.findall(selectors)
        if not _STATE.search(selector)
    ]
    if not rules:
        return {}
    matcher = Matcher(tree, tag_count, len(rules))
    matched: dict[int, list[tuple[str, str, bool]]] = {}
    so_far = spent()
    for selector, declared in sorted(rules, key=lambda rule: _specificity(rule[0])):
        try:
            nodes = matcher.select(selector)
        except SelectolaxError:
            continue  # A client ignores what it cannot parse.
        so_far.applied_declarations += len(nodes) * len(declared)
        check_work(so_far.applied_declarations > _MAX_APPLIED)
        for node in nodes:
            matched.setdefault(node.mem_id, []).extend(declared)
    return {element: tuple(declared) for element, declared in matched.items()}


def _without_comments(css: str) -> str:
    if "/*" not in css and "--" not in css:
        return css
    return _COMMENT.sub(lambda match: match[1] or "", css)


def _unescape(match: re.Match[str]) -> str:
    return match[2] or chr(min(int(match[1], 16), 0xFF))


def _rules(sheet: str) -> Iterator[tuple[str, str]]:
    """Selectors and their block, for each rule outside an at-rule that does not apply."""
    # Each open block: its selectors (empty for an at-rule), whether it applies, its declarations.
    blocks: list[tuple[str, bool, list[str]]] = [("", True, [])]
    position = 0
    sheet += "}"  # The end of a sheet closes its last rule.
    for mark in _STRUCTURE.finditer(sheet):
        if mark[0] not in "{};":
            continue
        text, position = sheet[position : mark.start()].strip(), mark.end()
        selectors, applies, body = blocks[-1]
        if mark[0] == "{":
            check_work(len(blocks) > 100)
            if text.startswith("@"):
                blocks.append((selectors, applies and _at_rule_applies(text.lower()), []))
            else:
                blocks.append((_nested(selectors, text), applies, []))
            continue
        body.append(text)
        if mark[0] == "}" and len(blocks) > 1:
            blocks.pop()
            if selectors and applies:
                yield selectors, ";".join(body)


def _nested(outer: str, inner: str) -> str:
    if not outer:
        return inner
    check_work(len(outer) * (inner.count("&") + 1) > 2000)
    return inner.replace("&", f":is({outer})") if "&" in inner else f":is({outer}) {inner}"


def _at_rule_applies(prelude: str) -> bool:
    if prelude.startswith("@media"):
        return _media_applies(prelude.removeprefix("@media"))
    return prelude.startswith(("@supports", "@layer")) and " not" not in prelude


def _media_applies(queries: str) -> bool:
    return any(
        _query_matches(query) != query.lstrip().startswith("not ")
        for query in queries.lower().split(",")
    )


def _query_matches(query: str) -> bool:
    for bound, number, em in _WIDTH_QUERY.findall(query) + _RANGE_QUERY.findall(query):
        width = float(number) * (16 if em else 1)
        if width > WINDOW_WIDTH if bound in ("min", ">") else width < WINDOW_WIDTH:
            return False
    return not _OTHER_DEVICE.search(query)


def _specificity(selector: str) -> tuple[int, int, int]:
    classes = selector.count(".") + selector.count("[") + selector.count(":")
    return selector.count("#"), classes, len(re.findall(r"(?:^|[\s>+~])[a-zA-Z]", selector))
