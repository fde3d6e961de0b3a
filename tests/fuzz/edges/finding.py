"""The limits on calls and on searching."""

import asyncio
import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from mcp import MCPError

from mailgw.model.errors import LimitExceeded
from mailgw.model.query_parser import parse_query
from mailgw.model.results import page_of
from mailgw.server.prompts import PROMPTS
from tests.fuzz.edges.trial import lines, note, notes, refuses_past, trial
from tests.mail import put


@trial("model.results:RESULT_CHARACTERS")
async def a_result(bench, n):
    assert page_of("a" * n, 0) == ("a" * n, None)
    assert page_of("a" * (n + 1), 0) == ("a" * n, n)
    assistant = await bench.connect()
    ref = await bench.newest(assistant, note(0, text="a" * (n + 1)))
    first = await assistant.call("get_message", ref=ref)
    rest = await assistant.call("get_message", ref=ref, offset=first["next_offset"])
    assert first["text"] + rest["text"] == "a" * (n + 1)


@trial("gateway.finding.find:MAX_PAGE")
async def a_page(bench, n):
    bench.file(notes(n + 1))
    assistant = await bench.connect()
    for limit in (n, n + 1):
        seen, page = [], {"next_cursor": ""}
        while "next_cursor" in page:
            page = await assistant.call("list_messages", limit=limit, cursor=page["next_cursor"])
            assert len(page["messages"]) <= n
            seen += [one["subject"] for one in page["messages"]]
        assert seen == [f"n{number}" for number in range(n, -1, -1)]


