"""An account's index: opening it, and building it in the background or on request."""

import asyncio
import contextlib
import contextvars
import logging
import time
from dataclasses import dataclass
from functools import partial
from typing import Literal

import filelock

from mailgw.accounts import paths, secrets
from mailgw.gateway.gateway import Gateway, OpenAccount, Shared
from mailgw.index import mailboxes, messages
from mailgw.index.database import Index, IndexUnavailable
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.indexing.building import Pass, Report
from mailgw.mailstore.indexing.workers import Workers
from mailgw.mailstore.session import MailboxesChanged, Session
from mailgw.model.errors import LimitExceeded, LoginFailed, MailgwError

_BACKLOG_MESSAGES = 1000
_ACCOUNTS_AT_ONCE = 2
# A keyring may be asking the user, and many accounts queue for scrypt. No call waits for that.
_KEY_SECONDS = 2.0
_PAUSE_BETWEEN_SYNCS = 2
_PAUSE_BEFORE_TIDYING = 15
_PAUSE_AFTER_FAILURE = 60
_LOCK_POLL_SECONDS = 0.5
_MAX_PASSES = 10

logger = logging.getLogger("mailgw")


@dataclass(frozen=True)
class IndexState:
    state: Literal["off", "building", "complete", "unavailable"]
    messages: int | None = None
    remaining: int | None = None
    problem: str = ""


class Builders:
    """What the syncs of all accounts in a process share."""

    def __init__(self, _: Shared) -> None:
        self.workers = Workers()
        self.turns = asyncio.Semaphore(_ACCOUNTS_AT_ONCE)
        self.running = 0

    async def close(self) -> None:
        self.workers.release()


class Indexer:
    def __init__(self, opened: OpenAccount) -> None:
        self._opened = opened
        self._path = paths.index_file(opened.account.key)
        self._index: Index | None = None
        self._opening: asyncio.Task[None] | None = None
        self._unusable_until = 0.0
        self._task: asyncio.Task[None] | None = None
        self._wanted = False
        self._tidying: asyncio.TimerHandle | None = None
        self.problem = ""
        # Whether so much waits that a call need not try to catch up by itself.
        self.has_backlog = False

    async def index(self, _logged_in: Session, patience: float | None = _KEY_SECONDS) -> Index:
        """Only after a login: a mistyped password would give a wrong key, and that erases it."""
        if time.monotonic() < self._unusable_until:
            raise IndexUnavailable(self.problem)
        if self._index is None:
            opening = self._opening = self._opening or asyncio.create_task(self._open())
            if not (await asyncio.wait([opening], timeout=patience))[0]:
                raise IndexUnavailable("The index is waiting for its key.", passing=True)
            if self._index is None:
                self._opening = None
                raise IndexUnavailable(self.problem)
        return self._index

    async def _open(self) -> None:
        try:
            self._index = Index(self._path, await secrets.index_key(self._opened.account))
            self.wake()
        except MailgwError as error:
            self.problem = f"The index has no key: {error}"

    def note_failure(self, error: IndexUnavailable) -> None:
        self.has_backlog = False
        if not error.passing and time.monotonic() >= self._unusable_until:
            self.problem = str(error)
            self._unusable_until = time.monotonic() + _PAUSE_AFTER_FAILURE

    def wake(self) -> None:
        """Has the background sync look for work, in a process that lives long enough for it."""
        self._wanted = True
        idle = self._task is None or self._task.done()
        if self._opened.shared.in_background and self._index and idle:
            self._task = asyncio.create_task(self._in_background(), context=contextvars.Context())

    def tidy_later(self) -> None:
        """Erasing mail that has gone can wait, and would slow the calls that follow a move."""
        if self._tidying:
            return

        def tidy() -> None:
            self._tidying = None
            self.wake()

        self._tidying = asyncio.get_running_loop().call_later(_PAUSE_BEFORE_TIDYING, tidy)

    async def close(self) -> None:
        if self._tidying:
            self._tidying.cancel()
        for task in filter(None, (self._opening, self._task)):
            task.cancel()
            await asyncio.wait([task])
        if self._index:
            await self._index.close()

    async def sync(self, report: Report) -> None:
        """Returns when the index is complete. Only one process at a time does the work."""
        builders = self._opened.shared.keep(Builders)
        lock = filelock.FileLock(self._path.with_suffix(".lock"), mode=0o600)
        paths.make_private_dir(self._path.parent)
        index = await self._opened.store.run(partial(self.index, patience=None))
        while not _try(lock):
            await report(*await index.read(messages.progress))
            await asyncio.sleep(_LOCK_POLL_SECONDS)
        builders.running += 1
        try:
            for _ in range(_MAX_PASSES):
                try:
                    if await self._pass(index, builders, report):
                        break
                except MailboxesChanged:
                    continue
                except IndexUnavailable as error:
                    if not error.passing:
                        raise
            self.problem = ""
        finally:
            lock.release()
            self.has_backlog = False
            builders.running -= 1
            if not builders.running:
                builders.workers.release()

    async def _in_background(self) -> None:
        async def quietly(_done: int, _remaining: int) -> None:
            pass

        while self._wanted:
            self._wanted = False
            try:
                await self.sync(quietly)
                await asyncio.sleep(_PAUSE_BETWEEN_SYNCS)
            except (MailgwError, OSError) as error:
                self.problem = str(error)
                if isinstance(error, LoginFailed):  # Trying on would lock the account.
                    return
                await asyncio.sleep(_PAUSE_AFTER_FAILURE)
                self._wanted |= isinstance(error, LimitExceeded)
            except Exception as error:
                self.problem = f"The sync failed unexpectedly ({type(error).__name__})."
                logger.error(self.problem)
                await asyncio.sleep(_PAUSE_AFTER_FAILURE)

    async def _pass(self, index: Index, builders: Builders, report: Report) -> bool:
        """True if so little waited that no other pass need follow."""
        building = Pass(self._opened.store, index, builders.workers, builders.turns)
        await building.list_mail()
        done, remaining = await index.read(messages.progress)
        self.has_backlog = remaining > _BACKLOG_MESSAGES
        await report(done, remaining)
        await building.fill(report, done, remaining)
        return remaining <= _BACKLOG_MESSAGES


async def sync(gateway: Gateway, opened: OpenAccount) -> IndexState:
    if not opened.account.index:
        return IndexState("off")

    async def report(done: int, remaining: int) -> None:
        await gateway.progress(done, done + remaining, opened.account.name)

    await opened.keep(Indexer).sync(report)
    return await index_state(opened)


async def index_state(opened: OpenAccount) -> IndexState:
    """As far as is known here: new mail that no call has seen yet does not count."""
    if not opened.account.index:
        return IndexState("off")
    indexer = opened.keep(Indexer)

    async def operation(session: Session) -> IndexState:
        index = await indexer.index(session)
        index.hide((await hidden_mail(session)).contents)
        listings = await index.read(mailboxes.listings)
        _, remaining = await index.read(messages.progress)
        listed = all(
            one.wire_name in listings and listings[one.wire_name].uidnext
            for one in session.directory.mailboxes
        )
        state: Literal["complete", "building"] = (
            "complete" if listed and not remaining else "building"
        )
        return IndexState(
            state, await index.read(messages.count), remaining or None, indexer.problem
        )

    try:
        return await opened.store.run(operation)
    except IndexUnavailable as error:
        return IndexState("building" if error.passing else "unavailable", problem=str(error))


def _try(lock: filelock.BaseFileLock) -> bool:
    with contextlib.suppress(filelock.Timeout):
        return bool(lock.acquire(blocking=False))
    return False
