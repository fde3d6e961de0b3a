"""Mail whose text is not all in the index."""

import asyncio
import re

import pytest

from mailgw.index import messages
from tests.mail import put
from tests.rig.tap import Answer, Tap

PARTLY = "Only a part of the text could be searched in"


@pytest.fixture
def tap(dovecot):
    """Refuses to give any body for as long as `tap.command_hooks` is not cleared."""
    with Tap(dovecot) as tap:
        tap.on(r"BODY\.PEEK\[[\d.]*\]", Answer("NO [UNAVAILABLE] Try again later"), times=None)
        yield tap


def put_bill(user, size):
    files = [("bill.pdf", "application/pdf", b"x" * size)]
    put(user, "Due", on=1, text="One zebra.", attachments=files)


@pytest.mark.parametrize("size", [10, 40_000])
@pytest.mark.parametrize("mended_by", ["a sync", "time"])
async def test_text_that_the_server_failed_to_give_is_fetched_later(
    dovecot_user, connect, tap, monkeypatch, size, mended_by
):
    if mended_by == "time":
        monkeypatch.setattr(messages, "_LONGEST_RETRY_SECONDS", 0)
    put_bill(dovecot_user, size)
    assistant = await connect(dovecot_user.via(tap))
    (listed,) = await assistant.search("subject:due")
    for query in ("zebra", "-zebra"):
        assert listed["ref"] in (await assistant.call("search_messages", query=query))["incomplete"]
    (shown,) = (await assistant.call("get_thread", ref=listed["ref"]))["messages"]
    assert "could not give" in shown["incomplete"]

    tap.command_hooks.clear()
    (shown,) = (await assistant.call("get_thread", ref=listed["ref"]))["messages"]
    assert shown["text"] == "One zebra."
    if mended_by == "a sync":
        await assistant.complete_index()
    result = await assistant.call("search_messages", query="zebra has:attachment filename:bill")
    assert (result["total"], result.keys() & {"incomplete", "matched_by"}) == (1, set())


async def test_old_mail_that_keeps_failing_is_not_asked_for_in_every_call(
    dovecot_user, connect, tap
):
    put_bill(dovecot_user, 10)
    assistant = await connect(dovecot_user.via(tap))
    await assistant.search("zebra")
    refusals = sum(b"UNAVAILABLE" in one for one in tap.responses)
    await assistant.search("zebra")
    assert sum(b"UNAVAILABLE" in one for one in tap.responses) == refusals > 0


async def test_new_mail_is_asked_for_again_soon(dovecot_user, connect, tap):
    put(dovecot_user, "Welcome", text="Your code is 4711.")
    assistant = await connect(dovecot_user.via(tap))
    assert PARTLY in (await assistant.call("search_messages", query="4711"))["incomplete"]
    tap.command_hooks.clear()
    for _ in range(600):
        if await assistant.subjects("4711"):
            return
        await asyncio.sleep(0.1)
    pytest.fail("Its text was not fetched again.")


async def test_a_search_names_the_mail_that_it_cannot_be_sure_of(dovecot_user, connect):
    put(
        dovecot_user, "Log", on=1, text="okapi\n" + "a line of the nightly log\n" * 42_000 + "zebra"
    )
    put(dovecot_user, "Deep", on=2, html="<p>zebra</p>" + "<div>" * 4100)
    put(dovecot_user, "Whole", on=3, text="zebra")
    assistant = await connect(dovecot_user)
    subjects = {one["ref"]: one["subject"] for one in await assistant.search()}
    for query, doubted in {
        "zebra": ["Deep", "Log"],
        "-zebra": ["Deep", "Log"],
        "okapi": ["Deep"],
        "zebra before:2025-03-02": ["Log"],
        "zebra OR subject:deep": ["Log"],
        "zebra subject:whole": [],
        "from:ada": [],
    }.items():
        for tool in ("search_messages", "count_messages"):
            why = (await assistant.call(tool, query=query)).get("incomplete", "")
            named = [subjects[word] for word in re.findall(r"\w+", why) if word in subjects]
            assert named == doubted, query
            assert why.startswith(f"{PARTLY} {len(doubted)} ") == bool(doubted)


@pytest.mark.parametrize("index_mode", ["off"])
async def test_the_servers_search_also_says_what_it_could_not_read(dovecot_user, connect, tap):
    put_bill(dovecot_user, 10)
    assistant = await connect(dovecot_user.via(tap))
    assert PARTLY in (await assistant.call("search_messages", query="filename:bill"))["incomplete"]
    (listed,) = await assistant.search("subject:due", snippets=True)
    assert listed["subject"] == "Due"
