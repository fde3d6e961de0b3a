"""Small files made on the spot, and a way to read them without a worker."""

import io
import zipfile
from pathlib import Path

from PIL import Image, ImageDraw
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from mailgw.message.documents import formats
from mailgw.message.documents.document import Attachment


def sample(name):
    return (Path(__file__).with_name("samples") / name).read_bytes()


def convert(data, name="file.bin", declared="application/octet-stream", charset=None, first_page=0):
    return formats.convert(Attachment(data, name, declared, charset, first_page))


def saved(thing, *arguments, **options):
    out = io.BytesIO()
    thing.save(out, *arguments, **options)
    return out.getvalue()


def opened(image):
    return Image.open(io.BytesIO(image.data))


def repacked(data, parts):
    out = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name, content in ({n: old.read(n) for n in old.namelist()} | parts).items():
            new.writestr(name, content)
    return out.getvalue()


def docx(body, **parts):
    xml = f'<document xmlns:r="urn:x/relationships"><body>{body}</body></document>'
    return repacked(sample("letter.docx"), {"word/document.xml": xml} | parts)


def pdf(*pages, **options):
    """Each page is a line of text, or a function that draws on the canvas."""
    out = io.BytesIO()
    canvas = Canvas(out, **options)
    for page in pages:
        canvas.drawString(50, 700, page) if isinstance(page, str) else page(canvas)
        canvas.showPage()
    canvas.save()
    return out.getvalue()


def scan(colour):
    picture = Image.new("RGB", (200, 280), colour)
    ImageDraw.Draw(picture).text((10, 10), "Receipt 12.50")
    return lambda canvas: canvas.drawImage(ImageReader(picture), 0, 0, 595, 842)
