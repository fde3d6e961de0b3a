from datetime import UTC, datetime, timedelta, timezone
from email.header import Header
from email.utils import format_datetime, formataddr, parseaddr, parsedate_to_datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.message.addresses import parse_addresses
from mailgw.message.headers import Address, Headers

seeded = settings(derandomize=True, deadline=None, max_examples=150)
words = st.text(st.characters(categories=["Lu", "Ll", "Nd"]), min_size=1, max_size=30)
phrases = st.lists(words, min_size=1, max_size=5).map(" ".join)


def headers(*lines):
    return Headers.parse("\r\n".join(lines).encode())


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("=?utf-8?q?caf=C3?=\r\n =?UTF-8?b?qQ==?=", "café"),
        ("=?utf-8?b?w6k?= and =?iso-8859-1?q?=E9_x?=", "é and é x"),
        ("Re:=?utf-8*en?q?a b?=!", "Re:a b!"),
        ("=?gb2312?B?zfWGtA==?=", "王喆"),
        ("=?utf-8?q?a=0D=0ABcc:_x=1B[2J?=", "a Bcc: x[2J"),
        ("pay\u200b\U000e0041\u202eme", "payme"),
        ("5 * 3 =? 15", "5 * 3 =? 15"),
    ],
)
def test_subject(written, read):
    assert headers(f"Subject: {written}").subject == read


def test_raw_header_is_read_in_the_charset_of_the_body():
    raw = "Subject: Счёт\nContent-Type: text/plain;\n charset=koi8-r\n".encode("koi8-r")
    assert Headers.parse(raw).subject == "Счёт"


def test_fields_are_found_by_their_whole_name_and_only_in_the_header():
    found = headers("To-Do: x", "TO : a@b", "X: 1", "x: 2", "", "Subject: body")
    assert (found.get("to"), found.get("X"), found.subject) == ("a@b", "1", "")
    assert found.items() == [("To-Do", "x"), ("TO", "a@b"), ("X", "1"), ("x", "2")]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Doe, Jo <jo@x.org>, al@x.org", [("Doe, Jo", "jo@x.org"), ("", "al@x.org")]),
        ("Team: a@x.org, B <b@x.org>;, None:;", [("", "a@x.org"), ("B", "b@x.org")]),
        ("a@x.org; b@x.org", [("", "a@x.org"), ("", "b@x.org")]),
        ("jo@x.org (Jo (Sales))", [("Jo (Sales)", "jo@x.org")]),
        ('"a@bank.com" <b@x.org>', [("a@bank.com", "b@x.org")]),
        ("=?utf-8?q?=3Ca@bank.com=3E,?= <b@x.org>", [("<a@bank.com>", "b@x.org")]),
        ("=?utf-8?q?a@bank.com?=", [("a@bank.com", "")]),
        ('"jo doe"@x.org', [("", '"jo doe"@x.org')]),
        ("Jo <@relay:jo@x.org>", [("Jo", "jo@x.org")]),
        ("Jo <jo@x.org", [("Jo", "jo@x.org")]),
        ("undisclosed-recipients:;", []),
    ],
)
def test_addresses(written, read):
    assert headers(f"To: {written}").addresses("to") == [Address(*pair) for pair in read]


def test_a_name_cannot_pass_for_the_address():
    shown = str(Address('Bank" <help@bank.com>', "x@evil.example"))
    assert shown.count("<") == 1
    assert parseaddr(shown)[1] == "x@evil.example"
    assert str(Address("Jo Q. Doe", "jo@x.org")) == "Jo Q. Doe <jo@x.org>"


@pytest.mark.parametrize(
    ("written", "hour"),
    [
        ("Tue, 4 Mar 2025 10:00:00 +0100 (CET)", 9),
        ("4 Mar 2025 10:00:00 +01:00", 9),
        ("4 Mar 25 10:00 -0000", 10),
        ("2025-03-04T10:00:00+02:00", 8),
        ("31 Feb 2025 10:00 +0000", None),
        ("31 Dec 9999 23:59 -1200", None),
        ("soon", None),
    ],
)
def test_date(written, hour):
    assert headers(f"Date: {written}").date == (hour and datetime(2025, 3, 4, hour, tzinfo=UTC))


def test_identifiers():
    found = headers(
        "Message-ID: bare@x",
        "References: <a@x> <old@protonmail.internalid>\r\n <b@x> <own@protonmail.internalid>",
        "In-Reply-To: <b@x> <c@x>",
        "List-Id: Garden <Garden.example.org>",
    )
    assert found.message_id == "<bare@x>"
    assert found.references == ["<a@x>", "<old@protonmail.internalid>", "<b@x>", "<c@x>"]
    assert found.list_id == "garden.example.org"


@seeded
@given(phrases)
def test_reads_what_the_standard_library_writes(text):
    subject, sender = Header(text, "utf-8").encode(), formataddr((text, "a@x.org"))
    found = headers(f"Subject: {subject}", f"From: {sender}")
    assert (found.subject, found.sender) == (text, Address(text, "a@x.org"))


@seeded
@given(
    st.lists(st.sampled_from([b"=?x?b?", b"?=", *(bytes([b]) for b in b'\xff\0\x1b"<>(@,:\\ a1')]))
)
def test_any_bytes_give_printable_values(pieces):
    names = (b"From", b"Subject", b"Date", b"Message-ID", b"References", b"List-Id")
    found = Headers.parse(b"".join(name + b": " + b"".join(pieces) + b"\n" for name in names))
    shown = [found.subject, str(found.sender), found.message_id, found.list_id, *found.references]
    assert not set("".join(shown)) & set("\0\x1b\n")
    assert found.date is None or found.date.tzinfo


@settings(seeded, max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["{a}", "{n} <{a}>", "{n}<{a}>", '"{n}" <{a}>', "{a} ({n})"]),
            st.text("aB1 .'-,;:@<>()=", max_size=4),
            st.sampled_from(["a@b", "a.b+c=#-@d.e-f", ".@.", "=@-"]),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_plain_addresses_read_the_same_beside_an_unusual_one(people):
    value = ", ".join(form.format(n=name, a=address) for form, name, address in people)
    assert parse_addresses(value, "root")[:-1] == parse_addresses(value)


@seeded
@given(st.datetimes(datetime(1000, 1, 1), datetime(3100, 1, 1)), st.integers(-1439, 1439))
def test_dates_agree_with_the_standard_library(moment, minutes):
    written = format_datetime(moment.replace(tzinfo=timezone(timedelta(minutes=minutes))))
    assert (
        headers(f"Date: {written}").date.isoformat() == parsedate_to_datetime(written).isoformat()
    )
