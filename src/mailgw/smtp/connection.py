"""An SMTP connection that is encrypted, verified and logged in."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

import aiosmtplib
from aiosmtplib.auth import auth_xoauth2_encode

from mailgw.accounts import secrets
from mailgw.accounts.account import Account, Endpoint, Trust
from mailgw.accounts.probe import EHLO_NAME, starttls_missing
from mailgw.accounts.tls import check_peer, explain_failure, ssl_context
from mailgw.model.errors import ConfigError, ConnectionFailed, LoginFailed

CONNECT_TIMEOUT = 15.0
COMMAND_TIMEOUT = 60.0
_LONGEST_COMMAND = 512
# A server may quote the command that it refuses, and with it the encoded secret.
_BASE64 = re.compile(r"(?<!\S)[A-Za-z0-9+/]{20,}=*")


async def connect(account: Account) -> aiosmtplib.SMTP:
    """The caller closes the connection."""
    endpoint = account.smtp
    if endpoint is None:
        raise ConfigError(
            f"Account {account.name} has no SMTP server, so it cannot send. Set smtp_host in "
            "config.toml, or MAILGW_SMTP_HOST, and leave smtp on."
        )
    secret = await secrets.login_secret(account)
    client = aiosmtplib.SMTP(
        hostname=endpoint.host,
        port=endpoint.port,
        local_hostname=EHLO_NAME,
        use_tls=endpoint.security == "tls",
        # aiosmtplib's default would go on in the clear where STARTTLS is missing.
        start_tls=False,
        tls_context=ssl_context(account.trust),
        timeout=CONNECT_TIMEOUT,
    )
    try:
        await _secure(client, endpoint, account.trust)
        client.timeout = COMMAND_TIMEOUT
        await secrets.log_in(account, secret, partial(_present, client, endpoint, account))
    except BaseException:
        client.close()
        raise
    return client


async def _secure(client: aiosmtplib.SMTP, endpoint: Endpoint, trust: Trust) -> None:
    try:
        await client.connect()
        if endpoint.security == "starttls":
            await client.ehlo()
            if not client.supports_extension("starttls"):
                raise starttls_missing(endpoint)
            await client.starttls()
        check_peer(trust, endpoint, client.get_transport_info("ssl_object"))
        await client.ehlo()
    except aiosmtplib.SMTPResponseException as error:
        raise ConnectionFailed(
            f"{endpoint} did not answer as an SMTP server that is ready for a login: it said "
            f"{error.message[:200]!r}. No password was sent. Check the SMTP host and port."
        ) from None
    except (OSError, aiosmtplib.SMTPException) as error:
        raise await explain_failure(error, endpoint, trust) from None


async def _xoauth2(client: aiosmtplib.SMTP, username: str, token: str) -> None:
    """aiosmtplib puts even a token that is too long on the AUTH line (RFC 4954 section 4)."""
    response = auth_xoauth2_encode(username, token)
    if len(b"AUTH XOAUTH2 " + response + b"\r\n") <= _LONGEST_COMMAND:
        await client.auth_xoauth2(username, token)
        return
    reply = await client.execute_command(b"AUTH", b"XOAUTH2")
    # A second challenge carries an error, and an empty line acknowledges it.
    for line in (response, b""):
        if reply.code == aiosmtplib.SMTPStatus.auth_continue:
            reply = await client.execute_command(line)
    if reply.code != aiosmtplib.SMTPStatus.auth_successful:
        raise aiosmtplib.SMTPAuthenticationError(reply.code, reply.message)


async def _present(
    client: aiosmtplib.SMTP, endpoint: Endpoint, account: Account, secret: str
) -> None:
    # One attempt: login() would repeat a wrong password by every method, which invites a lockout.
    methods: dict[str, Callable[[str, str], Awaitable[object]]] = {
        "plain": client.auth_plain,
        "login": client.auth_login,
        "cram-md5": client.auth_crammd5,
    }
    if account.oauth:
        methods = {"xoauth2": partial(_xoauth2, client)}
    method = next((methods[name] for name in methods if name in client.server_auth_methods), None)
    if method is None:
        way = "OAuth" if account.oauth else "password"
        raise ConnectionFailed(
            f"{endpoint} offers no login by {way}. Use the provider's submission port "
            "(usually 465 or 587), and check that SMTP is switched on for the account."
        )
    try:
        await method(account.smtp_username, secret)
    except aiosmtplib.SMTPResponseException as error:
        said = _BASE64.sub("...", error.message.replace(secret, "..."))
        answer = f"{error.code} {said[:200]}"
        if 400 <= error.code < 500:
            raise ConnectionFailed(
                f"{endpoint} cannot check the SMTP login just now ({answer}). Try again later."
            ) from None
        raise LoginFailed(
            f"{endpoint} refused the SMTP login of {account.smtp_username} ({answer}). "
            f"{secrets.login_advice(account, 'smtp')}"
        ) from None
    except (OSError, aiosmtplib.SMTPException):
        raise ConnectionFailed(
            f"{endpoint} stopped answering during the SMTP login. Try again later."
        ) from None
