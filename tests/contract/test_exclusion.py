import pytest

from tests.mail import add_label, put, settle


@pytest.fixture
def private(user):
    """An excluded mailbox with a child, whose mail also shows under a visible label."""
    private, work = user.label("Private"), user.label("Work")
    child = user.folder("Medical/Scans")
    put(user, "public", on=1, message_id="<public@example.org>")
    uid = put(user, "secret reply", on=2, references="<public@example.org>", text="swordfish")
    add_label(user, "INBOX", uid, work)
    put(user, "secret scan", child, on=3, text="swordfish")
    return lambda: add_label(user, "INBOX", uid, private)


async def test_excluded_mail_shows_nowhere(user, connect, private):
    private()
    assistant = await connect(user, exclude="private,Medical")
    mailboxes = (await assistant.call("list_mailboxes"))["mailboxes"]
    assert not any(word in assistant.last_text for word in ("Private", "Medical", "Scans"))
    assert {one["messages"] for one in mailboxes} == {0, 1}
    for mailbox in mailboxes:
        page = await assistant.call("list_messages", mailbox=mailbox["name"])
        assert "secret" not in assistant.last_text
        assert page["total"] == mailbox["messages"] == mailbox["unread"]
    for query in ("swordfish", "secret in:anywhere", "label:Work"):
        assert (await assistant.call("search_messages", query=query))["total"] == 0
    assert await assistant.subjects("in:anywhere") == ["public"]
    thread = await assistant.call("get_thread", ref=await assistant.ref("public"))
    assert [one["subject"] for one in thread["messages"]] == ["public"]
    assert (await assistant.call("get_message", ref="latest"))["subject"] == "public"
    error = await assistant.error("list_messages", mailbox="Privat")
    assert "no mailbox" in error
    assert "Private" not in error
    assert "no mailbox" in await assistant.error("search_messages", query="in:Scans")


async def test_refs_stop_working_once_mail_is_excluded(user, connect, private):
    scan = await (await connect(user)).ref("secret scan", "Scans")
    assistant = await connect(user, exclude="Private,Medical")
    reply = await assistant.ref("secret reply")
    private()
    for ref in (scan, reply):
        for tool in ("get_message", "get_thread", "inspect_message"):
            assert "stale" in await assistant.error(tool, ref=ref)
    assert await assistant.subjects("secret") == []


async def test_a_name_that_matches_nothing_stops_the_account(user, connect, private):
    private()
    mistyped = await connect(user, exclude="Privat")
    assert "matches no mailbox" in await mistyped.error("list_messages")

    assistant = await connect(user, exclude="Private")
    ref = await assistant.ref("public")
    with user.imap() as client:
        path = user.label("Private")
        client.rename_folder(path, path.replace("Private", "Renamed"))
    settle(user)
    for tool, arguments in [("get_message", {"ref": ref}), ("search_messages", {})]:
        assert "matches no mailbox" in await assistant.error(tool, **arguments)
