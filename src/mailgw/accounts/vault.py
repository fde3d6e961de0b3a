"""An account's entries in the system's keyring. Every call blocks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from mailgw.accounts.account import Account
from mailgw.accounts.paths import make_private_dir, state_dir
from mailgw.model.errors import ConfigError

KEYRING_SERVICE = "mailgw"
# Longer than a token request, or a person's answer to the keyring's own prompt.
_LOCK_SECONDS = 90

Entry = Literal["password", "index", "oauth"]


def works() -> bool:
    import keyring
    from keyring.backends import null

    try:
        keyring.get_password(KEYRING_SERVICE, "probe")
    except Exception:
        return False
    return not isinstance(keyring.get_keyring(), null.Keyring)


def read(account: Account, entry: Entry) -> str | None:
    import keyring

    with _keyring_errors(account):
        return keyring.get_password(KEYRING_SERVICE, _name(account, entry))


def write(account: Account, entry: Entry, secret: str) -> None:
    import keyring

    with _keyring_errors(account):
        keyring.set_password(KEYRING_SERVICE, _name(account, entry), secret)


def erase(account: Account, entry: Entry) -> None:
    import keyring

    with _keyring_errors(account):
        if keyring.get_password(KEYRING_SERVICE, _name(account, entry)) is not None:
            keyring.delete_password(KEYRING_SERVICE, _name(account, entry))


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


def _name(account: Account, entry: Entry) -> str:
    return account.key if entry == "password" else f"{account.key}.{entry}"


@contextmanager
def _keyring_errors(account: Account) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Backends raise their own types, such as D-Bus errors.
        raise ConfigError(
            f"Account {account.name} keeps its password in the system's keyring, which is missing "
            f"or locked ({type(error).__name__}). Unlock it, or set MAILGW_PASSWORD_FILE, "
            "MAILGW_PASSWORD_COMMAND or MAILGW_PASSWORD."
        ) from None
