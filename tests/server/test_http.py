"""The HTTP door: who gets in, its limits, its log and its end."""

import asyncio
import json
import logging
import os
import socket
import subprocess
import sys

import pytest
from mcp_types import ElicitResult

from mailgw.gateway.setup.tokens import create_token
from mailgw.model.errors import ConfigError
from mailgw.server.http import DiscreetFormatter
from mailgw.server.http_caller import MAX_BODY_BYTES, MAX_SESSIONS
from mailgw.server.http_options import http_options
from tests.assistant import run_mailgw
from tests.http_server import ACCEPT, ERAS, INITIALIZE, PING, HttpServer, bearer, write_config
from tests.mail import put, subjects_in
from tests.rig.relay import Relay

TOKEN = "a-token-long-enough-for-a-network"
NAMES = ("--allow-host", "Mail_GW", "--allow-host", "proxy.test:8443")


@pytest.fixture(scope="module")
def owner(dovecot):
    return dovecot.new_user()


@pytest.fixture(scope="module")
def served(owner):
    settings = {"MAILGW_HTTP_TOKEN": f"{TOKEN}\n", "MAILGW_PERMANENT_DELETE": "true"}
    with HttpServer(*NAMES, "--allow-origin", "https://app.test/", **owner.env(), **settings) as it:
        yield it


def typing(word, asked):
    async def answer(_context, question):
        asked.append(question.message)
        return ElicitResult(action="accept", content={"confirm": word})

    return {"elicitation_callback": answer}


@pytest.mark.parametrize("era", ERAS)
async def test_reading_and_approval_in_each_era(served, owner, dovecot, era):
    put(owner, f"Hello {era}")
    asked, letter = [], {"to": ["bob@example.org"], "subject": f"Out {era}", "text": "Hi"}
    async with served.assistant(TOKEN, era, **typing("no", asked)) as assistant:
        assert (assistant.client.protocol_version == "2026-07-28") == (era != "legacy")
        assert f"Hello {era}" in await assistant.subjects("hello")
        assert (await assistant.call("send_message", **letter))["status"] == "declined"
        assert dovecot.smtp.received == []
    async with served.assistant(TOKEN, era, **typing("yes", asked)) as assistant:
        assert (await assistant.call("send_message", **letter))["status"] == "sent"
        ref = await assistant.ref(f"Hello {era}")
        await assistant.call("delete_messages", refs=[ref], permanent=True)
    assert len(asked) == 3 and "bob@example.org" in asked[0]
    assert len(dovecot.smtp.received) == 1
    assert f"Hello {era}" not in subjects_in(owner) + subjects_in(owner, "Trash")


def test_it_listens_on_loopback_and_reports_health_without_a_token(served):
    assert served.url.startswith("http://127.0.0.1:")
    health = served.http.get(served.url.replace("/mcp", "/healthz"))
    assert (health.status_code, health.json()) == (200, {"status": "ok"})
    assert served.http.get(served.url.replace("/mcp", "/")).status_code == 404


@pytest.mark.parametrize("value", [None, "Bearer", f"Basic {TOKEN}", TOKEN, f"Bearer {TOKEN}x"])
def test_a_request_without_the_token_is_refused(served, value):
    refused = served.post(None, **{"Authorization": value} if value else {})
    assert refused.status_code == 401
    assert refused.headers["WWW-Authenticate"].startswith("Bearer")
    assert "token" in refused.json()["error"]["message"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": f"bearer  {TOKEN}"}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8765"}, 200),
        ({"Host": "mail_gw:8765"}, 200),
        ({"Host": "PROXY.test:8443"}, 200),
        ({"Host": "proxy.test"}, 421),
        ({"Host": "other.test"}, 421),
        ({"Host": "localhost.other.test"}, 421),
        ({"Host": "localhost:80@other.test"}, 421),
        ({"Host": "other.test", "Origin": "http://other.test"}, 421),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://app.test"}, 200),
        ({"Origin": "https://app.test.other.test"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(served, headers, status):
    assert served.post(TOKEN, **headers).status_code == status


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(MAX_BODY_BYTES, 200), (MAX_BODY_BYTES + 1, 413)])
def test_the_size_limit(served, chunked, size, status):
    body = json.dumps(INITIALIZE).encode().ljust(size)
    chunks = (body[start : start + 50_000] for start in range(0, size, 50_000))
    headers = ACCEPT | bearer(TOKEN) | {"Content-Type": "application/json"}
    response = served.http.post(served.url, content=chunks if chunked else body, headers=headers)
    assert ("Transfer-Encoding" in response.request.headers) == chunked
    assert response.status_code == status


def test_the_longest_idle_session_makes_room_for_a_new_one(served):
    listening, used, forgotten = (served.open_session(TOKEN) for _ in range(3))
    with served.event_stream(TOKEN, listening):
        for number in range(MAX_SESSIONS):
            newest = served.open_session(TOKEN)
            if number % 50 == 0:
                served.post(TOKEN, PING, used).raise_for_status()
    found = [served.post(TOKEN, PING, one).status_code for one in (listening, used, newest)]
    assert found == [200, 200, 200]
    assert served.post(TOKEN, PING, forgotten).status_code == 404


