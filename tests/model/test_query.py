from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.model.errors import InvalidInput
from mailgw.model.query import (
    EVERYTHING,
    SEEN,
    And,
    HasFlag,
    In,
    Larger,
    Not,
    Or,
    Since,
    Text,
    evaluate,
    leaves,
)
from mailgw.model.query_parser import parse_query
from mailgw.model.words import contains, words

seeded = settings(derandomize=True, deadline=None, max_examples=300)
a, b, c = (Text("any", letter) for letter in "abc")
march = Since(int(datetime(2025, 3, 1).timestamp()))


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("  ", EVERYTHING),
        ("a b OR c", And((a, Or((b, c))))),
        ("a AND -(b c)", And((a, Not(And((b, c)))))),
        ("{a b}", Or((a, b))),
        ("a or", And((a, Text("any", "or")))),
        ("“a  b”", Text("any", "a b", phrase=True)),
        ("FROM: ada", Text("from", "ada")),
        ("from:(a OR b)", Or((Text("from", "a"), Text("from", "b")))),
        ("from:*@example.org", Text("from", "@example.org")),
        ("subject:Re:hello", Text("subject", "Re:hello")),
        ("Re: 10:30", And((Text("any", "Re:"), Text("any", "10:30")))),
        ("https://example.org/x-y", Text("any", "https://example.org/x-y")),
        ('label:"My Trips"', In("My Trips")),
        ("-is:unread", HasFlag(SEEN)),
        ("larger:1.5K", Larger(1536)),
        ("smaller:100", Not(Larger(99))),
        ("after:2025/3/1", march),
        ("before:2025-03-01", Not(march)),
    ],
)
def test_parses(text, tree):
    assert parse_query(text) == tree


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sender:ada", "Unknown search operator"),
        ("is:important", "read, unread"),
        ("after:01/02/2024", "year first"),
        ("after:2025-02-30", "year first"),
        ("newer_than:3", "such as 7d"),
        ("larger:big", "such as 500K"),
        ("from:", "needs a value"),
        ("from: is:unread", "needs a value"),
        ("a OR", "need a term"),
        ("(a", "brackets"),
        ("a)", "brackets"),
        ('"a', "never closed"),
        ("a\0", "control character"),
        ("(" * 500 + "a", "nests deeper"),
        ("a " * 2000, "characters"),
    ],
)
def test_refuses(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_query(text)


fragments = [
    *'()"{}- ',
    " OR ",
    "a",
    "é",
    "from:",
    "is:read",
    "after:",
    "2025-01-01",
    "larger:",
    "9",
    ":",
]


@seeded
@given(st.lists(st.sampled_from(fragments), max_size=12).map("".join) | st.text())
def test_any_text_parses_or_gets_a_message(text):
    try:
        tree = parse_query(text)
    except InvalidInput:
        return
    assert all(leaf.text for leaf, _ in leaves(tree) if isinstance(leaf, Text))


# A query, and the Python expression that means the same.
expressions = st.recursive(
    st.sampled_from([(letter, letter) for letter in "abc"]),
    lambda inner: (
        inner.map(lambda one: (f"-{one[0]}", f"(not {one[1]})"))
        | st.tuples(inner, inner, st.sampled_from([(" ", " and "), (" OR ", " or ")])).map(
            lambda parts: tuple(
                f"({parts[0][side]}{parts[2][side]}{parts[1][side]})" for side in (0, 1)
            )
        )
    ),
    max_leaves=8,
)


@seeded
@given(expressions, st.fixed_dictionaries(dict.fromkeys("abc", st.booleans())))
def test_logic_means_what_it_says(expression, truth):
    query, python = expression
    assert evaluate(parse_query(query), lambda leaf: truth[leaf.text]) == eval(python, dict(truth))


def test_words_ignore_case_accents_and_width():
    assert words("Łódź STRASSE Straße İstanbul ﬁn Ｘ１ Acme™ cafe\u0301s") == [
        "lodz",
        "strasse",
        "strasse",
        "istanbul",
        "fin",
        "x1",
        "acme",
        "cafes",
    ]
    assert words("שָׁלוֹם كَتَبَ ❤️love ｶﾞｲﾄﾞ") == ["שלום", "كتب", "love", "ガ", "イ", "ド"]
    assert contains("明日の会議室です", Text("any", "会議"))
    assert contains("The invoices", Text("any", "invoice"))
    assert not contains("The invoices", Text("any", "voice"))
    assert not contains("The invoices", Text("any", "the invoice", phrase=True))
