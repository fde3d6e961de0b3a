"""The limits on changing mail."""

from tests.fuzz.edges.trial import notes, trial


async def _refs(assistant):
    refs, page = [], {"next_cursor": ""}
    while "next_cursor" in page:
        page = await assistant.call("list_messages", limit=100, cursor=page["next_cursor"])
        refs += [one["ref"] for one in page["messages"]]
    return refs


def _count(bench, mailbox, criteria="ALL"):
    with bench.user.imap() as client:
        client.select_folder(mailbox, readonly=True)
        return len(client.search(criteria))


@trial("gateway.organizing.targets:MAX_REFS")
async def refs(bench, n):
    bench.file(notes(n + 1))
    assistant = await bench.connect()
    every = await _refs(assistant)
    assert str(n) in await assistant.error("flag_messages", refs=every, flag="starred")
    assert _count(bench, "INBOX", "FLAGGED") == 0
    await assistant.call("flag_messages", refs=every[:n], flag="starred")
    assert _count(bench, "INBOX", "FLAGGED") == n


@trial("gateway.organizing.changing:_NEW_REFS_SHOWN")
async def new_refs(bench, n):
    assistant = await bench.connect()
    for count in (n, n + 1):
        bench.file(notes(count, start=count * 1000))
        every = await _refs(assistant)
        moved = await assistant.call("move_messages", refs=every, destination="archive")
        assert (moved["changed"], len(moved["refs"])) == (count, n)


@trial("gateway.organizing.targets:MAX_PLAN_MESSAGES", cpu_seconds=180)
async def a_plan(bench, n):
    bench.file(notes(n))
    assistant, change = await bench.connect(), {"mailbox": "inbox", "flag": "starred"}
    plan = (await assistant.call("flag_messages", **change))["plan"]
    assert (await assistant.call("flag_messages", **change, plan=plan))["changed"] == n
    assert _count(bench, "INBOX", "FLAGGED") == n
    bench.file(notes(1, start=n))
    assert f"{n:,}" in await assistant.error("flag_messages", **change)


@trial("gateway.organizing.changing:DISCARDS_PER_HOUR")
async def discards(bench, n):
    bench.file(notes(n + 1))
    assistant = await bench.connect()
    every = await _refs(assistant)
    assert (await assistant.call("delete_messages", refs=every[:n]))["changed"] == n
    held = await assistant.call("delete_messages", refs=every[n:])
    assert (held["status"], _count(bench, "Trash")) == ("awaiting_approval", n)
    with assistant.gateway.one("").state.transaction() as db:
        db.execute("UPDATE entries SET time = time - 3600")
    assert (await assistant.call("delete_messages", refs=every[n:]))["changed"] == 1


@trial("mailstore.changes.mailboxes:MAX_NAME_CHARACTERS")
async def a_mailboxs_name(bench, n):
    assistant = await bench.connect()
    assert str(n) in await assistant.error("manage_mailbox", action="create", name="a" * (n + 1))
    await assistant.call("manage_mailbox", action="create", name="a" * n)
    assert [name for name in bench.user.mailboxes() if name.startswith("aa")] == ["a" * n]