async def test_the_log_holds_no_secret_and_no_mail(served, owner):
    put(owner, "Quince harvest", text="The quince is ripe.")
    async with served.assistant(TOKEN) as assistant:
        await assistant.call("get_message", ref=await assistant.ref("Quince harvest"))
        await assistant.error("get_message", ref="quince")
    session = served.open_session(TOKEN)
    for method in ("tools/call", "notifications/progress", "notifications/quince"):
        malformed = {"jsonrpc": "2.0", "method": method, "params": {"name": ["quince"]}}
        served.post(TOKEN, malformed, session)
        served.post(TOKEN, malformed | {"id": 5}, session)
    served.post("quince")
    served.post(TOKEN, Host="quince.test")
    served.http.get(f"{served.url}?access_token={TOKEN}")
    assert "with 401" in served.log
    for private in ("quince", TOKEN, owner.password, session):
        assert private not in served.log.lower()


@pytest.mark.parametrize(
    ("name", "message", "values"),
    [("mcp.server", "dropped %r", ("quince",)), ("asyncio", "quince", ()), ("mailgw", "Oh", ())],
)
def test_a_logged_failure_shows_its_place_and_not_its_text(name, message, values):
    try:
        raise ValueError("QUINCE".lower())
    except ValueError:
        record = logging.LogRecord(name, logging.ERROR, "a.py", 1, message, values, sys.exc_info())
    line = DiscreetFormatter().format(record)
    assert "ValueError" in line and __file__ in line and "quince" not in line


@pytest.mark.parametrize("era", ERAS)
async def test_sigterm_lets_a_running_call_finish(dovecot_user, era):
    put(dovecot_user, "Slow")
    with Relay(dovecot_user.imap_port, delay=0.05) as relay:
        settings = dovecot_user.via(relay).env() | {"MAILGW_INDEX": "off"}
        with (
            HttpServer(MAILGW_HTTP_TOKEN=TOKEN, **settings) as served,
            served.event_stream(TOKEN, served.open_session(TOKEN)) as stream,
        ):
            async with served.assistant(TOKEN, era) as assistant:
                await assistant.tool_names()
                call = asyncio.create_task(assistant.subjects())
                while not relay.open_connections:
                    await asyncio.sleep(0.005)
                assert not call.done()
                served.process.terminate()
                assert await call == ["Slow"]
            stream.read()  # Raises if the stream was cut instead of ended.
            assert served.process.wait(20) == 0
            assert "ERROR" not in served.log and "Traceback" not in served.log


async def test_a_token_free_listener_still_checks_the_rest(dovecot):
    write_config(os.environ["MAILGW_HOME"], {"ann": dovecot.new_user()})
    reader, _ = create_token("reader", [], "read")
    with HttpServer("--no-token") as served:
        async with served.assistant(None) as anyone, served.assistant(reader) as limited:
            assert "send_message" in await anyone.tool_names()
            assert "send_message" not in await limited.tool_names()
        assert served.post(None, Host="other.test").status_code == 421
        assert served.post(None, Origin="http://other.test").status_code == 403
        assert "No token is needed" in served.log


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7"])
def test_host_and_origin_are_checked_off_loopback_too(monkeypatch, host):
    monkeypatch.setenv("MAILGW_HTTP_TOKEN", TOKEN)
    options = http_options(host, None, ["mailgw"], [], no_token=False)
    assert options.port == 8765 and TOKEN not in repr(options)
    assert options.allows_host("mailgw:8765") and options.allows_host("localhost:9000")
    assert options.allows_host("192.0.2.7:8765") == (host == "192.0.2.7")
    assert not any(map(options.allows_host, ["other.test", "0.0.0.0", "", "mailgw,other.test"]))
    assert not options.allows_origin("http://other.test", "mailgw")


@pytest.mark.parametrize(
    ("token", "host", "hosts", "no_token", "message"),
    [
        ("", "0.0.0.0", [], True, "only on loopback"),
        ("", "::", [], True, "only on loopback"),
        ("", "192.0.2.7", [], True, "only on loopback"),
        ("", None, ["proxy.test"], True, "without --allow-host"),
        (TOKEN, None, [], True, "contradicts"),
        (" ", None, [], False, "mailgw token create"),
        ("short", "0.0.0.0", [], False, "at least 16"),
        ("short", None, ["proxy.test"], False, "at least 16"),
        (f"Bearer {TOKEN}", None, [], False, "token alone"),
        (TOKEN, None, ["*"], False, "no wildcards"),
        (TOKEN, None, ["https://proxy.test"], False, "like mail.example.com"),
    ],
)
def test_an_unsafe_listener_is_refused(monkeypatch, token, host, hosts, no_token, message):
    monkeypatch.setenv("MAILGW_HTTP_TOKEN", token)
    with pytest.raises(ConfigError, match=message):
        http_options(host, None, hosts, [], no_token)


def test_the_command_says_why_it_cannot_start():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for done, message in [
            (run_mailgw("serve", "--http", "--port", port), "mailgw token create"),
            (run_mailgw("serve", "--http", "--port", port, http_token=TOKEN), "another --port"),
            (run_mailgw("serve", "--port", port), "Add --http"),
        ]:
            assert done.returncode == 1 and message in done.stderr


def test_stdio_loads_no_more_of_the_http_stack_than_the_sdk_does():
    def web_modules(*arguments):
        command = [sys.executable, "-X", "importtime", *arguments]
        report = subprocess.run(command, input="", capture_output=True, text=True, check=True)
        names = {line.rpartition("|")[2].strip() for line in report.stderr.splitlines()}
        assert "mcp.server.mcpserver" in names
        web = ("uvicorn", "starlette", "sse_starlette", "h11", "http", "mailgw.server.http")
        return {name for name in names if name.startswith(web)}

    assert web_modules("-m", "mailgw", "serve") <= web_modules("-c", "import mcp.server.mcpserver")
