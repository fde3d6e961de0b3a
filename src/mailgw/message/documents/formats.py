"""Tells a file's format from its content, and hands it to that format's reader."""

import re
from dataclasses import replace

# Loaded while the worker waits, as most attachments are PDFs. The other readers load on demand.
from mailgw.message.documents import pdf
from mailgw.message.documents.document import (
    HIDDEN_NOTE,
    Attachment,
    Document,
    Unreadable,
    join_notes,
    locked,
)
from mailgw.message.invisible import strip_invisible

_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|RIFF.{4}WEBP|.{4}ftypavi[fs]",
    re.DOTALL,
)
_HEIC = re.compile(rb".{4}ftyp(hei[cx]|mif1)", re.DOTALL)
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
# Acrobat accepts a header anywhere in the first 1,024 bytes.
_LATE_PDF = re.compile(rb"%PDF-\d\.\d.{0,200}?\d\s+obj", re.DOTALL)


def convert(attachment: Attachment) -> Document:
    document = _read(attachment)
    text, dropped = strip_invisible(document.text)
    note = HIDDEN_NOTE if dropped and HIDDEN_NOTE not in document.note else ""
    return replace(document, text=text, note=join_notes(document.note, note))


def _read(attachment: Attachment) -> Document:
    data = attachment.data
    if data.startswith(b"%PDF-"):
        return pdf.read(data, attachment.first_page)
    if data.startswith(b"PK\x03\x04"):
        return _package(attachment)
    if data.startswith(_COMPOUND_FILE):
        return _compound_file(data)
    if _IMAGE.match(data):
        from mailgw.message.documents import images

        return images.read(data, attachment.first_page)
    if _HEIC.match(data):
        raise Unreadable("HEIC photos are not supported")
    if data[:100].lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{\\rtf"):
        from mailgw.message.documents import rtf

        return rtf.read(data)
    from mailgw.message.documents import plain

    if not plain.is_mail(attachment) and _LATE_PDF.search(data[:1250]):
        return pdf.read(data, attachment.first_page)
    return plain.read(attachment)


def _package(attachment: Attachment) -> Document:
    from mailgw.message.documents import docx, odf, pptx, sheets
    from mailgw.message.documents.package import Package

    package = Package(attachment.data)
    if "content.xml" in package and "META-INF/manifest.xml" in package:
        return package.with_pictures(odf.read(package), attachment.first_page)
    for main in package.related("", "officeDocument"):
        if not main.endswith(".xml"):
            raise Unreadable("binary workbooks (.xlsb) are not supported")
        root = package.xml(main)
        readers = {"document": docx.read, "presentation": pptx.read, "workbook": sheets.read_xlsx}
        if read := readers.get(root.tag):
            return package.with_pictures(read(package, main, root), attachment.first_page)
    raise Unreadable("it is a ZIP archive, and archives are not opened")


def _compound_file(data: bytes) -> Document:
    def has_stream(name: str) -> bool:
        # A directory entry: the name padded to 64 bytes, then its length (MS-CFB 2.6.1).
        entry = (name + "\0").encode("utf-16-le")
        return entry.ljust(64, b"\0") + bytes([len(entry), 0]) in data

    if has_stream("EncryptedPackage"):
        raise locked()
    # These come first because they may embed a workbook.
    for stream, kind in (
        ("__properties_version1.0", "Outlook .msg"),
        ("WordDocument", "Word 97 .doc"),
        ("PowerPoint Document", "PowerPoint 97 .ppt"),
    ):
        if has_stream(stream):
            raise Unreadable(f"{kind} files are not supported")
    from mailgw.message.documents import sheets

    return sheets.read_xls(data)
