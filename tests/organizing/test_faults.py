"""Changes that the network, the server or a crash interrupts."""

import asyncio
import json
import os
import subprocess

import pytest

from mailgw.mailstore import store
from tests.assistant import MAILGW, variables
from tests.mail import SEEN, move, put, set_flags, state_of, subjects_in
from tests.rig.tap import Answer, Overrun, Tap


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    """A tap cuts only once the server has finished, so there is nothing to wait for."""
    monkeypatch.setattr(store, "GRACE_SECONDS", 0)


CUTS = [
    ("dovecot", "UID MOVE"),
    ("dovecot-nomove", "UID COPY"),
    ("dovecot-nomove", "UID STORE"),
    ("dovecot-nomove", "UID EXPUNGE"),
    ("dovecot-bare", "UID COPY"),
    ("dovecot-bare", "UID STORE"),
    ("gluon", "UID MOVE"),
    ("gmail", "UID MOVE"),
]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(("name", "command"), CUTS)
async def test_a_cut_in_mid_move_is_reported_truly(rig, connect, name, command, when):
    user = rig.get(name).new_user()
    put(user, "moves")
    put(user, "stays")
    before = state_of(user)
    with Tap(user.server) as tap:
        assistant = await connect(user.via(tap))
        ref = await assistant.ref("moves")
        tap.cut(f"^{command}", when)
        result = await assistant.call("delete_messages", refs=[ref])
        assert tap.connections > 1
        held = subjects_in(user), subjects_in(user, user.path("trash"))
        if not result["changed"]:
            assert "connection broke" in result["failed"][0]["reason"]
            assert state_of(user) == before
            return
        assert held == (["stays"], ["moves"])
        await assistant.call("undo")
    assert state_of(user) == before


@pytest.mark.servers("dovecot-nomove", "dovecot-bare")
async def test_a_move_that_a_crash_interrupted_is_finished_at_the_next_start(user, connect):
    put(user, "moves")
    before = state_of(user)
    with Tap(user.server) as tap:
        routed = user.via(tap)
        call = {"refs": [await (await connect(routed)).ref("moves")], "destination": "archive"}
        tap.stall("^UID STORE")
        command = [*MAILGW, "call", "move_messages", json.dumps(call)]
        with subprocess.Popen(command, env=os.environ | variables(routed, {})) as process:
            while "UID STORE" not in tap.names:
                assert process.poll() is None
                await asyncio.sleep(0.02)
            process.kill()
        assert subjects_in(user) == subjects_in(user, "Archive") == ["moves"]
        assistant = await connect(routed)
        await assistant.call("list_mailboxes")
        assert (subjects_in(user), subjects_in(user, "Archive")) == ([], ["moves"])
        await assistant.call("undo")
    assert state_of(user) == before


@pytest.mark.servers("dovecot-nomove", "dovecot-bare")
async def test_a_destination_over_quota_keeps_the_source(user, assistant):
    put(user, "large", text="x " * 20_000)
    user.set_quota(60_000)
    before = state_of(user)
    result = await assistant.call(
        "move_messages", refs=[await assistant.ref("large")], destination="archive"
    )
    assert result["changed"] == 0
    assert "Quota" in result["failed"][0]["reason"]
    assert state_of(user) == before


@pytest.mark.servers("dovecot", "dovecot-bare", "gluon", "gmail")
async def test_an_ok_that_did_nothing_is_no_success(user, connect):
    put(user, "stays")
    before = state_of(user)
    with Tap(user.server) as tap:
        tap.answer("^UID (MOVE|COPY|STORE)", "OK Done.", times=None)
        assistant = await connect(user.via(tap))
        refs = [await assistant.ref("stays")]
        for tool, arguments in [("delete_messages", {}), ("flag_messages", {"flag": "read"})]:
            result = await assistant.call(tool, refs=refs, **arguments)
            assert (result["changed"], len(result["failed"])) == (0, 1)
    assert state_of(user) == before


@pytest.mark.servers("dovecot-nomove", "dovecot-bare")
async def test_a_copy_is_taken_back_if_its_source_cannot_be_removed(user, connect):
    put(user, "stays")
    before = state_of(user)
    with Tap(user.server) as tap:
        assistant = await connect(user.via(tap))
        refs = [await assistant.ref("stays")]

        def refuse_in_inbox(command):
            selected = [one.text for one in tap.commands if one.name == "SELECT"]
            if command.name == "UID STORE" and "INBOX" in selected[-1]:
                return Answer("NO Permission denied")
            return None

        tap.command_hooks.append(refuse_in_inbox)
        result = await assistant.call("move_messages", refs=refs, destination="archive")
    assert "Permission denied" in result["failed"][0]["reason"]
    assert state_of(user) == before


@pytest.mark.servers("dovecot")
async def test_a_rejected_search_does_not_move_the_messages_of_the_call_before(user, connect):
    put(user, "stays")
    put(user, "moves")
    with Tap(user.server) as tap:
        assistant = await connect(user.via(tap))
        stays, moves = await assistant.ref("stays"), await assistant.ref("moves")
        await assistant.call("flag_messages", refs=[stays], flag="read")
        tap.answer(r"RETURN \(SAVE\)", "BAD Too many requests", times=2)
        await assistant.call("delete_messages", refs=[moves])
    assert "stays" in subjects_in(user)


@pytest.mark.servers("dovecot", "dovecot-bare", "gluon")
async def test_a_move_that_the_server_finishes_late_can_be_undone(user, connect):
    put(user, "moves")
    before = state_of(user)
    with Tap(user.server) as tap:
        assistant = await connect(user.via(tap))
        refs = [await assistant.ref("moves")]
        tap.on("^UID (MOVE|COPY)", late := Overrun(30))
        result = await assistant.call("delete_messages", refs=refs)
        late.finish()
        if not result["changed"]:
            assert "may still" in result["failed"][0]["reason"]
        await assistant.call("undo", undo_id=result["undo_id"])
    assert state_of(user) == before


@pytest.mark.servers("gluon", "gmail", "dovecot")
async def test_a_flag_that_another_app_sets_meanwhile_is_not_claimed(user, connect):
    uid, filed = put(user, "one"), user.folder("Filed")

    def read_and_file(_command):
        set_flags(user, "INBOX", uid, SEEN)
        move(user, "INBOX", uid, filed)

    with Tap(user.server) as tap:
        assistant = await connect(user.via(tap))
        ref = await assistant.ref("one")
        tap.on("^SELECT", read_and_file)
        result = await assistant.call("flag_messages", refs=[ref], flag="read")
    assert (result["changed"], result.get("undo_id")) == (0, None)
