"""Watches an account for all who wait on it, over one connection at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

from mailgw.mailstore.arrivals import versions_of
from mailgw.mailstore.directory import Directory
from mailgw.mailstore.session import Session, Version
from mailgw.mailstore.store import MailStore
from mailgw.model.errors import MailgwError
from mailgw.model.mailbox import Mailbox

# IDLE covers one mailbox. This is how often the others are asked, or all without IDLE.
POLL_SECONDS = 3.0
IDLE_SECONDS = 60.0
# A server that reports news all the time is not asked more often than this.
_SHORTEST_ROUND = 0.2


@dataclass(frozen=True, eq=False)
class Seen:
    """The account as a waiter last saw it."""

    directory: Directory
    versions: Mapping[Mailbox, Version]


class Lookout:
    def __init__(self, store: MailStore) -> None:
        self._store = store
        self._sleepers: dict[asyncio.Event, Seen] = {}
        self._connection = asyncio.Lock()
        self._queued = 0
        self._interrupt = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waiters search inside this, so that together they never hold two connections."""
        self._queued += 1
        self._interrupt.set()
        try:
            async with self._connection:
                yield
        finally:
            self._queued -= 1

    async def until_changed(self, seen: Seen, seconds: float) -> None:
        """Returns early once the server differs from `seen`, or could not be asked."""
        alarm = asyncio.Event()
        self._sleepers[alarm] = seen
        self._interrupt.set()
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            await _wait(alarm, seconds)
        finally:
            self._sleepers.pop(alarm, None)
            self._interrupt.set()

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def _watch(self) -> None:
        clock = asyncio.get_running_loop().time
        while self._sleepers:
            start = clock()
            try:
                async with self._connection:
                    idled = await self._store.run(self._round)
            except MailgwError:
                # Each waiter then meets the failure itself, and decides whether to go on.
                await asyncio.sleep(POLL_SECONDS)
                self._wake(list(self._sleepers))
                continue
            if not idled:
                await _wait(self._interrupt, POLL_SECONDS)
            await asyncio.sleep(start + _SHORTEST_ROUND - clock())

    async def _round(self, session: Session) -> bool:
        """Wakes those who have news, and then idles if it can."""
        if not self._queued:
            self._interrupt.clear()
        sleepers = dict(self._sleepers)
        watched = {mailbox for seen in sleepers.values() for mailbox in seen.versions}
        can_idle = watched and session.offers("IDLE")
        likeliest = min(watched, key=lambda one: one.rank) if can_idle else None
        session.confirms_directory = True
        versions = await versions_of(session, watched, then_open=likeliest)
        self._wake(
            [
                alarm
                for alarm, seen in sleepers.items()
                if seen.directory.outline != session.directory.outline
                or any(versions.get(box) != version for box, version in seen.versions.items())
            ]
        )
        if not likeliest or likeliest not in versions or self._interrupt.is_set():
            return False
        opened = session.versions.get(likeliest)
        if opened and opened.messages != versions[likeliest].messages:
            return True  # IDLE would not report what came between STATUS and EXAMINE.
        seconds = IDLE_SECONDS if len(watched) == 1 else POLL_SECONDS
        return bool(opened) and await session.connection.idle(seconds, self._interrupt)

    def _wake(self, alarms: list[asyncio.Event]) -> None:
        for alarm in alarms:
            self._sleepers.pop(alarm, None)
            alarm.set()
            self._interrupt.set()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
