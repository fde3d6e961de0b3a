from datetime import datetime, timedelta, timezone

from hypothesis import given, settings
from hypothesis import strategies as st
from imapclient.datetime_util import datetime_to_INTERNALDATE

from mailgw.mailstore.envelopes import stamp_of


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
