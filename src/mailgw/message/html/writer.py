"""Lays text out in lines. Structure is written as marks, and resolved once at the end."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

# Python counts all of these as white space, so none survives in text that went through `split`.
LINE = "\x1c"  # The next text starts a line.
PARAGRAPH = "\x1d"  # The same, after an empty line.
QUOTE_IN = "\x1e"
QUOTE_OUT = "\x1f"
BREAK = "\n"
FIXED_SPACE = "\xa0"
JOIN = "\x0b"  # After a list's bullet: the next text stays on this line.
FIX_SPACES = dict.fromkeys(map(ord, " \x0b\x1c\x1d\x1e\x1f"), FIXED_SPACE)

_MAX_QUOTE_MARKS = 12
_MAX_WRAPPED_CELL = 300
_MAX_CELL_LINES = 4
# A line of nothing else only parts the text.
_RULE_MARKS = "-=_*~.·•─━"
_MAX_RULE = 10
_GAP = re.compile(r"([\n\x0b\x1c-\x1f][\n\x0b\x1c-\x1f ]*)")
_SPACES = re.compile("  +")


@dataclass(slots=True)
class Table:
    columns: int = 0  # Set by a row without gaps, after which an empty cell means something.
    rows_before: int = 0
    cells: list[int] = field(default_factory=list)  # Where each cell of the open row begins.


def end_row(out: list[str], table: Table, nested_rows: int) -> None:
    """Puts a row of data on one line. A row that only lays out the page stays as blocks."""
    starts = table.cells
    if nested_rows > min(len(starts), 8):
        return
    lines = []
    for start, end in pairwise([*starts, len(out)]):
        cell = "".join(out[start:end])
        if QUOTE_IN in cell:
            return
        lines.append([" ".join(line.split()) for line in cell.strip().splitlines() if line.strip()])
    if _is_layout(lines):
        return
    cells = list(map(" ".join, lines))
    if len(cells) > 2 and all(cells[1:]) and not nested_rows:
        table.columns = len(cells)
    if len(cells) != table.columns or not any(cells):
        cells = [cell for cell in cells if cell]
    out[starts[0] :] = [" | ".join(cells)]


def _is_layout(cells: list[list[str]]) -> bool:
    """Columns of prose. One long description beside a quantity and a price is still data."""
    wrapped = [lines for lines in cells if len(lines) > 1]
    if not wrapped:
        return False
    filled = sum(map(bool, cells))
    allowance = 3 if filled > 2 and len(wrapped) == 1 else 1
    return filled == 1 or any(
        len(lines) > _MAX_CELL_LINES * allowance
        or sum(map(len, lines)) > _MAX_WRAPPED_CELL * allowance
        for lines in wrapped
    )


def finish(out: list[str]) -> str:
    written = "".join(out)
    has_quotes = QUOTE_IN in written or QUOTE_OUT in written
    texts = _GAP.split(written)
    lines: list[str] = []
    depth = shared = 0
    for gap, text in zip([LINE, *texts[1::2]], texts[::2], strict=True):
        if has_quotes:
            shared = depth
            depth += gap.count(QUOTE_IN) - gap.count(QUOTE_OUT)
        if "  " in text:
            text = _SPACES.sub(" ", text)
        text = text.strip(" ").replace(FIXED_SPACE, " ").rstrip()
        if text[:1] in _RULE_MARKS and not text.strip(_RULE_MARKS):
            text = text[:_MAX_RULE]
        if gap[0] == JOIN and lines:
            lines[-1] += " " + text
        elif text:
            # A break that ends a block adds nothing; one alone in a block is an empty line.
            if lines and (PARAGRAPH in gap or BREAK in gap[1:]):
                lines.append(">" * min(shared, depth, _MAX_QUOTE_MARKS) if depth else "")
            lines.append(f"{'>' * min(depth, _MAX_QUOTE_MARKS)} {text}" if depth > 0 else text)
    return "\n".join(lines)
