"""Quirks reported of hosted providers. A tap makes Dovecot behave that way."""

import asyncio
import re

import pytest

from mailgw.imap import connection, login, pool
from tests.mail import put
from tests.rig.letters import letter
from tests.rig.process import free_port
from tests.rig.relay import Relay
from tests.rig.tap import Answer, Tap


@pytest.fixture
def tap(dovecot):
    with Tap(dovecot) as tap:
        yield tap


@pytest.fixture
async def assistant(dovecot_user, tap, connect):
    put(dovecot_user, "plain", on=1)
    put(dovecot_user, "会议 Zürich", on=2, text="正文内容")
    return await connect(dovecot_user.via(tap))


def withdraw(tap, *capabilities):
    pattern = re.compile(rb" (?:%s)(?=[ \]\r])" % b"|".join(capabilities))
    tap.response_hooks.append(
        lambda line: pattern.sub(b"", line) if b"CAPABILITY" in line[:40] else line
    )


async def test_icloud_puts_the_uid_last_and_pads_its_search_reply(tap, assistant):
    withdraw(tap, b"ESEARCH", b"SORT", b"ESORT")
    tap.rewrite_responses(rb"(?s)^(\* \d+ FETCH \()(UID \d+) (.*)\)\r\n$", rb"\1\3 \2)\r\n")
    tap.rewrite_responses(rb"^(\* SEARCH.*)\r\n", rb"\1  \r\n")
    assert await assistant.subjects(mailbox="inbox") == ["会议 Zürich", "plain"]
    assert any(line.endswith(b"UID 2)\r\n") for line in tap.responses)


async def test_found_but_not_fetched_is_reported(tap, assistant):
    tap.rewrite_responses(rb"(?s)^\* 1 FETCH .*BODYSTRUCTURE.*", b"")
    result = await assistant.call("list_messages")
    assert (len(result["messages"]), result["total"]) == (1, 2)
    assert "1 more" in result["incomplete"]


async def test_one_message_that_the_server_chokes_on_fails_no_page(tap, assistant):
    tap.answer(r"^UID FETCH 1\b.*BODYSTRUCTURE", "NO Cannot parse message.", times=None)
    assert await assistant.subjects(mailbox="inbox") == ["会议 Zürich", "plain"]


async def test_163_gets_an_id_after_login_and_before_any_mailbox(tap, assistant):
    await assistant.call("list_messages")
    assert tap.names[:2] == ["AUTHENTICATE", "ID"]
    assert re.fullmatch(r'ID \("name" "mailgw" "version" "[^"]+"\)', tap.commands[1].text)


async def test_a_refused_id_is_survived(tap, assistant):
    tap.answer("^ID", "BAD Unknown command")
    assert len(await assistant.search()) == 2


async def test_nothing_unadvertised_is_sent_and_the_session_stays_on_rev1(tap, assistant):
    withdraw(tap, b"ID")
    tap.rewrite_responses(rb"IMAP4rev1", b"IMAP4rev1 IMAP4rev2")
    assert len(await assistant.search()) == 2
    assert not {"ID", "ENABLE"} & set(tap.names)


async def test_utf8_is_declared_only_for_terms_that_need_it(tap, assistant):
    assert await assistant.subjects("plain") == ["plain"]
    assert not any("CHARSET" in one.text for one in tap.commands)
    assert await assistant.subjects("会议") == ["会议 Zürich"]
    assert any("CHARSET UTF-8" in one.text for one in tap.commands)


async def test_exchange_refuses_utf8_so_the_terms_are_checked_here(tap, assistant):
    tap.on("UTF-8", Answer("NO [BADCHARSET (US-ASCII)] Unsupported"), times=None)
    assert await assistant.subjects("subject:zürich", mailbox="inbox") == ["会议 Zürich"]
    assert await assistant.subjects("正文") == ["会议 Zürich"]
    assert await assistant.subjects("-正文") == ["plain"]


async def test_exchange_lists_names_unquoted_or_as_literals(dovecot_user, tap, assistant):
    dovecot_user.folder("Gelöschte Dinge")
    tap.rewrite_responses(rb'"(Gel&APY-schte Dinge)"', rb"{19}\r\n\1")
    mailboxes = (await assistant.call("list_mailboxes"))["mailboxes"]
    assert {"name": "Gelöschte Dinge", "kind": "folder", "messages": 0, "unread": 0} in mailboxes


