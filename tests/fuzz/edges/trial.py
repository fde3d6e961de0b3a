"""The table of limits, and what a trial has to work with."""

import contextlib
import os
import re
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from mcp import Client

from mailgw.accounts.config import load_accounts
from mailgw.gateway.gateway import Gateway
from mailgw.model.errors import MailgwError
from mailgw.server.prompts import PromptingServer
from tests.assistant import Assistant, variables
from tests.rig.dovecot import Dovecot
from tests.rig.process import REPOSITORY

TABLE = (REPOSITORY / "docs" / "limits.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\|[^|]+\| ([\d,]+) ?([^|]*?) \|[^|]+\| `(\S+)` \|$", TABLE, re.MULTILINE)
_UNITS = {"KiB": 2**10, "MiB": 2**20, "%": 0.01}
LIMITS = {name: int(number.replace(",", "")) * _UNITS.get(unit, 1) for number, unit, name in ROWS}


class Trial(NamedTuple):
    limit: str
    # Takes a `Bench` and the limit, and asserts what happens at it and just past it.
    function: Callable
    cpu_seconds: int
    mebibytes: int


TRIALS: list[Trial] = []


def trial(limit: str, cpu_seconds: int = 30, mebibytes: int = 1024):
    def register(function):
        TRIALS.append(Trial(limit, function, cpu_seconds, mebibytes))
        return function

    return register


def refuses_past(limit: int, reason: str, read: Callable[[int], object]) -> None:
    read(limit)
    with pytest.raises(MailgwError, match=reason):
        read(limit + 1)


class Bench(contextlib.AsyncExitStack):
    """A Dovecot with one empty mailbox, started on first use, and mailgw in this process."""

    def __init__(self):
        super().__init__()
        self.home = Path(os.environ["MAILGW_HOME"])
        self._filed = 0
        self._long_ago = int(time.time()) - 30 * 86400

    @cached_property
    def server(self):
        return self.enter_context(Dovecot(extra_config="default_vsz_limit = 1G"))

    @cached_property
    def user(self):
        return self.server.new_user()

    async def connect(self, user=None, client=None, **settings) -> Assistant:
        with mock.patch.dict(os.environ, variables(user or self.user, {"index": "off"} | settings)):
            opened = Gateway.open(load_accounts(), in_background=False)
        gateway = await self.enter_async_context(opened)
        connected = await self.enter_async_context(Client(PromptingServer(gateway), **client or {}))
        return Assistant(connected, gateway)

    def file(self, raws, mailbox="INBOX") -> None:
        """Straight into the Maildir, which is far quicker than APPEND. The last is the newest."""
        folder = self.user.maildir(mailbox)
        for path in (self.user.maildir(), folder, folder / "cur", folder / "new", folder / "tmp"):
            path.mkdir(exist_ok=True)
            self.server.hand_over(path)
        for raw in raws:
            self._filed += 1
            stamp = self._long_ago + self._filed
            path = folder / "cur" / f"{stamp}.M{self._filed}.x,S={len(raw)},W={len(raw)}:2,"
            path.write_bytes(raw)
            self.server.hand_over(path)
            os.utime(path, (stamp, stamp))
        with self.user.imap() as client:
            client.select_folder(mailbox)

    async def newest(self, assistant, raw: bytes, mailbox="INBOX") -> str:
        """Files the message, and returns its ref."""
        self.file([raw], mailbox)
        listed = await assistant.call("list_messages", mailbox=mailbox, limit=1)
        return listed["messages"][0]["ref"]

    def profile(self, quirks: str) -> str:
        (self.home / "profiles").mkdir()
        (self.home / "profiles" / "tried.toml").write_text(f"[quirks]\n{quirks}\n")
        return "tried"


def note(number: int, *fields: str, text: str = "word") -> bytes:
    """A very small message."""
    head = ["From: a@example.org", f"Subject: n{number}", f"Message-ID: <{number}@x>", *fields]
    return "\r\n".join([*head, "", text, ""]).encode()


def notes(count: int, *fields: str, start: int = 0):
    return (note(number, *fields) for number in range(start, start + count))


def lines(size: int, end: str = "") -> str:
    """Exactly `size` characters, in lines that every server takes."""
    line = "word " * 15 + "\r\n"
    whole, rest = divmod(size - len(end), len(line))
    return line * whole + " " * rest + end
