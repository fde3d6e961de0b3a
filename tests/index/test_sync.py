"""Building the index, what it keeps on disk, and what happens when it breaks."""

import asyncio
import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from mailgw.gateway import sync
from mailgw.gateway.finding import lookup
from mailgw.index.database import Index
from mailgw.mailstore.indexing import building
from mailgw.model.errors import ConnectionLost
from tests.assistant import MAILGW, run_mailgw
from tests.mail import SEEN, add_label, day, move, put, set_flags
from tests.rig.letters import letter
from tests.rig.relay import Relay
from tests.rig.tap import Tap


def index_files():
    return [
        path for path in Path(os.environ["MAILGW_HOME"], "index").iterdir() if path.stat().st_size
    ]


def fill(user, count):
    """Every tenth message holds the word `zyzzyva`. The newest has the highest number."""
    template = letter(
        "Note NUMBER", text="Plain words and WORD.", message_id="<NUMBER@example.org>"
    )
    for number in range(count):
        raw = template.replace(b"NUMBER", b"%d" % number).replace(
            b"WORD", b"others" if number % 10 else b"zyzzyva"
        )
        path = user.maildir() / "cur" / f"{number}.test:2,"
        path.write_bytes(raw)
        os.utime(path, (day(1).timestamp() + number,) * 2)
        user.server.hand_over(path)


@pytest.fixture
def user(dovecot):
    user = dovecot.new_user()
    put(user, "first", on=day(-5))
    return user


async def held(assistant, sql):
    """Looks inside the index."""
    (opened,) = assistant.gateway.accounts
    index = await opened.store.run(opened.keep(sync.Indexer).index)
    return await index.read(lambda db: db.execute(sql).fetchall())


async def test_answers_take_one_round_trip_and_nothing_on_disk_is_readable(user, connect):
    fill(user, 300)
    put(user, "Re: Note", "Sent", text="A quokka answers.", references="<7@example.org>")
    assert (
        run_mailgw("sync", user=user).stdout
        == "default: the index is complete, with 302 messages.\n"
    )
    with Relay(user.imap_port, delay=0.005) as relay:
        assistant = await connect(user.via(relay))
        await assistant.complete_index()
        (reply,) = await assistant.search("quokka")
        for tool, arguments, total in [
            ("search_messages", {"query": "zyzzyva", "snippets": True}, 30),
            ("list_messages", {}, 301),
            ("get_thread", {"ref": reply["ref"]}, 2),
            ("count_messages", {"group_by": "sender"}, 302),
        ]:
            relay.reset()
            assert (await assistant.call(tool, **arguments))["total"] == total
            assert (relay.round_trips, relay.bytes_down < 3000) == (1, True), tool
        (account,) = (await assistant.call("list_accounts"))["accounts"]
        assert account["index"] == {"state": "complete", "messages": 302}
        for path in index_files():
            assert path.stat().st_mode & 0o077 == 0
            assert not any(
                word in path.read_bytes().lower()
                for word in (b"zyzzyva", b"quokka", b"example.org", b"sqlite format")
            )


@pytest.mark.servers("dovecot-bare", "gluon")
async def test_without_condstore_flags_come_in_the_same_round_trip(server, connect):
    user = server.new_user()
    uid = put(user, "mail")
    with Relay(user.imap_port, delay=0.02) as relay:
        assistant = await connect(user.via(relay))
        assert "unread" in (await assistant.search("mail"))[0]
        set_flags(user, "INBOX", uid, SEEN)
        relay.reset()
        assert "unread" not in (await assistant.search("mail"))[0]
        assert relay.round_trips == 1


async def test_the_background_sync_completes_while_calls_stay_right(user, connect):
    fill(user, 2500)
    assistant = await connect(user, in_background=True)
    matched_by = []
    while matched_by[-1:] != [None]:
        result = await assistant.call("search_messages", query="zyzzyva", limit=3)
        assert [one["subject"] for one in result["messages"]] == [
            "Note 2490",
            "Note 2480",
            "Note 2470",
        ]
        assert result["total"] == 250
        matched_by.append(result.get("matched_by"))
    assert matched_by[0] == "server"


@pytest.mark.servers("dovecot", "gluon", "gmail")
async def test_only_text_is_downloaded_and_each_message_once(server, connect):
    user = server.new_user()
    without_id = {"message_id": ""} if server.semantics == "gmail" else {}  # Gmail's own will do.
    scan = ("scan.bin", "application/octet-stream", random.Random(1).randbytes(40_000))
    add_label(
        user,
        "INBOX",
        put(user, "scan", text="quokka " * 500, attachments=[scan], **without_id),
        user.label("Work"),
    )
    with Tap(server) as tap:
        assistant = await connect(user.via(tap))
        await assistant.complete_index()
        move(user, "INBOX", user.messages()[0].uid, user.folder("Filed"))
        assert await assistant.subjects("quokka filename:scan") == ["scan"]
        assert sum(b"quokka" in one for one in tap.responses) == 1
        assert sum(map(len, tap.responses)) < 40_000


