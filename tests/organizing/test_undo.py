"""Undo after the mailboxes or the message have moved on."""

import pytest

from tests.mail import FLAGGED, add_label, put, set_flags, state_of, subjects_in
from tests.rig.tap import Tap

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


async def rename(assistant, name, new_name):
    return await assistant.call("manage_mailbox", action="rename", name=name, new_name=new_name)


async def test_undo_of_a_rename_takes_no_other_mailbox_of_that_name(user, assistant):
    put(user, "alpha", user.folder("Alpha"))
    put(user, "beta", user.folder("Beta"))
    before, first = state_of(user), await rename(assistant, "Alpha", "Current")
    await rename(assistant, "Current", "Done")
    await rename(assistant, "Beta", "Current")
    changed = state_of(user)
    assert "Left alone" in str((await assistant.call("undo", undo_id=first["undo_id"]))["failed"])
    assert state_of(user) == changed
    for undo_id in ("", "", first["undo_id"]):
        assert (await assistant.call("undo", undo_id=undo_id))["changed"] == 1
    assert state_of(user) == before


async def test_a_mailbox_that_was_dragged_elsewhere_is_left_alone(user, assistant):
    put(user, "one")
    home = user.folder("Home")
    await assistant.call("flag_messages", refs=[await assistant.ref("one")], flag="starred")
    await assistant.call("manage_mailbox", action="create", name="Bills")
    name = (await rename(assistant, "Bills", "Invoices"))["name"]
    with user.imap() as client:
        client.rename_folder(name, f"{home}{user.delimiter}Invoices")
    mailboxes = user.mailboxes()
    assert [(await assistant.call("undo"))["changed"] for _ in range(3)] == [0, 0, 1]
    assert (user.mailboxes(), FLAGGED in user.messages()[0].flags) == (mailboxes, False)


async def test_an_undo_that_missed_its_mailbox_can_be_named_again(user, assistant):
    put(user, "one", folder := user.folder("Old"))
    deleted = await assistant.call("delete_messages", refs=[await assistant.ref("one", "Old")])
    await assistant.call("manage_mailbox", action="delete", name="Old")
    assert (await assistant.call("undo", undo_id=deleted["undo_id"]))["failed"]
    await assistant.call("undo")
    await assistant.call("undo", undo_id=deleted["undo_id"])
    assert subjects_in(user, folder) == ["one"]


@pytest.mark.servers("dovecot", "cyrus")
async def test_undo_puts_a_folder_back_into_a_system_mailbox(user, assistant):
    put(user, "one", folder := user.folder("Archive/Taxes"))
    await rename(assistant, folder, "Taxes 2024")
    await assistant.call("undo")
    assert subjects_in(user, folder) == ["one"]


@pytest.mark.servers("dovecot", "cyrus")
async def test_undo_spares_a_labels_copy_that_has_been_flagged(user, assistant):
    put(user, "one")
    work = user.folder("Work")
    await assistant.call("label_messages", refs=[await assistant.ref("one")], add=[work])
    set_flags(user, work, 1, FLAGGED)
    assert "has been flagged" in str((await assistant.call("undo"))["failed"])
    assert subjects_in(user, work) == ["one"]


@pytest.mark.servers("dovecot")
async def test_flags_that_undo_could_not_restore_are_reported_and_then_restored(user, connect):
    add_label(user, "INBOX", put(user, "one"), work := user.folder("Work"))
    set_flags(user, work, 1, FLAGGED)
    with Tap(user.server) as tap:
        assistant = await connect(user.via(tap))
        await assistant.call("label_messages", refs=[await assistant.ref("one")], remove=[work])
        tap.answer(r"^UID STORE \S+ FLAGS", "NO [UNAVAILABLE] Try again later")
        result = await assistant.call("undo")
        assert (result["changed"], "restore the flags" in str(result["failed"])) == (0, True)
        await assistant.call("manage_mailbox", action="create", name="Next")
    assert [one.flags for one in user.messages(work)] == [(FLAGGED,)]


@pytest.mark.servers("dovecot")
async def test_undo_takes_a_label_off_although_the_original_has_lost_a_flag(user, assistant):
    put(user, "one", flags=[FLAGGED])
    refs, work = [await assistant.ref("one")], user.folder("Work")
    labelled = await assistant.call("label_messages", refs=refs, add=[work])
    await assistant.call("flag_messages", refs=refs, flag="starred", value=False)
    await assistant.call("undo", undo_id=labelled["undo_id"])
    assert subjects_in(user, work) == []


@pytest.mark.servers("dovecot")
async def test_a_rename_that_the_owner_took_back_does_not_block_the_one_before(user, assistant):
    user.folder("A")
    await rename(assistant, "A", "B")
    await rename(assistant, "B", "C")
    with user.imap() as client:
        client.rename_folder("C", "B")
    assert [(await assistant.call("undo"))["changed"] for _ in range(2)] == [0, 1]
    assert "A" in user.mailboxes()
