"""An account's few connections, each leased to one caller at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from mailgw.accounts.account import Account
from mailgw.imap.connection import Connection
from mailgw.imap.login import connect

# Gmail allows 15 connections, and every open chat starts its own gateway.
MAX_CONNECTIONS = 3
# Below the five minutes after which many NAT routers silently forget a connection.
IDLE_SECONDS = 240.0


class Pool:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._leased = 0
        self._idle: dict[Connection, asyncio.TimerHandle] = {}

    @contextlib.asynccontextmanager
    async def lease(self, *, writing: bool = False) -> AsyncIterator[Connection]:
        async with self._slots:
            self._leased += 1
            try:
                connection = self._take_idle(writing) or await connect(self._account)
                try:
                    yield connection
                finally:
                    self._give_back(connection)
            finally:
                self._leased -= 1

    async def close(self) -> None:
        """Closes the idle connections. The pool stays usable."""
        for connection in list(self._idle):
            self._forget(connection)
            await connection.close()

    def _take_idle(self, writing: bool) -> Connection | None:
        for connection in [idle for idle in self._idle if not idle.is_open]:
            self._forget(connection)
        # A mailbox that stays open for writing saves the next change a round trip, so readers
        # leave that connection alone while they have a choice.
        suited = [idle for idle in self._idle if _is_writing(idle) == writing]
        if not suited and (writing or self._leased + len(self._idle) > MAX_CONNECTIONS):
            suited = list(self._idle)
        if not suited:
            return None
        self._forget(suited[-1])
        return suited[-1]

    def _give_back(self, connection: Connection) -> None:
        if connection.is_open:
            connection.reused = True
            loop = asyncio.get_running_loop()
            self._idle[connection] = loop.call_later(IDLE_SECONDS, self._expire, connection)

    def _expire(self, connection: Connection) -> None:
        self._forget(connection)
        connection.abort()

    def _forget(self, connection: Connection) -> None:
        self._idle.pop(connection).cancel()


def _is_writing(connection: Connection) -> bool:
    return connection.selected is not None and connection.selected.writable
