"""The limits on reading an attachment, through the real worker unless a trial says otherwise."""

import io
import random
import zipfile

import pytest
from openpyxl import Workbook
from PIL import Image

from mailgw.message.documents.package import Package
from mailgw.message.documents.reader import DocumentReader
from mailgw.model.errors import LimitExceeded
from tests.fuzz.edges.trial import LIMITS, trial
from tests.message.documents.files import docx, opened, repacked, saved

_PACKAGE = "message.documents.package:"


async def read(data, **options):
    reader = DocumentReader(**options)
    try:
        return await reader.read(data, name="a", declared_type="", charset=None)
    finally:
        await reader.close()


async def refused(data, reason, **options):
    with pytest.raises(LimitExceeded, match=reason):
        await read(data, **options)


@trial("message.documents.document:Limits.input_bytes")
async def a_file(_, n):
    text = b"1,2,word\n" * (n // 9 + 1)
    assert (await read(text[:n])).text.startswith("1,2,word")
    await refused(text[: n + 1], "larger than")


@trial("message.documents.document:Limits.seconds")
async def a_slow_parser(_, n):
    worker = "tests.fuzz.edges_worker"
    assert (await read(b"seconds %d" % (n - 2), worker=worker)).text == "done"
    await refused(b"seconds %d" % (n + 1), "seconds", worker=worker)


@trial("message.documents.document:Limits.memory_bytes", mebibytes=2048)
async def a_greedy_parser(_, n):
    worker = "tests.fuzz.edges_worker"
    assert (await read(b"bytes %d" % (n - 2**26), worker=worker)).text == "done"
    await refused(b"bytes %d" % n, "memory", worker=worker)


@trial("message.documents.document:Limits.text_characters")
async def a_long_text(_, n):
    for size in (n, n + 1):
        document = await read("😀".encode() * size)
        assert (len(document.text), "Only the first" in document.note) == (n, size > n)


def _unpack(size, file_size):
    """Reads a part of `size` bytes from a ZIP of exactly `file_size`."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("part", bytes(size))
    assert len(packed.getvalue()) <= file_size
    assert len(Package(packed.getvalue().rjust(file_size)).read("part")) == size


def _unpacks_up_to(size, file_size):
    _unpack(size, file_size)
    with pytest.raises(LimitExceeded, match="ZIP bomb"):
        _unpack(size + 1, file_size)


@trial(_PACKAGE + "_ALWAYS_UNPACKED_BYTES")
def a_small_package(_, n):
    """No file is so small that it earns nothing by the ratio."""
    file_size = n // 500
    _unpacks_up_to(n + LIMITS[_PACKAGE + "_MAX_RATIO"] * file_size, file_size)


@trial(_PACKAGE + "_MAX_RATIO")
def a_larger_package(_, n):
    _unpacks_up_to(LIMITS[_PACKAGE + "_ALWAYS_UNPACKED_BYTES"] + n * 2**20, 2**20)


@trial(_PACKAGE + "MAX_UNPACKED_BYTES")
def the_largest_package(_, n):
    _unpacks_up_to(n, 10 * 2**20)


@trial(_PACKAGE + "MAX_DEPTH")
async def nested_documents(_, n):
    for make in [
        lambda n: docx("<sdt>" * (n - 3) + "<t>x</t>" + "</sdt>" * (n - 3)),
        lambda n: _ods("<p>" + "<span>" * (n - 4) + "x" + "</span>" * (n - 4) + "</p>"),
        lambda n: b"{\\rtf1 " + b"{" * (n - 1) + b"x",
    ]:
        assert "x" in (await read(make(n))).text.split("\n")
        await refused(make(n + 1), "levels deep")


def _ods(body):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as package:
        package.writestr("META-INF/manifest.xml", "<manifest/>")
        package.writestr("content.xml", f"<c><body><spreadsheet>{body}</spreadsheet></body></c>")
    return packed.getvalue()


@trial("message.documents.odf:_MAX_REPEATED_CHARACTERS")
async def repeated_rows(_, n):
    def sheet(size):
        rows = (
            f'<table-row number-rows-repeated="{times}"><cell><p>{text}</p></cell></table-row>'
            for times, text in [(size // 50, "a" * 50), (size % 50, "a")]
        )
        return _ods(f"<table>{''.join(rows)}</table>")

    assert "Only the first" in (await read(sheet(n))).note
    await refused(sheet(n + 1), "repeat")


@trial("message.documents.sheets:MAX_CELLS")
async def cells(_, n):
    empty = saved(Workbook())
    rows = "".join(f"<row>{f'<c><v>{number}</v></c>' * 10}</row>" for number in range(n // 10))
    for more in ("", "<row><c><v>-1</v></c></row>"):
        xml = f"<worksheet><sheetData>{rows}{more}<row/></sheetData></worksheet>"
        document = await read(repacked(empty, {"xl/worksheets/sheet1.xml": xml}))
        assert document.text.endswith(f"| {n // 10 - 1}")
        assert ("Reading stopped" in document.note) == bool(more)


@trial("message.documents.images:MAX_PIXELS", cpu_seconds=120, mebibytes=2048)
async def pixels(_, n):
    for mode, kind in [("1", "PNG"), ("RGB", "PNG"), ("RGBA", "PNG"), ("RGB", "JPEG")]:
        data = saved(Image.new(mode, (10**4, n // 10**4)), kind, compress_level=1)
        assert len((await read(data)).images) == 1
    await refused(saved(Image.new("1", (10**4, n // 10**4 + 1)), "PNG"), "pixels")


@trial("message.documents.images:MAX_EDGE")
async def an_images_side(_, n):
    for side in (n, n + 1):
        (shown,) = (await read(saved(Image.new("L", (side, 100)), "PNG"))).images
        assert opened(shown).size == (n, 100)


@trial("message.documents.images:RESULT_BYTES")
async def an_images_bytes(_, n):
    """Noise does not compress, so each row of 1,000 pixels is about as many bytes."""
    for rows, kind in [(n // 1000 - 2, "image/png"), (n // 1000, "image/jpeg")]:
        noise = Image.frombytes("L", (1000, rows), random.Random(1).randbytes(1000 * rows))
        (shown,) = (await read(saved(noise, "PNG"))).images
        assert shown.media_type == kind and len(shown.data) <= n


@trial("message.documents.document:IMAGES_PER_RESULT")
async def pages_of_a_fax(_, n):
    page = Image.new("1", (1728, 2200))
    for count in (n, n + 1):
        fax = await read(saved(page, "TIFF", save_all=True, append_images=[page] * (count - 1)))
        assert (len(fax.images), fax.next_page) == (n, n if count > n else None)
