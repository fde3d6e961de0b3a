"""An account's password, token and index key: from a variable, file, command or the keyring."""

import asyncio
import hashlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from mailgw.accounts import vault
from mailgw.accounts.account import Account, Service
from mailgw.accounts.files import read_text
from mailgw.model.errors import ConfigError, LoginFailed

# Long enough for a person to unlock a password manager.
COMMAND_TIMEOUT = 60.0
# scrypt takes 32 MB. One at a time, so that many accounts neither add that up nor hold up the
# threads that resolve host names.
_DERIVING = ThreadPoolExecutor(1, "scrypt")


async def login_secret(account: Account, rejected: str | None = None) -> str:
    """The password or OAuth access token. `rejected` is a token that a server has just refused."""
    provider = account.profile.oauth
    if provider and provider.required and not account.oauth:
        raise ConfigError(
            f"{account.profile.title} takes no password, so none was sent. Run `"
            f"{account.login_command} --oauth-client-id ID`. {provider.client_hint}"
        )
    if account.oauth and account.password.kind == "keyring":
        from mailgw.accounts.oauth.tokens import access_token

        return await vault.in_thread(lambda: access_token(account, rejected))
    return await password(account)


async def log_in(account: Account, secret: str, present: Callable[[str], Awaitable[None]]) -> None:
    """A password is presented once. A token may be revoked early, so it is renewed once."""
    try:
        await present(secret)
    except LoginFailed:
        if not account.oauth or (renewed := await login_secret(account, secret)) == secret:
            raise
        await present(renewed)


def login_advice(account: Account, service: Service) -> str:
    if account.oauth:
        return (
            f"Check that {service.upper()} is enabled for this mailbox, and that you signed in as "
            f"{account.email}. `{account.login_command}` signs in again."
        )
    if hint := account.profile.password_hint:
        return f"Check the username and password. {hint}"
    return "Check the username and password; many providers need an app password."


async def password(account: Account) -> str:
    source = account.password
    if source.value is not None:
        return _usable(source.value.rstrip("\r\n"), "The password given")
    if source.file:
        text = await asyncio.to_thread(read_text, source.file, "the password file")
        return _usable(_first_line(text), f"The first line of {source.file}")
    if source.command:
        output = await _run(source.command, f"The password command of account {account.name}")
        return _usable(_first_line(output), "The first line that the password command printed")
    return await vault.in_thread(lambda: _from_keyring(account))


def _first_line(text: str) -> str:
    """Password managers such as pass keep notes on the lines below."""
    return text.partition("\n")[0].removesuffix("\r")


def _usable(secret: str, origin: str) -> str:
    if not secret:
        raise ConfigError(f"{origin} is empty. It must be the password.")
    if any(char in "\0\r\n" or "\ud800" <= char <= "\udfff" for char in secret):
        raise ConfigError(f"{origin} is not one line of UTF-8 text. Enter the password again.")
    return secret


async def _run(command: str, subject: str) -> str:
    # Our stdin and stdout carry MCP. The command's errors may quote the secret, so they go nowhere.
    process = await asyncio.create_subprocess_shell(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(COMMAND_TIMEOUT):
            output, _ = await process.communicate()
    except BaseException as error:
        with suppress(ProcessLookupError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        if not isinstance(error, TimeoutError):
            raise
        raise ConfigError(
            f"{subject} did not finish in {COMMAND_TIMEOUT:g} seconds. It runs without a "
            "terminal, so unlock the password manager first."
        ) from None
    if process.returncode:
        raise ConfigError(
            f"{subject} failed with status {process.returncode}. Run it in a terminal to see why."
        )
    return output.decode("utf-8-sig", "surrogateescape")


def _from_keyring(account: Account) -> str:
    secret = vault.read(account, "password")
    if not secret:
        raise ConfigError(
            f"The keyring has no password for {account.username} at {account.imap}. Run "
            f"`{account.login_command}`, or set "
            "MAILGW_PASSWORD_FILE, MAILGW_PASSWORD_COMMAND or MAILGW_PASSWORD."
        )
    return secret


async def index_key(account: Account) -> bytes:
    """32 bytes that encrypt the search index. A derived key changes with the password."""
    if account.password.kind == "keyring":
        return await vault.in_thread(lambda: _stored_index_key(account))
    return await asyncio.get_running_loop().run_in_executor(
        _DERIVING, _derived_index_key, account, await password(account)
    )


def _stored_index_key(account: Account) -> bytes:
    with vault.locked(account):
        stored = vault.read(account, "index") or ""
        if not re.fullmatch("[0-9a-f]{64}", stored):
            vault.write(account, "index", stored := os.urandom(32).hex())
    return bytes.fromhex(stored)


def _derived_index_key(account: Account, secret: str) -> bytes:
    salt = f"mailgw index 1 {account.key}".encode()
    return hashlib.scrypt(secret.encode(), salt=salt, n=2**15, r=8, p=1, maxmem=2**26, dklen=32)
