"""What is measured: a program that one MCP client drives, and mailgw in each of its set-ups."""

import asyncio
import contextlib
import json
import os
import secrets
import subprocess
import sys
from datetime import timedelta

from mcp import Client, StdioServerParameters
from mcp.client.stdio import get_default_environment, stdio_client

from mailgw.model.ref import Ref
from tests.assistant import MAILGW
from tests.bench.truth import PAGE
from tests.http_server import HttpServer


class NotOffered(Exception):
    """The contender has no tool for the task."""


class Failed(Exception):
    """The call ended in an error."""


class Contender:
    """Each task's method returns the answer in a common shape; a listing is (mailbox, UID)s."""

    RECIPIENT = "ada@example.org"

    key: str
    name: str
    command: list[str]
    is_peer = False
    server = "dovecot"
    # Keys of the only tasks that it takes part in.
    only: tuple[str, ...] = ()

    def __init__(self, site):
        self.site = site

    @classmethod
    def install(cls):
        pass

    def prepare(self):
        pass

    def environment(self):
        return {}

    @contextlib.asynccontextmanager
    async def running(self):
        program, *arguments = self.command
        parameters = StdioServerParameters(command=program, args=arguments, env=self.environment())
        with open(self.site.scratch("logs") / self.key, "a") as log:
            # The handshake that every contender speaks.
            async with Client(stdio_client(parameters, log), mode="legacy") as self.client:
                self.tools = await self.client.list_tools()
                yield

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        text = "\n".join(block.text for block in result.content)
        if result.is_error:
            raise Failed(text)
        return text

    async def thread(self, _handle):
        raise NotOffered("no such tool")

    async def count_by_sender(self):
        raise NotOffered("no such tool")


class EmptyServer(Contender):
    key, name, only = "empty", "Empty server", ("start",)
    _PROGRAM = "from mcp.server.mcpserver import MCPServer; MCPServer('empty').run()"
    command = [sys.executable, "-c", _PROGRAM]  # noqa: RUF012


class Mailgw(Contender):
    key = name = "mailgw"
    command = [*MAILGW, "serve"]  # noqa: RUF012
    index = "on"

    def environment(self):
        return settings(self.site.routed, self.site.scratch(f"index-{self.index}"), self.index)

    def prepare(self):
        if self.index == "on":
            with self.site.undelayed():
                subprocess.run([*MAILGW, "sync", "--json"], **self._process_options(), check=True)

    async def ask(self, tool, **arguments):
        answer = json.loads(await self.call(tool, **arguments))
        if problem := answer.get("incomplete") or answer.get("failed"):
            raise Failed(str(problem))
        return answer

    async def folders(self):
        listed = (await self.ask("list_mailboxes"))["mailboxes"]
        return {one["name"]: (one.get("messages"), one.get("unread")) for one in listed}

    async def newest(self):
        return _places(await self.ask("list_messages", limit=PAGE))

    async def from_sender(self, address):
        return await self.search(f"from:{address}", "INBOX")

    async def search(self, word, mailbox):
        return _places(await self.ask("search_messages", query=word, mailbox=mailbox, limit=PAGE))

    async def search_everywhere(self, word):
        return {None: await self.search(word, "")}

    async def locate(self, mail):
        first, last = (f"{mail.arrived + timedelta(days):%Y-%m-%d}" for days in (-1, 2))
        async for ref in self._refs(f"after:{first} before:{last}", mail.mailbox):
            if Ref.parse(ref).uid == mail.uid:
                return ref
        raise Failed(f"A search by date misses UID {mail.uid}")

    async def locate_in_inbox(self, mail):
        wanted = {one.uid for one in mail}
        refs = []
        async for ref in self._refs("", "INBOX"):
            if Ref.parse(ref).uid in wanted:
                refs.append(ref)
            if len(refs) == len(wanted):
                break
        return refs

    async def read(self, ref):
        return (await self.ask("get_message", ref=ref))["text"]

    async def thread(self, ref):
        messages = (await self.ask("get_thread", ref=ref))["messages"]
        return "\n".join(one["text"] for one in messages)

    async def count_by_sender(self):
        counts = await self.ask("count_messages", mailbox="inbox", group_by="sender")
        return counts["total"], {one["key"]: one["messages"] for one in counts["groups"]}

    async def flag(self, refs):
        await self.ask("flag_messages", refs=refs, flag="starred")

    async def move(self, refs, destination):
        await self.ask("move_messages", refs=refs, destination=destination)

    async def send(self, to, subject, text):
        await self.ask("send_message", to=[to], subject=subject, text=text)

    async def _refs(self, query, mailbox):
        page = {"next_cursor": ""}
        while "next_cursor" in page:
            arguments = {"query": query, "mailbox": mailbox, "cursor": page["next_cursor"]}
            page = await self.ask("search_messages", limit=100, **arguments)
            for one in page.get("messages", []):
                yield one["ref"]

    def _process_options(self):
        return {"env": get_default_environment() | self.environment(), "stdout": subprocess.PIPE}


class WithoutIndex(Mailgw):
    key, name, index = "no-index", "mailgw, index off", "off"


class OnGluon(Mailgw):
    key, name, server = "gluon", "mailgw on Gluon", "gluon"


class OnGluonWithoutIndex(OnGluon):
    key, name, index = "gluon-no-index", "mailgw on Gluon, index off", "off"


class OverHttp(Mailgw):
    key, name, only = "http", "mailgw over HTTP", ("newest", "body-all", "read")

    @contextlib.asynccontextmanager
    async def running(self):
        token = secrets.token_urlsafe(32)
        with HttpServer(**self.environment(), MAILGW_HTTP_TOKEN=token) as server:
            async with server.assistant(token, "legacy") as assistant:
                self.client = assistant.client
                await self.client.list_tools()
                yield


class CommandLine(Mailgw):
    """A new process and a new login for each call."""

    key, name, only = "cli", "mailgw call", OverHttp.only

    def running(self):
        return contextlib.nullcontext()

    async def call(self, tool, **arguments):
        process = await asyncio.create_subprocess_exec(
            *MAILGW, "call", tool, json.dumps(arguments), **self._process_options()
        )
        try:
            output, _ = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            raise Failed(f"exit status {process.returncode}")
        return output.decode()


class Scaled(Mailgw):
    key, name, server = "scaled", "mailgw, large mailbox", "scaled"
    only = ("body-all", "body-inbox", "newest", "sender")


def settings(user, home, index):
    return user.env() | {
        "MAILGW_HOME": os.fspath(home),
        "MAILGW_INDEX": index,
        "MAILGW_TRUSTED_RECIPIENTS": Contender.RECIPIENT,
        "MAILGW_SENDS_PER_HOUR": "1000",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
    }


def _places(page):
    messages = page.get("messages", [])
    return [(one.get("mailbox", "INBOX"), Ref.parse(one["ref"]).uid) for one in messages]