@trial("model.query_parser:MAX_QUERY_CHARACTERS")
async def a_query(bench, n):
    bench.file(notes(1))
    for index in ("off", "on"):
        assistant = await bench.connect(index=index)
        if index == "on":
            await assistant.complete_index()
        query = " OR ".join([*(f"w{number}" for number in range(n // 8)), "word"]).rjust(n, "x")
        assert await assistant.subjects(query) == ["n0"]
        assert re.search(f"{n:,}|{n}", await assistant.error("search_messages", query=f"x{query}"))


@trial("model.query_parser:MAX_QUERY_DEPTH")
def a_nested_query(_, n):
    refuses_past(n, "deep|nest", lambda n: parse_query("(" * n + "a" + ")" * n))


@trial("server.prompts:MAX_ARGUMENT_CHARACTERS")
async def a_prompts_argument(bench, n):
    client, prompt = (await bench.connect()).client, PROMPTS[0]
    name = next(iter(prompt.arguments))
    given = await client.get_prompt(prompt.name, {name: "a" * n})
    assert json.dumps("a" * n) in given.messages[0].content.text
    with pytest.raises(MCPError, match=str(n)):
        await client.get_prompt(prompt.name, {name: "a" * (n + 1)})


@trial("gateway.watching.polling:MAX_NAME")
async def a_cursors_name(bench, n):
    assistant = await bench.connect()
    assert "checkpoint" in await assistant.call("poll_mailbox", name="a" * n)
    assert str(n) in await assistant.error("poll_mailbox", name="a" * (n + 1))


@trial("gateway.watching.waiting:MAX_TIMEOUT")
async def a_wait(bench, n):
    assistant = await bench.connect()
    assert str(n) in await assistant.error("wait_for_message", timeout=n + 1)
    waiting = asyncio.create_task(assistant.call("wait_for_message", timeout=n))
    assert not (await asyncio.wait([waiting], timeout=3))[0]
    put(bench.user, "Code")
    assert (await waiting)["messages"][0]["subject"] == "Code"


@trial("gateway.watching.waiting:MAX_LOOKBACK")
async def a_look_back(bench, n):
    for subject, age in [("Outside", n + 300), ("Inside", n - 300)]:
        put(bench.user, subject, on=datetime.now(UTC) - timedelta(seconds=age))
    assistant = await bench.connect()
    found = await assistant.call("wait_for_message", lookback=n, timeout=0)
    assert [one["subject"] for one in found["messages"]] == ["Inside"]
    assert "a week" in await assistant.error("wait_for_message", lookback=n + 1, timeout=0)


@trial("gateway.summaries:_MOST_LABELS")
async def other_mailboxes_of_a_message(bench, n):
    uid, assistant = put(bench.user, "Everywhere"), await bench.connect()
    with bench.user.imap() as client:
        client.select_folder("INBOX")
        for count in range(1, n + 2):
            client.copy([uid], bench.user.folder(f"F{count}"))
            if count >= n:
                (found,) = await assistant.search("Everywhere")
                assert len(found["also_in"]) == n


@trial("gateway.reading.threads:MAX_THREAD_MESSAGES", cpu_seconds=60)
async def a_thread(bench, n):
    plain, indexed = await bench.connect(), await bench.connect(index="on")
    ref = await bench.newest(plain, note(0))
    for start, count in [(1, n - 1), (n, 1)]:
        bench.file(notes(count, "In-Reply-To: <0@x>", start=start))
        await indexed.complete_index()
        for assistant in (plain, indexed):
            thread = await assistant.call("get_thread", ref=ref)
            assert thread["total"] >= n
            assert ("incomplete" in thread) == (start == n), thread.get("incomplete")


@trial("gateway.reading.threads:_MAX_ROUNDS")
async def a_chain_of_replies(bench, n):
    """Each names only the one before it, so a round of searches finds one more."""
    assistant = await bench.connect()
    ref = await bench.newest(assistant, note(0))
    for numbers in (range(1, n), [n]):
        bench.file(note(number, f"In-Reply-To: <{number - 1}@x>") for number in numbers)
        thread = await assistant.call("get_thread", ref=ref)
        assert thread["total"] == numbers[-1] + 1
        assert ("incomplete" in thread) == (numbers[-1] == n), thread.get("incomplete")


@trial("index.searching:_MAX_THREAD", cpu_seconds=60)
async def a_chain_in_the_index(bench, n):
    """From its first message, the newest is reached last."""
    assistant = await bench.connect(index="on")
    ref = await bench.newest(assistant, note(0))
    for numbers in (range(1, n), [n]):
        bench.file(note(number, f"In-Reply-To: <{number - 1}@x>") for number in numbers)
        await assistant.complete_index()
        thread = await assistant.call("get_thread", ref=ref)
        assert "The thread has over" in thread["incomplete"]
        while "next_cursor" in thread:
            thread = await assistant.call("get_thread", ref=ref, cursor=thread["next_cursor"])
        assert thread["messages"][-1]["subject"] == f"n{n - 1}"


@trial("index.rows:_MOST_LINKS")
async def references_in_the_index(bench, n):
    """The second reference is the only tie between two messages."""
    assistant = await bench.connect(index="on")
    for count in (n + 1, n + 2):
        ref = await bench.newest(assistant, note(count))
        ids = [f"<{count}.{number}@x>" for number in range(count)]
        ids[1] = f"<{count}@x>"
        bench.file([note(-count, "References: " + "\r\n ".join(ids))])
        await assistant.complete_index()
        assert (await assistant.call("get_thread", ref=ref))["total"] == 1 + (count == n + 1)


@trial("gateway.reading.threads:_CHARACTERS_PER_MESSAGE")
async def a_message_in_a_thread(bench, n):
    assistant = await bench.connect()
    for size in (n, n + 1):
        ref = await bench.newest(assistant, note(size, text="a" * size))
        (shown,) = (await assistant.call("get_thread", ref=ref))["messages"]
        assert (shown["text"], "incomplete" in shown) == ("a" * n, size > n)


@trial("gateway.finding.counting:MAX_COUNTED_ON_SERVER", cpu_seconds=120)
async def grouping_on_the_server(bench, n):
    assistant = await bench.connect()
    for start, count in [(0, n), (n, 1)]:
        bench.file(notes(count, start=start))
        counts = await assistant.call("count_messages", group_by="sender")
        assert (counts["total"], counts["groups"][0]["messages"]) == (start + count, n)
        assert ("incomplete" in counts) == bool(start)


async def _checked_here(bench, n, query, oldest, *fields):
    """Only the oldest message matches, and only mailgw can tell."""
    assistant = await bench.connect()
    bench.file([oldest, *notes(n - 1, *fields, start=1)])
    found = await assistant.call("search_messages", query=query)
    assert (found["total"], found.get("incomplete")) == (1, None)
    bench.file(notes(1, *fields, start=n))
    found = await assistant.call("search_messages", query=query)
    assert found["total"] == 0 and f"newest {n:,}" in found["incomplete"]


_MIXED = "Content-Type: multipart/mixed; boundary=b"
_WITH_FILE = note(
    0, _MIXED, text="--b\r\nContent-Disposition: attachment; filename=bill.pdf\r\n\r\nx\r\n--b--"
)


@trial("mailstore.search:MAX_ENVELOPES_CHECKED")
async def headers_checked(bench, n):
    await _checked_here(bench, n, "has:attachment", _WITH_FILE, "Content-Type: text/plain; x=name")


@trial("mailstore.search:MAX_BODIES_CHECKED")
async def bodies_checked(bench, n):
    other = "Content-Disposition: attachment; filename=other.pdf"
    await _checked_here(bench, n, "filename:bill", _WITH_FILE, other)


async def _counted_in_the_index(bench, n, query):
    assistant = await bench.connect(index="on")
    for start, count in [(0, n), (n, 1)]:
        bench.file(notes(count, start=start))
        await assistant.complete_index()
        found = await assistant.call("search_messages", query=query)
        assert not found.keys() & {"matched_by", "incomplete"}
        assert (found["total"], "total_is_minimum" in found) == (n, bool(start))


@trial("index.searching:MAX_COUNTED_WORD_MATCHES", cpu_seconds=60)
async def counting_words(bench, n):
    await _counted_in_the_index(bench, n, "word")


@trial("index.searching:MAX_COUNTED_MATCHES", cpu_seconds=300)
async def counting_others(bench, n):
    await _counted_in_the_index(bench, n, "is:unread")


@trial("index.rows:MAX_INDEXED_PART_BYTES")
async def an_indexed_part(bench, n):
    bench.file(note(size, text=lines(size, " quince")) for size in (n, n + 1))
    assistant = await bench.connect(index="on")
    await assistant.complete_index()
    assert await assistant.subjects("quince") == [f"n{n}"]
    assert await assistant.subjects("quinc") == [f"n{n + 1}", f"n{n}"]


@trial("index.rows:_KEPT_CHARACTERS")
async def text_kept_in_the_index(bench, n):
    bench.file(note(size, text="a" * (size - 7) + " quince") for size in (n, n + 1))
    assistant = await bench.connect(index="on")
    await assistant.complete_index()
    found = await assistant.search("quince", snippets=True)
    assert ["quince" in one["snippet"] for one in found] == [False, True]


@trial("mailstore.indexing.building:SHARE_OF_DAILY_LIMIT", cpu_seconds=60)
async def a_days_download(bench, share):
    """To within a megabyte, of a provider's 100."""
    assistant = await bench.connect(index="on", profile=bench.profile("daily_download_mb = 100"))
    text, count = lines(2**13 - 100), round(100 * share) * 2**7
    bench.file(note(number, text=text) for number in range(count - 2**7))
    await assistant.complete_index()
    bench.file(note(count + number, text=text) for number in range(2**8))
    await assistant.complete_index()  # The batch that crosses the limit is finished.
    bench.file(note(2 * count + number, text=text) for number in range(2**7))
    with pytest.raises(LimitExceeded, match="daily download limit"):
        await assistant.complete_index()
