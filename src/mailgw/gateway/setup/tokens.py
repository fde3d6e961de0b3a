"""Bearer tokens: making them, ending them, and what each may reach."""

import contextlib
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from mailgw.accounts.account import Access, Account
from mailgw.accounts.config import account_loaders, is_account_name, load_accounts
from mailgw.gateway.gateway import Gateway
from mailgw.model.errors import ConfigError, InvalidInput, NotFound, Refused
from mailgw.state.tokens import Level, Token, TokenStore, hashed

# Lets a person, or a scanner for leaked secrets, tell what it is.
_PREFIX = "mailgw_"


@dataclass(frozen=True)
class TokenState:
    name: str
    accounts: Sequence[str]
    access: str
    created: str
    # Accounts that are gone, or whose name now means another mailbox.
    lapsed: Sequence[str]


def create_token(name: str, account_names: Sequence[str], access: Level) -> tuple[str, TokenState]:
    """Returns the secret, which cannot be had again."""
    if not is_account_name(name) or name.startswith(_PREFIX):
        raise InvalidInput(
            "A token's name is up to 64 letters, digits and . _ - @ +, and does not start with "
            f"{_PREFIX}. Name it after its user, such as `laptop`."
        )
    accounts = load_accounts(account_names)
    if not accounts:
        raise NotFound("No account is set up. Run `mailgw add-account ADDRESS` first.")
    if len(accounts) > 1 and not account_names:
        names = ", ".join(account.name for account in accounts[:50])
        raise InvalidInput(f"Name the token's accounts with --account. Choose from: {names}.")
    _require_own_files(accounts, _configured())
    secret = _PREFIX + secrets.token_urlsafe(32)
    token = Token(
        name=name,
        sha256=hashed(secret),
        accounts={account.name: account.key for account in accounts},
        access=access,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    with TokenStore().editing() as tokens:
        if any(one.name.casefold() == name.casefold() for one in tokens):
            raise InvalidInput(f"A token is named {name} already. Revoke it, or use another name.")
        tokens.append(token)
    return secret, _state(token, accounts)


def list_tokens() -> list[TokenState]:
    accounts = _configured()
    return [_state(token, accounts) for token in TokenStore().read().values()]


def revoke_token(name_or_secret: str) -> str:
    """Returns its name. The secret will do too, since whoever finds a leaked one has only that."""
    wanted = name_or_secret.strip()
    with TokenStore().editing() as tokens:
        for token in tokens:
            if token.name.casefold() == wanted.casefold() or token.sha256 == hashed(wanted):
                tokens.remove(token)
                return token.name
        raise NotFound("There is no such token. `mailgw token list` shows their names.")


def view_for(token: Token, gateway: Gateway) -> Gateway:
    served = [one.account for one in gateway.accounts]
    granted = _granted(token, served)
    if not granted:
        raise Refused(
            "None of this token's accounts is served here. Its owner can compare `mailgw token "
            "list` with the server's --account, and restart the server after adding an account."
        )
    _require_own_files(granted, served)
    return gateway.narrowed({account.name for account in granted}, Access[token.access.upper()])


def _granted(token: Token, accounts: Sequence[Account]) -> list[Account]:
    return [account for account in accounts if token.accounts.get(account.name) == account.key]


def _state(token: Token, accounts: Sequence[Account]) -> TokenState:
    granted = {account.name for account in _granted(token, accounts)}
    lapsed = [name for name in token.accounts if name not in granted]
    return TokenState(token.name, list(token.accounts), token.access, token.created, lapsed)


def _configured() -> list[Account]:
    """One account's broken settings must not keep the owner from the tokens of the others."""
    accounts = []
    with contextlib.suppress(ConfigError):
        for load in account_loaders().values():
            with contextlib.suppress(ConfigError):
                accounts.append(load())
    return accounts


def _require_own_files(granted: Sequence[Account], everyone: Sequence[Account]) -> None:
    """What lies in a folder that an account attaches from can be read back out of a draft."""
    readers = {
        Path(os.path.realpath(folder)): account
        for account in granted
        for folder in (account.chosen_attachments_dir, *account.attach_from)
        if folder
    }
    keys = {account.key for account in granted}
    for other in (account for account in everyone if readers and account.key not in keys):
        for private in filter(None, (other.attachments_dir, other.password.file)):
            path = Path(os.path.realpath(private))
            for folder in readers.keys() & {path, *path.parents}:
                raise Refused(
                    f"Account {readers[folder].name} attaches files from {folder}, which also "
                    "holds the saved files or the password of an account outside this token. "
                    "Give each account an `attachments_dir` and `attach_from` of its own."
                )
