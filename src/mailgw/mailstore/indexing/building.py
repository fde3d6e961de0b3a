"""One pass of a sync: lists every mailbox, then downloads, parses and stores, all at once."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from mailgw.index import gaps, mailboxes, messages
from mailgw.index.database import Index
from mailgw.index.messages import Findings, Waiting
from mailgw.mailstore.indexing.filling import Batch, download_batch, in_batches
from mailgw.mailstore.indexing.freshness import Freshness
from mailgw.mailstore.indexing.workers import WORKERS, Workers
from mailgw.mailstore.session import Session
from mailgw.mailstore.store import MailStore
from mailgw.model.errors import LimitExceeded, MailgwError, ServerRefused

# Raw mail is large, so it moves in small batches.
BATCH_MESSAGES = 400
# A commit rewrites many pages and adds a segment of words, so it waits for several batches.
_COMMIT_MESSAGES = 2400
_COMMIT_SECONDS = 3
# Each window opens every mailbox again, which is slow where they are large. So windows grow.
_FIRST_WINDOW, _LARGEST_WINDOW = 5000, 60_000
# The rest of a provider's daily download limit is left to the user's calls and mail apps.
SHARE_OF_DAILY_LIMIT = 0.4

Report = Callable[[int, int], Awaitable[None]]


class Pass:
    def __init__(
        self, store: MailStore, index: Index, workers: Workers, turns: asyncio.Semaphore
    ) -> None:
        self._store = store
        self._index = index
        self._workers = workers
        self._turns = turns
        self._unopened: list[str] = []
        self._downloaded_bytes = 0
        self._parsing: deque[asyncio.Task[Findings]] = deque()
        self._parsed = Findings()
        self._storing: asyncio.Task[None] | None = None
        self._stored_at = time.monotonic()

    async def list_mail(self) -> None:
        async def operation(session: Session) -> list[str]:
            session.confirms_directory = True
            everything = session.directory.mailboxes
            freshness = Freshness(session, self._index, await self._index.read(mailboxes.listings))
            await freshness.check(everything, most_new=None)
            await self._index.write(mailboxes.keep_only, everything)
            await self._index.write(gaps.reopen, only_due=False)
            return [one.name for one in freshness.refused]

        async with self._turns:
            self._unopened = await self._store.run(operation)

    async def fill(self, report: Report, done: int, remaining: int) -> None:
        try:
            async for waiting in self._batches():
                await self._take(waiting)
                done, remaining = done + len(waiting), max(remaining - len(waiting), 0)
                await report(done, remaining)
            await self._drain()
        except MailgwError:
            await self._drain()  # What has been downloaded need not be downloaded again.
            raise
        finally:
            tasks = [*self._parsing, *filter(None, [self._storing])]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        while await self._index.write(messages.erase_strays, BATCH_MESSAGES):
            pass
        await report(*await self._index.read(messages.progress))
        if self._unopened:
            raise ServerRefused(
                f"The server would not open {', '.join(self._unopened[:5])}. The rest is indexed."
            )

    async def _batches(self) -> AsyncIterator[list[Waiting]]:
        limit = self._store.account.profile.quirks.daily_download_mb
        allowance = limit * SHARE_OF_DAILY_LIMIT * 2**20 if limit else None
        size, last = _FIRST_WINDOW, None
        earlier = await self._index.read(messages.downloaded_today)
        while window := await self._index.read(messages.waiting, size, last):
            size, last = min(4 * size, _LARGEST_WINDOW), window[-1]
            for batch in in_batches(window, BATCH_MESSAGES):
                if allowance and earlier + self._downloaded_bytes > allowance:
                    raise LimitExceeded(
                        "The index has used its share of the provider's daily download limit, and "
                        "goes on tomorrow. Older mail is searched on the server meanwhile."
                    )
                yield batch

    async def _take(self, waiting: list[Waiting]) -> None:
        async with self._turns:
            batch = await self._store.run(partial(download_batch, self._index, waiting))
        self._downloaded_bytes += batch.size
        self._parsing.append(asyncio.create_task(self._parse(batch)))
        await self._collect(leaving=WORKERS + 1)
        is_due = time.monotonic() > self._stored_at + _COMMIT_SECONDS
        if is_due or len(self._parsed.keys) >= _COMMIT_MESSAGES:
            await self._start_storing()

    async def _parse(self, batch: Batch) -> Findings:
        return batch.findings(await self._workers.rows_of(batch.semantics, batch.mail))

    async def _collect(self, leaving: int) -> None:
        while self._parsing and (len(self._parsing) > leaving or self._parsing[0].done()):
            self._parsed += await self._parsing.popleft()

    async def _start_storing(self) -> None:
        await self._storing_ended()
        parsed, self._parsed, self._stored_at = self._parsed, Findings(), time.monotonic()
        self._storing = asyncio.create_task(self._index.write(messages.store, parsed))

    async def _storing_ended(self) -> None:
        if self._storing:
            await self._storing

    async def _drain(self) -> None:
        await self._collect(leaving=0)
        await self._start_storing()
        await self._storing_ended()
