"""Adding, changing and removing accounts. Only the owner's commands reach these, never a tool."""

import asyncio
import ssl
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mailgw.accounts import secrets, vault
from mailgw.accounts.account import Account, PasswordSource, Trust
from mailgw.accounts.config import account_from, find_name, read_variables, stored_tables
from mailgw.accounts.editing import config_lock, delete_table, save_table
from mailgw.accounts.inspection import Inspection, certificates_to_pin, inspect
from mailgw.accounts.oauth import tokens
from mailgw.accounts.oauth.client import Grant
from mailgw.accounts.paths import config_dir, config_file, index_file, write_private
from mailgw.gateway.setup.trial import trial_login
from mailgw.model.errors import ConfigError, InvalidInput
from mailgw.smtp import connection as smtp


async def verify_login(account: Account, pins: Sequence[bytes], secret: str | None) -> None:
    """Log in to IMAP and SMTP with a pin and a password or token that are not stored yet."""
    if secret is not None:
        account = replace(account, password=PasswordSource(secret))
    # Fetched once, since a password manager may ask for confirmation each time.
    account = replace(account, password=PasswordSource(await secrets.password(account)))
    with tempfile.TemporaryDirectory() as folder:
        if pins:
            pin_file = Path(folder, "pin.pem")
            write_private(pin_file, _as_pem(pins))
            account = replace(account, trust=Trust(pinned_cert=pin_file))
        async with trial_login(account) as trial:
            trial.directory(roles=account.roles)
            if problems := trial.unmatched_exclusions():
                raise InvalidInput(
                    f"--exclude: {' '.join(problems)} Nothing was saved. Give the name as the "
                    "server has it."
                )
        if account.smtp:
            (await smtp.connect(account)).close()


def save_account(
    name: str,
    table: Mapping[str, Any],
    *,
    previous: Mapping[str, Any] | None,
    pins: Sequence[bytes] = (),
    keyring_secret: str | Grant | None = None,
) -> None:
    """`previous` is what the file held under this name when the change began."""
    account, table = account_from(name, table, {}), dict(table)
    with _changing_config():
        if stored_tables().get(name) != previous:
            raise ConfigError(f"Account {name} was changed meanwhile. Run the command again.")
        if isinstance(keyring_secret, Grant):
            tokens.store(account, keyring_secret)
        elif keyring_secret is not None:
            vault.write(account, "password", keyring_secret)
        if pins:
            table.pop("ca_file", None)
            table["pinned_cert"] = f"pins/{name}-{account.key}.pem"
            write_private(config_dir() / table["pinned_cert"], _as_pem(pins))
        save_table(name, table)
        if previous:
            _erase_unused(name, previous)


def remove_account(name: str) -> list[str]:
    """Returns what could not be erased with it."""
    with _changing_config():
        tables = stored_tables()
        name = find_name(name, tables)
        delete_table(name)
        return _erase_unused(name, tables[name])


def repin(
    name: str | None, vouched: Sequence[str], ask: Callable[[Inspection], bool]
) -> list[Inspection]:
    """Pin what the account's servers present now. Returns that, or nothing if all was trusted."""
    tables = stored_tables()
    if overriding := read_variables().keys() & {"pinned_cert", "ca_file"}:
        raise ConfigError(
            f"MAILGW_{min(overriding).upper()} overrides any pin that this command stores. "
            "Put the new certificate in the file that it names, or unset it."
        )
    if not tables:
        raise ConfigError(
            f"{config_file()} has no account. `mailgw add-account` adds and pins one."
        )
    if name is None and len(tables) > 1:
        raise InvalidInput(f"Name the account to repin: one of {', '.join(tables)}.")
    name = find_name(name, tables) if name else next(iter(tables))
    account = account_from(name, tables[name], {})
    endpoints = filter(None, (account.imap, account.smtp))
    seen = [asyncio.run(inspect(one, account.trust, find_mode=False)) for one in endpoints]
    pins = certificates_to_pin(seen, vouched, ask)
    if not pins:
        return []
    save_account(name, tables[name], previous=tables[name], pins=pins)
    return seen


def _as_pem(certificates: Sequence[bytes]) -> str:
    return "".join(map(ssl.DER_cert_to_PEM_cert, certificates))


@contextmanager
def _changing_config() -> Iterator[None]:
    try:
        with config_lock():
            yield
    except OSError as error:
        raise ConfigError(
            f"Cannot write in {config_dir()}: {error.strerror}. Check the folder's permissions "
            "and free space, or choose another with MAILGW_HOME."
        ) from None


def _erase_unused(name: str, table: Mapping[str, Any]) -> list[str]:
    """Erase a former account's pin, secrets and index, unless a remaining one shares them."""
    try:
        former = account_from(name, table, {})
        remaining = [account_from(other, keys, {}) for other, keys in stored_tables().items()]
    except ConfigError:
        return ["Any pin, keyring entry or index was kept, since an account has a wrong setting."]
    pin = former.trust.pinned_cert
    ours = pin and pin.parent == config_dir() / "pins"
    if pin and ours and all(other.trust.pinned_cert != pin for other in remaining):
        pin.unlink(missing_ok=True)
    sharing = [other for other in remaining if other.key == former.key]
    leftovers = [] if sharing else _erase_index(former)
    unused = _keyring_entries(former).difference(*map(_keyring_entries, sharing))
    try:
        for entry in unused:
            with vault.locked(former):
                vault.erase(former, entry)
    except ConfigError:
        leftovers.append(
            f"The keyring is missing or locked. Delete mailgw's entries for {former.key}."
        )
    return leftovers


def _keyring_entries(account: Account) -> set[vault.Entry]:
    if account.password.kind != "keyring":
        return set()
    return {"index", "oauth" if account.oauth else "password"}


def _erase_index(account: Account) -> list[str]:
    index, leftovers = index_file(account.key), []
    for path in index.parent.glob(f"{index.stem}*"):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            leftovers.append(f"Cannot erase {path}: {error.strerror}. Stop mailgw, and delete it.")
    return leftovers
