"""Shorthand for the tests of poll_mailbox and wait_for_message."""

import asyncio

import pytest

from mailgw.mailstore import lookout


def subjects(result):
    return [one["subject"] for one in result.get("messages", [])]


async def poll(assistant, **arguments):
    return subjects(await assistant.call("poll_mailbox", **arguments))


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


async def start_waiting(assistant, **arguments):
    """Returns the call once it has looked, found nothing and gone to sleep."""
    asleep = 0
    original = lookout.Lookout.until_changed

    async def counted(*given):
        nonlocal asleep
        asleep += 1
        await original(*given)

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(lookout.Lookout, "until_changed", counted)
        arguments = {"timeout": 60} | arguments
        call = asyncio.create_task(assistant.call("wait_for_message", **arguments))
        await until(lambda: asleep or call.done())
    assert not call.done(), call.result()
    return call


async def woken(call):
    """Fails unless news from the server ends the wait, before the search is repeated anyway."""
    return await asyncio.wait_for(call, 8)
