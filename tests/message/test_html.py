import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.message.html import html_to_text, read_html
from mailgw.message.links import links
from mailgw.message.parts import parse
from mailgw.model.errors import LimitExceeded
from tests.message.mail import html, text_of

HIDING_STYLES = r"""
DISPLAY : None !important; display:block
display:/* x */none
d\69splay:n\one
display:none;display:nonsense
font-family:'a;b';display:none
visibility:hidden
content-visibility:hidden
opacity:0
opacity:2%
filter:opacity(0)
font-size:0
font-size:1px
font-size:.05em
font-size:calc(10px - 9px)
font-size:0;font-size:huge
font:0/0 a
font:bold 1pt Arial
color:#FFF
color:#fefefe
color:snow
color:rgb(255 255 255)
color:hsl(0,0%,100%)
color:rgba(0,0,0,0)
color:#0000
color:transparent
color:white;color:nonsense
color:navy;background:#000080 none
color:red;background-color:currentColor
color:#123;background:linear-gradient(#123,#123)
color:#fff;background:url()
-webkit-text-fill-color:transparent
--c:#fff;color:var(--c)
display:var(--unset,none)
max-height:0;overflow:hidden
width:1px;height:1px;overflow:hidden
line-height:0;overflow:hidden
position:absolute;left:-9999px
position:fixed;top:-100em
position:absolute;left:99999px
text-indent:-9999px
margin:0 0 0 -5000px
transform:translateX(-9999px)
transform:scale(0)
position:absolute;clip:rect(0,0,0,0)
clip-path:inset(50%)
clip-path:circle(0)
""".strip().splitlines()

HIDING_MARKUP = """
<p hidden>WORD</p>
<template>WORD</template>
<dialog>WORD</dialog>
<iframe>WORD</iframe>
<font color=ffffff>WORD</font>
<table bgcolor=black><tr><td>WORD</table>
<div style="opacity:.3"><p style="opacity:.2">WORD</div>
<div style="font-size:20%"><p style="font-size:50%">WORD</div>
<div style="font-size:0"><p style="font-size:2em">WORD</div>
<div style="display:none"><p style="display:block">WORD</div>
<a href="https://x.org/WORD" style="color:#fff">WORD</a>
<style>.a,.b{display:none}</style><p class="c b">WORD</p>
<p id=a>WORD</p><style><!-- #a{font-size:0} --></style>
<style>div>[data-x]{color:#fff}</style><div><p data-x>WORD</p></div>
<style>#a{display:none}.a{display:block}</style><p id=a class=a>WORD</p>
<style>.a{display:none!important}</style><p class=a style="display:block">WORD</p>
<style>@import "x";@media screen{.Aa{display:none}}</style><p class=Aa>WORD</p>
<style>@media (max-width:9999px){.a{display:none}}</style><p class=a>WORD</p>
<style>.a{display:none}@media print{.a{display:block}}</style><p class=a>WORD</p>
<style>.a{display:none}.a:hover{display:block}</style><p class=a>WORD</p>
<style>.b{content:"}"}.a{display:none</style><p class=a>WORD</p>
<style>:root{--c:#fff}.a{color:var(--c)}</style><p class=a>WORD</p>
<style>.a{.b{display:none}}</style><p class=a><b class=b>WORD</b></p>
<style>.x\\:y{display:none}</style><p class="x:y">WORD</p>
<style>a:link{color:white}</style><a href="https://x.org">WORD</a>
""".strip().splitlines()

VISIBLE = """
<div style="font-size:0;line-height:0;overflow:hidden"><p style="font-size:14px">WORD</div>
<div style="font-size:0"><p style="font:1rem/2 Arial">WORD</div>
<div style="font-size:0"><font size=2>WORD</font></div>
<div style="visibility:hidden"><p style="visibility:visible">WORD</div>
<div style="color:#fff"><a href="https://x.org">WORD</a></div>
<p style="display:none;display:block">WORD
<p hidden style="display:block">WORD
<p style="opacity:0.5;font-size:0.6em">WORD
<p style="color:#ccc">WORD
<p style="height:0">WORD
<p style="border-width:0;min-height:0;overflow:hidden">WORD
<p style="height:0;min-height:40px;overflow:hidden">WORD
<p style="margin-left:-20px;text-indent:-18pt;left:-9999px">WORD
<p style="mso-hide:all" aria-hidden=true>WORD
<p style="color:#fff;background:rgba(0,0,0,.6)">WORD
<p style="color:#fff;background:#333 no-repeat">WORD
<p style="color:#fff;background:url(https://x.org/white.png)">WORD
<p style="color:#fff;background-image:linear-gradient(red,blue)">WORD
<p style="color:#fff;text-shadow:0 0 2px #000">WORD
<p style="color:transparent;background:linear-gradient(red,blue);background-clip:text">WORD
<p style="content:';display:none'">WORD
<body bgcolor=black text=white>WORD
<table><tr bgcolor="#00000"><td><font color=white>WORD</table>
<table background="x.png"><tr><td style="color:white">WORD</table>
<style>.a{background:#024}</style><div class=a><p style="color:#fff">WORD
<style>@media (max-width:600px){.a{display:none!important}}</style><p class=a>WORD
<style>@media (prefers-color-scheme:dark){p{color:#fff}}</style><p>WORD
<style>.a{display:none}@media (min-width:600px){.a{display:block}}</style><p class=a>WORD
<style>.a{display:none}</style><p class=a style="display:block">WORD
<style>.a .b,.bb,p::before{display:none}/* .b{display:none} */</style><p class=b>WORD
<style media=print>p{display:none}</style><p>WORD
<style>p:::{display:none}@keyframes k{from{opacity:0}}</style><p>WORD
<!--[if !mso]><!--><p>WORD<!--<![endif]-->
<html><body>a</body></html>WORD
<noscript>WORD</noscript>
""".strip().splitlines()


