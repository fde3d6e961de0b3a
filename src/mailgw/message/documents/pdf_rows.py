"""A PDF page's text, with the cells of each table row on one line.

PDFium keeps the order in which text was drawn. That is right for columns of prose, but many
invoices are drawn column by column, or labels first and values later.
"""

import ctypes
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import pypdfium2 as pdfium
import pypdfium2.raw as raw

_SAME_BASELINE_POINTS = 2.0
_FIRST_VERTICAL = "\u2e80"  # From here on are the scripts that may be written downwards.
_PROSE_WORDS = 5
_PROSE_CHARACTERS = 40  # For scripts that put no spaces between words.


@dataclass(frozen=True)
class _Line:
    text: str
    x: float
    y: float
    upright: bool

    @property
    def is_prose(self) -> bool:
        words = sum(word[0].isalpha() for word in self.text.split())
        return words >= _PROSE_WORDS or sum(map(str.isalpha, self.text)) >= _PROSE_CHARACTERS


def page_text(page: pdfium.PdfPage) -> str:
    lines = _lines(page.get_textpage())
    rows: list[list[_Line]] = []
    for line in sorted((line for line in lines if line.upright), key=lambda line: -line.y):
        if rows and rows[-1][0].y - line.y <= _SAME_BASELINE_POINTS:
            rows[-1].append(line)
        else:
            rows.append([line])
    split = [row for row in rows if len(row) > 1]
    side_by_side_prose = sum(sum(line.is_prose for line in row) > 1 for row in split)
    if not split or 3 * side_by_side_prose >= len(split):
        return "\n".join(line.text for line in lines)
    joined = [
        " | ".join(line.text for line in sorted(row, key=lambda line: line.x)) for row in rows
    ]
    return "\n".join(joined + [line.text for line in lines if not line.upright])


def _lines(text_page: pdfium.PdfTextPage) -> list[_Line]:
    def character(offset: int) -> int:
        return int(raw.FPDFText_GetCharIndexFromTextIndex(text_page, offset))

    def origin(offset: int) -> tuple[float, float]:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(text_page, character(offset), x, y)
        return x.value, y.value

    def breaks(text: str, offset: int) -> Iterator[tuple[int, int]]:
        """PDFium runs short cells of a column together: 12 above 3 becomes 123."""
        baseline, box = origin(offset)[1], raw.FS_RECTF()
        if abs(origin(offset + _units(text.rstrip()) - 1)[1] - baseline) <= _SAME_BASELINE_POINTS:
            return
        for index, letter in enumerate(text):
            if not letter.isspace():
                y = origin(offset)[1]
                raw.FPDFText_GetLooseCharBox(text_page, character(offset), box)
                if letter < _FIRST_VERTICAL and abs(y - baseline) > 0.8 * (box.top - box.bottom):
                    yield index, offset
                baseline = y
            offset += _units(letter)

    lines, offset = [], 0
    for text in text_page.get_text_range(errors="replace").split("\r\n"):
        upright = math.cos(raw.FPDFText_GetCharAngle(text_page, character(offset))) > 0.9
        starts = [(0, offset), *(breaks(text, offset) if upright else ()), (len(text), 0)]
        for (start, place), (end, _) in itertools.pairwise(starts):
            # PDFium puts a marker in place of a hyphen that ends a line.
            if seen := text[start:end].replace("\ufffe", "-").replace("\x02", "-").strip():
                lines.append(_Line(seen, *origin(place), upright))
        offset += _units(text) + 2
    return lines


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
