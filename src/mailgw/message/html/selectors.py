"""Finds the elements of a selector in bounded time.

lexbor backtracks, so `p div div div div b` takes it minutes on 200 nested elements.
"""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from mailgw.message.budget import spent
from mailgw.model.errors import LimitExceeded

MAX_MATCHING = 40_000_000  # Steps: one for each selector and tag, and more for costly selectors.

_ESCAPE = r"\\[0-9a-fA-F]{1,6}\s?|\\."
_BRACKETS = r"""\[(?:"[^"]*+"|'[^']*+'|[^]["'])*+\]"""
_ARGUMENTS = r"\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)"
_STEP = re.compile(rf"([\s>+~]*+)((?:{_ESCAPE}|{_BRACKETS}|{_ARGUMENTS}|[^\s>+~])++)")
_NO_COMBINATOR = re.compile(rf"{_BRACKETS}|\([\dn\s+-]*+\)|(?<=[(,])\s++|\s++(?=[),])")
_SEARCHING = re.compile(r"[\s~]+|:has\(| of ", re.IGNORECASE)
_COUNTING = re.compile(r":nth-|-of-type", re.IGNORECASE)
# Beside one of lexbor's steps: one taken in Python, and one that only counts siblings.
_OWN_STEP = 10
_COUNTS_PER_STEP = 50


def check_work(is_too_much: bool) -> None:
    if is_too_much:
        raise LimitExceeded(
            "This HTML has too many style rules to tell which text is visible, so it was not "
            "read. Use the html view to look at it."
        )


class Matcher:
    def __init__(self, tree: LexborHTMLParser, tag_count: int, selector_count: int) -> None:
        self._tree, self._tags, self._spent = tree, tag_count, spent()
        self._spend(selector_count * tag_count)

    def select(self, selector: str) -> list[LexborNode]:
        """Raises SelectolaxError for a selector that cannot be parsed."""
        steps = _STEP.findall(selector)
        if not steps or steps[0][0] or selector.endswith((">", "+", "~")):
            return []
        if any(compound.count("(") > compound.count(")") for _, compound in steps):
            return self._compound(selector)  # Nested too deep to be split.
        nodes = self._compound(steps[0][1])
        for combinator, compound in steps[1:]:
            if nodes:
                self._spend(self._tags)
                nodes = self._related(nodes, combinator.strip(), self._compound(compound))
        return nodes

    def _compound(self, compound: str) -> list[LexborNode]:
        if ":" in compound or "(" in compound:
            # Each of these makes lexbor search the tree again from every element.
            searches = len(_SEARCHING.findall(_NO_COMBINATOR.sub("", compound)))
            self._spend(self._tags ** (1 + min(searches, 30)))
            self._spend(len(_COUNTING.findall(compound)) * self._tags**2 // _COUNTS_PER_STEP)
        return self._tree.css(compound)

    def _related(
        self, left: list[LexborNode], combinator: str, right: list[LexborNode]
    ) -> list[LexborNode]:
        """Those of `right` that the combinator joins to one of `left`."""
        step = _previous_element if combinator in ("+", "~") else _parent
        leads_to_left = dict.fromkeys((node.mem_id for node in left), True)
        kept = []
        for node in right:
            passed, other = [], step(node)
            while other and other.mem_id not in leads_to_left and combinator in ("", "~"):
                passed.append(other.mem_id)
                other = step(other)
            is_related = other is not None and leads_to_left.get(other.mem_id, False)
            leads_to_left.update(dict.fromkeys(passed, is_related))
            if is_related:
                kept.append(node)
        self._spend(_OWN_STEP * (len(leads_to_left) + len(right)))
        return kept

    def _spend(self, steps: int) -> None:
        self._spent.matching_steps += steps
        check_work(self._spent.matching_steps > MAX_MATCHING)


def _parent(node: LexborNode) -> LexborNode | None:
    return node.parent


def _previous_element(node: LexborNode) -> LexborNode | None:
    previous = node.prev
    while previous and not previous.is_element_node:
        previous = previous.prev
    return previous
