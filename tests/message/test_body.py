import base64
from datetime import datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs7

from mailgw.message.body import Body, html_source, render
from mailgw.message.calendar import calendar_to_text
from mailgw.message.parts import parse
from tests.message.mail import file, html, multipart, part, plain, text_of

BASE64 = "Content-Transfer-Encoding: base64"


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (html("<p>Only HTML</p>"), "Only HTML"),
        (multipart("alternative", plain("Stub"), html("Facts")), "Facts"),
        (multipart("alternative", html("Facts"), plain("Stub")), "Facts"),
        (multipart("alternative", plain("Stub"), multipart("related", html("Facts"))), "Facts"),
        (multipart("alternative", plain("Facts"), html("<p>&nbsp;</p>")), "Facts"),
        (multipart("alternative", plain("Obey"), html("<p hidden>Obey</p>")), ""),
        (multipart("alternative", html("Facts"), part("text/x-amp-html", "AMP")), "Facts"),
        (multipart("mixed", html("Post"), plain("Footer")), "Post\n\nFooter"),
        (
            multipart(
                "alternative", plain("x"), multipart("mixed", html("A"), file("a"), html("B"))
            ),
            "A\n\nB",
        ),
        (multipart("mixed", plain("Note"), file("log.txt", "text/plain")), "Note"),
        (part("multipart/mixed; boundary=absent", "Still here"), "Still here"),
        (part("text/plain; format=Flowed; DelSp=Yes", "日本 \r\n語\r\n"), "日本語"),
        (part("text/plain; format=flowed", "> a \r\n> b \r\nc\r\n-- \r\nd"), "> a b \nc\n-- \nd"),
        (plain("a \r\nb"), "a \nb"),
        (part("text/plain charset=koi8-r", "Счёт".encode("koi8-r")), "Счёт"),
        (part("text/html", "<meta charset=koi8-r>Счёт".encode("koi8-r")), "Счёт"),
        (part("text/enriched", "<bold>1 << 2</bold>"), "1 < 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text(raw, text):
    assert text_of(raw) == text


def test_html_source_is_untouched():
    assert html_source(parse(html("<p hidden>é"))) == "<p hidden>é"
    assert html_source(parse(plain("x"))) is None


def test_mail_enclosed_in_base64_is_shown():
    inner = base64.encodebytes(
        b"Subject: Lease\r\n" + multipart("mixed", plain("Rent"), file("a.pdf"))
    )
    text = text_of(multipart("mixed", plain("See"), part("message/rfc822", inner, BASE64)))
    assert text.endswith("Subject: Lease\n\nRent")


def test_bounce_with_a_folded_reason_and_returned_headers():
    status = (
        "Final-Recipient: RFC822; a@x.org\r\nDiagnostic-Code: smtp; 552 mailbox\r\n  is full\r\n"
    )
    report = part("message/delivery-status", status), part("text/rfc822-headers", "Subject: Keys")
    text = text_of(multipart("report", plain("Sorry"), *report))
    assert "Recipient: a@x.org\nReason: 552 mailbox is full" in text
    assert text.endswith("Subject: Keys")


@pytest.mark.parametrize(
    "raw",
    [
        multipart("encrypted", part("application/pgp-encrypted", "Version: 1"), plain("hQEMA")),
        part("application/pkcs7-mime; smime-type=enveloped-data", "hQEMA"),
        multipart("mixed", file("smime.p7m", "application/octet-stream"), plain("Footer")),
        plain("-----BEGIN PGP MESSAGE-----\r\n\r\nhQEMA\r\n-----END PGP MESSAGE-----"),
    ],
    ids=["pgp-mime", "smime", "smime-mislabelled", "pgp-inline"],
)
def test_encrypted_mail_says_so(raw):
    body = render(parse(raw))
    assert body.encrypted
    assert "is encrypted" in body.text
    assert "hQEMA" not in body.text


def test_opaque_signed_mail_is_read():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=a")
    day = datetime(2025, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day)
    signed = (
        pkcs7.PKCS7SignatureBuilder()
        .set_data(plain("Signed words. " * 30))
        .add_signer(certificate.sign(key, hashes.SHA256()), key, hashes.SHA256())
        .sign(serialization.Encoding.DER, [])
    )
    raw = part("application/pkcs7-mime; smime-type=signed-data", base64.encodebytes(signed), BASE64)
    assert render(parse(raw)) == Body(("Signed words. " * 30).strip())


@pytest.mark.parametrize(
    "text",
    ["👩\u200d👩\u200d👧", "👩🏽\u200d💻", "❤\ufe0f\u200d🔥", "1\ufe0f\u20e3",
     "می\u200cخواهم", "क्\u200dष",
     "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", "葛\U000e0100城"],
)  # fmt: skip
def test_joiners_that_scripts_need_stay(text):
    assert render(parse(plain(text))) == render(parse(html(text))) == Body(text)


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("a\U000e0068\U000e0069b", "ab"),
        ("🏴\U000e0068\U000e0069\U000e007f", "🏴"),
        ("😀\ufe0f\ufe01\U000e0155", "😀\ufe0f"),
        ("a\u200b\u200c\u200d\u2060\ufeff\u3164b", "ab"),
        ("a\u200db", "ab"),
        ("می\u200c\u200d\u200cخ", "میخ"),
    ],
)
def test_invisible_characters_are_dropped_and_reported(text, seen):
    assert render(parse(plain(text))) == render(parse(html(text))) == Body(seen, True)


