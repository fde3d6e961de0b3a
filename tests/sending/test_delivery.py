"""What becomes of a letter that may be sent, when things go wrong around it."""

import asyncio
import json
import os
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from mailgw.gateway.sending import sent_copy
from tests.assistant import MAILGW, run_mailgw, variables
from tests.mail import put
from tests.rig.relay import Relay
from tests.rig.tap import Cut, Stall, Tap
from tests.rig.tls import new_certificate, rig_certificate
from tests.sending.support import (
    BOB,
    LEGACY,
    MODERN,
    YES,
    Owner,
    delivered,
    eventually,
    held,
    parsed,
)

pytestmark = pytest.mark.servers("dovecot")

TRUSTING = {"trusted_recipients": "*@example.net"}


@pytest.fixture
async def trusting(connect, user):
    return await connect(user, **TRUSTING)


async def send(assistant, subject="Hello", **arguments):
    return await assistant.call("send_message", **{"to": [BOB], "subject": subject} | arguments)


def age_sends(home, seconds):
    (file,) = (home / "state").glob("*.sqlite")
    with sqlite3.connect(file) as db:
        db.execute("UPDATE sends SET time = time - ?", (seconds,))
    db.close()


async def test_bcc_is_in_the_envelope_and_the_sent_copy_only(trusting, server, user):
    result = await send(trusting, cc=["cy@example.net"], bcc=["di@example.net", "BOB@example.net"])
    (received,) = server.smtp.received
    assert received.recipients == (BOB, "cy@example.net", "di@example.net")
    assert b"di@example.net" not in received.raw
    assert (await trusting.call("get_message", ref=result["ref"]))["bcc"] == ["di@example.net"]


async def test_one_refused_recipient_stops_the_letter_for_all(trusting, server, user):
    server.smtp.refused = {"typo@example.net"}
    error = await trusting.error("send_message", to=[BOB, "typo@example.net"], text="Hi")
    assert "typo@example.net" in error
    assert "sent to nobody" in error
    assert delivered(user) == held(user, "sent") == []
    server.smtp.refused = set()
    await trusting.call("send_message", to=["cy@example.net"], text="Hi")
    assert server.smtp.received[0].recipients == ("cy@example.net",)
    result = await trusting.call("send_message", to=[BOB, "typo@example.net"], text="Hi")
    assert result["status"] == "sent"


async def test_a_letter_refused_after_data_is_an_error(trusting, server, user, monkeypatch):
    async def refuse(*_):
        return "554 5.7.1 Looks like spam"

    monkeypatch.setattr(server.smtp, "handle_DATA", refuse)
    assert "Looks like spam). Nothing was sent" in await trusting.error("send_message", to=[BOB])
    assert held(user, "sent") == []


async def test_a_connection_lost_after_data_is_unknown_and_not_retried(trusting, server, user):
    await send(trusting, "Warm")
    server.smtp.drop_after_data = True
    first = await send(trusting)
    server.smtp.drop_after_data = False
    again = await send(trusting)
    assert (first["status"], again["status"]) == ("unknown", "duplicate")
    assert again["message_id"] == first["message_id"]
    assert "not known" in again["note"]
    assert [one["Subject"] for one in delivered(user)] == ["Warm", "Hello"]


async def test_a_connection_lost_before_the_data_is_an_error(trusting, server, user):
    server.smtp.fault = lambda reply: Cut() if reply.startswith("354") else None
    assert "Nothing was sent" in await trusting.error("send_message", to=[BOB], subject="Hello")
    server.smtp.reset()
    assert (await send(trusting))["status"] == "sent"
    assert len(delivered(user)) == 1


@pytest.mark.parametrize(("step", "status"), [("354", "sent"), ("message", "duplicate")])
async def test_a_kill_holds_a_letter_back_only_once_it_was_handed_over(
    trusting, server, user, step, status
):
    reached = []
    server.smtp.fault = lambda now: (reached.append(1) or Stall()) if now.startswith(step) else None
    command = [*MAILGW, "call", "send_message", json.dumps({"to": [BOB], "subject": "Hello"})]
    with subprocess.Popen(command, env=os.environ | variables(user, TRUSTING)) as victim:
        try:
            await eventually(lambda: reached)
        finally:
            victim.kill()
    server.smtp.reset()
    again = await send(trusting)
    assert (again["status"], len(delivered(user))) == (status, status == "sent")
    assert ("not known" in again.get("note", "")) == (status == "duplicate")


async def test_a_repeat_is_a_duplicate_for_ten_minutes(connect, trusting, user, home):
    both = await asyncio.gather(send(trusting), send(trusting))
    assert sorted(one["status"] for one in both) == ["duplicate", "sent"]
    age_sends(home, 590)
    restarted = await connect(user, **TRUSTING)
    assert (await send(restarted))["status"] == "duplicate"
    assert (await send(restarted, text="More"))["status"] == "sent"
    age_sends(home, 20)
    assert (await send(restarted))["status"] == "sent"
    assert len(delivered(user)) == 3


