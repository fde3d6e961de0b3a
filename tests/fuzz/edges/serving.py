"""The limits on HTTP, on mail servers and on files."""

import asyncio
import json
import os
import selectors
import socket

import pytest

from mailgw.accounts.account import Endpoint
from mailgw.accounts.config import load_accounts
from mailgw.accounts.probe import probe
from mailgw.gateway.setup.clients.catalog import CLIENTS
from mailgw.gateway.setup.clients.install import install
from mailgw.gateway.setup.clients.launch import Launch
from mailgw.gateway.setup.discovery import lookups
from mailgw.imap.replies import expand
from mailgw.imap.responses import Framer
from mailgw.model.errors import ConnectionFailed
from tests.fuzz.edges.trial import notes, refuses_past, trial
from tests.http_server import ACCEPT, INITIALIZE, PING, HttpServer, bearer, write_config
from tests.rig import fence
from tests.rig.internet import Internet, Reply, public_certificate
from tests.rig.process import LOOPBACK
from tests.rig.relay import Relay

_TOKEN = "a-token-for-this-trial"


def _served(bench):
    return bench.enter_context(HttpServer(**bench.user.env(), MAILGW_HTTP_TOKEN=_TOKEN))


@trial("server.http_caller:MAX_BODY_BYTES")
def a_body(bench, n):
    served, headers = _served(bench), ACCEPT | bearer(_TOKEN) | {"Content-Type": "application/json"}
    for size, status in [(n, 200), (n + 1, 413)]:
        body = json.dumps(INITIALIZE).encode().ljust(size)
        assert served.http.post(served.url, content=body, headers=headers).status_code == status


@trial("server.http_caller:MAX_REQUESTS")
def open_requests(bench, n):
    served, answered = _served(bench), bench.enter_context(selectors.DefaultSelector())
    unfinished = (
        f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {_TOKEN}\r\n"
        "Content-Length: 2\r\n\r\n{"
    )
    for count, patience, refusals in [(n, 3, []), (1, 60, [b"HTTP/1.1 429"])]:
        for _ in range(count):
            connection = bench.enter_context(socket.create_connection((LOOPBACK, int(served.port))))
            connection.sendall(unfinished.encode())
            answered.register(connection, selectors.EVENT_READ)
        assert [one.fileobj.recv(12) for one, _ in answered.select(patience)] == refusals


@trial("server.http_caller:MAX_SESSIONS")
def sessions(bench, n):
    served, opened = _served(bench), []
    for count, statuses in [(n, [200] * n), (1, [404] + [200] * n)]:
        opened += [served.open_session(_TOKEN) for _ in range(count)]
        assert [served.post(_TOKEN, PING, one).status_code for one in opened] == statuses


@trial("imap.pool:MAX_CONNECTIONS")
async def connections(bench, n):
    bench.file(notes(1))
    relay = bench.enter_context(Relay(bench.user.imap_port, delay=0.2))
    assistant = await bench.connect(bench.user.via(relay))
    for count in (n, n + 1):
        found = await asyncio.gather(*(assistant.subjects("word") for _ in range(count)))
        assert (found, relay.connections) == ([["n0"]] * count, n)


def _stream(start, size):
    framer = Framer()
    for piece in [start, *[b"x" * 2**16] * (size >> 16), b"x" * (size % 2**16)]:
        list(framer.feed(piece))


@trial("imap.responses:MAX_LINE_BYTES")
def a_line(_, n):
    refuses_past(n, "server", lambda n: _stream(b"", n))


@trial("imap.responses:MAX_RESPONSE_BYTES")
def a_response(_, n):
    def literal(size):
        size -= len(b"* 1 FETCH (BODY[] {%d}" % size)
        _stream(b"* 1 FETCH (BODY[] {%d}\r\n" % size, size)

    refuses_past(n, "server", literal)


@trial("imap.replies:MAX_UIDS")
def uids(_, n):
    refuses_past(n, "server", lambda n: expand(f"1:{n}"))


@trial("accounts.probe:_MAX_REPLY_LINES")
async def a_greeting(bench, n):
    """This server ends the probe by offering no STARTTLS, once its greeting has been read."""
    for count, outcome in [(n, "does not offer STARTTLS"), (n + 1, "did not answer as an SMTP")]:

        def greet(_, writer, count=count):
            writer.write(b"220-Hello\r\n" * (count - 1) + b"220 Ready\r\n250 Hi\r\n502 No\r\n")
            bench.callback(writer.close)

        server = await bench.enter_async_context(await asyncio.start_server(greet, LOOPBACK))
        port = server.sockets[0].getsockname()[1]
        with pytest.raises(ConnectionFailed, match=outcome):
            await probe(Endpoint(service="smtp", host=LOOPBACK, port=port, security="starttls"))


@trial("gateway.setup.discovery.lookups:MAX_DOCUMENT_BYTES")
async def an_autoconfig_document(bench, n):
    internet = bench.enter_context(Internet(bench.home / "internet.json"))
    os.environ["TEST_INTERNET"] = str(internet.file)
    os.environ["SSL_CERT_FILE"] = str(public_certificate().ca_file)
    fence.install(bench.enter_context(pytest.MonkeyPatch.context()))
    for size, expected in [(n, n), (n + 1, 0)]:
        internet.publish("autoconfig.example.com/a.xml", Reply("a" * size))
        assert len(await lookups.download("autoconfig.example.com", "/a.xml")) == expected


@trial("accounts.files:MAX_FILE_BYTES", cpu_seconds=60)
def a_configuration(bench, n):
    people = [f"person-{number:06}@example.org" for number in range(n // 30)]
    write_config(bench.home, {"work": bench.user})
    path = bench.home / "config.toml"
    text = f"{path.read_text()}trusted_recipients = {json.dumps(people)}"

    def load(size):
        path.write_text(text.ljust(size, "\n"))
        assert len(load_accounts()[0].trusted_recipients) == len(people)

    refuses_past(n, "too large", load)


@trial("gateway.setup.clients.install:MAX_FILE_BYTES", cpu_seconds=120, mebibytes=2048)
def a_clients_configuration(bench, n):
    """Claude Code's file grows by the history that it keeps of each project."""
    os.environ["CLAUDE_CONFIG_DIR"] = str(bench.home)
    client, entry = CLIENTS["claude-code"], json.dumps({"display": "word " * 200, "pasted": {}})

    def add(size):
        with client.file().open("w") as file:
            file.write('{"history": [')
            file.writelines(f"{entry},\n" for _ in range(n // (len(entry) + 2) - 1))
            file.write("{}]}".ljust(size - file.tell()))
        assert client.file().parent == bench.home and client.file().stat().st_size == size
        assert install(client, [Launch("mail", ("mailgw", "serve"))])[0].outcome == "added"

    refuses_past(n, "is over", add)
