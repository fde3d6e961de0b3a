import asyncio

import pytest

from mailgw.mailstore import lookout
from tests.mail import DELETED, add_label, move, put, settle, state_of
from tests.rig.letters import letter
from tests.watching.support import poll, start_waiting, subjects, woken


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(lookout, "POLL_SECONDS", 0.1)


async def test_the_first_poll_anchors_and_each_message_then_comes_once(user, connect):
    put(user, "old")
    assistant = await connect(user, access="read")
    first = await assistant.call("poll_mailbox")
    assert first["anchored"] and not subjects(first) and "reset" not in first
    assert await poll(assistant) == []
    put(user, "one")
    put(user, "deleted", flags=[DELETED])
    put(user, "dated long ago", on=1)
    before = state_of(user)

    restarted = await connect(user, access="read")
    batch = await restarted.call("poll_mailbox")
    assert subjects(batch) == ["one", "dated long ago"]
    assert (await restarted.call("get_message", ref=batch["messages"][0]["ref"]))[
        "subject"
    ] == "one"
    assert await poll(assistant) == []
    assert state_of(user) == before


async def test_cursors_are_kept_by_name_and_mailbox(user, assistant):
    folder = user.folder("Bills")
    for arguments in ({}, {"name": "other"}, {"mailbox": "Bills"}):
        await poll(assistant, **arguments)
        assert await poll(assistant, **arguments) == []
    put(user, "hello")
    put(user, "bill", folder)
    assert await poll(assistant, mailbox="INBOX") == ["hello"]
    assert await poll(assistant, name="other") == ["hello"]
    assert await poll(assistant, mailbox=folder) == ["bill"]
    assert await poll(assistant) == []


async def test_a_batch_repeats_until_it_is_committed(user, assistant):
    anchor = await assistant.call("poll_mailbox", advance=False)
    put(user, "one")
    first = await assistant.call("poll_mailbox", advance=False)
    put(user, "two")
    again = await assistant.call("poll_mailbox", advance=False)
    assert subjects(first) == subjects(again) == ["one"]
    assert again["checkpoint"] == first["checkpoint"] and again["more"]

    for old in (first, first, anchor):
        second = await assistant.call("poll_mailbox", commit=old["checkpoint"])
        assert subjects(second) == ["two"]
    assert await poll(assistant, commit=second["checkpoint"]) == []
    assert await poll(assistant, commit=first["checkpoint"]) == []


async def test_a_limit_skips_nothing(user, assistant):
    await poll(assistant)
    for number in range(5):
        put(user, f"m{number}", on=9 - number)
    batches = [await assistant.call("poll_mailbox", limit=2) for _ in range(4)]
    assert list(map(subjects, batches)) == [["m0", "m1"], ["m2", "m3"], ["m4"], []]
    assert ["more" in batch for batch in batches] == [True, True, False, False]


async def test_own_changes_are_not_new_mail(user, assistant):
    folder, label = user.folder("Filed"), user.label("Tagged")
    put(user, "old", on=1)
    watched = ("inbox", folder, label, "drafts", "trash")
    for mailbox in watched:
        await poll(assistant, mailbox=mailbox)

    async def nothing_is_new():
        settle(user)
        assert [await poll(assistant, mailbox=one) for one in watched] == [[]] * len(watched)

    await assistant.call("move_messages", refs=[await assistant.ref("old")], destination=folder)
    await assistant.call("create_draft", to=["ada@example.org"], subject="draft", text="Hello")
    await nothing_is_new()
    await assistant.call("undo")
    await assistant.call("label_messages", refs=[await assistant.ref("old")], add=[label])
    await nothing_is_new()
    await assistant.call("delete_messages", refs=[await assistant.ref("old")])
    await nothing_is_new()
    await assistant.call("undo")
    await nothing_is_new()
    put(user, "real", folder)
    assert await poll(assistant, mailbox=folder) == ["real"]


async def test_mail_that_another_app_brings_back_is_new(user, assistant):
    folder = user.folder("Filed")
    put(user, "task", on=1)
    await poll(assistant, mailbox=folder)
    await assistant.call("move_messages", refs=[await assistant.ref("task")], destination=folder)
    assert await poll(assistant, mailbox=folder) == []
    for source, target in [(folder, "INBOX"), ("INBOX", folder)]:
        move(user, source, user.messages(source)[-1].uid, target)
    assert await poll(assistant, mailbox=folder) == ["task"]


