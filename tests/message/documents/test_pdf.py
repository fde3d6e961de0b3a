import pytest
from reportlab.lib.pdfencrypt import StandardEncryption

from mailgw.message.documents.document import HIDDEN_NOTE, Unreadable
from mailgw.model.errors import NotFound
from tests.message.documents.files import convert, opened, pdf, sample, scan

LONG = "This line is long enough for its page to count as a page of text."


def test_text_and_table_rows():
    document = convert(sample("letter.pdf"), "letter.txt", "text/plain")
    assert (document.kind, document.images, document.note) == ("pdf", (), "")
    assert {"Grüße, Привет, Łódź.", "Brass hinge 12 £38.40"} <= set(document.text.split("\n"))


def test_bytes_before_the_header():
    assert convert(b"\r\n\xef\xbb\xbf" + pdf("Amount due")).text == "Amount due"


def test_scans_among_text_pages_come_as_images_a_few_at_a_time():
    data = pdf("Cover", *map(scan, ("red", "lime", "blue")), "Middle", scan("yellow"), "End")
    first = convert(data)
    assert "[Page 2: see its image]" in first.text and first.text.endswith("[Page 7]\nEnd")
    assert first.note == "Shown as images: page 2, 3, 4. 1 more to come."
    rest = convert(data, first_page=first.next_page)
    assert (rest.text, rest.next_page) == ("", None)
    colours = [opened(image).getpixel((500, 800)) for image in first.images + rest.images]
    assert colours == [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)]
    with pytest.raises(NotFound):
        convert(data, first_page=6)


def invisible(canvas, words="secret"):
    text = canvas.beginText(50, 600)
    text.setTextRenderMode(3)
    text.textLine(words)
    canvas.drawText(text)


def test_a_scan_keeps_its_recognised_text_and_still_shows():
    document = convert(pdf(lambda canvas: (scan("white")(canvas), invisible(canvas, LONG))))
    assert document.text == LONG and len(document.images) == 1


def white(canvas):
    canvas.setFillGray(1)
    canvas.drawString(50, 600, "secret")


def in_a_form(canvas):
    canvas.beginForm("inner")
    white(canvas)
    canvas.endForm()
    canvas.translate(30, -200)
    canvas.doForm("inner")


@pytest.mark.parametrize(
    "hide",
    [
        invisible,
        white,
        in_a_form,
        lambda canvas: canvas.drawString(50, 2000, "secret"),
        lambda canvas: (canvas.setFontSize(0.5), canvas.drawString(50, 600, "secret")),
        lambda canvas: (canvas.setFillAlpha(0), canvas.drawString(50, 600, "secret")),
    ],
)
def test_unseen_text_is_dropped(hide):
    document = convert(pdf(lambda canvas: (canvas.drawString(50, 700, LONG), hide(canvas))))
    assert (document.text, document.note) == (LONG, HIDDEN_NOTE)


@pytest.mark.parametrize("rotation", [0, 90, 180])
def test_white_text_on_a_dark_band_stays(rotation):
    def page(canvas):
        canvas.rect(40, 290, 500, 30, fill=1)
        canvas.setFillGray(1)
        canvas.drawString(50, 300, LONG)

    def rotated(canvas):
        canvas.setPageRotation(rotation)
        page(canvas)

    document = convert(pdf(rotated))
    assert (document.text, document.note) == (LONG, "")


def test_form_values_and_comments():
    def page(canvas):
        form = canvas.acroForm
        form.textfield(name="f1", tooltip="Tenant", value="Maya Ostrow", x=50, y=600)
        form.textfield(name="f2", value="secret", annotationFlags="hidden", x=50, y=550)
        form.checkbox(name="Pets", checked=True, x=50, y=500)
        form.checkbox(name="Smoker", checked=False, x=50, y=450)
        form.radio(name="Term", value="short", selected=False, x=50, y=400)
        form.radio(name="Term", value="long", selected=True, x=90, y=400)
        canvas.textAnnotation("Check this", Rect=(50, 300, 70, 320))

    assert convert(pdf(page)).text.split("\n") == [
        *("Tenant: Maya Ostrow", "Pets: checked", "Smoker: not checked", "Term: long"),
        "[Comment: Check this]",
    ]


def test_only_a_user_password_locks():
    owner_only = StandardEncryption("", "owner", canCopy=0, strength=128)
    assert convert(pdf("Statement", encrypt=owner_only)).text == "Statement"
    with pytest.raises(Unreadable, match="locked"):
        convert(pdf("Statement", encrypt="user"))


def columns(*texts):
    def page(canvas):
        canvas.setFontSize(8)
        for column, lines in enumerate(texts):
            for row, line in enumerate(lines):
                canvas.drawString(50 + 200 * column, 700 - 14 * row, line)

    return convert(pdf(page)).text.split("\n")


def test_a_table_drawn_column_by_column_comes_as_rows():
    assert columns(["Hinge", "", "Total"], ["12", "3"], ["38.40", "21.75", "60.15"]) == [
        *("Hinge | 12 | 38.40", "3 | 21.75", "Total | 60.15")
    ]


def test_columns_of_prose_are_not_interleaved():
    left, right = ([f"line {n} of the column on the {side}" for n in range(4)] for side in "LR")
    assert columns(left, right) == left + right


def test_a_column_of_single_digits_is_not_one_number():
    assert columns(["a", "b", "c"], ["1", "2", "3"]) == ["a | 1", "b | 2", "c | 3"]
