"""An account's state file, shared by every mailgw process, and the lock around each change."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator, Iterator
from importlib.resources import files
from pathlib import Path

import filelock

from mailgw.accounts.paths import make_private_dir
from mailgw.model.errors import MailgwError

# Version N is reached by running migrations/N-*.sql. A released file is never edited.
SCHEMA_VERSION = 2

_LOCK_SECONDS = 300
_LOCK_POLL_SECONDS = 0.02


class StateUnavailable(MailgwError):
    pass


class State:
    """Holds refs, hashes, mailbox names and addresses: never a subject, a body or a secret."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._turn = asyncio.Lock()
        self._lock = filelock.AsyncFileLock(
            self._path.with_suffix(".lock"), mode=0o600, run_in_executor=False
        )
        with self._explained():
            make_private_dir(self._path.parent)
            self._path.touch(0o600)
            self._db = sqlite3.connect(self._path, timeout=10, isolation_level=None)
            self._db.row_factory = sqlite3.Row
            self._db.execute("PRAGMA foreign_keys = ON")
            # Setting the mode does not wait for other processes, so it is done under the lock.
            with filelock.FileLock(self._path.with_suffix(".setup"), mode=0o600):
                self._db.execute("PRAGMA journal_mode = WAL")
                self._migrate()

    @contextlib.contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """Never `await` inside one. What is not `durable` may be lost in a power cut."""
        with self._explained():
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    def rows(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self._explained():
            return self._db.execute(sql, parameters).fetchall()

    @contextlib.asynccontextmanager
    async def locked(self, wait: float = _LOCK_SECONDS) -> AsyncIterator[None]:
        """One change at a time, across processes. The system frees it when a process dies."""
        async with contextlib.AsyncExitStack() as held:
            try:
                async with asyncio.timeout(wait):
                    await held.enter_async_context(self._turn)
                    await self._lock.acquire(poll_interval=_LOCK_POLL_SECONDS)
                    held.push_async_callback(self._lock.release)
            except TimeoutError:
                raise StateUnavailable(
                    "Another change to this account is still running. Try again when it is done."
                ) from None
            yield

    async def close(self) -> None:
        self._db.close()

    def _migrate(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > SCHEMA_VERSION:
            raise StateUnavailable(f"{self._path} is from a newer mailgw. Upgrade this one.")
        scripts = sorted(files(__package__).joinpath("migrations").iterdir(), key=str)
        for step in range(version + 1, SCHEMA_VERSION + 1):
            sql = "".join(one.read_text() for one in scripts if one.name.startswith(f"{step}-"))
            self._db.executescript(f"BEGIN; {sql} PRAGMA user_version = {step}; COMMIT;")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            raise StateUnavailable(
                f"mailgw cannot use its state file {self._path} ({error}). Check that the disk "
                "has room and that the file is yours and undamaged."
            ) from error
