import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.imap.commands import Command, Literal, Syntax, uid_sets
from mailgw.imap.replies import expand
from mailgw.imap.responses import Framer
from mailgw.model.errors import InvalidInput

seeded = settings(derandomize=True, deadline=None)


@seeded
@given(st.lists(st.text(st.characters(exclude_categories=["Cc", "Cs"])), max_size=4))
def test_any_text_stays_one_argument(texts):
    wire = b"".join(Command("SEARCH", *texts).encode(b"m1", unasked_literal_limit=-1))
    (command,) = Framer().feed(wire)
    assert command.values() == [text.encode() for text in texts]


@pytest.mark.parametrize("argument", ["a\r\nm2 LOGOUT", b"a\nb", "a\0", Syntax("x\r\n"), ["\t"]])
def test_control_characters_are_refused(argument):
    with pytest.raises(InvalidInput):
        Command("SELECT", argument).encode(b"m1", unasked_literal_limit=-1)


def test_only_a_literal_over_the_limit_waits_for_the_server():
    command = Command("APPEND", "é", Literal(b"12345"))
    assert command.encode(b"m1", unasked_literal_limit=4) == [
        b"m1 APPEND {2+}\r\n\xc3\xa9 {5}\r\n",
        b"12345\r\n",
    ]


def test_a_password_is_not_in_the_repr():
    assert "hunter2" not in repr(Command("LOGIN", "me", "hunter2"))


@seeded
@given(st.sets(st.integers(1, 300)), st.none() | st.integers(1, 50))
def test_uid_sets_name_exactly_the_uids(uids, most):
    expanded = [expand(one) for one in uid_sets(uids, most)]
    assert [uid for part in expanded for uid in part] == sorted(uids)
    assert all(len(part) <= (most or 300) for part in expanded)


def test_uid_sets_fit_a_command_line():
    pairs = (uid + step for uid in range(4_000_000_000, 4_000_030_000, 3) for step in (0, 1))
    assert max(map(len, uid_sets(pairs))) < 8000
