"""An APPEND that the server finishes only after mailgw has repeated it."""

import pytest

from mailgw.gateway.sending import storing
from mailgw.mailstore import store
from mailgw.state import appends
from tests.mail import DELETED, FLAGGED, put, set_flags
from tests.rig.tap import Overrun, Tap
from tests.sending.support import BOB, held

pytestmark = pytest.mark.servers("dovecot")


@pytest.fixture
def tap(server, monkeypatch):
    monkeypatch.setattr(store, "GRACE_SECONDS", 0)
    with Tap(server) as started:
        yield started


@pytest.fixture
def late(tap):
    tap.on("^APPEND", overrun := Overrun(30))
    yield overrun
    overrun.hurried.set()


@pytest.fixture
async def assistant(connect, user, tap, late):
    return await connect(user.via(tap), trusted_recipients=BOB)


async def subjects_after_another_draft(assistant, user, role="drafts"):
    await assistant.call("create_draft", subject="Next")
    return [one.subject for one in held(user, role) if one.subject != "Next"]


@pytest.mark.servers("dovecot", "dovecot-bare", "gluon")
async def test_the_spare_draft_goes_and_the_ref_holds(assistant, user, tap, late):
    doomed = put(user, "Another app's", user.path("drafts"), flags=[DELETED])
    draft = await assistant.call("create_draft", to=[BOB], subject="Once")
    assert await subjects_after_another_draft(assistant, user) == ["Once"]
    late.finish()
    assert [one.subject for one in held(user, "drafts")] == ["Once", "Next", "Once"]
    assert await subjects_after_another_draft(assistant, user) == ["Once"]
    assert (await assistant.call("get_message", ref=draft["ref"]))["subject"] == "Once"
    assert doomed in [one.uid for one in user.messages(user.path("drafts"))]
    assert not {"EXPUNGE", "CLOSE"} & set(tap.names)


async def test_a_spare_in_sent_is_not_taken_for_the_providers_copy(assistant, user, late):
    await assistant.call("send_message", to=[BOB], subject="One")
    late.finish()
    await assistant.call("send_message", to=[BOB], subject="Two")
    assert [one.subject for one in held(user, "sent")] == ["One", "Two"]


async def test_the_ref_names_a_first_copy_that_came_just_ahead(assistant, user, tap, late):
    tap.on("^APPEND", lambda command: user.deliver(command.parts[1], "Drafts") and None)
    draft = await assistant.call("create_draft", subject="Once")
    assert len(held(user, "drafts")) == 2
    assert await subjects_after_another_draft(assistant, user) == ["Once"]
    assert (await assistant.call("get_message", ref=draft["ref"]))["subject"] == "Once"


async def test_a_copy_that_differs_or_is_marked_stays(assistant, user, late):
    await assistant.call("create_draft", subject="Once", text="Yes")
    late.finish()
    first, spare = held(user, "drafts")
    set_flags(user, "Drafts", spare.uid, FLAGGED)
    user.deliver(first.raw.replace(b"\r\nYes", b"\r\nNo!"), "Drafts")
    assert await subjects_after_another_draft(assistant, user) == ["Once"] * 3


async def test_the_only_copy_stays_and_the_doubt_ends(assistant, user, late, monkeypatch):
    draft = await assistant.call("create_draft", subject="Once")
    await assistant.call("delete_messages", refs=[draft["ref"]])
    late.finish()
    state = assistant.gateway.one("").state
    assert appends.repeated(state)
    monkeypatch.setattr(storing, "DOUBT_SECONDS", 0)
    assert await subjects_after_another_draft(assistant, user) == ["Once"]
    assert not appends.repeated(state)


@pytest.mark.servers("gluon")
async def test_a_call_that_names_the_spare_can_use_it(assistant, user, late):
    draft = await assistant.call("create_draft", to=[BOB], subject="Once")
    late.finish()
    listed = (await assistant.call("list_messages", mailbox="drafts"))["messages"]
    (spare,) = (one["ref"] for one in listed if one["ref"] != draft["ref"])
    await assistant.call("create_draft", replace_ref=spare, to=[BOB], subject="Reworded")
    assert "Reworded" in [one.subject for one in held(user, "drafts")]
