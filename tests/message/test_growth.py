"""Input on which a library would take quadratic time or worse, or remember too much."""

import pytest
from selectolax.lexbor import LexborHTMLParser

from mailgw.message import body, charsets
from mailgw.message.calendar import calendar_to_text
from mailgw.message.headers import Headers
from mailgw.message.html import html_to_text, read_html
from mailgw.message.html.css import declarations
from mailgw.message.html.selectors import Matcher
from mailgw.message.outline import structure
from mailgw.message.parts import parse
from mailgw.model.errors import LimitExceeded
from tests.message.mail import html, multipart, part, plain, text_of

PAGE = (
    "<div class='a b' title='x > y'><p id=p><b>1</b> and <i>2</i><b>3</b><u>4</u><b>5</b></p>"
    "<div><p><span><b>6</b></span></p></div></div><p class=a:b><b>7</b></p>"
)


@pytest.mark.parametrize(
    "selector",
    [
        *("div b", "div div b", "div>p>b", ".a.b > p b", "i + b", "i~b", "b ~ b ~ b", "div + p b"),
        *("[title='x > y'] span", "p > :nth-child(2n + 1)", ":is(div > p, span) b", "* * * *"),
        *(r".a\:b b", "p:not(#p, .z) b", "p:has(> i) u", "u div"),
        *(r".\61  b", ":is(:is(:is(:is(i + b))))", """p:not([title="] x"]) b"""),
    ],
)
def test_selectors_match_as_in_lexbor(selector):
    tree = LexborHTMLParser(PAGE)
    ours = Matcher(tree, PAGE.count("<"), 1).select(selector)
    assert {node.mem_id for node in ours} == {node.mem_id for node in tree.css(selector)}


@pytest.mark.parametrize(("first", "seen"), [("p", "x"), ("body", "")])
def test_a_long_selector_on_a_deep_page(first, seen):
    sheet = f"<style>{first} {'div ' * 12}b{{display:none}}</style>"
    assert html_to_text(sheet + "<div>" * 1000 + "<b>x</b>") == seen


@pytest.mark.parametrize(
    "page",
    [
        "<style>:is(p div div div div div) b{color:red}</style>" + "<div>" * 1000 + "<b>x",
        "<style>b:has(~ i){color:red}</style>" + "<b>x</b>" * 50_000,
        "".join(f"<body a{number}>" for number in range(100_000)),
    ],
    ids=["nested selector", "has", "merged attributes"],
)
def test_endless_matching_is_refused(page):
    with pytest.raises(LimitExceeded, match="html view"):
        html_to_text(page)


def test_a_long_base_is_not_repeated_in_every_link():
    page = f'<base href="http://a.example/{"x" * 50_000}/">' + "<a href=a>x</a>" * 2000
    assert len(html_to_text(page)) < len(page)


def test_a_time_zone_that_changes_every_second():
    text = calendar_to_text(
        "BEGIN:VCALENDAR\nBEGIN:VTIMEZONE\nTZID:Z\nBEGIN:STANDARD\nDTSTART:16010101T000000\n"
        "TZOFFSETFROM:+0100\nTZOFFSETTO:+0200\nRRULE:FREQ=SECONDLY\nEND:STANDARD\nEND:VTIMEZONE\n"
        "BEGIN:VEVENT\nDTSTART;TZID=Z:20250101T000000\nEND:VEVENT\nEND:VCALENDAR\n"
    )
    assert text.startswith("[This calendar's time zones have too many rules")


def test_rules_and_shortened_picture_links_leave_no_debris():
    link = '<a href="https://click.example.com/{}{}"><img src=a></a>'
    rows = "".join(
        f"<tr><td>{link.format('x' * 300, n)}<td>Item {n}<tr><td>{link.format('y' * 300, n)}"
        for n in range(3)
    )
    text = read_html(f"<table>{rows}</table>{'=' * 70}", shorten_links=True).text
    assert text.startswith("Item 0\nItem 1\nItem 2\n==========\n\n[")