async def test_excluding_a_mailbox_later_erases_its_mail(user, connect):
    private = user.folder("Private")
    add_label(user, private, put(user, "secret", private, text="quokka"), user.label("Work"))
    unrestricted = await connect(user)
    assert await unrestricted.subjects("quokka") == ["secret"]
    assistant = await connect(user, exclude="Private")
    assert await assistant.subjects("quokka") == []
    assert await held(assistant, "SELECT rowid FROM words('quokka OR secret')") == []
    assert "secret" not in str(await held(assistant, "SELECT * FROM details"))
    # Two configurations can share the index, and each gets its own answer.
    assert await unrestricted.subjects("quokka") == ["secret"]
    assert await assistant.subjects("quokka") == []


async def test_deleted_mail_leaves_the_index(user, connect):
    assistant = await connect(user)
    await assistant.complete_index()
    with user.imap() as client:
        client.select_folder("INBOX")
        client.delete_messages([1])
        client.expunge()
    await assistant.complete_index()
    for table in ("details", "links", "words('first')"):
        assert await held(assistant, f"SELECT * FROM {table}") == []


async def test_the_background_sync_erases_mail_that_a_call_found_gone(user, connect, monkeypatch):
    monkeypatch.setattr(sync, "_PAUSE_BEFORE_TIDYING", 0.05)
    monkeypatch.setattr(sync, "_PAUSE_BETWEEN_SYNCS", 0)
    assistant = await connect(user, in_background=True)
    await assistant.complete_index()
    await assistant.gateway.accounts[0].keep(sync.Indexer)._task
    with user.imap() as client:
        client.select_folder("INBOX")
        client.delete_messages([1])
        client.expunge()
    assert await assistant.subjects("first") == []
    for _ in range(600):
        if not await held(assistant, "SELECT * FROM details"):
            return
        await asyncio.sleep(0.05)
    pytest.fail("The message is still in the index.")


async def test_the_daily_limit_pauses_the_sync_and_the_server_answers_for_the_rest(
    user, connect, monkeypatch
):
    profiles = Path(os.environ["MAILGW_HOME"], "profiles")
    profiles.mkdir()
    (profiles / "metered.toml").write_text("[quirks]\ndaily_download_mb = 1\n")
    monkeypatch.setattr(building, "SHARE_OF_DAILY_LIMIT", 0.01)
    monkeypatch.setattr(building, "BATCH_MESSAGES", 50)
    fill(user, 600)
    assistant = await connect(user, profile="metered")
    with pytest.raises(sync.LimitExceeded, match="daily download limit"):
        await assistant.complete_index()
    state = (await assistant.call("list_accounts"))["accounts"][0]["index"]
    assert state["state"] == "building"
    assert state["messages"] > 0 < state["remaining"]
    subjects, cursor = [], ""
    while cursor is not None:
        page = await assistant.call("search_messages", query="zyzzyva", limit=7, cursor=cursor)
        subjects += [one["subject"] for one in page["messages"]]
        cursor = page.get("next_cursor")
        assert (page["total"], page["matched_by"]) == (60, "server")
    assert subjects == [f"Note {number}" for number in range(590, -1, -10)]


