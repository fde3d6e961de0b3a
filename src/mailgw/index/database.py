"""Opens the index, runs work on it off the event loop, and starts afresh when it is damaged."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Collection
from importlib.resources import files
from pathlib import Path
from sqlite3 import Connection
from typing import Concatenate, ParamSpec, TypeVar

import filelock
import sqlcipher3

from mailgw.accounts.paths import make_private_dir
from mailgw.index import messages
from mailgw.model.errors import MailgwError

P = ParamSpec("P")
T = TypeVar("T")

# An index of any other format is rebuilt. Raise it when the schema or the stored text changes.
FORMAT = 2

_CACHE_KIB = 48 * 1024
# Shared by all indexes of a process, however many accounts it serves.
_ALL_CACHES_BYTES = 64 * 2**20
_BUSY_SECONDS = 5


class IndexUnavailable(MailgwError):
    """The server answers instead."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        # Worth another try at once, as when a damaged index has been erased.
        self.passing = passing


class Index:
    def __init__(self, path: Path, key: bytes) -> None:
        self._path = path
        self._key = key
        self._turn = threading.Lock()
        self._db: Connection | None = None
        self._closed = False
        self._hidden: Collection[int] = frozenset()
        self._concealed: tuple[object, int] | None = None

    def hide(self, contents: Collection[int]) -> None:
        """From now on this mail is neither stored nor found, whatever the file holds."""
        self._hidden = contents

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.read_hiding(self._hidden, lambda db: work(db, *args, **kwargs))

    async def read_hiding(self, hidden: Collection[int], work: Callable[[Connection], T]) -> T:
        """For answers: another caller may meanwhile have passed an older set to `hide`."""
        return await asyncio.to_thread(self._run, "BEGIN", hidden, work)

    async def write(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.to_thread(
            self._run, "BEGIN IMMEDIATE", self._hidden, lambda db: work(db, *args, **kwargs)
        )

    async def close(self) -> None:
        def close() -> None:
            with self._turn:
                self._closed = True
                self._disconnect()

        await asyncio.to_thread(close)

    def _run(self, begin: str, hidden: Collection[int], work: Callable[[Connection], T]) -> T:
        with self._turn:
            if self._closed:
                raise IndexUnavailable("The index is closed.")
            try:
                db = self._db = self._db or self._open()
                with db:
                    concealed = self._begin(db, begin, hidden)
                    result = work(db)
                self._concealed = concealed  # Only now: a rollback undoes the concealing too.
                return result
            except (sqlcipher3.ProgrammingError, sqlcipher3.IntegrityError):
                raise
            except (sqlcipher3.DatabaseError, MemoryError, OSError) as error:
                self._disconnect()
                if _is_damage(error):
                    self._erase()
                raise IndexUnavailable(
                    f"The index in {self._path.parent} cannot be used ({error}). Check that the "
                    "disk has room. Searches go to the server meanwhile.",
                    passing=_is_damage(error),
                ) from error

    def _begin(self, db: Connection, begin: str, hidden: Collection[int]) -> tuple[object, int]:
        """Another process, with other exclusions, may have stored what this one must hide."""
        db.execute(begin)
        version = db.execute("PRAGMA data_version").fetchone()[0] if hidden else 0
        if (hidden, version) != self._concealed:
            db.execute("COMMIT")
            db.execute("BEGIN IMMEDIATE" if hidden else begin)
            messages.conceal(db, hidden)
        return hidden, version

    def _open(self) -> Connection:
        make_private_dir(self._path.parent)
        with filelock.FileLock(self._path.with_suffix(".setup"), mode=0o600):
            try:
                return self._connect()
            except (sqlcipher3.DatabaseError, MemoryError) as error:
                if not _is_damage(error):  # A wrong key looks like damage.
                    raise
            self._erase()
            return self._connect()

    def _connect(self) -> Connection:
        self._path.touch(0o600)
        db: Connection = sqlcipher3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            db.executescript(f"""
                PRAGMA cipher_log_level = NONE;
                PRAGMA key = "x'{self._key.hex()}'";
                PRAGMA cipher_hmac_algorithm = HMAC_SHA256;  -- Most processors have it built in.
                PRAGMA cipher_page_size = 16384;  -- Most messages then need no overflow page.
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                PRAGMA temp_store = MEMORY;  -- Temporary files would not be encrypted.
                PRAGMA cache_size = -{_CACHE_KIB};
                PRAGMA soft_heap_limit = {_ALL_CACHES_BYTES};
                PRAGMA wal_autocheckpoint = 4000;
                PRAGMA journal_size_limit = {16 * 2**20};
                CREATE TEMP TABLE hidden (content INTEGER PRIMARY KEY);
            """)
            (found,) = db.execute("PRAGMA user_version").fetchone()
            if found == 0:
                schema = files(__package__).joinpath("schema.sql").read_text()
                db.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT}; COMMIT;")
            elif found != FORMAT:
                raise sqlcipher3.DatabaseError("it has another format")
        except BaseException:
            db.close()
            raise
        return db

    def _disconnect(self) -> None:
        db, self._db, self._concealed = self._db, None, None
        if db:
            db.close()

    def _erase(self) -> None:
        for ending in ("", "-wal", "-shm"):
            with contextlib.suppress(OSError):
                Path(f"{self._path}{ending}").unlink()


def _is_damage(error: BaseException) -> bool:
    """SQLCipher reports a page that fails its checksum in any of these ways."""
    signs = ("not a database", "malformed", "corrupt", "logic error", "vtable", "another format")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