async def test_a_call_cancelled_during_data_still_finishes(connect, server, user, monkeypatch):
    accept, reached = server.smtp.handle_DATA, []

    async def slowly(*arguments):
        reached.append(True)
        await asyncio.sleep(0.3)
        return await accept(*arguments)

    monkeypatch.setattr(server.smtp, "handle_DATA", slowly)
    assistant = await connect(user, client={"mode": LEGACY}, **TRUSTING)
    async with anyio.create_task_group() as group:
        group.start_soon(send, assistant)
        await eventually(lambda: reached)
        group.cancel_scope.cancel()
    await eventually(lambda: held(user, "sent"))
    assert (await send(assistant))["status"] == "duplicate"
    assert len(delivered(user)) == 1


def test_the_hourly_limit_holds_across_processes(user, home):
    def call(number):
        arguments = json.dumps({"to": [BOB], "subject": f"No. {number}"})
        settings = {"sends_per_hour": 2, "profile": "quick"} | TRUSTING
        return run_mailgw("call", "send_message", arguments, user=user, **settings)

    (home / "profiles").mkdir()
    (home / "profiles" / "quick.toml").write_text("[quirks]\nsaves_sent = false\n")
    with ThreadPoolExecutor() as pool:
        refused = [one.stderr for one in pool.map(call, range(3)) if one.returncode]
    assert len(refused) == 1
    assert "limit of 2 letters an hour" in refused[0]
    assert len(delivered(user)) == len(held(user, "sent")) == 2
    age_sends(home, 3601)
    assert call(3).returncode == 0


async def test_a_failed_sent_copy_is_a_warning(connect, server):
    user = server.new_user(quota=2000)
    result = await send(await connect(user, **TRUSTING), text="word " * 2000)
    assert result["status"] == "sent"
    assert "no copy was saved in Sent" in result["warning"]
    assert len(delivered(user)) == 1


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_connection_cut_at_append_leaves_one_copy(connect, server, user, when):
    with Tap(server) as tap:
        assistant = await connect(user.via(tap), **TRUSTING)
        tap.cut("^APPEND", when)
        draft = await assistant.call("create_draft", to=[BOB], subject="Once")
        assert len(held(user, "drafts")) == 1
        tap.cut("^APPEND", when)
        assert "warning" not in await assistant.call("send_message", draft_ref=draft["ref"])
    assert len(held(user, "sent")) == len(delivered(user)) == 1


async def test_a_draft_survives_a_failed_replacement(connect, server, user):
    with Tap(server) as tap:
        assistant = await connect(user.via(tap))
        old = await assistant.call("create_draft", subject="Old")
        tap.answer("^APPEND", "NO [OVERQUOTA] Full")
        assert "Full" in await assistant.error("create_draft", replace_ref=old["ref"], text="New")
        await assistant.error("create_draft", replace_ref=old["ref"], to=["not an address"])
        assert [one.subject for one in held(user, "drafts")] == ["Old"]
        tap.answer("^UID MOVE", "NO Busy", times=None)
        new = await assistant.call("create_draft", replace_ref=old["ref"], subject="New")
    assert "old one is still there" in new["warning"]
    assert [one.subject for one in held(user, "drafts")] == ["Old", "New"]


@pytest.mark.servers("dovecot-bare", "greenmail")
@pytest.mark.parametrize("name", ["Gesendet", None])
async def test_sent_is_found_by_a_local_name_or_created(connect, user, name):
    assistant = await connect(user, trusted_recipients=user.email)
    if user.server.name == "greenmail":
        with user.imap() as client:
            client.rename_folder("Sent", name) if name else client.delete_folder("Sent")
    else:  # Dovecot would make its Sent anew.
        name = user.folder(name or "Ausgang")
        assistant = await connect(user, trusted_recipients=user.email, roles=f"sent={name}")
    assert "warning" not in await send(assistant, to=[user.email])
    assert [one.subject for one in user.messages(name or "Sent")] == ["Hello"]


async def test_an_excluded_sent_gets_its_copy_and_stays_hidden(connect, user):
    result = await send(await connect(user, exclude="Sent", **TRUSTING))
    assert "ref" not in result
    assert len(held(user, "sent")) == 1


async def test_who_files_the_copy_is_learned_once(connect, server, user, monkeypatch):
    server.smtp.files_sent_copy = True
    await send(await connect(user, **TRUSTING), "One")
    server.smtp.files_sent_copy = False  # From now on it comes late.
    monkeypatch.setattr(sent_copy, "PAUSES", (1000,))
    await send(await connect(user, **TRUSTING), "Two")
    assert [one.subject for one in held(user, "sent")] == ["One"]


