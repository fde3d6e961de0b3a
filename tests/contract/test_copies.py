"""On plain folders, copies of a message are one message, each with flags of its own."""

import os

import pytest

from tests.http_server import write_config
from tests.mail import SEEN, add_label, day, put
from tests.rig.letters import letter
from tests.watching.support import poll

pytestmark = pytest.mark.servers("dovecot", "dovecot-bare", "cyrus")


@pytest.mark.parametrize("unread_in", ["inbox", "work"])
async def test_each_copy_has_its_own_flags(user, assistant, unread_in):
    raw, paths = letter("copied"), {"inbox": "INBOX", "work": user.folder("Work")}
    for name, path in paths.items():
        user.deliver(raw, path, [] if name == unread_in else [SEEN], day(5))
    for query in ("is:unread", "is:unread OR -in:inbox", "is:unread OR before:2025-03-05"):
        (found,) = await assistant.search(query)
        assert (found["mailbox"], "unread" in found) == (paths[unread_in], True), query

    async def unread(group_by):
        groups = (await assistant.call("count_messages", group_by=group_by))["groups"]
        return {one["key"]: one.get("unread", 0) for one in groups}

    assert await unread("mailbox") == {path: name == unread_in for name, path in paths.items()}
    assert await unread("sender") == {"ada@example.org": 1}


@pytest.mark.parametrize("limit", [1, 2, 3, 9])
async def test_copies_in_one_mailbox_are_listed_and_counted_once(user, assistant, limit):
    twin = letter("twin")
    for raw, on in [
        (letter("old"), 4),
        (twin, 5),
        (letter("between"), 5),
        (twin, 5),
        (letter("new"), 6),
    ]:
        user.deliver(raw, arrived=day(on))
    listed = await assistant.every_page("list_messages", limit=limit)
    assert [one["subject"] for one in listed] == ["new", "between", "twin", "old"]
    assert (await assistant.call("count_messages", mailbox="inbox"))["total"] == 4


async def test_mail_without_a_message_id_is_told_apart_by_its_text(user, assistant):
    alerts = {
        disk: letter(
            "Alert",
            text=f"Disk {disk} failed.",
            message_id="",
            date=day(5),
            in_reply_to="<job@example.org>",
        )
        for disk in ("sda", "sdb")
    }
    work = user.folder("Work")
    for disk, mailbox in [("sda", "INBOX"), ("sdb", "INBOX"), ("sda", work)]:
        user.deliver(alerts[disk], mailbox, arrived=day(5))
    found = await assistant.search(snippets=True)
    assert [(one["snippet"], one.get("also_in")) for one in found] == [
        ("Disk sdb failed.", None),
        ("Disk sda failed.", [work]),
    ]
    assert (await assistant.call("get_message", ref="latest"))["text"] == "Disk sdb failed."
    (second,) = await assistant.search("sdb")
    thread = (await assistant.call("get_thread", ref=second["ref"]))["messages"]
    assert [one["text"] for one in thread] == ["Disk sda failed.", "Disk sdb failed."]

    moving = {"query": "in:inbox", "destination": user.folder("Filed")}
    await assistant.call(
        "move_messages", **moving, plan=(await assistant.call("move_messages", **moving))["plan"]
    )
    assert sorted(one.raw for one in user.messages(moving["destination"])) == list(alerts.values())
    assert (await assistant.call("undo"))["changed"] == 2


async def test_mail_without_a_message_id_is_told_apart_by_its_files(user, assistant):
    raw = letter("Report", message_id="", attachments=[("a.bin", "application/zip", bytes(9))])
    user.deliver_all([raw, raw.replace(b"A" * 12, b"B" * 12)], arrived=day(5))
    assert await assistant.subjects() == ["Report", "Report"]


async def test_copies_do_not_make_pages_skip_mail_of_another_account(server, connect, index_mode):
    users = {"a": server.new_user(), "b": server.new_user()}
    for on in (8, 9):
        users["a"].deliver_all([letter(f"n{on}")] * 2, arrived=day(on))
    for name, on in [("a", 7), ("a", 6), ("b", 5), ("b", 4)]:
        put(users[name], f"n{on}", on=on)
    write_config(os.environ["MAILGW_HOME"], users, index=index_mode != "off")
    found = await (await connect()).every_page("search_messages", mailbox="inbox", limit=3)
    assert [one["subject"] for one in found] == [f"n{on}" for on in range(9, 3, -1)]


async def test_another_apps_copy_is_new_beside_the_one_that_mailgw_moves(user, assistant):
    uid, folder = put(user, "task"), user.folder("Filed")
    await poll(assistant, mailbox=folder)
    add_label(user, "INBOX", uid, folder)
    await assistant.call("move_messages", refs=[await assistant.ref("task")], destination=folder)
    assert await poll(assistant, mailbox=folder) == ["task"]