async def test_a_mailbox_that_will_not_open_is_named_as_not_covered(tap, assistant):
    tap.answer('^EXAMINE "Archive"', "NO Locked by the administrator", times=None)
    result = await assistant.call("search_messages", query="plain")
    assert result["total"] == 1
    assert "Archive" in result["incomplete"]


async def test_reading_sends_nothing_that_could_mark_mail(tap, assistant):
    await assistant.call("get_thread", ref=await assistant.ref("plain"))
    assert "SELECT" not in tap.names
    assert not any("BODY[" in one.text for one in tap.commands)


async def test_a_silent_connection_is_replaced(tap, assistant, monkeypatch):
    await assistant.call("list_messages")
    monkeypatch.setattr(connection, "SILENCE_LIMIT", 1)
    tap.stall("^EXAMINE")
    assert len(await assistant.search()) == 2
    assert tap.connections == 2


async def test_a_cancelled_call_leaves_no_reply_for_the_next(tap, assistant):
    first, second = await assistant.ref("plain"), await assistant.ref("会议 Zürich")
    tap.stall("^UID FETCH", when="after")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(assistant.call("get_message", ref=first), 0.3)
    assert (await assistant.call("get_message", ref=second))["subject"] == "会议 Zürich"


async def test_many_callers_share_three_connections_that_close_when_idle(
    dovecot_user, connect, monkeypatch
):
    dovecot_user.deliver_all([letter(f"n{number}") for number in range(12)])
    monkeypatch.setattr(pool, "IDLE_SECONDS", 1)
    with Relay(dovecot_user.imap_port, delay=0.005) as relay:
        assistant = await connect(dovecot_user.via(relay))
        listed = await assistant.search()
        calls = (assistant.client.call_tool("get_message", {"ref": one["ref"]}) for one in listed)
        for summary, result in zip(listed, await asyncio.gather(*calls), strict=True):
            assert f'"subject":"{summary["subject"]}"' in result.content[0].text
        assert relay.connections == 3
        while relay.open_connections:
            await asyncio.sleep(0.05)


@pytest.mark.servers("dovecot", "gluon")
async def test_a_server_restart_costs_only_a_reconnect(user, connect):
    put(user, "kept")
    assistant = await connect(user)
    ref = await assistant.ref("kept")
    user.server.restart()
    assert (await assistant.call("get_message", ref=ref))["subject"] == "kept"


@pytest.mark.servers("dovecot-starttls")
@pytest.mark.parametrize(
    ("reply", "cause"),
    [("BAD Unknown command", "STARTTLS"), ("OK Go ahead\r\n* OK [CAPABILITY FORGED]", "tampering")],
)
async def test_no_password_is_sent_when_starttls_is_stripped_or_tampered_with(
    user, connect, reply, cause
):
    with Tap(user.server) as tap:
        tap.answer("^STARTTLS", reply, times=None)
        assert cause in await (await connect(user.via(tap))).error("list_messages")
        assert set(tap.names) == {"STARTTLS"}


async def test_a_changed_certificate_gets_no_password(gluon, dovecot, connect):
    user = gluon.new_user()
    with Tap(gluon, certificate=dovecot.certificate) as tap:
        error = await (await connect(user.via(tap))).error("list_messages")
        assert len(set(re.findall(r"(?:[0-9A-F]{2}:){31}[0-9A-F]{2}", error))) == 2
        assert not {"LOGIN", "AUTHENTICATE"} & set(tap.names)


async def test_each_way_of_not_connecting_has_its_own_message(rig, connect, monkeypatch):
    monkeypatch.setattr(login, "CLEARTEXT_GREETING_SECONDS", 0.3)
    implicit, starttls = rig.get("dovecot").new_user(), rig.get("dovecot-starttls").new_user()
    for user, settings, cause in [
        (implicit, {"imap_port": free_port()}, "refused"),
        (implicit, {"imap_security": "starttls"}, '"tls"'),
        (starttls, {"imap_security": "tls"}, '"starttls"'),
    ]:
        assistant = await connect(user, **settings)
        error = await assistant.error("list_messages")
        assert cause in error
        assert (await assistant.call("list_accounts"))["accounts"][0]["connection"] == error
