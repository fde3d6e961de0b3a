"""Changes that the network, the server or a crash interrupts."""

import asyncio
import json
import os
import subprocess

import pytest

from mailgw.mailstore.changes import engine
from tests.assistant import MAILGW, variables
from tests.mail import put, state_of, subjects_in
from tests.rig.tap import Tap


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    """A tap cuts only once the server has finished, so there is nothing to wait for."""
    monkeypatch.setattr(engine, "GRACE_SECONDS", 0)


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