async def test_a_wrong_lesson_is_unlearned(trusting, server, user):
    await send(trusting, "One")
    user.deliver(server.smtp.received[0].raw, "Sent")  # The provider's, after mailgw gave up.
    server.smtp.files_sent_copy = True
    await send(trusting, "Two")
    server.smtp.files_sent_copy = False
    await send(trusting, "Unfiled")
    await send(trusting, "Four")
    assert [one.subject for one in held(user, "sent")] == ["One", "One", "Two", "Four"]


@pytest.mark.servers("dovecot-starttls")
async def test_without_starttls_no_password_is_sent(trusting, server):
    server.smtp.offer_starttls = False
    assert "STARTTLS" in await trusting.error("send_message", to=[BOB])
    assert server.smtp.logins == server.smtp.received == []
    server.smtp.offer_starttls = True
    assert (await trusting.call("send_message", to=[BOB]))["status"] == "sent"


@pytest.mark.servers("dovecot", "dovecot-starttls", "gluon")
async def test_with_a_changed_certificate_no_password_is_sent(trusting, server):
    server.smtp.certificate = new_certificate("127.0.0.1")
    assert "certificate" in await trusting.error("send_message", to=[BOB])
    assert server.smtp.logins == server.smtp.received == []


@pytest.mark.servers("gluon")
async def test_with_a_pin_another_valid_certificate_gets_no_password(trusting, server):
    server.smtp.certificate = rig_certificate()
    await trusting.error("send_message", to=[BOB])
    assert server.smtp.logins == []


async def test_the_connection_stays_warm_and_is_replaced_when_dead(connect, server, user):
    with Relay(user.smtp_port) as relay:
        assistant = await connect(user.via(relay), **TRUSTING)
        await send(assistant, "One")
        await send(assistant, "Two")
        assert len(server.smtp.logins) == 1
        relay.drop_connections()
        assert (await send(assistant, "Three"))["status"] == "sent"
    assert [one["Subject"] for one in delivered(user)] == ["One", "Two", "Three"]


@pytest.mark.parametrize(("era", "imap_trips"), [(None, 1), (LEGACY, 1), (MODERN, 5)])
async def test_round_trips_of_a_warm_send(connect, user, era, imap_trips):
    with Relay(user.imap_port, 0.01) as imap, Relay(user.smtp_port, 0.01) as smtp:
        settings = {"client": Owner(YES).client(era)} if era else TRUSTING
        assistant = await connect(user.via(imap, smtp), **settings)
        await send(assistant, "One")
        await send(assistant, "Two")
        imap.reset()
        smtp.reset()
        await send(assistant, "Three")
        assert (smtp.round_trips, imap.round_trips) == (4, imap_trips)


async def test_a_draft_stays_if_sent_cannot_take_its_copy(dovecot_user, connect):
    user = dovecot_user
    put(user, "Large", text="word\n" * 8000)
    put(user, "Contract", "Drafts", sender=user.email, to=BOB)
    user.set_quota(30_000)
    assistant = await connect(user, **TRUSTING)
    sent = await assistant.call("send_message", draft_ref=await assistant.ref("Contract", "drafts"))
    assert (sent["status"], "its draft stays in Drafts" in sent["warning"]) == ("sent", True)
    assert [len(user.messages(name)) for name in ("Drafts", "Sent")] == [1, 0]


async def test_a_stored_body_leaves_byte_for_byte(trusting, server, user):
    body = b"Content-Type: text/plain; charset=latin-1\r\n\r\n.\r\n..Gr\xfc\xdfe \r\n"
    user.deliver(f"From: {user.email}\r\nTo: {BOB}\r\nSubject: Raw\r\n".encode() + body, "Drafts")
    await trusting.call("send_message", draft_ref=await trusting.ref("Raw", "drafts"))
    assert server.smtp.received[0].raw.endswith(body)
    assert parsed(server.smtp.received[0].raw)["Message-ID"]


async def test_no_line_of_a_letter_ends_it_early(trusting, server, user):
    head = f"From: {user.email}\r\nTo: {BOB}\r\nSubject: Raw\r\n\r\n".encode()
    user.deliver(head + b"a\n.\nQUIT\r\n.\r\n.\r\n\r\n.", "Drafts")
    await trusting.call("send_message", draft_ref=await trusting.ref("Raw", "drafts"))
    (received,) = server.smtp.received
    assert received.raw.endswith(b"\r\n\r\na\r\n.\r\nQUIT\r\n.\r\n.\r\n\r\n.\r\n")


async def test_a_reply_is_sent_even_if_its_original_has_gone(trusting, user):
    put(user, "Plan", sender=BOB)
    draft = await trusting.call("create_draft", reply_to_ref=await trusting.ref("Plan"), text="Ok")
    user.reset_uidvalidity()
    result = await trusting.call("send_message", draft_ref=draft["ref"])
    assert result["status"] == "sent"
    assert "not marked as answered" in result["warning"]
    assert user.messages()[0].flags == ()
