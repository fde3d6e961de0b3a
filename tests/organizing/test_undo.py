"""Undo after the mailboxes or the message have moved on."""

import pytest

from tests.mail import put, state_of, subjects_in

pytestmark = pytest.mark.servers("dovecot", "cyrus", "gluon", "gmail")


async def test_undo_follows_a_renamed_mailbox(user, assistant):
    put(user, "one", user.folder("Filed/Old"))
    moved = await assistant.call(
        "move_messages", refs=[await assistant.ref("one", "Old")], destination="archive"
    )
    if user.server.semantics == "gmail":  # There, archiving takes no label off.
        moved = await assistant.call("delete_messages", refs=[await assistant.ref("one", "Old")])
    await assistant.call("manage_mailbox", action="rename", name="Filed", new_name="Kept")
    assert (await assistant.call("undo", undo_id=moved["undo_id"]))["changed"] == 1
    assert subjects_in(user, user.folder("Kept/Old")) == ["one"]


async def test_undo_follows_a_message_that_later_changes_took_away_and_back(user, assistant):
    put(user, "one")
    before, refs = state_of(user), [await assistant.ref("one")]
    flagged = await assistant.call("flag_messages", refs=refs, flag="read")
    for destination in ("archive", "inbox"):
        refs = (await assistant.call("move_messages", refs=refs, destination=destination))["refs"]
    await assistant.call("undo", undo_id=flagged["undo_id"])
    assert state_of(user) == before


@pytest.mark.servers("dovecot", "cyrus")
async def test_a_rename_keeps_the_mailboxes_inside_subscribed(user, assistant):
    paths = [user.folder("Filed"), user.folder("Filed/Old")]
    user.folder("Filed/Hidden")
    with user.imap() as client:
        for path in paths:
            client.subscribe_folder(path)
    await assistant.call("manage_mailbox", action="rename", name="Filed", new_name="Kept")
    with user.imap() as client:
        subscribed = {name for _, _, name in client.list_sub_folders()}
    assert {name for name in subscribed if "Filed" in name or "Kept" in name} == {
        path.replace("Filed", "Kept") for path in paths
    }
