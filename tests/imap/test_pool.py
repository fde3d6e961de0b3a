"""An account's connections stay few, whatever happens to the calls that ask for them."""

import asyncio
import gc
import os
import random

import psutil
import pytest

from mailgw.accounts.config import load_accounts
from mailgw.imap.commands import Command
from mailgw.imap.pool import Pool


@pytest.fixture
def no_garbage_collection():
    """The collector would close a forgotten socket, but only some time later."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.servers("dovecot", "dovecot-starttls")
async def test_a_call_cancelled_while_it_connects_leaves_no_socket(
    user, monkeypatch, no_garbage_collection
):
    monkeypatch.setattr(os, "environ", os.environ | user.env())
    pool, chance = Pool(load_accounts()[0]), random.Random(0)

    async def call():
        async with pool.lease() as connection:
            await connection.run(Command("NOOP"))

    for _ in range(60):
        task = asyncio.create_task(call())
        await asyncio.sleep(chance.choice([0, 0, chance.uniform(0, 0.01)]))
        for _ in range(chance.randrange(12)):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        await pool.close()
    await asyncio.sleep(0.05)
    sockets = psutil.Process().net_connections()
    assert [one for one in sockets if one.raddr and one.raddr.port == user.imap_port] == []
