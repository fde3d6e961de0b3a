import datetime
from decimal import Decimal

import docx as python_docx
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904, to_excel
from PIL import Image

from mailgw.message.documents import number_formats
from mailgw.message.documents.document import HIDDEN_NOTE, Unreadable
from mailgw.model.errors import LimitExceeded
from tests.message.documents.files import convert, docx, opened, repacked, sample, saved

quick = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize("kind", ["docx", "odt"])
def test_a_letter(kind):
    document = convert(sample(f"letter.{kind}"))
    assert (document.kind, document.note) == (kind, HIDDEN_NOTE)
    assert document.text.split("\n") == [
        "[Header] Harbour Bolts Ltd",
        "Grüße, Привет, Łódź.",
        "Pay within thirty days.[footnote 1]",
        *("Item | Count | Price", "Brass hinge | 12 | £38.40", "Total |  | £60.15"),
        *("1. Delivery", "a) By van", "2. Returns"),
        "Pay online <https://pay.example.com/2291>",
        "[footnote 1] Bank holidays excepted.",
        "[Footer] Registered in Leith",
    ]


def test_a_letter_in_rtf():
    document = convert(sample("letter.rtf"), "letter.doc", "application/msword")
    assert (document.kind, document.note) == ("rtf", HIDDEN_NOTE)
    assert {
        *("Grüße, Привет, Łódź.", "Pay within thirty days.", "Brass hinge | 12 | £38.40"),
        *("[Header] Harbour Bolts Ltd", "[Footnote] Bank holidays excepted."),
    } <= set(document.text.split("\n"))


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (rb"\ansicpg1251 \'cf\'f0\'e8", "При"),
        (rb"{\fonttbl{\f1\fcharset128 Mincho;}}\f1 \'93\'fa\'96\{", "日本"),
        (rb"\uc2\u8364\'80\'80 5", "€ 5"),
        (rb"a\v b\v0 c{\*\unknown d}{\pict\bin2 }}}e", "ace"),
    ],
)
def test_rtf_encodings_and_groups(source, text):
    assert convert(rb"{\rtf1" + source + b"}").text == text


@quick
@given(st.text(st.characters(categories=("L", "N", "P", "So")), min_size=1))
def test_rtf_unicode_escapes_round_trip(text):
    units = memoryview(text.encode("utf-16")[2:]).cast("h")
    escaped = "".join(f"\\u{unit}?" for unit in units)
    assert convert(f"{{\\rtf1 {escaped}}}".encode()).text == convert(text.encode()).text


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_workbook(kind):
    document = convert(sample(f"book.{kind}"))
    assert document.kind == kind and "left out" in document.note
    assert document.text.split("\n") == [
        "[Sheet: Invoices]",
        "Number | Date | Net | VAT | Note | Paid",
        "00042 | 2025-03-04 | 1234.50 € | 19% |  | TRUE",
        "00043 | 2025-12-31 | -0.30 € | 7% | Müller | FALSE",
        "Total |  | 1234.20 €",
    ]


def test_a_workbook_from_a_library():
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    book.active.append([datetime.datetime(2025, 3, 4, 9, 30), "a|b\nc", 4006381333931, "=C1*2"])
    book.active["A1048576"] = "last"
    assert convert(saved(book)).text.split("\n")[1:] == [
        "2025-03-04 09:30 | a\\|b c | 4006381333931 | [not calculated: =C1*2]",
        "last",
    ]


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (2.675, "0.00", "2.68"),
        (0.5, ".00", "0.50"),
        (-1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "-$1234.50"),
        (-5, "0.00;[Red]0.00", "-5.00"),
        (-5, '0.00" DR";0.00" CR"', "-5.00 CR"),
        (9.5, "#,##0.00\\ [$€-407]", "9.50 €"),
        (3, '0" days"', "3 days"),
        (0.1234, "0.0%", "12.3%"),
        (5551234, "000\\-0000", "555-1234"),
        (1234567, '#,##0,"k"', "1234567"),
        (12345, "0.00E+00", "12345"),
        (1.5, "[h]:mm", "36:00"),
        (0.75, "h:mm AM/PM", "18:00"),
        (1, "d/m/yy", "1900-01-01"),
        (45720, "[$-409]mmmm d, yyyy;@", "2025-03-04"),
        (1e300, "d/m/yy", "1e+300"),
        (7, ";;;", ""),
    ],
)
def test_number_formats(value, code, text):
    assert number_formats.show(value, code, False) == text


