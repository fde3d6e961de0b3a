"""After any sequence of changes no message is lost, and undoing them all restores everything."""

import os
import random

import pytest

from tests.mail import FLAGGED, SEEN, add_label, put, state_of

SEEDS = range(int(os.environ.get("SEQUENCE_SEEDS", "2" if os.environ.get("ALL_TESTS") else "1")))


def fill(user, chance):
    folders = ["INBOX", user.folder("Filed"), user.path("archive"), user.path("trash")]
    labels = [user.label("Home"), user.label("Work")]
    for number in range(6):
        folder = chance.choice(folders)
        flags = [flag for flag in (SEEN, FLAGGED) if chance.random() < 0.4]
        if folder == user.path("trash"):
            put(user, f"mail {number}", folder, on=number + 1, flags=[SEEN])
            continue
        uid = put(user, f"mail {number}", folder, on=number + 1, flags=flags)
        for label in labels:
            if chance.random() < 0.3:
                add_label(user, folder, uid, label)
    return [*folders, user.path("spam")], labels


def random_change(chance, folders, labels):
    add, remove = chance.sample([labels[:1], labels[1:], []], 2)
    return chance.choice(
        [
            ("move_messages", {"destination": chance.choice(folders)}),
            ("move_messages", {"destination": chance.choice(folders + labels)}),
            (
                "flag_messages",
                {"flag": chance.choice(["read", "starred"]), "value": chance.random() < 0.5},
            ),
            ("label_messages", {"add": add, "remove": remove}),
            ("delete_messages", {}),
        ]
    )


def message_ids(state):
    return {message_id for held in state.values() for message_id, _ in held}


@pytest.mark.servers("dovecot", "dovecot-bare", "gluon", "gmail")
@pytest.mark.parametrize("seed", SEEDS)
async def test_any_sequence_loses_nothing_and_is_undone(user, assistant, seed):
    chance = random.Random(seed)
    folders, labels = fill(user, chance)
    start = state_of(user)
    mailboxes = [name for name in start if name != user.path("drafts")]
    history = []
    for _ in range(10):
        listed = []
        while not listed:
            listed = await assistant.search(mailbox=chance.choice(mailboxes))
        refs = [one["ref"] for one in chance.sample(listed, chance.randint(1, min(3, len(listed))))]
        tool, arguments = random_change(chance, folders, labels)
        if user.server.semantics == "proton" and arguments.get("destination") in labels:
            continue
        before = state_of(user)
        result = await assistant.call(tool, refs=refs, **arguments)
        after = state_of(user)
        assert message_ids(after) == message_ids(start), (tool, arguments)
        assert (after != before) == bool(result["changed"] or "undo_id" in result), (
            tool,
            arguments,
            result,
        )
        if "undo_id" in result:
            history.append((tool, arguments, before))
    assert history
    for tool, arguments, before in reversed(history):
        result = await assistant.call("undo")
        assert state_of(user) == before, (tool, arguments, result)
    assert state_of(user) == start
