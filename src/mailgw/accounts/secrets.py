"""An account's password: from a variable, a file, a command or the system's keyring."""

import asyncio
import hashlib
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from mailgw.accounts import vault
from mailgw.accounts.account import Account
from mailgw.accounts.files import read_text
from mailgw.model.errors import ConfigError

# Long enough for a person to unlock a password manager.
COMMAND_TIMEOUT = 60.0
# scrypt takes 32 MB. One at a time, so that many accounts neither add that up nor hold up the
# threads that resolve host names.
_DERIVING = ThreadPoolExecutor(1, "scrypt")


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
    return await asyncio.to_thread(_from_keyring, account)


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
            f"`mailgw add-account {account.email} --name {account.name} --update`, or set "
            "MAILGW_PASSWORD_FILE, MAILGW_PASSWORD_COMMAND or MAILGW_PASSWORD."
        )
    return secret


async def index_key(account: Account) -> bytes:
    """32 bytes that encrypt the search index. A derived key changes with the password."""
    if account.password.kind == "keyring":
        return await asyncio.to_thread(_stored_index_key, account)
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


def keyring_works() -> bool:
    return vault.works()


def store_password(account: Account, secret: str) -> None:
    vault.write(account, "password", secret)


def forget_password(account: Account) -> None:
    vault.erase(account, "password")
