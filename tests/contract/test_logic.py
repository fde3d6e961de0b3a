"""Random queries of AND, OR and NOT, which servers simplify and get wrong in ways of their own."""

import itertools
import os
import random

import pytest

from mailgw.mailstore import search
from tests.mail import FLAGGED, SEEN, day, put
from tests.rig.letters import letter

QUERIES = int(os.environ.get("LOGIC_QUERIES", "40"))


def fill(user):
    """Returns, for each term, the subjects of the mail that it matches."""
    terms = {}
    for number, (word, flags, size) in enumerate(
        itertools.product(["apple", "birch"], [[SEEN], [], [SEEN, FLAGGED]], [1, 3, 5])
    ):
        on, subject = 1 + 3 * (number % 4), f"n{number} {word * (number % 2)}".strip()
        user.deliver(
            letter(subject, text=f"{word}\n" + "x " * 2000 * size), "INBOX", flags, day(on)
        )
        for term, holds in {
            "apple": word == "apple",
            "birch": word == "birch",
            "subject:apple": "apple" in subject,
            "is:read": SEEN in flags,
            "is:starred": FLAGGED in flags,
            "larger:8K": size > 1,
            "larger:17K": size > 3,
            "after:2025-03-03": on > 3,
            "after:2025-03-09": on > 9,
        }.items():
            terms.setdefault(term, set()).update([subject] * holds)
    return terms


def random_query(chance, terms, everything, depth):
    if depth and chance.random() < 0.8:
        parts = [
            random_query(chance, terms, everything, depth - 1) for _ in range(chance.randint(2, 3))
        ]
        texts, matches = zip(*parts, strict=True)
        joint, combine = chance.choice([(" ", set.intersection), (" OR ", set.union)])
        text, matching = f"({joint.join(texts)})", combine(*matches)
    else:
        text, matching = chance.choice(terms)
    return (f"-{text}", everything - matching) if chance.random() < 0.4 else (text, matching)


async def test_any_combination_of_terms_finds_what_it_means(user, assistant):
    terms, chance, wrong = fill(user), random.Random(1), []
    everything = terms["apple"] | terms["birch"]
    read, starred, apple = terms["is:read"], terms["is:starred"], terms["apple"]
    queries = {  # Dovecot or Cyrus got these wrong.
        "is:unread OR -is:starred": everything - (read & starred),
        "is:read OR -(is:read apple)": everything,
        "subject:apple -apple": set(),
        "-(larger:17K larger:8K)": everything - terms["larger:17K"],
        "-larger:3000M": everything,
        "smaller:17K smaller:8K apple": apple - terms["larger:8K"],
    }
    for _ in range(QUERIES):
        few = chance.sample(list(terms.items()), chance.randint(2, 4))  # So that terms recur.
        queries |= [random_query(chance, few, everything, chance.randint(1, 3))]
    for query, expected in queries.items():
        if set(await assistant.subjects(query, mailbox="inbox")) != expected:
            wrong.append(query)
    assert sorted(wrong, key=len) == []


@pytest.mark.servers("dovecot")
async def test_the_server_narrows_a_choice_of_file_names(user, assistant, monkeypatch):
    monkeypatch.setattr(search, "MAX_ENVELOPES_CHECKED", 1)
    put(user, "bill", on=1, attachments=[("bill.pdf", "application/pdf", b"%PDF")])
    put(user, "newer", on=2)
    assert await assistant.subjects("filename:pdf OR filename:docx") == ["bill"]
