"""Messages that share a Message-ID, an arrival time and a size, and differ only in their text."""

import pytest

from tests.mail import DELETED, SEEN, add_label, move, put, state_of, subjects_in
from tests.rig.dovecot import Dovecot
from tests.rig.tap import Tap

pytestmark = pytest.mark.servers("dovecot", "dovecot-bare")

_ALL_MAIL = """
protocol imap {
  mail_plugins = quota imap_quota virtual
}
namespace virtual {
  prefix = Virtual/
  separator = /
  location = virtual:~/virtual
  mailbox All {
    special_use = \\All
  }
}
"""


def twin(user, name, mailbox="INBOX", **fields):
    return put(user, name, mailbox, on=1, message_id="<twin@example.org>", text="Hi", **fields)


async def test_a_twins_copy_is_not_taken_for_one_that_was_refused(user, connect):
    twin(user, "A")
    twin(user, "B", user.folder("Filed"))
    with Tap(user.server) as tap:
        assistant = await connect(user.via(tap))
        refs = [await assistant.ref("A"), await assistant.ref("B", "Filed")]
        tap.answer("^UID (COPY|MOVE)", "NO [OVERQUOTA] Full")
        await assistant.call("move_messages", refs=refs, destination="archive")
        held = [subjects_in(user, name) for name in ("INBOX", "Filed", "Archive")]
        assert held in ([["A"], [], ["B"]], [[], [], ["A", "B"]])
        await assistant.call("undo")
    assert (subjects_in(user), subjects_in(user, "Filed")) == (["A"], ["B"])


async def test_each_twin_goes_back_to_its_own_folder(user, assistant):
    twin(user, "A")
    twin(user, "B", user.folder("Filed"))
    refs = [await assistant.ref("A"), await assistant.ref("B", "Filed")]
    await assistant.call("move_messages", refs=refs, destination="archive")
    await assistant.call("undo")
    assert (subjects_in(user), subjects_in(user, "Filed")) == (["A"], ["B"])


async def test_a_twin_in_a_folder_is_not_a_label(user, assistant):
    twin(user, "A")
    add_label(user, "Archive", twin(user, "B", "Archive"), user.label("Home"))
    refs = [await assistant.ref("A")]
    assert (await assistant.call("label_messages", refs=refs, remove=["Home"]))["changed"] == 0
    assert subjects_in(user, "Home") == ["B"]
    assert (await assistant.call("label_messages", refs=refs, add=["Home"]))["changed"] == 1
    assert subjects_in(user, "Home") == ["A", "B"]


async def test_a_label_comes_back_from_the_right_twin(user, assistant):
    twin(user, "A")
    add_label(user, "Archive", twin(user, "B", "Archive"), user.label("Home"))
    refs = [await assistant.ref("B", "archive")]
    await assistant.call("label_messages", refs=refs, remove=["Home"])
    await assistant.call("undo")
    assert subjects_in(user, "Home") == ["B"]


async def test_undo_does_not_turn_to_a_twin_of_what_has_gone(user, assistant):
    uid = twin(user, "A")
    await assistant.call("flag_messages", refs=[await assistant.ref("A")], flag="read")
    twin(user, "B", flags=[SEEN])
    move(user, "INBOX", uid, "Archive")
    assert (await assistant.call("undo"))["changed"] == 0
    assert [one.flags for one in user.messages() if DELETED not in one.flags] == [(SEEN,)]


async def test_two_copies_of_one_message_get_one_label(user, assistant):
    add_label(user, "INBOX", put(user, "one"), user.label("Home"))
    work, before = user.label("Work"), state_of(user)
    refs = [await assistant.ref("one"), await assistant.ref("one", "Home")]
    result = await assistant.call("label_messages", refs=refs, add=[work])
    assert (result["changed"], result.get("failed")) == (1, None)
    assert subjects_in(user, work) == ["one"]
    await assistant.call("undo")
    assert state_of(user) == before


async def test_a_ref_through_a_virtual_mailbox_acts_on_its_own_twin(connect):
    with Dovecot(extra_config=_ALL_MAIL) as server:
        user = server.new_user()
        folder = user.home / "virtual/All"
        folder.mkdir(parents=True)
        (folder / "dovecot-virtual").write_text("Archive\n  all\n")
        for path in (folder, folder.parent):
            server.hand_over(path)
        twin(user, "A")
        twin(user, "B", "Archive")
        assistant = await connect(user)
        refs = [await assistant.ref("B", "Virtual/All")]
        assert (await assistant.call("delete_messages", refs=refs))["changed"] == 1
        assert (subjects_in(user), subjects_in(user, "Trash")) == (["A"], ["B"])
        await assistant.call("undo")
        assert subjects_in(user, "Archive") == ["B"]
