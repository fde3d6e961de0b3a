"""Excel workbooks, one line a row, without hidden sheets, rows or columns."""

import io
import re
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from mailgw.message.documents import layout, number_formats
from mailgw.message.documents.document import Document, Unreadable, join_notes, locked
from mailgw.message.documents.package import Package, attribute

MAX_CELLS = 400_000
_TRUE = ("1", "true")
_MAX_COLUMNS = 16384
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")


@dataclass
class _Sheet:
    name: str
    hidden: bool
    rows: list[dict[int, str]] = field(default_factory=list)
    cut_short: bool = False
    hidden_rows: int = 0
    hidden_columns: set[int] = field(default_factory=set)

    def add(self, cells: dict[int, str], hidden: bool) -> None:
        if cells := {column: text for column, text in cells.items() if text.strip()}:
            self.hidden_rows += hidden
            self.rows += [] if hidden else [cells]


def _document(kind: str, sheets: list[_Sheet]) -> Document:
    blocks, notes = [], []
    for sheet in sheets:
        used = {column for cells in sheet.rows for column in cells}
        skipped = sheet.hidden_columns | set(range(min(used, default=0)))
        if sheet.hidden:
            continue
        rows = (layout.sparse_row(cells, skipped) for cells in sheet.rows)
        blocks.append(layout.lines([f"[Sheet: {sheet.name}]", *rows]))
        notes += ["Hidden or filtered rows were left out."] * bool(sheet.hidden_rows)
        notes += ["Hidden columns were left out."] * bool(used & sheet.hidden_columns)
    if cut := next((sheet.name for sheet in sheets if sheet.cut_short), None):
        notes.append(
            f"Reading stopped in sheet {cut}, after {MAX_CELLS:,} cells; "
            "save_attachment gives the whole file."
        )
    notes += ["Hidden sheets were left out." for sheet in sheets if sheet.hidden]
    return Document(kind, "\n\n".join(blocks), note=join_notes(*dict.fromkeys(notes)))


def read_xlsx(package: Package, main: str, root: Element) -> Document:
    strings = [_string(s) for p in package.related(main, "sharedStrings") for s in package.xml(p)]
    codes: dict[str, str] = {}
    for styles in map(package.xml, package.related(main, "styles")):
        known = number_formats.BUILT_IN | {
            int(e.attrib["numFmtId"]): e.get("formatCode", "") for e in styles.findall("numFmts/*")
        }
        for index, style in enumerate(styles.findall("cellXfs/xf")):
            codes[str(index)] = known.get(int(style.get("numFmtId", 0)), "")
    from_1904 = attribute(root, "workbookPr", "date1904") in _TRUE

    parts, sheets, room = package.targets(main), list[_Sheet](), MAX_CELLS

    def cell_text(cell: Element) -> str:
        value, kind = cell.findtext("v"), cell.get("t", "n")
        if kind == "inlineStr":
            return "".join(map(_string, cell.findall("is")))
        if not value:
            # Libraries write formulas without results; Excel works them out on opening.
            formula = cell.findtext("f") if kind != "str" else None
            return "" if formula is None else f"[not calculated: ={formula}]"
        if kind == "n":
            return number_formats.show(float(value), codes.get(cell.get("s", "0"), ""), from_1904)
        if kind == "b":
            return str(value in _TRUE).upper()
        if kind == "d":
            return value.removesuffix("Z").removesuffix("T00:00:00").replace("T", " ")
        return strings[int(value)] if kind == "s" else value

    def add_row(row: Element) -> bool:
        nonlocal room
        cells, column = {}, -1
        for cell in row.findall("c"):
            column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
            cells[column] = cell_text(cell)
        if room <= 0 and any(cells.values()):
            sheets[-1].cut_short = True
            return False
        sheets[-1].add(cells, row.get("hidden") in _TRUE)
        room -= sum(map(bool, cells.values()))
        return True

    for entry in root.findall("sheets/sheet"):
        sheet = _Sheet(entry.get("name", ""), entry.get("state", "visible") != "visible")
        sheets.append(sheet)
        if sheet.hidden:
            continue
        for span in package.xml(parts[entry.attrib["r:id"]], add_row).findall("cols/col"):
            if span.get("hidden") in _TRUE:
                last = min(int(span.attrib["max"]), _MAX_COLUMNS)
                sheet.hidden_columns.update(range(max(int(span.attrib["min"]) - 1, 0), last))
    return _document("xlsx", sheets)


def _string(item: Element) -> str:
    """Plain or rich text, less the phonetic guides of Japanese workbooks."""
    runs = (c.text if c.tag == "t" else c.findtext("t") for c in item if c.tag in ("t", "r"))
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), "".join(filter(None, runs)))


def _column(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789")[:3].upper():
        number = number * 26 + ord(letter) - 64
    return number - 1


def read_xls(data: bytes) -> Document:
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise locked() from None
        raise Unreadable("it is a damaged workbook, or an unknown kind of Office file") from None

    def cell_text(cell: xlrd.sheet.Cell) -> str:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            key = book.xf_list[cell.xf_index].format_key
            code = number_formats.BUILT_IN.get(key) or book.format_map[key].format_str or ""
            return number_formats.show(cell.value, code, bool(book.datemode))
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return str(bool(cell.value)).upper()
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
        return str(cell.value)

    sheets = []
    for source in book.sheets():
        sheet = _Sheet(source.name, bool(source.visibility))
        sheet.hidden_columns = {n for n, column in source.colinfo_map.items() if column.hidden}
        for index, cells in enumerate(source.get_rows()):
            hidden = index in source.rowinfo_map and bool(source.rowinfo_map[index].hidden)
            sheet.add(dict(enumerate(map(cell_text, cells))), hidden)
        sheets.append(sheet)
    return _document("xls", sheets)
