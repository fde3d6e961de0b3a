"""`mailgw serve --http` in a process of its own, and clients for it."""

import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import httpx2
import tomlkit
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.assistant import MAILGW, Assistant
from tests.rig.process import wait_until

ERAS = ("legacy", "2026-07-28")
ACCEPT = {"Accept": "application/json, text/event-stream"}
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def write_config(home, users, **settings):
    """One account for each name in `users`, all with the same `settings`."""
    accounts = {}
    for name, user in users.items():
        table = {key.removeprefix("MAILGW_").lower(): value for key, value in user.env().items()}
        password_file = Path(home, f"{name}.password")
        password_file.write_text(table.pop("password"))
        password_file.chmod(0o600)
        accounts[name] = table | {"password_file": str(password_file)} | settings
    Path(home, "config.toml").write_text(tomlkit.dumps({"version": 1, "accounts": accounts}))


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


@contextlib.asynccontextmanager
async def assistant_at(url, token, mode="auto", verify=False, **options):
    """`verify` is for an https URL. Without it, no client spends time loading a trust store."""
    async with httpx2.AsyncClient(
        headers=bearer(token), timeout=120, trust_env=False, verify=verify
    ) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(transport, mode=mode, **options) as client:
            yield Assistant(client)


class HttpServer:
    """Start it with `with`. `variables` are added to the environment."""

    def __init__(self, *arguments, **variables):
        self._command = [*MAILGW, "serve", "--http", "--port", "0", *arguments]
        self._environment = os.environ | variables

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdout=log, stderr=log
            )
        unlimited = httpx2.Limits(max_connections=None)
        self.http = httpx2.Client(trust_env=False, timeout=60, verify=False, limits=unlimited)
        try:
            wait_until(lambda: "/mcp\n" in self.log or self.process.poll() is not None, "mailgw")
            assert self.process.poll() is None, self.log
        except BaseException:
            self.__exit__()
            raise
        self.url, self.port = re.search(r"at (http://.*:(\d+)/mcp)", self.log).groups()
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self._folder.cleanup()

    @property
    def log(self):
        return self._log.read_text()

    def assistant(self, token, mode="auto", **options):
        return assistant_at(self.url, token, mode, **options)

    def post(self, token, message=INITIALIZE, session=None, **headers):
        headers |= {"Mcp-Session-Id": session} if session else {}
        return self.http.post(self.url, json=message, headers=ACCEPT | bearer(token) | headers)

    def open_session(self, token):
        return self.post(token).raise_for_status().headers["Mcp-Session-Id"]

    def event_stream(self, token, session):
        headers = ACCEPT | bearer(token) | {"Mcp-Session-Id": session}
        return self.http.stream("GET", self.url, headers=headers)