async def test_mail_moved_away_and_back_before_a_poll_is_new_once(user, assistant):
    folder = user.folder("Filed")

    async def there_and_back():
        ref = await assistant.ref("one")
        await assistant.call("move_messages", refs=[ref], destination=folder)
        settle(user)
        await assistant.call("undo")
        settle(user)

    await poll(assistant)
    put(user, "one")
    put(user, "two")
    await there_and_back()
    await there_and_back()
    assert await poll(assistant, limit=1) == ["one"]
    await there_and_back()
    assert await poll(assistant) == ["two"]
    assert await poll(assistant) == []


async def test_renumbering_anchors_again_and_says_so(user, assistant):
    folder = user.folder("Bills")
    await poll(assistant, mailbox=folder)
    put(user, "one", folder)
    old = await assistant.call("poll_mailbox", mailbox=folder, advance=False)
    put(user, "two", folder)
    user.reset_uidvalidity(folder)
    result = await assistant.call("poll_mailbox", mailbox=folder)
    assert result["reset"] is True and not subjects(result)
    put(user, "three", folder)
    result = await assistant.call("poll_mailbox", mailbox=folder, commit=old["checkpoint"])
    assert subjects(result) == ["three"] and "reset" not in result


async def test_excluded_mail_never_shows(user, connect):
    private = user.label("Private")
    assistant = await connect(user, exclude="Private")
    await poll(assistant)
    add_label(user, "INBOX", put(user, "secret"), private)
    put(user, "public")
    assert await poll(assistant, limit=1) == ["public"]
    assert subjects(await assistant.call("wait_for_message", timeout=0)) == ["public"]
    for tool in ("poll_mailbox", "wait_for_message"):
        assert "no mailbox" in await assistant.error(tool, mailbox=private)


async def test_mail_from_just_before_the_wait_counts(user, connect):
    assistant = await connect(user, access="read")
    put(user, "code of last year", on=1)
    put(user, "code")
    put(user, "other")
    result = await assistant.call("wait_for_message", query="subject:code")
    assert subjects(result) == ["code"] and "timed_out" not in result
    result = await assistant.call("wait_for_message", query="subject:code", lookback=0, timeout=0)
    assert result["timed_out"] is True and not subjects(result) and "incomplete" not in result
    put(user, "deleted", flags=[DELETED])
    result = await assistant.call("wait_for_message", query="deleted", mailbox="inbox", timeout=0)
    assert result["timed_out"]


async def test_a_wait_ends_with_the_first_match_whatever_its_date(user, assistant):
    put(user, "code before", on=2)
    call = await start_waiting(assistant, query="subject:code", mailbox="inbox", lookback=0)
    put(user, "other")
    await asyncio.sleep(0.3)
    put(user, "code", on=2)
    assert subjects(await woken(call)) == ["code"]


async def test_a_wait_sees_filtered_mail_but_not_the_owners_own(user, assistant):
    put(user, "code sent", user.path("sent"), sender=user.email)
    put(user, "code thrown away", user.path("trash"))
    await assistant.call("create_draft", to=["ada@example.org"], subject="code draft", text="Hi")
    settle(user)
    call = await start_waiting(assistant, query="subject:code")
    folder = user.folder("Made by a filter")
    put(user, "code", folder)
    result = await woken(call)
    assert [(one["subject"], one["mailbox"]) for one in result["messages"]] == [("code", folder)]
    assert "warning" not in result


async def test_spam_ends_only_a_wait_with_a_query_and_is_marked(user, assistant):
    user.deliver(letter("Confirm your address"), user.path("spam"))
    assert (await assistant.call("wait_for_message", timeout=0))["timed_out"]
    result = await assistant.call("wait_for_message", query="confirm")
    assert subjects(result) == ["Confirm your address"] and "spam" in result["warning"]
    result = await assistant.call("wait_for_message", query="confirm -in:spam", timeout=0)
    assert result["timed_out"]


async def test_an_own_move_does_not_end_a_wait(user, assistant):
    folder = user.folder("Filed")
    put(user, "old")
    call = await start_waiting(assistant, mailbox=folder)
    await assistant.call("move_messages", refs=[await assistant.ref("old")], destination=folder)
    await asyncio.sleep(0.3)
    put(user, "real", folder)
    assert subjects(await woken(call)) == ["real"]
