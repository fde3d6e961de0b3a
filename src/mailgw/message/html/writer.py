"""Lays text out in lines. Structure is written as marks, and resolved once at the end."""

import re
from dataclasses import dataclass, field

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
    starts, table.cells = table.cells, []
    if len(starts) < 2 or nested_rows > min(len(starts), 8):
        return
    lines = []
    for start, end in zip(starts, [*starts[1:], len(out)], strict=True):
        cell = "".join(out[start:end])
        if QUOTE_IN in cell:
            return
        lines.append(list(filter(None, map(" ".join, map(str.split, cell.strip().splitlines())))))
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
    filled = sum(map(bool, cells))
    allowance = 3 if filled > 2 and len(wrapped) == 1 else 1
    return (filled == 1 and bool(wrapped)) or any(
        len(lines) > _MAX_CELL_LINES * allowance
        or sum(map(len, lines)) > _MAX_WRAPPED_CELL * allowance
        for lines in wrapped
    )


def finish(out: list[str]) -> str:
    texts = _GAP.split("".join(out))
    lines: list[str] = []
    depth = 0
    for gap, text in zip([LINE, *texts[1::2]], texts[::2], strict=True):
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
            if lines and _leaves_empty_line(gap):
                lines.append(">" * min(shared, depth, _MAX_QUOTE_MARKS))
            lines.append(f"{'>' * min(depth, _MAX_QUOTE_MARKS)} {text}" if depth > 0 else text)
    return "\n".join(lines)


def _leaves_empty_line(gap: str) -> bool:
    # A break that ends a block adds nothing; one that stands alone in a block is an empty line.
    return PARAGRAPH in gap or BREAK in gap[1:]
