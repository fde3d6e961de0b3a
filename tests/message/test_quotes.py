import textwrap

import pytest

from mailgw.message.html import html_to_text
from mailgw.message.quotes import QuoteTrimmer
from mailgw.message.snippet import snippet

FIRST = (
    "Hi Bo,\n\nThe roofer can come on Thursday at nine, if the weather holds.\n\n"
    "Could you leave the side gate open for him?\n\nHe also asks who pays for the scaffold.\n\nAnn"
)
OUTLOOK = "From: Ann <ann@x.org>\nSent: Monday, 3 March 2025 10:00\nTo: Bo\nSubject: Roof\n\n"


def trim_quotes(text, earlier):
    trimmer = QuoteTrimmer()
    for message in earlier:
        trimmer.trim(message)
    return trimmer.trim(text)


def quoted(text):
    lines = (line for row in text.split("\n") for line in textwrap.wrap(row, 30) or [""])
    return "\n".join(f"> {line}" for line in lines)


@pytest.mark.parametrize(
    "quote",
    [
        quoted(FIRST),
        "On Mon, 3 Mar 2025 at 10:00, Ann <\nann@x.org> wrote:\n\n" + quoted(FIRST),
        "Am 03.03.25 um 10:00 schrieb Ann:\n" + quoted(FIRST),
        "Le 3 mars 2025 à 10:00, Ann a écrit :\n" + quoted(FIRST),
        "2025年3月3日(月) 10:00 Ann <ann@x.org>:\n" + quoted(FIRST),
        quoted("Ann wrote:\n\n" + FIRST),
        "-----Original Message-----\n" + OUTLOOK + FIRST,
        "________________________________\nVon: Ann\nAn: Bo\nBetreff: Roof\n\n" + FIRST,
        html_to_text("Ann wrote:<blockquote>" + FIRST.replace("\n", "<br>")),
    ],
)
def test_a_repeated_quote_goes(quote):
    assert trim_quotes(f"Fine.\n\n{quote}", [FIRST]) == ("Fine.", True)


@pytest.mark.parametrize(
    "text",
    [
        "Fine.\n\nCy wrote:\n> Words from outside this thread.",
        "Fine.\n\n" + OUTLOOK + "Words from outside this thread.",
        "See:\n\n---------- Forwarded message ---------\n" + OUTLOOK + FIRST,
        "See:\n\nBegin forwarded message:\n\n" + quoted(FIRST),
        "Could you leave the side gate open for him?",
        "> Could you leave the side gate open for him?\nYes.",
        "Fine.\n\n> The roofer can come on Friday at nine, if the weather holds.",
    ],
)
def test_new_words_forwards_and_short_context_stay(text):
    assert trim_quotes(text, [FIRST]) == (text, False)


@pytest.mark.parametrize("answer", ["\nYes, I will.", " Yes, I will.", " No", "\nAnn"])
@pytest.mark.parametrize("quote", [quoted, lambda text: OUTLOOK + text], ids=["marks", "outlook"])
def test_an_answer_typed_inside_the_quote_stays_with_its_question(quote, answer):
    text, trimmed = trim_quotes(
        "Below.\n\n" + quote(FIRST.replace("him?", "him?" + answer)), [FIRST]
    )
    assert trimmed
    assert answer.strip() in text
    assert "side gate" in text
    assert "scaffold" not in text


@pytest.mark.parametrize("own", ["Not 9:00, 10:00 or 11:00, despite this:", "But you wrote:"])
def test_own_words_that_introduce_a_quote_stay(own):
    assert trim_quotes(f"{own}\n{quoted(FIRST)}", [FIRST]) == (own, True)


def test_a_very_short_message_is_known_too():
    assert trim_quotes("Good.\n\nBo wrote:\n> OK\n>\n> Bo", ["OK\n\nBo"]) == ("Good.", True)


def test_a_signature_under_the_quote_keeps_none_of_it():
    assert trim_quotes(f"Fine.\n\n{quoted(FIRST)}\n\n-- \nBo", [FIRST])[0] == "Fine.\n-- \nBo"


def test_an_outlook_forward_is_known_by_its_subject():
    trimmer = QuoteTrimmer()
    trimmer.trim(FIRST)
    assert trimmer.trim(OUTLOOK + FIRST, subject="FW: Roof") == (OUTLOOK + FIRST, False)


def test_a_long_thread_leaves_each_message_its_own_words():
    trimmer, text = QuoteTrimmer(), FIRST
    trimmer.trim(text)
    for number in range(200):
        own = f"Reply number {number} is about tile {number * 7}."
        below = "\n".join(f"> {line}" for line in text.split("\n"))
        text = f"{own}\n\nOn 3 March 2025, Writer {number} wrote:\n{below}"
        assert trimmer.trim(text) == (own, True)


@pytest.mark.parametrize(
    ("filler", "word", "term"),
    [
        ("word ", "Café", "CAFE"),
        ("ß ﬁ ", "cafe\u0301", "café"),
        ("日本", "会議", "会議"),
        ("start ", "art", "art"),
    ],
)
@pytest.mark.parametrize(("before", "after"), [(0, 200), (200, 200), (200, 0)])
def test_snippet_holds_the_match(filler, word, term, before, after):
    found = snippet(f"{filler * before}{word}!\n{filler * after}", ["absent", term], width=60)
    assert f"{word}!" in found
    assert 40 < len(found) <= 60
    assert (found.startswith("…"), found.endswith("…")) == (before > 0, after > 0)


def test_snippet_without_a_match_is_the_beginning():
    assert snippet("one two\nthree four five", ["x", ""], width=16) == "one two three…"
