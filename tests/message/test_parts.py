import base64
from email.message import EmailMessage
from email.policy import SMTP

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.message.attachments import attachments, count_files, decoded
from mailgw.message.parts import parse
from mailgw.model.errors import LimitExceeded
from tests.message.mail import enclosed, file, html, multipart, part, plain, text_of


def test_sections_are_numbered_as_in_imap():
    inner = enclosed(multipart("mixed", plain("c"), enclosed(plain("d"))))
    root = parse(multipart("mixed", multipart("alternative", plain("a"), html("b")), inner)).root
    sections = ["TEXT", "1", "1.1", "1.2", "2", "2.TEXT", "2.1", "2.2", "2.2.1"]
    assert [item.section for item in root.walk()] == sections


@pytest.mark.parametrize(
    ("parameter", "name"),
    [
        ('filename="Größe; 2.pdf"', "Größe; 2.pdf"),
        ("filename=my report (1).pdf; size=3", "my report (1).pdf"),
        ('filename="Plan =?utf-8?q?f=C3=BCr?= Mai.pdf"', "Plan für Mai.pdf"),
        ("filename==?utf-8?b?w6QucGRm?=", "ä.pdf"),
        ("filename*1*=%A4; filename*0*=utf-8'de'%C3; filename*2=\"%20.pdf\"", "ä%20.pdf"),
        ("filename=a.pdf; filename*=iso-8859-1''%E4.pdf", "ä.pdf"),
        ('filename="invoice\u202efdp.exe"', "invoicefdp.exe"),
    ],
)
def test_file_names(parameter, name):
    raw = part("application/pdf", "x", f"Content-Disposition: attachment; {parameter}")
    assert [item.name for item in attachments(parse(raw))] == [name]


@pytest.mark.parametrize(
    ("encoding", "body", "content"),
    [
        ("BASE64", "YWJjZA", b"abcd"),
        ("base64", "YQ==\r\nYg==\r\n", b"ab"),
        ("base64", "YWJj\r\n\r\nZGVm\r\n", b"abcdef"),
        ("base64", "YWJj\r\n\r\n-- \r\nList footer", b"abc"),
        ("quoted-printable", "a= \r\nb=3d=ZZ", b"ab==ZZ"),
        ("x-uuencode", "begin 644 a\r\n#86)C\r\n`\r\nend\r\n", b"abc"),
    ],
)
def test_transfer_encodings(encoding, body, content):
    assert decoded(parse(plain(body, f"Content-Transfer-Encoding: {encoding}")).root) == content


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.binary(max_size=300),
    st.text(st.characters(categories=["Lu", "Ll"]), min_size=1, max_size=90),
    st.sampled_from(["base64", "quoted-printable"]),
)
def test_reads_files_that_the_standard_library_attaches(content, name, encoding):
    mail = EmailMessage(policy=SMTP)
    mail.set_content("Hello")
    mail.add_attachment(content, "application", "pdf", filename=name, cte=encoding)
    (found,) = attachments(parse(mail.as_bytes()))
    assert (found.name, decoded(found.part), found.size) == (name, content, len(content))


def test_inline_files_are_listed_but_only_real_ones_are_counted():
    logo = part("image/png; name=logo.png", base64.b64encode(b"x"), "Content-ID: <logo>")
    photo = part("image/jpeg", "x", "Content-Disposition: inline; filename=photo.jpg")
    body = multipart("related", html("<img src=cid:logo>"), logo)
    mixed = multipart(
        "mixed", body, photo, enclosed(multipart("mixed", plain("x"), file("in.pdf")))
    )
    message = parse(multipart("signed", mixed, file("smime.p7s", "application/pkcs7-signature")))
    assert [(item.id, item.name, item.inline) for item in attachments(message)] == [
        ("1.1.2", "logo.png", True),
        ("1.2", "photo.jpg", True),
        ("1.3", "part-1.3.eml", False),
        ("1.3.2", "in.pdf", False),
        ("2", "smime.p7s", False),
    ]
    assert count_files(message.root) == 2


@pytest.mark.parametrize(
    "raw",
    [
        b"".join(
            b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n" % (n, n) for n in range(5000)
        ),
        b"Content-Type: message/rfc822\n\n" * 5000,
        multipart("mixed", *[plain("x")] * 5000),
    ],
    ids=["multiparts", "enclosed", "siblings"],
)
def test_too_many_parts_are_refused(raw):
    with pytest.raises(LimitExceeded, match="nested at most 64 deep"):
        parse(raw)


def test_a_long_chain_of_forwards_still_reads():
    raw = plain("The first word")
    for _ in range(25):
        raw = multipart("mixed", plain("See below"), enclosed(raw))
    assert text_of(raw).endswith("The first word")
