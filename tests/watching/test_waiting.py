import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from mailgw.gateway.watching import waiting
from mailgw.mailstore import lookout
from tests.mail import move, put
from tests.rig.relay import Relay
from tests.rig.tap import Tap
from tests.watching.support import start_waiting, subjects, until, woken

pytestmark = pytest.mark.servers("dovecot")


@pytest.fixture
def tap(user):
    with Tap(user.server) as started:
        yield started


@pytest.fixture
async def tapped(user, tap, connect):
    return await connect(user.via(tap))


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(lookout, "POLL_SECONDS", 0.1)


@pytest.mark.servers("dovecot", "greenmail", "gluon", "gmail")
async def test_idle_brings_the_news(user, tap, tapped, monkeypatch):
    monkeypatch.setattr(lookout, "POLL_SECONDS", 60)
    call = await start_waiting(tapped, mailbox="inbox")
    await until(lambda: tap.names[-1] == "IDLE" and tap.responses[-1].startswith(b"+"))
    put(user, "hello")
    assert subjects(await woken(call)) == ["hello"]


async def test_a_refused_idle_falls_back_to_polling(user, tap, tapped, quick_polls):
    tap.answer("^IDLE", "NO Not now", times=None)
    call = await start_waiting(tapped, mailbox="inbox")
    await until(lambda: "IDLE" in tap.names)
    put(user, "hello")
    assert subjects(await woken(call)) == ["hello"]


@pytest.mark.parametrize("command", ["EXAMINE", "IDLE"])
async def test_mail_between_the_search_and_idle_is_not_missed(user, tap, tapped, command):
    call = await start_waiting(tapped, mailbox="inbox")
    await until(lambda: tap.names[-1] == "IDLE")
    tap.on(f"^{command}", lambda _: put(user, "hello") and None)
    # A second waiter makes the lookout leave IDLE and begin again.
    await tapped.call("wait_for_message", mailbox="drafts", timeout=0)
    assert subjects(await woken(call)) == ["hello"]


async def test_many_waiters_share_one_connection(user, tap, tapped):
    folders = [user.folder(f"Box{number}") for number in range(4)]
    calls = [
        await start_waiting(tapped, query=f"subject:code{number}", mailbox=folders[number % 4])
        for number in range(8)
    ]
    await until(lambda: tap.names[-1] == "IDLE")
    (opened,) = tapped.gateway.accounts
    # With the background sync's connection taken too, a call still gets one.
    held = await opened.store.run(lambda _: asyncio.wait_for(tapped.call("list_mailboxes"), 8))
    assert held["mailboxes"]
    for number in range(8):
        put(user, f"code{number}", folders[number % 4])
    assert [subjects(await woken(call)) for call in calls] == [[f"code{n}"] for n in range(8)]


@pytest.mark.parametrize("stdio", [False, True])
async def test_cancelling_ends_idle(user, tap, connect, stdio):
    assistant = await connect(user.via(tap), stdio=stdio)
    call = asyncio.create_task(assistant.call("wait_for_message", mailbox="inbox", timeout=60))
    await until(lambda: tap.names[-1:] == ["IDLE"] and tap.responses[-1].startswith(b"+"))
    done = f"{tap.commands[-1].tag} OK".encode()
    call.cancel()
    await until(lambda: tap.responses[-1].startswith(done))
    tap.reset()
    await asyncio.sleep(0.4)
    assert tap.names == []
    await assistant.call("list_messages")
    assert tap.connections == 0


async def test_progress_until_the_timeout(assistant, monkeypatch):
    monkeypatch.setattr(waiting, "PROGRESS_SECONDS", 0.25)
    reports = []

    async def note(progress, total, _message):
        reports.append((progress, total))

    result = await assistant.client.call_tool(
        "wait_for_message", {"timeout": 1}, progress_callback=note
    )
    assert '"timed_out":true' in result.content[0].text
    assert reports[:2] == [(0, 1), (0.25, 1)]


async def test_a_wait_outlasts_an_outage(user, connect, quick_polls):
    with Relay(user.imap_port) as relay:
        assistant = await connect(user.via(relay))
        call = await start_waiting(assistant, mailbox="inbox")
        relay.drop_connections()
        await asyncio.sleep(0.3)
        relay.stop()
        put(user, "hello")
        await asyncio.sleep(0.4)
        relay.start()
        result = await woken(call)
    assert subjects(result) == ["hello"] and "incomplete" not in result


async def test_a_timeout_during_an_outage_says_so(user, connect, quick_polls):
    with Relay(user.imap_port) as relay:
        call = await start_waiting(await connect(user.via(relay)), timeout=2)
    result = await woken(call)
    assert result["timed_out"] and result["incomplete"]


async def test_a_silent_server_cannot_stretch_the_wait(tap, tapped, monkeypatch):
    monkeypatch.setattr(waiting, "GRACE_SECONDS", 0.2)
    tap.stall("^IDLE", times=None)
    result = await woken(await start_waiting(tapped, timeout=2))
    assert result["timed_out"] and "did not answer" in result["incomplete"]


async def test_a_refused_login_ends_the_wait(tap, tapped, quick_polls):
    tap.cut("^IDLE")
    await tapped.call("list_messages")
    tap.answer("^(LOGIN|AUTHENTICATE)", "NO [AUTHENTICATIONFAILED] No", times=None)
    await asyncio.wait_for(tapped.error("wait_for_message", timeout=60), 8)
    assert tap.connections <= 3


async def test_old_mail_does_not_end_a_wait_by_being_filed_or_renumbered(
    user, assistant, quick_polls
):
    uid = put(user, "filed", on=1)
    put(user, "renumbered", on=1)
    call = await start_waiting(assistant)
    move(user, "INBOX", uid, "Archive")
    user.reset_uidvalidity()
    await asyncio.sleep(0.5)
    put(user, "real")
    assert subjects(await woken(call)) == ["real"]


@pytest.mark.servers("gluon")  # Dovecot replaces a time in the future.
async def test_mail_dated_far_ahead_does_not_end_every_wait(user, assistant):
    put(user, "misdated", on=datetime.now(UTC) + timedelta(days=400))
    assert (await assistant.call("wait_for_message", timeout=0))["timed_out"]


async def test_a_wait_covers_every_account(server, connect, quick_polls):
    users = server.new_user(), server.new_user()
    gateways = [(await connect(one)).gateway for one in users]
    both = type(gateways[0])(tuple(one.accounts[0] for one in gateways), gateways[0].shared)
    folder = users[1].folder("Only here")
    calls = [
        asyncio.create_task(waiting.wait_for_message(both, "", "", mailbox, 60, 60))
        for mailbox in ("", folder)
    ]
    await asyncio.sleep(0.5)
    put(users[1], "hello", folder)
    for call in calls:
        assert [one.subject for one in (await woken(call)).messages] == ["hello"]


async def test_limits(assistant):
    assert "900" in await assistant.error("wait_for_message", timeout=901)
    assert "week" in await assistant.error("wait_for_message", lookback=10**12)
    assert "200" in await assistant.error("poll_mailbox", name="n" * 201)
