"""One account's mail: hands out sessions, and retries what is safe to retry."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from mailgw.accounts.account import Account
from mailgw.imap.pool import Pool
from mailgw.mailstore.directory import wire_name_of
from mailgw.mailstore.session import MailboxesChanged, Memory, Session
from mailgw.model.errors import ConnectionLost, NotFound

T = TypeVar("T")

_ATTEMPTS = 4
GRACE_SECONDS = 1.0


async def let_server_finish() -> None:
    """A command whose connection broke may still be running on the server."""
    await asyncio.sleep(GRACE_SECONDS)


class MailStore:
    def __init__(self, account: Account, on_first_use: Callable[[], Awaitable[None]]) -> None:
        self.account = account
        self._on_first_use: Callable[[], Awaitable[None]] | None = on_first_use
        self._pool = Pool(account)
        self._memory = Memory()

    async def run(
        self, operation: Callable[[Session], Awaitable[T]], *, writing: bool = False
    ) -> T:
        """Runs `operation`, and again if the connection broke or the mailboxes changed.

        An operation that writes must catch both itself once it has sent a change.
        """
        if prepare := self._on_first_use:
            self._on_first_use = None
            await prepare()
        reconnected = False
        for _ in range(_ATTEMPTS):
            try:
                return await self._attempt(operation, writing)
            except MailboxesChanged:
                continue
            except ConnectionLost:
                if reconnected:
                    raise
                reconnected = True
                await self._pool.close()  # After a restart or a sleep, the others are dead too.
        raise MailboxesChanged

    def wire_name(self, name: str) -> bytes:
        mailbox = self._memory.directory and self._memory.directory.named(name)
        return mailbox.wire_name if mailbox else wire_name_of(name)

    async def close(self) -> None:
        await self._pool.close()

    async def _attempt(self, operation: Callable[[Session], Awaitable[T]], writing: bool) -> T:
        async with self._pool.lease(writing=writing) as connection:
            session = Session(self.account, connection, self._memory)
            await session.start()
            try:
                return await operation(session)
            except NotFound:
                await session.confirm_directory()  # The mailbox may be newer than our list.
                raise