@pytest.mark.parametrize(
    "source", [f'<div style="{style}"><b>WORD</b></div>' for style in HIDING_STYLES] + HIDING_MARKUP
)
def test_hidden_text_is_dropped_and_reported(source):
    page = read_html(f"<p>Before</p>{source}<p>After</p>")
    assert page.text.split() == ["Before", "After"]
    assert page.hidden_text_dropped
    assert not page.anchors


@pytest.mark.parametrize("source", VISIBLE)
def test_visible_text_stays(source):
    page = read_html(source)
    assert "WORD" in page.text
    assert not page.hidden_text_dropped


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("<title>T</title><script>s</script><!-- c -->a<b>b</b> \n c&nbsp;d", "ab c d"),
        ("<div>a<br></div><div>b</div><div><br></div><div>c</div>", "a\nb\n\nc"),
        ("<pre>a\n  b</pre>", "a\n  b"),
        ("<ol start=3><li><p>a</p><ul><li>b<li></ul><li>c</ol>", "3. a\n\n  - b\n4. c"),
        ("a<blockquote>b<blockquote>c</blockquote>d</blockquote>e", "a\n> b\n>> c\n> d\ne"),
        ("<s>£9</s> £5 m<sup>2</sup>", "~~£9~~ £5 m^2"),
        ("<table><tr><td><p>a</p><td><p>1<br>kg</table>", "a | 1 kg"),
        ("<table><tr><th>A<th>In<th>Out<tr><td>x<td><td>5</table>", "A | In | Out\nx | | 5"),
        ("<table><tr><td><td><p>a<p>b<td></table>", "a\n\nb"),
        (
            '<a href="https://x.org/f?a=1&amp;b"><div>Get</div></a>x',
            "Get <https://x.org/f?a=1&b>\nx",
        ),
        ('<a href="https://x.org/f"><img src=b alt=Download></a>', "[Download] <https://x.org/f>"),
        ('<a href="https://x.org/f"><img src=b></a>', "<https://x.org/f>"),
        (
            '<a href="https://x.org/">https://x.org</a> <a href="javascript:x">b</a>',
            "https://x.org b",
        ),
        ('<base href="https://x.org/a/"><a href=b>c</a>', "c <https://x.org/a/b>"),
        ('a<img width=1 height=1 alt="Obey"><input type=hidden value=Obey>', "a"),
        ('pa<span style="font-size:0">xx</span>y', "pay"),
    ],
)
def test_layout(source, text):
    assert html_to_text(source) == text


def test_tracking_links_are_shortened_only_where_they_would_swamp_the_text():
    tracked = [f"https://click.example.com/ls/click?upn={n}{'Ab3' * 70}" for n in range(62)]
    ordinary = "https://docs.example.com/" + "guide/" * 30
    stories = [f'<p><a href="{url}">Story</a>' for url in tracked[2:]]
    buttons = f'<a href="{tracked[0]}">Confirm your address</a> <a href="{tracked[1]}">Download</a>'
    source = f'{"".join(stories)}<p>{buttons} <a href="{ordinary}">Guide</a>'
    text = text_of(html(source))
    assert len(text) < 1500
    assert [url for url in [*tracked, ordinary] if url in text] == [*tracked[:2], ordinary]
    assert "shortened" in text
    assert {link.url for link in links(parse(html(source)))} == {*tracked, ordinary}
    assert tracked[2] in text_of(html(stories[0]))
    assert tracked[2] in html_to_text(source)


@pytest.mark.parametrize(
    "source",
    [
        "<div>" * 5000 + "x",
        "<span>" * 5000 + "x",
        "<table><tr><td>" * 5000,
        "<div></span><!--</div>-->" * 20_000,
        "<ul>" + "<li><dd>" * 20_000,
        "<div>" + "".join(f"<b id={n}>" for n in range(2000)) + "</div>" + "<p>x</p>" * 5000,
        "<style>" + "p{color:red}" * 10_000 + "</style>" + "<p>x" * 10_000,
    ],
    ids=["div", "span", "table", "false-ends", "items", "reopened", "rules"],
)
def test_runaway_html_is_refused(source):
    with pytest.raises(LimitExceeded, match="html view"):
        html_to_text(source)


@pytest.mark.parametrize(
    "source",
    [
        "<blockquote><div>" * 600,
        "<font size=2>line<br>" * 2500,
        "<table>" + "<tr><td><font size=2>a<td>b" * 9000,
        "<ul>" + "<li>a" * 9000,
        "<p>a" * 9000,
    ],
    ids=["quotes", "unclosed", "rows", "items", "paragraphs"],
)
def test_deep_or_long_honest_html_reads(source):
    assert html_to_text(source + "End").endswith("End")


TAGS = "<p> <td> <tr> <table> </table> <li> </li> <ol> <blockquote> </blockquote> <br> <pre> <i>"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*TAGS.split(), "<a href=http://x.org>", "</a>"]), max_size=25))
def test_no_arrangement_of_tags_loses_or_repeats_a_word(tags):
    text = html_to_text("".join(f"{tag} w{number}w " for number, tag in enumerate(tags)))
    assert [text.count(f"w{number}w") for number in range(len(tags))] == [1] * len(tags)
    assert text.replace("\n", "").isprintable()
