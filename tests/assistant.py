"""An MCP client that stands where an assistant would, and ways to start mailgw for it."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from mailgw.accounts.config import load_accounts
from mailgw.gateway import sync
from mailgw.gateway.gateway import Gateway
from mailgw.server.app import MailServer

MAILGW = [sys.executable, "-m", "mailgw"]


class Assistant:
    def __init__(self, client, gateway=None):
        self.client = client
        self.gateway = gateway
        self.last_result = None

    @property
    def last_text(self):
        return self.last_result.content[0].text

    async def call(self, tool, /, **arguments):
        self.last_result = await self.client.call_tool(tool, arguments)
        assert not self.last_result.is_error, self.last_text
        assert len(self.last_text) <= 20_000
        return json.loads(self.last_text)

    async def error(self, tool, /, **arguments):
        self.last_result = await self.client.call_tool(tool, arguments)
        assert self.last_result.is_error, self.last_text
        assert "unexpectedly" not in self.last_text
        return self.last_text

    async def search(self, query="", **arguments):
        return (await self.call("search_messages", query=query, **arguments)).get("messages", [])

    async def subjects(self, query="", **arguments):
        """Of the matching messages, newest first."""
        return [one.get("subject", "") for one in await self.search(query, **arguments)]

    async def every_page(self, tool, /, **arguments):
        messages, cursor = [], ""
        while cursor is not None:
            page = await self.call(tool, cursor=cursor, **arguments)
            messages += page.get("messages", [])
            cursor = page.get("next_cursor")
        return messages

    async def ref(self, subject, mailbox="inbox"):
        listed = await self.call("list_messages", mailbox=mailbox, limit=100)
        (ref,) = (one["ref"] for one in listed["messages"] if one.get("subject") == subject)
        return ref

    async def complete_index(self):
        return await sync.sync(self.gateway, self.gateway.one(""))

    async def tool_names(self):
        return [tool.name for tool in (await self.client.list_tools()).tools]


def variables(user, settings):
    """`exclude="Private"` becomes MAILGW_EXCLUDE."""
    named = {f"MAILGW_{name.upper()}": str(value) for name, value in settings.items()}
    return (user.env() if user else {}) | named


@pytest.fixture
def index_mode():
    return "off"


@pytest.fixture
async def connect(monkeypatch, index_mode):
    """`await connect(user, access="read")` starts mailgw; `stdio=True` in a process of its own.

    Without a user, the accounts are those of the config file. `client` holds options for the SDK's
    `Client`, such as `mode` and `elicitation_callback`.
    """
    async with contextlib.AsyncExitStack() as stack:

        async def start(user=None, *, stdio=False, client=None, in_background=False, **settings):
            environment = variables(
                user, {"index": "off" if index_mode == "off" else "on"} | settings
            )
            gateway = None
            if stdio:
                target = StdioServerParameters(
                    command=MAILGW[0], args=[*MAILGW[1:], "serve"], env=os.environ | environment
                )
            else:
                with monkeypatch.context() as patched:
                    for name, value in environment.items():
                        patched.setenv(name, value)
                    opened = Gateway.open(load_accounts(), in_background=in_background)
                    gateway = await stack.enter_async_context(opened)
                target = MailServer(gateway)
            return Assistant(
                await stack.enter_async_context(Client(target, **client or {})), gateway
            )

        yield start


@pytest.fixture
async def assistant(connect, user):
    return await connect(user)


def run_mailgw(*arguments, user=None, stdin="", **settings):
    """The real command, in a process of its own."""
    done = subprocess.run(
        [*MAILGW, *arguments],
        env=os.environ | variables(user, settings),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done
