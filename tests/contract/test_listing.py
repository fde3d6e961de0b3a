from tests.mail import DELETED, FLAGGED, SEEN, add_label, day, put, set_flags
from tests.rig.letters import letter


async def test_account_is_described(user, assistant):
    (account,) = (await assistant.call("list_accounts"))["accounts"]
    assert account["name"] == "default"
    assert account["address"] == user.email
    assert account["semantics"] == user.server.semantics
    assert account["connection"] == "ok"
    assert account["smtp"] == f"127.0.0.1:{user.smtp_port}"
    assert user.password not in assistant.last_text


async def test_mailboxes_have_roles_kinds_and_counts(user, assistant):
    put(user, "new")
    put(user, "old", flags=[SEEN])
    label = user.label("Work")
    mailboxes = (await assistant.call("list_mailboxes"))["mailboxes"]
    by_role = {one["role"]: one for one in mailboxes if "role" in one}
    assert by_role["inbox"] == {
        "name": "INBOX",
        "role": "inbox",
        "kind": "folder",
        "messages": 2,
        "unread": 1,
    }
    for role in ("sent", "drafts", "trash", "spam"):
        assert by_role[role]["name"] == user.path(role)
    kind = "folder" if user.server.semantics == "folders" else "label"
    assert {"name": label, "kind": kind, "messages": 0, "unread": 0} in mailboxes


async def test_summary_fields(user, assistant):
    put(user, "5 * 3 = 15", on=4, flags=[FLAGGED], attachments=[("a.pdf", "application/pdf", b"x")])
    result = await assistant.call("list_messages")
    (summary,) = result["messages"]
    assert summary.pop("ref")
    assert summary == {
        "date": day(4).astimezone().isoformat().replace("+00:00", "Z"),
        "from": "Ada Sender <ada@example.org>",
        "subject": "5 * 3 = 15",
        "unread": True,
        "starred": True,
        "attachments": 1,
    }
    assert result["total"] == 1
    assert "untrusted" in result["notice"]


async def test_newest_goes_by_arrival_and_pages_survive_new_mail(user, assistant):
    for number in (3, 7, 1, 5, 6, 2, 4):
        put(user, f"day {number}", on=number, date=day(20 - number))
    seen, cursor = [], ""
    while True:
        page = await assistant.call("list_messages", limit=3, cursor=cursor)
        seen += [one["subject"] for one in page["messages"]]
        if not (cursor := page.get("next_cursor")):
            break
        put(user, "newer")
    assert seen == [f"day {number}" for number in range(7, 0, -1)]


async def test_mail_of_one_second_pages_without_gaps(user, assistant):
    user.deliver_all([letter(f"n{number}") for number in range(7)], arrived=day(1))
    first = await assistant.call("list_messages", limit=4)
    second = await assistant.call("list_messages", limit=4, cursor=first["next_cursor"])
    subjects = [one["subject"] for one in first["messages"] + second["messages"]]
    assert subjects == [f"n{number}" for number in range(6, -1, -1)]
    assert "next_cursor" not in second


async def test_changes_of_a_moment_ago_are_in_the_next_answer(user, assistant):
    assert (await assistant.call("list_messages"))["total"] == 0
    uid = put(user, "fresh")
    assert await assistant.subjects("is:unread") == ["fresh"]
    set_flags(user, "INBOX", uid, SEEN)
    assert await assistant.subjects("is:unread") == []
    await assistant.call("get_message", latest=True)
    put(user, "fresher")
    inbox = (await assistant.call("list_mailboxes"))["mailboxes"][0]
    assert (inbox["messages"], inbox["unread"]) == (2, 1)
    put(user, "filed", user.folder("Brand new"))
    assert await assistant.subjects("filed") == ["filed"]


async def test_mail_flagged_deleted_is_gone(user, assistant):
    put(user, "stays")
    uid = put(user, "goes")
    ref = await assistant.ref("goes")
    set_flags(user, "INBOX", uid, DELETED)
    assert await assistant.subjects(mailbox="inbox") == ["stays"]
    assert "stale" in await assistant.error("get_message", ref=ref)
    inbox = (await assistant.call("list_mailboxes"))["mailboxes"][0]
    assert (inbox["messages"], inbox["unread"]) == (1, 1)


async def test_counts_leave_out_mail_flagged_deleted_since_the_last_count(user, assistant):
    async def count():
        mailboxes = (await assistant.call("list_mailboxes"))["mailboxes"]
        return next(one["messages"] for one in mailboxes if one["name"] == folder)

    folder = user.folder("Filed")
    uid = put(user, "goes", folder)
    assert [await count(), await count()] == [1, 1]
    set_flags(user, folder, uid, DELETED)
    assert [await count(), await count()] == [0, 0]


async def test_mailbox_by_role_path_or_short_name(user, assistant):
    path = user.folder("Projekte/Übersicht & 日本語")
    put(user, "nested", path)
    put(user, "sent one", user.path("sent"))
    for name in (path, "übersicht & 日本語", "PROJEKTE/Übersicht & 日本語"):
        assert await assistant.subjects(mailbox=name) == ["nested"]
    assert (await assistant.search("nested"))[0]["mailbox"] == path
    assert await assistant.subjects(mailbox="SENT") == ["sent one"]


async def test_missing_or_ambiguous_mailbox_names_the_choices(user, assistant):
    paths = [user.folder("Home/Bills"), user.folder("Work/Bills")]
    marketing = user.label("Marketing")
    error = await assistant.error("list_messages", mailbox="Marketting")
    assert f"The nearest names are: {marketing}" in error
    error = await assistant.error("list_messages", mailbox="bills")
    assert all(path in error for path in paths)


async def test_a_message_with_labels_is_one_summary(user, assistant):
    uid = put(user, "labelled", on=1)
    labels = [user.label("Home"), user.label("Work")]
    for label in labels:
        add_label(user, "INBOX", uid, label)
    result = await assistant.call("search_messages", query="labelled")
    (summary,) = result["messages"]
    assert (summary["mailbox"], summary["also_in"], result["total"]) == ("INBOX", labels, 1)


async def test_different_mail_with_one_message_id_is_not_merged(user, assistant):
    put(user, "real", on=1, message_id="<same@example.org>")
    put(user, "forged", user.folder("Other"), on=2, message_id="<same@example.org>")
    assert await assistant.subjects() == ["forged", "real"]
