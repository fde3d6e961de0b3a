"""Turns downloaded mail into index rows, on the other cores when there is much of it."""

import asyncio
import gc
import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace

from mailgw.imap.replies import FetchItems
from mailgw.index.rows import MAX_INDEXED_PART_BYTES, Row, row_of
from mailgw.mailstore.download import NOT_GIVEN, assemble, header_in
from mailgw.mailstore.envelopes import envelope_of
from mailgw.message.headers import Headers
from mailgw.model.mail import Content
from mailgw.model.mailbox import Semantics

WORKERS = min(os.cpu_count() or 1, 3)
# Fewer messages take less time than starting a process does.
_WORTH_A_PROCESS = 200


def rows_of(semantics: Semantics, downloaded: Sequence[FetchItems]) -> list[Row]:
    return [_row(semantics, items) for items in downloaded]


def _row(semantics: Semantics, items: FetchItems) -> Row:
    try:
        mail = assemble(semantics, items)
        content = mail.content()
        sections = (one for one in items.values() if isinstance(one, bytes))
        if max(map(len, sections), default=0) >= MAX_INDEXED_PART_BYTES:
            content = replace(content, problem="Only the start of the text is indexed.")
        return row_of(mail.envelope, content, mail.raw, is_unfinished=mail.problem == NOT_GIVEN)
    except Exception:  # One message that defeats the parser must not stop the index for good.
        envelope = envelope_of(semantics, items, Headers.parse(header_in(items)), 0)
        return row_of(envelope, Content("", problem="mailgw could not read this message's text."))


class Workers:
    """The processes exist only while some account has a backlog."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    async def rows_of(self, semantics: Semantics, downloaded: Sequence[FetchItems]) -> list[Row]:
        if self._pool or len(downloaded) >= _WORTH_A_PROCESS:
            try:
                self._pool = self._pool or ProcessPoolExecutor(
                    WORKERS, multiprocessing.get_context("spawn"), _serve_parent_only
                )
                return await asyncio.wrap_future(self._pool.submit(rows_of, semantics, downloaded))
            except (BrokenExecutor, OSError):
                self.release()
        return await asyncio.to_thread(rows_of, semantics, downloaded)

    def release(self) -> None:
        """The workers end once they have finished what they were given."""
        if pool := self._pool:
            self._pool = None
            pool.shutdown(wait=False)


def _serve_parent_only() -> None:
    gc.set_threshold(10_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(5)  # Calls come first.

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            multiprocessing.connection.wait([parent.sentinel])
            os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
