import gzip
import random

import pytest

from mailgw.message.documents.document import HIDDEN_NOTE, Unreadable
from tests.message.documents.files import convert, pdf, repacked

CSV = 'Datum;Text;Betrag €\n01.02.2025;"Bäckerei Möller; Brötchen";-18,40\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_csv_comes_as_written(encoding, ending):
    data = CSV.replace("\n", ending).encode(encoding)
    document = convert(data, "umsaetze.csv", "application/vnd.ms-excel")
    assert (document.kind, document.text) == ("csv", CSV)


def test_a_declared_charset_is_used():
    assert convert("Итого".encode("koi8-r"), charset="koi8-r").text == "Итого"


def test_a_web_page_named_as_a_workbook():
    page = '<html><meta charset="koi8-r"><table><tr><td>Итого<td>9</table><p hidden>secret'
    document = convert(page.encode("koi8-r"), "export.xls", "application/vnd.ms-excel")
    assert (document.kind, document.text, document.note) == ("html", "Итого | 9", HIDDEN_NOTE)


def test_invisible_characters_are_dropped():
    document = convert("Pay\U000e0041\U000e0042 now".encode())
    assert (document.text, document.note) == ("Pay now", HIDDEN_NOTE)


def test_enclosed_mail():
    document = convert(
        b"From: Ann <ann@example.com>\r\nSubject: Lease\r\nMIME-Version: 1.0\r\n"
        b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nSee the terms.\r\n--b\r\n"
        b"Content-Type: application/pdf; name=terms.pdf\r\n\r\n" + pdf("Rent") + b"\r\n--b--\r\n"
    )
    assert document.kind == "mail"
    for words in ("From: Ann <ann@example.com>", "Subject: Lease", "See the terms."):
        assert words in document.text


def test_notes_that_look_like_headers_stay_text():
    assert convert(b"From: Leith\nTo: Oban\n\n3 hours").text == "From: Leith\nTo: Oban\n\n3 hours"


def test_contact_cards():
    cards = (
        b"BEGIN:VCARD\r\nVERSION:2.1\r\nFN;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:J=C3=\r\n=BCrgen"
        b"\r\nTEL;CELL:+49 30 1234\r\nPHOTO;ENCODING=BASE64:AAAA\r\n AAAA\r\n\r\nEND:VCARD\r\n"
        b"BEGIN:VCARD\r\nVERSION:3.0\r\nORG:Bolts\\, Nuts\\; Co;Sales\r\n"
        b"item1.ADR;TYPE=WORK:;;1 Pier\r\n  Road;Leith;;;\r\nEND:VCARD\r\n"
    )
    assert convert(cards).text.split("\n") == [
        *("Name: Jürgen", "Phone (cell): +49 30 1234", ""),
        *("Organisation: Bolts, Nuts; Co, Sales", "Address (work): 1 Pier Road, Leith"),
    ]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (random.Random(1).randbytes(4000), "format"),
        (gzip.compress(CSV.encode(), mtime=0), "format"),
        (b"MZ\x90\0" + bytes(200), "format"),
        (repacked(b"PK\x05\x06" + bytes(18), {"a.txt": "a"}), "ZIP archive"),
        (b"\0\0\0\x18ftypheic" + bytes(50), "HEIC"),
        (b"%PDF-1.7\n1 0 obj", "damaged"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("charset", [None, "utf-8", "iso-8859-1"])
def test_other_files_are_refused_by_cause(data, reason, charset):
    with pytest.raises(Unreadable, match=reason):
        convert(data, "notes.txt", "text/plain", charset)


def test_a_page_that_wrongly_says_it_is_utf_16():
    assert convert(b"<html><meta charset=unicode><p>Total 90").text == "Total 90"
    assert convert(b"<html><meta charset=utf-16><p>Total 900").text == "Total 900"