@quick
@given(st.dates(datetime.date(1900, 1, 1), datetime.date(9000, 1, 1)))
def test_dates_agree_with_openpyxl(date):
    assert number_formats.show(to_excel(date), "dd.mm.yyyy", False) == date.isoformat()


@quick
@given(st.integers(-(10**14), 10**14))
def test_amounts_keep_every_cent(cents):
    assert Decimal(number_formats.show(cents / 100, "#,##0.00;(#,##0.00)", False)) * 100 == cents


@quick
@given(
    st.floats(allow_nan=False, allow_infinity=False),
    st.text('0#?.,%;"[]$\\_*-hmsdyE@ ', max_size=12),
)
def test_no_number_format_fails_a_workbook(value, code):
    assert "\n" not in number_formats.show(value, code, False)


@pytest.mark.parametrize("kind", ["pptx", "odp"])
def test_slides(kind):
    document = convert(sample(f"deck.{kind}"))
    assert (document.kind, document.note) == (kind, HIDDEN_NOTE)
    assert document.text.split("\n") == [
        *("[Slide 1]", "Spring plan", "[Notes] Mention the ferry."),
        *("[Slide 3]", "Costs", "Seeds | £120"),
    ]


def test_word_styles_merged_cells_and_white_text():
    word = python_docx.Document()
    word.styles.add_style("Base", 2).font.hidden = True
    word.styles.add_style("Derived", 2).base_style = word.styles["Base"]
    paragraph = word.add_paragraph("Seen", "List Number")
    paragraph.add_run("secret", "Derived")
    paragraph.add_run(" too", "Derived").font.hidden = False
    paragraph.add_run("secret").font.color.rgb = python_docx.shared.RGBColor(255, 255, 255)
    cells = word.add_table(1, 3).rows[0].cells
    cells[0].merge(cells[1]).text, cells[2].text = "Total", "9"
    assert convert(saved(word)).text == "1. Seen too\nTotal |  | 9"


def test_a_text_box_is_read_once():
    box = "<txbxContent><p><r><t>Boxed</t></r></p></txbxContent>"
    body = f"<p><r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback>"
    assert convert(docx(body + "</AlternateContent></r></p>")).text.count("Boxed") == 1


def test_a_body_imported_as_html():
    listing = '<Relationships><Relationship Id="a" Target="body.htm"/></Relationships>'
    parts = {"word/_rels/document.xml.rels": listing, "word/body.htm": "<p>Total 9</p>"}
    assert convert(docx('<altChunk r:id="a"/>', **parts)).text == "Total 9"


def test_a_scan_pasted_into_a_document_is_shown(tmp_path):
    Image.new("RGB", (60, 40), "red").save(tmp_path / "scan.png")
    word = python_docx.Document()
    word.add_picture(str(tmp_path / "scan.png"))
    assert [opened(image).size for image in convert(saved(word)).images] == [(60, 40)]
    word.add_paragraph("Words. " * 50)
    assert convert(saved(word)).note == "Pictures in the document (1) are not shown."


def test_entities_are_refused():
    xml = '<!DOCTYPE d [<!ENTITY a "aaaa">]><document>&a;</document>'
    with pytest.raises(Unreadable, match="entities"):
        convert(repacked(sample("letter.docx"), {"word/document.xml": xml}))


def test_endlessly_repeated_cells_are_refused():
    xml = """<c><body><spreadsheet><table><table-row number-rows-repeated="1000000">
        <table-cell number-columns-repeated="9999"><p>x</p></table-cell>
        </table-row></table></spreadsheet></body></c>"""
    with pytest.raises(LimitExceeded, match="repeat"):
        convert(repacked(sample("book.ods"), {"content.xml": xml}))


@pytest.mark.parametrize("kind", ["docx", "odt", "xls"])
def test_a_locked_file_says_so(kind):
    with pytest.raises(Unreadable, match="locked with a password"):
        convert(sample(f"locked.{kind}"))


def test_a_huge_workbook_gives_its_start_and_says_so(monkeypatch):
    monkeypatch.setattr("mailgw.message.documents.sheets.MAX_CELLS", 10)
    document = convert(sample("book.xlsx"))
    assert document.text.endswith("00042 | 2025-03-04 | 1234.50 € | 19% |  | TRUE")
    assert "Reading stopped in sheet Invoices" in document.note


def test_an_undeclared_prefix_does_not_fail_a_document():
    assert "Kept" in convert(docx('<p x:y="1"><r><t>Kept</t></r></p>')).text
