from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imapclient.datetime_util import datetime_to_INTERNALDATE

from mailgw.mailstore.envelopes import _ENVELOPE_FIELDS, envelope_of, headers_of, stamp_of
from mailgw.message.headers import Headers
from mailgw.model.mailbox import Semantics


@settings(derandomize=True, deadline=None)
@given(st.integers(86400, 2**32), st.integers(-720, 840), st.sampled_from(["0", " ", ""]))
def test_arrival_times_agree_with_imapclient(time, minutes, padding):
    text = datetime_to_INTERNALDATE(
        datetime.fromtimestamp(time, timezone(timedelta(minutes=minutes)))
    )
    text = padding + text[1:] if text.startswith("0") else text
    assert stamp_of({b"INTERNALDATE": text.encode()}).arrival == time


def test_an_impossible_arrival_time_is_the_oldest():
    for text in (
        b"31-Feb-2025 10:00:00 +0000",
        b"01-Foo-2025 10:00:00 +0000",
        b"01-Jan-0001 00:00:00 +0100",
        b"",
    ):
        assert stamp_of({b"INTERNALDATE": text}).arrival == 0


@pytest.mark.parametrize(
    "header",
    [
        "Subject: Šťáva\r\nContent-Type: text/plain; charset=iso-8859-2".encode("iso-8859-2"),
        b"Subject: No author\r\nSender: list@example.org",
    ],
)
def test_the_fetched_fields_give_the_envelope_of_the_whole_message(dovecot_user, header):
    raw = header + b"\r\n\r\nText\r\n"
    uid = dovecot_user.deliver(raw)
    with dovecot_user.imap() as client:
        client.select_folder("INBOX", readonly=True)
        items = client.fetch([uid], [f"BODY.PEEK[HEADER.FIELDS ({_ENVELOPE_FIELDS})]"])[uid]
    listed, whole = (
        envelope_of(Semantics.FOLDERS, {}, headers, 0)
        for headers in (headers_of(items), Headers.parse(raw))
    )
    assert listed == whole


def test_the_declared_charset_has_no_part_in_an_identity():
    subject = "Subject: Płatność\r\n".encode("iso-8859-2")
    declared = subject + b"Content-Type: text/plain; charset=iso-8859-2\r\n"
    bare, whole = (
        envelope_of(Semantics.FOLDERS, {}, Headers.parse(raw), 0) for raw in (subject, declared)
    )
    assert bare.subject != whole.subject == "Płatność"
    assert bare.identity == whole.identity
