"""Calls mailgw's tools without a protocol in between, here or in a process that can be killed."""

import json
import multiprocessing
import os
from asyncio import run
from unittest import mock

from mailgw.accounts.config import load_accounts
from mailgw.gateway import sync
from mailgw.gateway.gateway import Gateway
from mailgw.gateway.sending import sent_copy
from mailgw.model.errors import MailgwError
from mailgw.model.results import to_json
from mailgw.server.tools import tool_named

# Forked from a process that has done the imports, a victim starts in milliseconds.
_PROCESSES = multiprocessing.get_context("forkserver")
_PRELOADED = (
    "organizing.undo",
    "organizing.mailboxes",
    "organizing.organize",
    "sending.send",
    "recovery",
)
_PROCESSES.set_forkserver_preload([__name__, *(f"mailgw.gateway.{name}" for name in _PRELOADED)])


def start_mailgw() -> Gateway:
    return Gateway.open(load_accounts(), in_background=False)


async def call(gateway: Gateway, tool: str, arguments: dict) -> dict:
    """The result, or {"error": text}. Any exception that mailgw did not foresee passes through."""
    try:
        if tool == "sync":
            return json.loads(to_json(await sync.sync(gateway, gateway.one(""))))
        return json.loads(to_json((await tool_named(gateway, tool).call(gateway, arguments)).data))
    except MailgwError as error:
        return {"error": str(error)}


def start_victim(tool: str, arguments: dict) -> multiprocessing.Process:
    process = _PROCESSES.Process(target=_victim, args=(dict(os.environ), tool, arguments))
    process.start()
    return process


def _victim(environment: dict, tool: str, arguments: dict) -> None:
    async def main():
        async with start_mailgw() as gateway:
            await call(gateway, tool, arguments)

    with (
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(sent_copy, "PAUSES", (0,)),
    ):
        run(main())