MANY = 3 * charsets.MAX_GUESSES
WORD = b"=?unknown-8bit?q?caf=E9?="
UNLABELLED = {
    "words": lambda: Headers.parse(b"Subject:" + b"%b x " % WORD * MANY).subject,
    "names": lambda: Headers.parse(b"To: %b <a@b>\n" % WORD * MANY).addresses("to"),
    "fields": lambda: Headers.parse(b"To: caf\xe9\n" * MANY).addresses("to"),
    "other fields": lambda: Headers.parse(b"X: %b\n" % WORD * MANY).items(),
    "parts": lambda: text_of(multipart("mixed", *[part("text/plain", b"caf\xe9")] * MANY)),
    "files": lambda: [
        child.filename
        for child in parse(
            multipart("mixed", *[part(f"a/b; name={WORD.decode()}", "")] * MANY)
        ).root.children
    ],
    "structure": lambda: [
        child.filename for child in structure([[b"a", b"b", [b"name", b"caf\xe9"]]] * MANY).children
    ],
}


@pytest.mark.parametrize("read", UNLABELLED.values(), ids=UNLABELLED)
def test_charsets_are_guessed_only_so_often(read, monkeypatch):
    guessed, detect = [], charsets._detect
    monkeypatch.setattr(charsets, "_detect", lambda data: guessed.append(data) or detect(data))
    assert str(read()).count("café") == MANY
    assert len(guessed) == charsets.MAX_GUESSES


def test_only_so_many_calendars_are_read():
    event = "BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Party {}\nEND:VEVENT\nEND:VCALENDAR\n"
    parts = [part("text/calendar", event.format(number)) for number in range(500)]
    *shown, note = text_of(multipart("mixed", *parts)).split("\n\n")
    assert shown == [f"Event: Party {number}" for number in range(body.MAX_CALENDARS)]
    assert note.startswith("[Only the first 20 calendar parts")


@pytest.mark.parametrize(
    "page",
    [
        "<style>b:has(~ i){color:red}</style>" + "<b>x</b>" * 100,
        "<p>" + "".join(f"<b id={number}>" for number in range(200)) + "</p><p>x" * 200,
        "<style>*{%s}</style>" % ("color:red;" * 300) + "<b>x</b>" * 300,
    ],
    ids=["matching", "reopened formatting", "declarations"],
)
def test_many_parts_share_the_limits_of_one(page):
    assert "x" in text_of(html(page))
    message = parse(multipart("mixed", *[html(page)] * 200, plain("My own note")))
    shown = body.render(message)
    assert "html view" in shown.problem
    assert shown.text.startswith("x")
    assert shown.text.endswith("[Part 200 is past a limit, and was not read.]\n\nMy own note")
    with pytest.raises(LimitExceeded, match="html view"):
        body.pieces(message)


def test_styles_are_not_kept_for_ever(monkeypatch):
    monkeypatch.setattr("mailgw.message.html.reader._StyleCaches.MAX_CHARACTERS", 1_000_000)
    declarations.cache_clear()
    for number in range(40):
        html_to_text(f"<p style='background:url({number}{'x' * 90_000})'>x")
    assert declarations.cache_info().currsize < 15


def test_calendars_share_their_zone_rules_and_a_far_date_gets_no_offset():
    rule = (
        "BEGIN:STANDARD\nDTSTART:16010101T000000\nTZOFFSETFROM:+0100\nTZOFFSETTO:+0200\n"
        "RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=-1SU\nEND:STANDARD\n"
    )
    event = (
        f"BEGIN:VCALENDAR\nBEGIN:VTIMEZONE\nTZID:Z\n{rule * 30}END:VTIMEZONE\nBEGIN:VEVENT\n"
        "DTSTART;TZID=Z:99990101T000000\nEND:VEVENT\nEND:VCALENDAR\n"
    )
    text = text_of(multipart("mixed", *[part("text/calendar", event)] * 2))
    first, second = text.split("\n\n")[:2]
    assert first.endswith("9999-01-01 00:00 (unknown time zone Z)")
    assert second.startswith("[This calendar's time zones have too many rules")
