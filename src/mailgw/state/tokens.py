"""The installation's bearer tokens. Only their hashes are kept."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Literal

import filelock
from pydantic import BaseModel, ConfigDict

from mailgw.accounts.paths import make_private_dir, state_dir, write_private
from mailgw.state.database import StateUnavailable

FORMAT_VERSION = 1

Level = Literal["read", "organize", "send"]


class Token(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    sha256: str
    # Each account's name, with the key of the mailbox that the name meant at the time.
    accounts: dict[str, str]
    access: Level
    created: str


class _File(BaseModel):
    version: int
    tokens: list[Token]


def hashed(secret: str) -> str:
    """A stored token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class TokenStore:
    def __init__(self) -> None:
        self._path = state_dir() / "tokens.json"
        self._data: bytes | None = None
        self._tokens: dict[str, Token] = {}

    def read(self) -> Mapping[str, Token]:
        """By hash, as the file is now: a time stamp is too coarse to show every revocation."""
        with self._explained():
            try:
                data = self._path.read_bytes()
            except FileNotFoundError:
                return {}
        if data != self._data:
            self._tokens = {token.sha256: token for token in self._parse(data)}
            self._data = data
        return self._tokens

    @contextlib.contextmanager
    def editing(self) -> Iterator[list[Token]]:
        """Stores the list as the block leaves it. One process edits at a time."""
        with self._explained():
            make_private_dir(self._path.parent)
            with filelock.FileLock(self._path.with_suffix(".lock"), mode=0o600):
                tokens = list(self.read().values())
                yield tokens
                stored = _File(version=FORMAT_VERSION, tokens=tokens)
                write_private(self._path, stored.model_dump_json(indent=1) + "\n")

    def _parse(self, data: bytes) -> list[Token]:
        try:
            stored = json.loads(data)
            if stored["version"] > FORMAT_VERSION:
                raise StateUnavailable(f"{self._path} is from a newer mailgw. Upgrade this one.")
            return _File.model_validate(stored).tokens
        except (ValueError, LookupError, TypeError, RecursionError):
            raise StateUnavailable(
                f"{self._path} is damaged, so no stored token works. Restore it, or delete it "
                "and create the tokens again."
            ) from None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StateUnavailable(
                f"mailgw cannot use {self._path} ({error.strerror}). Check that the disk has "
                "room and that the file is yours."
            ) from None
