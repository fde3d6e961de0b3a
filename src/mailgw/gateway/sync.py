"""An account's index: opening it, and building it in the background or on request."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import filelock

from mailgw.accounts import paths, secrets
from mailgw.gateway.gateway import Gateway, OpenAccount, Shared
from mailgw.index import mailboxes, messages
from mailgw.index.database import Index, IndexUnavailable
from mailgw.index.messages import Waiting
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.indexing.filling import Batch, download_batch, in_batches
from mailgw.mailstore.indexing.freshness import Freshness
from mailgw.mailstore.indexing.workers import WORKERS, Workers
from mailgw.mailstore.session import MailboxesChanged, Session
from mailgw.model.errors import LimitExceeded, LoginFailed, MailgwError, ServerRefused

BATCH_MESSAGES = 1000
# The rest of a provider's daily download limit is left to the user's calls and mail apps.
SHARE_OF_DAILY_LIMIT = 0.4

_BATCHES_PER_WINDOW = 10
_ACCOUNTS_AT_ONCE = 2
# A keyring may be asking the user, and many accounts queue for scrypt. No call waits for that.
_KEY_SECONDS = 2.0
_PAUSE_BETWEEN_SYNCS = 2
_PAUSE_AFTER_FAILURE = 60
_LOCK_POLL_SECONDS = 0.5
_MAX_PASSES = 10

logger = logging.getLogger("mailgw")

Report = Callable[[int, int], Awaitable[None]]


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

    async def close(self) -> None:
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
        """Lists every mailbox, then indexes what waits. True if little or nothing did."""
        async with builders.turns:
            unopened = await self._opened.store.run(partial(_list_all, index))
        done, remaining = await index.read(messages.progress)
        total, self.has_backlog = done + remaining, remaining > BATCH_MESSAGES
        await report(done, remaining)
        # While one batch is downloaded, the workers parse those before it and one is stored.
        storing: deque[asyncio.Task[int]] = deque()
        try:
            async for waiting in self._batches(index):
                async with builders.turns:
                    batch = await self._opened.store.run(partial(_download, index, waiting))
                storing.append(
                    asyncio.create_task(_store(index, builders.workers, batch, len(waiting)))
                )
                worn = builders.workers.are_worn
                while storing and (worn or len(storing) > WORKERS or storing[0].done()):
                    done += await storing.popleft()
                    await report(done, max(total - done, 0))
                if worn:
                    builders.workers.release()
            await asyncio.gather(*storing)
        finally:
            for task in storing:
                task.cancel()
            await asyncio.gather(*storing, return_exceptions=True)
        while await index.write(messages.erase_strays, BATCH_MESSAGES):
            pass
        await report(*await index.read(messages.progress))
        if unopened:
            raise ServerRefused(
                f"The server would not open {', '.join(unopened[:5])}. The rest is indexed."
            )
        return remaining <= BATCH_MESSAGES

    async def _batches(self, index: Index) -> AsyncIterator[list[Waiting]]:
        limit = self._opened.account.profile.quirks.daily_download_mb
        allowance = limit * SHARE_OF_DAILY_LIMIT * 2**20 if limit else None
        last = None
        while window := await index.read(
            messages.waiting, _BATCHES_PER_WINDOW * BATCH_MESSAGES, last
        ):
            last = window[-1]
            for batch in in_batches(window, BATCH_MESSAGES):
                if allowance and await index.read(messages.downloaded_today) > allowance:
                    raise LimitExceeded(
                        "The index has used its share of the provider's daily download limit, and "
                        "goes on tomorrow. Older mail is searched on the server meanwhile."
                    )
                yield batch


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


async def _list_all(index: Index, session: Session) -> list[str]:
    """Returns the names of the mailboxes that would not open."""
    session.confirms_directory = True
    everything = session.directory.mailboxes
    freshness = Freshness(session, index, await index.read(mailboxes.listings))
    await freshness.check(everything, most_new=None)
    await index.write(mailboxes.keep_only, everything)
    return [one.name for one in freshness.refused]


async def _download(index: Index, waiting: list[Waiting], session: Session) -> Batch:
    return await download_batch(session, index, waiting)


async def _store(index: Index, workers: Workers, batch: Batch, count: int) -> int:
    await batch.store(
        index, await workers.rows_of(batch.semantics, list(batch.downloaded.values()))
    )
    return count


def _try(lock: filelock.BaseFileLock) -> bool:
    with contextlib.suppress(filelock.Timeout):
        return bool(lock.acquire(blocking=False))
    return False