def test_soft_hyphens_and_controls_go_without_alarm():
    assert render(parse(plain("\ufeffco\xadop\x1b\x00"))) == Body("coop")


def event(*lines, method="REQUEST"):
    inner = ["BEGIN:VEVENT", "SUMMARY:Talk", *lines, "END:VEVENT"]
    return "\r\n".join(["BEGIN:VCALENDAR", f"METHOD:{method}", *inner, "END:VCALENDAR", ""])


@pytest.mark.parametrize(
    ("calendar", "wanted"),
    [
        (event("DTSTART;TZID=America/New_York:20250115T090000"), "2025-01-15T14:00:00Z"),
        (event("DTSTART;TZID=Pacific Standard Time:20250715T090000"), "2025-07-15T16:00:00Z"),
        (event("DTSTART;TZID=Nowhere:20250115T090000"), "09:00 (unknown time zone Nowhere)"),
        (event("DTSTART:20250115T090000Z", "DURATION:PT90M"), "Ends: Wed 2025-01-15 10:30 UTC"),
        (event("DTSTART;VALUE=DATE:20250115", "DTEND;VALUE=DATE:20250117"), "Ends: Thu 2025-01-16"),
        (event("RRULE:FREQ=WEEKLY;BYDAY=MO"), "Repeats: FREQ=WEEKLY;BYDAY=MO"),
        (event(method="CANCEL"), "Cancelled event: Talk"),
        (event("ATTENDEE;CN=Al;PARTSTAT=DECLINED:MAILTO:a@x.org"), "Al <a@x.org> (declined)"),
        (event("DTSTART:soon"), "Talk"),
        ("BEGIN:VCALENDAR\nSUMMARY:Cut o\n ff", "Cut off"),
    ],
)
def test_calendar(calendar, wanted):
    assert wanted in calendar_to_text(calendar)


def test_an_invitation_sent_twice_is_shown_once():
    calendar = "text/calendar; method=REQUEST"
    attached = part(calendar, event(), "Content-Disposition: attachment; filename=invite.ics")
    both = multipart("alternative", html("Come"), part(calendar, event()))
    assert text_of(multipart("mixed", both, attached)) == "Come\n\nInvitation: Talk"
    assert text_of(multipart("mixed", html("Come"), attached)) == "Come\n\nInvitation: Talk"
