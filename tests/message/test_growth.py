"""Input on which a library would take quadratic time or worse, or remember too much."""

import pytest
from selectolax.lexbor import LexborHTMLParser

from mailgw.message.calendar import calendar_to_text
from mailgw.message.html import html_to_text, read_html
from mailgw.message.html.selectors import Matcher
from mailgw.model.errors import LimitExceeded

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
    assert text.startswith("[This calendar data is damaged")


def test_rules_and_shortened_picture_links_leave_no_debris():
    link = '<a href="https://click.example.com/{}{}"><img src=a></a>'
    rows = "".join(
        f"<tr><td>{link.format('x' * 300, n)}<td>Item {n}<tr><td>{link.format('y' * 300, n)}"
        for n in range(3)
    )
    text = read_html(f"<table>{rows}</table>{'=' * 70}", shorten_links=True).text
    assert text.startswith("Item 0\nItem 1\nItem 2\n==========\n\n[")
