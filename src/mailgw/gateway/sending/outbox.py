"""An account's warm SMTP connection, and the work that must outlive a cancelled call."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine, Sequence
from functools import partial
from typing import Any, TypeVar

from mailgw.gateway.gateway import OpenAccount
from mailgw.mailstore.correspondents import written_to
from mailgw.message.compose.recipients import key
from mailgw.model.errors import MailgwError
from mailgw.smtp.submission import Submission
from mailgw.state import approvals, sends

T = TypeVar("T")

# Bridge reads every message in Sent to search it.
_LOOKUP_SECONDS = 15.0


class Outbox:
    def __init__(self, opened: OpenAccount) -> None:
        # Opened before this, they are closed after it, and so serve its last errands.
        self._store, self._state = opened.store, opened.state
        self.smtp = Submission(opened.account)
        self._errands: set[asyncio.Task[Any]] = set()
        self._looked_up: dict[str, tuple[float, bool | None]] = {}

    async def finish(self, errand: Coroutine[Any, Any, T]) -> T:
        """Runs to its end, even if the caller is cancelled or the server told to stop."""
        task = asyncio.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(self._done)
        return await asyncio.shield(task)

    async def written_before(self, addresses: Sequence[str]) -> dict[str, bool | None]:
        """Remembered while an answer is valid, so that a repeated call asks the same question."""
        now = time.monotonic()
        self._looked_up = {one: seen for one, seen in self._looked_up.items() if seen[0] > now}
        known = {one: seen[1] for one, seen in self._looked_up.items()}
        known |= {one: True for one in addresses if sends.has_written_to(self._state, key(one))}
        if unknown := [one for one in addresses if one not in known]:
            found = None
            with contextlib.suppress(MailgwError, TimeoutError):
                async with asyncio.timeout(_LOOKUP_SECONDS):
                    found = await self._store.run(partial(written_to, unknown))
            for one in unknown:
                known[one] = None if found is None else one in found
                self._looked_up[one] = now + approvals.ANSWER_SECONDS, known[one]
        return known

    async def close(self) -> None:
        await asyncio.gather(*self._errands, return_exceptions=True)
        await self.smtp.close()

    def _done(self, task: "asyncio.Task[Any]") -> None:
        self._errands.discard(task)
        if not task.cancelled():
            task.exception()  # Otherwise asyncio would log it, and it may quote the letter.
