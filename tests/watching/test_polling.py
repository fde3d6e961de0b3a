import asyncio

import pytest

from tests.mail import move, put, settle
from tests.rig.letters import letter
from tests.rig.relay import Relay
from tests.rig.tap import Tap
from tests.watching.support import poll, subjects

pytestmark = pytest.mark.servers("dovecot")


async def test_processes_share_out_the_mail(user, connect):
    with Relay(user.imap_port, delay=0.01) as relay:
        pollers = [await connect(user.via(relay), stdio=True) for _ in range(2)]
        await poll(pollers[0])
        await poll(pollers[1])
        expected = [f"m{number:02}" for number in range(24)]
        user.deliver_all([letter(subject) for subject in expected])

        async def drain(poller):
            got = []
            while batch := await poll(poller, limit=3):
                got += batch
            return got

        shares = await asyncio.gather(*map(drain, pollers * 2))
    assert sorted(subject for share in shares for subject in share) == expected


async def test_a_batch_cut_to_fit_the_result_skips_nothing(user, assistant):
    await poll(assistant)
    expected = [f"{number:02} {'long ' * 90}end" for number in range(60)]
    user.deliver_all([letter(subject) for subject in expected])
    first = await poll(assistant, limit=100)
    assert len(first) < 60
    assert first + await poll(assistant, limit=100) == expected


async def test_a_checkpoint_fits_only_its_own_cursor(user, assistant):
    await poll(assistant, name="b")
    await poll(assistant, name="a")
    put(user, "one")
    checkpoint = (await assistant.call("poll_mailbox", name="a", advance=False))["checkpoint"]
    assert "checkpoint" in await assistant.error("poll_mailbox", name="b", commit=checkpoint)
    assert "checkpoint" in await assistant.error("poll_mailbox", name="a", commit=checkpoint[1:])
    assert await poll(assistant, name="a") == await poll(assistant, name="b") == ["one"]


async def test_mail_to_oneself_is_new_where_it_arrives(user, connect):
    assistant = await connect(user, trusted_recipients=user.email)
    await poll(assistant)
    await poll(assistant, mailbox="sent")
    await assistant.call("send_message", to=[user.email], subject="note", text="Milk")
    user.deliver(user.messages("Sent")[0].raw)
    assert await poll(assistant, mailbox="sent") == []
    assert await poll(assistant) == ["note"]
    found = await assistant.call("wait_for_message", query="note")
    assert [one["mailbox"] for one in found["messages"]] == ["INBOX"]


@pytest.mark.servers("gluon", "gmail")
async def test_own_changes_are_not_new_in_views(user, assistant):
    views = user.path("all"), user.path("starred")
    put(user, "old", on=1)
    for view in views:
        await poll(assistant, mailbox=view)
    await assistant.call("create_draft", to=["ada@example.org"], subject="draft", text="Hi")
    await assistant.call("delete_messages", refs=[await assistant.ref("old")])
    settle(user)
    await assistant.call("undo")
    settle(user)
    await assistant.call("flag_messages", refs=[await assistant.ref("old")], flag="starred")
    put(user, "real")
    await assistant.call("move_messages", refs=[await assistant.ref("real")], destination="archive")
    settle(user)
    assert [await poll(assistant, mailbox=view) for view in views] == [["real"], []]


async def test_a_failed_poll_loses_nothing(user, connect):
    with Tap(user.server) as tap:
        assistant = await connect(user.via(tap))
        await poll(assistant)
        put(user, "one")
        tap.answer("^UID SEARCH", "NO Try later")
        assert "Try later" in await assistant.error("poll_mailbox")
        tap.cut("^UID FETCH", times=2)
        await assistant.error("poll_mailbox")
        assert await poll(assistant) == ["one"]


async def test_a_refused_move_does_not_hide_the_same_move_by_another_app(user, connect):
    uid, folder = put(user, "task"), user.folder("Filed")
    with Tap(user.server) as tap:
        tap.answer("^UID MOVE", "NO Not now", times=None)
        assistant = await connect(user.via(tap))
        await poll(assistant, mailbox=folder)
        arguments = {"refs": [await assistant.ref("task")], "destination": folder}
        await assistant.client.call_tool("move_messages", arguments)
        move(user, "INBOX", uid, folder)
        assert await poll(assistant, mailbox=folder) == ["task"]


async def test_a_server_without_uidnext(user, connect):
    with Tap(user.server) as tap:
        tap.rewrite_responses(rb"\[UIDNEXT \d+\] ", b"")
        put(user, "old")
        assistant = await connect(user.via(tap))
        await poll(assistant)
        put(user, "new")
        assert await poll(assistant) == ["new"]


async def test_uids_that_went_backwards_count_as_renumbering(user, connect):
    with Tap(user.server) as tap:
        user.deliver_all([letter(), letter(), letter()])
        assistant = await connect(user.via(tap))
        await poll(assistant)
        tap.rewrite_responses(rb"UIDNEXT 4", b"UIDNEXT 2")
        assert (await assistant.call("poll_mailbox"))["reset"]


async def test_round_trips(user, connect):
    with Relay(user.imap_port, delay=0.01) as relay:
        assistant = await connect(user.via(relay))
        await poll(assistant)
        relay.reset()
        await poll(assistant)
        assert relay.round_trips == 1
        put(user, "one")
        relay.reset()
        assert subjects(await assistant.call("poll_mailbox")) == ["one"]
        assert relay.round_trips == 2
