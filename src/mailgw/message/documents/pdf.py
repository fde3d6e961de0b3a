"""PDF text and form values, and page images where text alone would lose something."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from mailgw.message.documents.document import HIDDEN_NOTE, Document, Unreadable, join_notes, locked
from mailgw.message.documents.pdf_rows import page_text

if TYPE_CHECKING:
    import PIL.Image

_PICTURE_SHARE = 0.3  # Of the page, from which its pictures count as content.
_SCAN_SHARE = 0.7
_FEW_CHARACTERS = 40
_SMALLEST_POINTS = 1.5
_PALE = 235
_LEAST_CONTRAST = 16


@dataclass(frozen=True)
class _Page:
    text: str
    needs_image: bool
    had_hidden_text: bool


def read(data: bytes, first_page: int) -> Document:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise locked() from None
        raise Unreadable("the PDF is damaged or cut short") from None
    document.init_forms()
    pages = [_read_page(document, index) for index in range(len(document))]
    text = "\n\n".join(
        f"[Page {number}{': see its image' if page.needs_image else ''}]\n{page.text}".strip()
        if len(pages) > 1
        else page.text
        for number, page in enumerate(pages, 1)
    )
    note = join_notes(
        HIDDEN_NOTE if any(page.had_hidden_text for page in pages) else "",
        "The PDF has other files inside it, which were not read."
        if document.count_attachments()
        else "",
        "This is an XFA form, whose fields were not read."
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL
        else "",
    )
    scans = [index for index, page in enumerate(pages) if page.needs_image]
    if not scans and not first_page:
        return Document("pdf", text, note=note)
    from mailgw.message.documents import images

    shown, next_page, which = images.show(
        scans, first_page, lambda index: _render(document[index], images.MAX_EDGE)
    )
    return Document("pdf", "" if first_page else text, shown, next_page, join_notes(which, note))


def _render(page: pdfium.PdfPage, edge: int) -> "PIL.Image.Image":
    picture: PIL.Image.Image = page.render(scale=edge / max(page.get_size())).to_pil()
    return picture


def _read_page(document: pdfium.PdfDocument, index: int) -> _Page:
    try:
        page = document[index]
    except pdfium.PdfiumError:
        return _Page("[This page is damaged.]", False, False)
    texts, pictured, drawn = [], 0.0, 0
    for item, placement in _objects(raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, page.raw):
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            texts.append((item, placement))
            continue
        drawn += 1
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = _bounds(item, placement)
            pictured += (right - left) * (top - bottom) / (page.get_width() * page.get_height())
    whole = page_text(page)
    hidden = list(_unseen(page, texts, is_scan=pictured >= _SCAN_SHARE))
    for item in hidden:
        raw.FPDFPageObj_SetIsActive(item, False)
    text = page_text(page) if hidden else whole
    # Fonts with no Unicode map yield control or private-use characters.
    garbled = sum(not c.isprintable() for c in "".join(text.split())) > len(text) / 5
    needs_image = (
        garbled
        or pictured >= _PICTURE_SHARE
        or (len(text) < _FEW_CHARACTERS and (pictured > 0.02 or drawn > (50 if text else 0)))
    )
    lines = ["" if garbled else text, *_annotations(document, page)]
    page.close()
    return _Page("\n".join(filter(None, lines)), needs_image, text.split() != whole.split())


def _objects(
    count: Callable[..., int], get: Callable[..., Any], parent: Any, placement: Any = None
) -> Iterator[tuple[Any, pdfium.PdfMatrix | None]]:
    """Each drawn object, with the matrix that takes it from its form to the page."""
    for index in range(count(parent)):
        item = get(parent, index)
        if raw.FPDFPageObj_GetType(item) == raw.FPDF_PAGEOBJ_FORM:
            matrix = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(item, matrix)
            inner = pdfium.PdfMatrix.from_raw(matrix)
            inner = inner.multiply(placement) if placement else inner
            yield from _objects(
                raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, item, inner
            )
        else:
            yield item, placement


def _bounds(item: Any, placement: pdfium.PdfMatrix | None) -> tuple[float, ...]:
    edges = [ctypes.c_float() for _ in range(4)]
    raw.FPDFPageObj_GetBounds(item, *edges)
    box = tuple(edge.value for edge in edges)
    return tuple(placement.on_rect(*box)) if placement else box


def _unseen(page: pdfium.PdfPage, texts: list[tuple[Any, Any]], is_scan: bool) -> Iterator[Any]:
    page_left, page_bottom, page_right, page_top = page.get_bbox()
    colour = [ctypes.c_uint() for _ in range(4)]
    size, matrix = ctypes.c_float(), raw.FS_MATRIX()
    pale = []
    for item, placement in texts:
        box = left, bottom, right, top = _bounds(item, placement)
        raw.FPDFTextObj_GetFontSize(item, size)
        raw.FPDFPageObj_GetMatrix(item, matrix)
        points = abs(size.value) * (abs(matrix.c) + abs(matrix.d))
        if placement:
            points *= abs(placement.c) + abs(placement.d)
        # Type 3 fonts scale themselves, so the drawn height has to be small too.
        tiny = points < _SMALLEST_POINTS and top - bottom < _SMALLEST_POINTS
        if tiny or right < page_left or left > page_right or top < page_bottom or bottom > page_top:
            yield item
        elif raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            if not is_scan:  # Over a scan, this is how OCR stores what it recognised.
                yield item
        elif raw.FPDFPageObj_GetFillColor(item, *colour) and right > left and top > bottom:
            *channels, alpha = (channel.value for channel in colour)
            if min(channels) >= _PALE or alpha < _LEAST_CONTRAST:
                pale.append((item, box))
    if pale:
        yield from _without_effect(page, pale)


def _without_effect(page: pdfium.PdfPage, pale: list[tuple[Any, Any]]) -> Iterator[Any]:
    """Pale text is often a heading on a dark band, so the page is drawn with and without it."""
    from PIL import ImageChops

    before = _render(page, 1000)
    for item, _ in pale:
        raw.FPDFPageObj_SetIsActive(item, False)
    change = ImageChops.difference(before, _render(page, 1000)).convert("L")
    change = change.point(lambda level: 255 * (level >= _LEAST_CONTRAST))
    to_pixels = pdfium.PdfPosConv(page, (0, 0, *before.size, 0)).to_bitmap
    for item, (left, bottom, right, top) in pale:
        raw.FPDFPageObj_SetIsActive(item, True)
        xs, ys = zip(to_pixels(left, bottom), to_pixels(right, top), strict=True)
        if not change.crop((min(xs) - 1, min(ys) - 1, max(xs) + 1, max(ys) + 1)).getbbox():
            yield item


def _annotations(document: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[str]:
    """Form values, typed-on text and comments, none of which is part of a page's text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        unseen = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
        if raw.FPDFAnnot_GetFlags(annotation) & unseen:
            pass
        elif kind == raw.FPDF_ANNOT_WIDGET:
            if document.formenv:
                yield _field(document.formenv, annotation)
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP) and (
            comment := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        ):
            yield f"[Comment: {comment}]"
        raw.FPDFPage_CloseAnnot(annotation)


def _field(form: Any, widget: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    checked = raw.FPDFAnnot_IsChecked(form, widget)
    if kind == raw.FPDF_FORMFIELD_CHECKBOX:
        value = "checked" if checked else "not checked"
    elif kind == raw.FPDF_FORMFIELD_RADIOBUTTON and not checked:
        return ""
    label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    label = label or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    return f"{label}: {value}" if value else ""


def _string(getter: Callable[..., int], *arguments: object) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0").replace("\r", "\n")