@pytest.mark.parametrize("damage", ["start", "middle", "truncated", "password", "format"])
async def test_a_damaged_index_or_a_wrong_key_ends_in_right_answers(
    user, connect, damage, monkeypatch
):
    fill(user, 300)
    assert run_mailgw("sync", user=user).returncode == 0
    (path,) = index_files()
    data = path.read_bytes()
    if damage == "password":
        user.set_password("another-password")
    elif damage == "format":
        monkeypatch.setattr("mailgw.index.database.FORMAT", 99)
    else:
        start = {"start": 0, "middle": 8192, "truncated": len(data) // 2}[damage]
        path.write_bytes(
            data[:start] + (b"" if damage == "truncated" else os.urandom(len(data) - start))
        )
    assistant = await connect(user)
    assert (await assistant.call("search_messages", query="zyzzyva"))["total"] == 30
    assert (await assistant.complete_index()).state == "complete"
    result = await assistant.call("search_messages", query="zyzz")
    assert (result["total"], result.get("matched_by")) == (30, None)


async def test_a_mistyped_password_leaves_the_index_alone(user, connect):
    run_mailgw("sync", user=user)
    before = [path.read_bytes() for path in index_files()]
    assert run_mailgw("sync", user=user, password="mistyped").returncode == 1
    assert [path.read_bytes() for path in index_files()] == before


async def test_a_full_disk_leaves_the_server_to_answer(user, connect, monkeypatch):
    open_database = Index._connect

    def with_little_room(index):
        db = open_database(index)
        db.execute("PRAGMA max_page_count = 1")  # It cannot grow, as on a full disk.
        return db

    monkeypatch.setattr(Index, "_connect", with_little_room)
    fill(user, lookup.MOST_NEW_DOWNLOADS - 1)
    assistant = await connect(user)
    for _ in range(2):
        result = await assistant.call("search_messages", query="zyzzyva")
        assert (result["total"], result["matched_by"]) == (10, "server")
    state = (await assistant.call("list_accounts"))["accounts"][0]["index"]
    assert (state["state"], "disk is full" in state["problem"]) == ("unavailable", True)


@pytest.mark.thorough
async def test_a_killed_sync_resumes(user, connect):
    fill(user, 8000)
    with Tap(user.server) as tap:
        routed, batches = user.via(tap), []
        tap.on(r"BODY\.PEEK\[\]", lambda command: batches.append(command), times=None)
        with subprocess.Popen([*MAILGW, "sync"], env=os.environ | routed.env()) as process:
            while len(batches) < 17:  # Of 21. By then the first six are stored.
                assert process.poll() is None
                await asyncio.sleep(0.005)
            process.kill()
        assistant = await connect(routed)
        assert (await assistant.call("search_messages", query="zyzzyva"))["total"] == 800
        batches.clear()
        assert (await assistant.complete_index()).messages == 8001
        assert len(batches) < 18


async def test_three_processes_on_one_account_stay_right(user, connect):
    fill(user, 1200)
    assistants = [await connect(user, stdio=True) for _ in range(3)]
    for number in range(1, 9):
        uid = put(user, f"late {number}", text="zyzzyva")
        if number % 2:
            set_flags(user, "INBOX", uid, SEEN)
        calls = (
            one.client.call_tool("search_messages", {"query": "zyzzyva is:unread"})
            for one in assistants
        )
        for result in await asyncio.gather(*calls):
            assert json.loads(result.content[0].text)["total"] == 120 + number // 2
    assert (
        json.loads(run_mailgw("sync", "--json", user=user).stdout)["accounts"][0]["messages"]
        == 1209
    )


@pytest.mark.servers("dovecot", "dovecot-bare")
async def test_a_mailbox_that_will_not_open_is_reported_and_the_rest_answers(server, connect):
    user = server.new_user()
    put(user, "Zürich")
    with Tap(server) as tap:
        tap.answer('^(EXAMINE|STATUS) "Archive"', "NO Locked by the administrator", times=None)
        tap.rewrite_responses(rb"^\* STATUS Archive .*\r\n", b"")
        result = await (await connect(user.via(tap))).call("search_messages", query="zurich")
    assert (result["total"], result.get("matched_by")) == (1, None)
    assert "Archive: Locked" in result["incomplete"]


async def test_no_call_waits_long_for_the_key(user, connect, monkeypatch):
    unlocked = asyncio.Event()

    async def key_from_a_locked_keyring(_account):
        await unlocked.wait()
        return bytes(32)

    monkeypatch.setattr(sync.secrets, "index_key", key_from_a_locked_keyring)
    assistant = await connect(user)
    for matched_by in ("server", None):
        result = await assistant.call("search_messages", query="first")
        assert (result["total"], result.get("matched_by")) == (1, matched_by)
        unlocked.set()


@pytest.mark.parametrize("trouble", ["a rolled-back read", "an older set from another caller"])
async def test_newly_excluded_mail_stays_hidden_despite(user, connect, monkeypatch, trouble):
    private, work = user.folder("Private"), user.label("Work")
    put(user, "older secret", private)
    uid = put(user, "secret", work)
    assistant = await connect(user, exclude="Private")
    assert await assistant.subjects("secret") == ["secret"]
    add_label(user, work, uid, private)
    take_in = lookup._take_in_new_mail

    async def troubled(session, index, search):
        if trouble.startswith("an older"):
            return index.hide(frozenset([1]))
        with pytest.raises(ZeroDivisionError):
            await index.read(lambda _db: 1 / 0)
        return await take_in(session, index, search)

    monkeypatch.setattr(lookup, "_take_in_new_mail", troubled)
    assert await assistant.subjects("secret") == []


async def test_what_was_downloaded_before_a_failure_is_kept(user, connect, monkeypatch):
    monkeypatch.setattr(building, "BATCH_MESSAGES", 50)
    fill(user, 199)
    with Tap(user.server) as tap:
        tap.answer(r"^UID FETCH 1:50 .*BODY\.PEEK", "BYE Going down", times=None)
        assistant = await connect(user.via(tap))
        with pytest.raises(ConnectionLost):
            await assistant.complete_index()
        assert await held(assistant, "SELECT count(*) FROM messages") == [(150,)]
