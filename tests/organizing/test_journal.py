"""The journal's stored form."""

import pytest

from mailgw.model.changes import Entry, MailboxEntry, Step, Subject, Verb
from mailgw.model.mail import Identity
from mailgw.state import journal
from mailgw.state.database import State

SUBJECT = Subject(Identity(2**63 - 1, 2**62 + 1), 1700000000, 900, 7, 'Bü"ro\\', 5, 9, "ab")
TRASHING = Entry(
    SUBJECT,
    Step(Verb.MOVE, "Trash", "INBOX", flags=()),
    side_effects=(Step(Verb.FLAG, flag="\\seen", value=True, implied=True),),
    floor=3,
    discards=True,
    undoes=1,
    former_uid=4,
)
# As version 0.1.0 wrote them.
RELEASED = [
    r"""{"subject":{"identity":[9223372036854775807,4611686018427387905],"arrival":1700000000,
    "size":900,"stamp":7,"mailbox":"B\u00fc\"ro\\","uidvalidity":5,"uid":9,"digest":"ab"},
    "step":{"verb":"move","target":"Trash","source":"INBOX","flag":"","value":false,"flags":[],
    "implied":false},"side_effects":[{"verb":"flag","target":"","source":"","flag":"\\seen",
    "value":true,"flags":null,"implied":true}],"floor":3,"discards":true,"undoes":1,
    "needless":false,"former_uid":4}""",
    """{"old_name":"","new_name":"Filed","held_mail":false}""",
]
CHANGE = journal.Change("c", "move_messages")


@pytest.fixture
async def state(tmp_path):
    state = State(tmp_path / "state.sqlite")
    yield state
    await state.close()


async def test_entries_read_back_under_their_numbers(state):
    entries = [TRASHING, MailboxEntry("", "Filed"), Entry(SUBJECT, Step(Verb.PURGE))]
    numbers = journal.intend(state, CHANGE, entries)
    stored = journal.pending(state)
    assert stored == dict(zip(numbers, entries, strict=True))
    assert stored[numbers[0]].subject.digest == "ab"
    assert journal.discarded_without_approval(state, 60) == 1


async def test_released_entries_are_read(state):
    journal.intend(state, CHANGE, [])
    with state.transaction() as db:
        db.executemany("INSERT INTO entries VALUES (NULL, 'c', 0, 'done', 0, ?)", zip(RELEASED))
    stored = journal.still_to_undo(state, "c")
    assert list(stored.values()) == [TRASHING, MailboxEntry("", "Filed")]
