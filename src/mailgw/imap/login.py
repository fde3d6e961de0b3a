"""From an account to a connection that is encrypted, verified and logged in, in that order."""

import asyncio
import base64
import socket
from functools import partial

import aiohappyeyeballs

from mailgw.accounts import secrets, tls
from mailgw.accounts.account import Access, Account
from mailgw.imap.commands import Command, Syntax
from mailgw.imap.connection import Connection
from mailgw.imap.replies import Replies
from mailgw.model.errors import ConnectionFailed, ConnectionLost, LoginFailed

CONNECT_SECONDS = 15.0
# A STARTTLS port greets at once. An implicit-TLS port would wait for our handshake for ever.
CLEARTEXT_GREETING_SECONDS = 8.0

# RFC 5530: refusals that say nothing about the credentials.
_NOT_THE_CREDENTIALS = frozenset({"UNAVAILABLE", "LIMIT", "INUSE", "SERVERBUG"})


async def connect(account: Account) -> Connection:
    secret = await secrets.login_secret(account)
    connection = Connection(account.imap, read_only=account.access == Access.READ)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await _secure(connection, account)
    except (OSError, UnicodeError, ConnectionLost) as error:
        raise await tls.explain_failure(error, account.imap, account.trust) from error
    try:
        await _log_in(connection, account, secret)
    except BaseException:
        connection.abort()
        raise
    # 163.com opens no mailbox without ID, and ukr.net refuses the command.
    if "ID" in connection.capabilities:
        connection.prelude = [Command("ID", ["name", "mailgw", "version", "1"])]
    return connection


async def _secure(connection: Connection, account: Account) -> None:
    endpoint, context = account.imap, tls.ssl_context(account.trust)
    implicit = endpoint.security == "tls"
    loop = asyncio.get_running_loop()
    addresses = await loop.getaddrinfo(endpoint.host, endpoint.port, type=socket.SOCK_STREAM)
    await loop.create_connection(
        lambda: connection,
        # asyncio's own race of addresses leaves the winner open when the call is cancelled.
        sock=await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25),
        ssl=context if implicit else None,
        server_hostname=endpoint.host if implicit else None,
    )
    try:
        async with asyncio.timeout(None if implicit else CLEARTEXT_GREETING_SECONDS):
            greeting = await connection.read_greeting()
        if not greeting.ok:
            raise ConnectionFailed(
                f"{endpoint} did not greet like an IMAP server that is ready for a login "
                f"({greeting.kind} {greeting.text[:100]}). Check the IMAP host and port."
            )
        if implicit:
            connection.capabilities = Replies([greeting]).capabilities()
        else:
            if (await connection.run(Command("STARTTLS"))).failure:
                raise ConnectionFailed(
                    f"{endpoint} does not offer STARTTLS, and mailgw never logs in without "
                    "encryption. No password was sent. Use the server's TLS port, usually 993."
                )
            await connection.start_tls(context)
        tls.check_peer(account.trust, endpoint, connection.tls)
    except BaseException:
        connection.abort()
        raise


async def _log_in(connection: Connection, account: Account, secret: str) -> None:
    connection.capabilities = connection.capabilities or await _ask_capabilities(connection)
    await secrets.log_in(account, secret, partial(_present, connection, account))


async def _present(connection: Connection, account: Account, secret: str) -> None:
    offered = connection.capabilities
    if account.oauth:
        if "AUTH=XOAUTH2" not in offered:
            raise ConnectionFailed(
                f"{account.imap} offers no OAuth login (XOAUTH2), so no token was sent. Check the "
                "IMAP host, or use a password."
            )
        payload = f"user={account.username}\1auth=Bearer {secret}\1\1"
    else:
        payload = f"\0{account.username}\0{secret}"
    response = base64.b64encode(payload.encode())
    # LOGIN is defined for ASCII only; PLAIN is UTF-8 (RFC 4616).
    needs_sasl = "LOGINDISABLED" in offered or not payload.isascii()
    if account.oauth:
        replies = await _authenticate(connection, "XOAUTH2", response)
    elif "AUTH=PLAIN" in offered and (needs_sasl or "SASL-IR" in offered):
        replies = await _authenticate(connection, "PLAIN", response)
    else:
        replies = await connection.run(Command("LOGIN", account.username, secret))
    if failure := replies.failure:
        said = failure.text.replace(response.decode(), "***").replace(secret, "***")[:200]
        if failure.code[0] in _NOT_THE_CREDENTIALS:
            raise ConnectionFailed(f"{account.imap} takes no login now ({said}). Try again later.")
        raise LoginFailed(
            f"{account.imap} refused the login of {account.username} ({said}). "
            f"{secrets.login_advice(account, 'imap')}"
        )
    connection.capabilities = replies.capabilities() or await _ask_capabilities(connection)


async def _authenticate(connection: Connection, mechanism: str, response: bytes) -> Replies:
    # A further challenge carries an error, and an empty line acknowledges it.
    if "SASL-IR" in connection.capabilities:
        command = Command("AUTHENTICATE", Syntax(mechanism), Syntax(response.decode()))
        return await connection.converse(command, [b""])
    return await connection.converse(Command("AUTHENTICATE", Syntax(mechanism)), [response, b""])


async def _ask_capabilities(connection: Connection) -> frozenset[str]:
    return (await connection.run(Command("CAPABILITY"))).capabilities()
