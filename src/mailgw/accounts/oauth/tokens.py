"""The access token of an account that has signed in, renewed by one process at a time."""

import time

from pydantic import ValidationError

from mailgw.accounts import vault
from mailgw.accounts.account import Account
from mailgw.accounts.oauth.client import Denied, Grant, grant_from, session
from mailgw.model.errors import ConfigError, ConnectionFailed, LoginFailed

_RENEW_SECONDS_EARLY = 120


def access_token(account: Account, rejected: str | None) -> str:
    """Blocks. A refresh token may work only once, so reading, renewing and storing are one step."""
    with vault.locked(account):
        grant = _stored(account)
        if grant is None:
            raise ConfigError(
                f"Account {account.name} has not signed in with this OAuth client. Run "
                f"`{account.login_command}`."
            )
        seconds_left = 0 if grant.access_token == rejected else grant.expires_at - time.time()
        if seconds_left > _RENEW_SECONDS_EARLY:
            return grant.access_token
        try:
            renewed = _renew(account, grant)
        except ConnectionFailed:
            if seconds_left > 0:
                return grant.access_token
            raise
        vault.write(account, "oauth", renewed.model_dump_json())
        return renewed.access_token


def store(account: Account, grant: Grant) -> None:
    with vault.locked(account):
        vault.write(account, "oauth", grant.model_dump_json())


def stored_client_secret(account: Account) -> str | None:
    """Google shows a client's secret only once, so signing in again must not need it typed."""
    with vault.locked(account):
        grant = _stored(account)
    return grant.client_secret if grant else None


def _stored(account: Account) -> Grant | None:
    assert account.oauth
    try:
        grant = Grant.model_validate_json(vault.read(account, "oauth") or "")
    except ValidationError:
        return None
    return grant if grant.client_id == account.oauth.client_id else None


def _renew(account: Account, grant: Grant) -> Grant:
    client = account.oauth
    assert client
    try:
        with session(client, grant.client_secret) as oauth:
            answer = oauth.refresh_token(
                client.url(client.provider.token_url), refresh_token=grant.refresh_token
            )
            return grant_from(client, grant.client_secret, answer)
    except Denied as denial:
        raise LoginFailed(
            f"The sign-in of account {account.name} has expired or was revoked "
            f"({denial.reason.replace(grant.refresh_token, '***')}). Run "
            f"`{account.login_command}` to sign in again."
        ) from None
