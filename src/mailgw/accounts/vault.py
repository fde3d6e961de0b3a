"""An account's entries in the system's keyring. Every call blocks."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal, TypeVar

from mailgw.accounts.account import Account
from mailgw.accounts.paths import make_private_dir, state_dir
from mailgw.model.errors import ConfigError

T = TypeVar("T")
Entry = Literal["password", "index", "oauth"]

KEYRING_SERVICE = "mailgw"
# Longer than a token request, or a person's answer to the keyring's own prompt.
_LOCK_SECONDS = 90
# Windows holds 2,560 bytes a credential (CRED_MAX_CREDENTIAL_BLOB_SIZE), and keyring stores UTF-16.
_PART_LENGTH = 1200
_SIDES = ("a", "b")
# Not the event loop's own few threads, which every account needs to resolve host names.
_THREADS = ThreadPoolExecutor(32, "keyring")


async def in_thread(work: Callable[[], T]) -> T:
    """Once begun, `work` finishes even if the caller is cancelled, so no renewed token is lost."""
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work)


def works() -> bool:
    import keyring
    from keyring.backends import null

    try:
        keyring.get_password(KEYRING_SERVICE, "probe")
    except Exception:
        return False
    return not isinstance(keyring.get_keyring(), null.Keyring)


def read(account: Account, entry: Entry) -> str | None:
    """For "oauth", here and below, the caller holds `locked`."""
    value = _get(account, entry)
    if entry != "oauth" or value is None:
        return value
    return "".join(_parts(account, value))


def write(account: Account, entry: Entry, secret: str) -> None:
    """Tokens are too long for one credential, so the entry names the side that holds their parts.

    The other side is filled before it is named: a crash leaves the old value or the new one.
    """
    if entry != "oauth":
        _set(account, entry, secret)
        return
    new, old = _SIDES[::-1] if _get(account, entry) == _SIDES[0] else _SIDES
    _erase_parts(account, new)
    for number, start in enumerate(range(0, len(secret), _PART_LENGTH)):
        _set(account, f"oauth.{new}{number}", secret[start : start + _PART_LENGTH])
    _set(account, entry, new)
    _erase_parts(account, old)


def erase(account: Account, entry: Entry) -> None:
    if _get(account, entry) is not None:
        _delete(account, entry)
    for side in _SIDES if entry == "oauth" else ():
        _erase_parts(account, side)


@contextmanager
def locked(account: Account) -> Iterator[None]:
    """A keyring has no transactions, so whoever reads in order to write holds this."""
    from filelock import FileLock, Timeout

    path = state_dir() / f"{account.key}.keyring.lock"
    try:
        make_private_dir(path.parent)
        held = FileLock(path, mode=0o600).acquire(_LOCK_SECONDS)
    except Timeout:
        raise ConfigError(
            f"Another mailgw process is still using the keyring for account {account.name}. "
            "Answer any prompt of the keyring, then try again."
        ) from None
    except OSError as error:
        raise ConfigError(
            f"Cannot write {path}: {error.strerror}. Check the folder's permissions."
        ) from None
    with held:
        yield


def _parts(account: Account, side: str) -> Iterator[str]:
    for number in itertools.count():
        if (part := _get(account, f"oauth.{side}{number}")) is None:
            return
        yield part


def _erase_parts(account: Account, side: str) -> None:
    # From the end, so that what an interruption leaves is still found.
    for number in reversed(range(len(list(_parts(account, side))))):
        _delete(account, f"oauth.{side}{number}")


def _place(account: Account, name: str) -> tuple[str, str]:
    """On Windows, a write moves the other entry of its service, which could race with another.

    So what a running server writes has a service of its own.
    """
    own = f"{KEYRING_SERVICE}.{account.key}.{name}"
    return KEYRING_SERVICE if name == "password" else own, account.key


def _get(account: Account, name: str) -> str | None:
    import keyring

    with _keyring_errors(account):
        return keyring.get_password(*_place(account, name))


def _set(account: Account, name: str, value: str) -> None:
    import keyring

    with _keyring_errors(account):
        keyring.set_password(*_place(account, name), value)


def _delete(account: Account, name: str) -> None:
    import keyring

    with _keyring_errors(account):
        keyring.delete_password(*_place(account, name))


@contextmanager
def _keyring_errors(account: Account) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Backends raise their own types, such as D-Bus errors.
        held = "password"
        otherwise = ", or set MAILGW_PASSWORD_FILE, MAILGW_PASSWORD_COMMAND or MAILGW_PASSWORD"
        if account.oauth:
            held, otherwise = "OAuth tokens", ", and run mailgw within your desktop session"
        raise ConfigError(
            f"Account {account.name} keeps its {held} in the system's keyring, which is missing "
            f"or locked ({type(error).__name__}). Unlock it{otherwise}."
        ) from None
