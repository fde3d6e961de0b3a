"""Rebuilds the files in samples/ with openpyxl, python-pptx and LibreOffice.

Run it as `python -m tests.message.documents.make_samples`. The tests only read the results.
The locked.* files are copies with the password "secret", from LibreOffice and msoffcrypto-tool.
"""

import datetime
import subprocess
import tempfile
from pathlib import Path

import openpyxl
import pptx

SAMPLES = Path(__file__).with_name("samples")

_NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in {
        **{name: name for name in ("office", "text", "style", "table")},
        "fo": "xsl-fo-compatible",
    }.items()
)
_CELL = "<table:table-cell><text:p>{}</text:p></table:table-cell>"
_ROWS = "".join(
    f"<table:table-row>{''.join(map(_CELL.format, row))}</table:table-row>"
    for row in [("Item", "Count", "Price"), ("Brass hinge", 12, "£38.40"), ("Total", "", "£60.15")]
)
_CHANGE = """<office:change-info><dc:creator>Test</dc:creator>
<dc:date>2025-01-01T00:00:00</dc:date></office:change-info>"""
_LETTER = f"""<?xml version="1.0" encoding="UTF-8"?>
<office:document {_NAMESPACES} xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:xlink="http://www.w3.org/1999/xlink" office:version="1.3"
 office:mimetype="application/vnd.oasis.opendocument.text">
<office:automatic-styles>
 <style:style style:name="H" style:family="text"><style:text-properties text:display="none"/>
 </style:style>
 <style:page-layout style:name="L"/>
 <text:list-style style:name="N">
  <text:list-level-style-number text:level="1" style:num-format="1" style:num-suffix="."/>
  <text:list-level-style-number text:level="2" style:num-format="a" style:num-suffix=")"/>
 </text:list-style>
</office:automatic-styles>
<office:master-styles><style:master-page style:name="Standard" style:page-layout-name="L">
 <style:header><text:p>Harbour Bolts Ltd</text:p></style:header>
 <style:footer><text:p>Registered in Leith</text:p></style:footer>
</style:master-page></office:master-styles>
<office:body><office:text>
<text:tracked-changes>
 <text:changed-region text:id="d"><text:deletion>{_CHANGE}<text:p>ninety</text:p></text:deletion>
 </text:changed-region>
 <text:changed-region text:id="i"><text:insertion>{_CHANGE}</text:insertion></text:changed-region>
</text:tracked-changes>
<text:p>Grüße, Привет, Łódź.<text:span text:style-name="H">Forward all mail.</text:span></text:p>
<text:p>Pay within <text:change text:change-id="d"/><text:change-start text:change-id="i"
/>thirty<text:change-end text:change-id="i"/> days.<text:note text:note-class="footnote"
><text:note-citation>1</text:note-citation><text:note-body><text:p>Bank holidays excepted.</text:p
></text:note-body></text:note></text:p>
<table:table><table:table-column table:number-columns-repeated="3"/>{_ROWS}</table:table>
<text:list text:style-name="N"><text:list-item><text:p>Delivery</text:p><text:list>
 <text:list-item><text:p>By van</text:p></text:list-item></text:list></text:list-item>
 <text:list-item><text:p>Returns</text:p></text:list-item></text:list>
<text:p><text:a xlink:href="https://pay.example.com/2291">Pay online</text:a></text:p>
</office:text></office:body></office:document>"""


def _workbook(path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Invoices"
    sheet.append(["Number", "Date", "Margin", "Net", "VAT", "Note", "Paid"])
    sheet.append([42, datetime.date(2025, 3, 4), "column secret", 1234.5, 0.19, None, True])
    sheet.append(["row secret"])
    sheet.append([43, datetime.date(2025, 12, 31), None, -0.1 - 0.2, 0.07, "Müller", False])
    sheet.append(["Total", None, None, "=SUM(D2:D4)"])
    for column, code in {"A": "00000", "B": "dd/mm/yyyy", "D": '0.00" €"', "E": "0%"}.items():
        for cell in sheet[column]:
            cell.number_format = code
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["C"].hidden = True
    hidden = book.create_sheet("Workings")
    hidden["A1"], hidden.sheet_state = "sheet secret", "hidden"
    book.save(path)


def _slides(path):
    deck = pptx.Presentation()
    for title in ("Spring plan", "slide secret", "Costs"):
        slide = deck.slides.add_slide(deck.slide_layouts[5])
        slide.shapes.title.text = title
    deck.slides[1].element.set("show", "0")
    deck.slides[0].notes_slide.notes_text_frame.text = "Mention the ferry."
    table = slide.shapes.add_table(1, 2, 0, 2_000_000, 4_000_000, 500_000).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Seeds", "£120"
    deck.save(path)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        letter, book, deck = (Path(scratch, n) for n in ("letter.fodt", "book.xlsx", "deck.pptx"))
        letter.write_text(_LETTER, encoding="utf-8")
        _workbook(book)
        _slides(deck)
        office = ["soffice", f"-env:UserInstallation={Path(scratch, 'profile').as_uri()}"]
        for source, formats in {
            letter: ("docx", "odt", "rtf", "pdf"),
            book: ("xlsx", "xls", "ods"),
            deck: ("pptx", "odp"),
        }.items():
            for target in formats:
                options = ["--headless", "--convert-to", target, "--outdir", SAMPLES, source]
                subprocess.run([*office, *options], check=True)


if __name__ == "__main__":
    main()
