import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imapclient.response_parser import parse_response

from mailgw.imap import responses
from mailgw.imap.replies import Replies, expand, section_of
from mailgw.imap.responses import Framer
from mailgw.model.errors import ConnectionLost, LimitExceeded

seeded = settings(derandomize=True, deadline=None, max_examples=150)

quotable = st.text(st.characters(min_codepoint=32, max_codepoint=126)).map(str.encode)
values = st.recursive(
    st.none()
    | st.integers(0, 2**63)
    | quotable
    | st.binary(max_size=40).map(lambda data: data + b"\r\n{3}"),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=12,
)


def spelled(value):
    if isinstance(value, list):
        return b"(%s)" % b" ".join(map(spelled, value))
    if not isinstance(value, bytes):
        return b"NIL" if value is None else b"%d" % value
    if b"\n" in value:
        return b"{%d}\r\n%s" % (len(value), value)
    return b'"%s"' % value.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def replies_to(data):
    return Replies(list(Framer().feed(data)))


@seeded
@given(st.lists(values, max_size=4), st.integers(1, 50))
def test_values_survive_however_the_stream_is_cut(items, chunk):
    wire = b"* 7 FETCH %s\r\nm1 OK done\r\n" % spelled(items)
    framer = Framer()
    first, second = (
        one for at in range(0, len(wire), chunk) for one in framer.feed(wire[at : at + chunk])
    )
    assert (first.number, first.kind, first.values()) == (7, "FETCH", [items])
    assert (second.tag, second.ok, framer.is_empty) == (b"m1", True, True)


@seeded
@given(st.lists(values, max_size=4).map(spelled).filter(lambda line: b"\n" not in line))
def test_agrees_with_imapclient(line):
    def as_lists(value):
        return [as_lists(item) for item in value] if isinstance(value, tuple) else value

    (response,) = Framer().feed(b"* 1 FETCH %s\r\n" % line)
    assert response.values() == as_lists(parse_response([line]))


pieces = [
    b"* ",
    b"1 ",
    b"FETCH ",
    b"LIST ",
    b"STATUS ",
    b"SEARCH ",
    b"ESEARCH ALL ",
    b"OK [COPYUID ",
    b"UID ",
    b"FLAGS ",
    b"BODY[]",
]
pieces += [b"(", b")", b'"', b"\\", b"{2}", b"\r\n", b"\0", b"NIL ", b"]", b"\xff", b":", b"9" * 30]


@seeded
@given(st.lists(st.sampled_from(pieces), max_size=30).map(b"".join))
def test_nonsense_raises_only_a_limit(data):
    try:
        replies = replies_to(b"* " + data + b"\r\n")
        for read in (
            replies.fetched,
            replies.listed,
            replies.statuses,
            replies.found,
            replies.copied,
        ):
            read()
    except (ConnectionLost, LimitExceeded):
        pass


def test_a_status_text_that_ends_like_a_literal_is_text():
    first, second = Framer().feed(b"m1 NO No such mailbox: odd{5}\r\nm2 OK fine\r\n")
    assert (first.text, second.ok) == ("No such mailbox: odd{5}", True)


def test_odd_mailbox_names_stay_as_they_are_spelled():
    names = [b"2024", b"007", b"NIL", b"[Gmail]/Sent", b"a[b"]
    listed = replies_to(b"".join(b'* LIST () "/" %s\r\n' % name for name in names)).listed()
    assert [one.wire_name for one in listed] == names


def test_fetch_items_may_be_spread_and_in_any_order():
    fetched = replies_to(
        b'* 2 FETCH (BODY[HEADER.FIELDS ("From")] {2}\r\nhi)\r\n* 9 FETCH (FLAGS ())\r\n'
        b"* 2 FETCH (rfc822.size 5 UID 40)\r\n"
    ).fetched()
    assert list(fetched) == [40]
    assert (section_of(fetched[40], "HEADER.FIELDS"), fetched[40][b"RFC822.SIZE"]) == (b"hi", 5)


def test_deep_nesting_and_long_replies_need_no_recursion():
    assert replies_to(b"* 1 FETCH (UID 1 X " + b"(" * 50_000 + b")" * 50_001 + b"\r\n").fetched()[1]
    uids = list(range(1, 300_001))
    assert replies_to(b"* SEARCH %s \r\n" % b" ".join(b"%d" % uid for uid in uids)).found() == uids


def test_limits(monkeypatch):
    with pytest.raises(ConnectionLost, match="past the limit"):
        replies_to(b"* 1 FETCH (BODY[] {999999999999}\r\n")
    with pytest.raises(LimitExceeded):
        expand("1:4000000000")
    monkeypatch.setattr(responses, "MAX_LINE_BYTES", 1000)
    with pytest.raises(ConnectionLost, match="past the limit"):
        replies_to(b"* " + b"x" * 2000)
