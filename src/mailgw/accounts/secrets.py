"""An account's password: from a variable, a file, a command or the system's keyring."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mailgw.accounts.account import Account
from mailgw.accounts.files import read_text
from mailgw.model.errors import ConfigError

KEYRING_SERVICE = "mailgw"
# Long enough for a person to unlock a password manager.
COMMAND_TIMEOUT = 60.0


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


def _from_keyring(account: Account) -> str:
    import keyring

    with _keyring_errors(account):
        secret = keyring.get_password(KEYRING_SERVICE, account.key)
    if not secret:
        raise ConfigError(
            f"The keyring has no password for {account.username} at {account.imap}. Run "
            f"`mailgw add-account {account.email} --name {account.name} --update`, or set "
            "MAILGW_PASSWORD_FILE, MAILGW_PASSWORD_COMMAND or MAILGW_PASSWORD."
        )
    return secret


def keyring_works() -> bool:
    import keyring
    from keyring.backends import null

    try:
        keyring.get_password(KEYRING_SERVICE, "probe")
    except Exception:
        return False
    return not isinstance(keyring.get_keyring(), null.Keyring)


def store_password(account: Account, secret: str) -> None:
    import keyring

    with _keyring_errors(account):
        keyring.set_password(KEYRING_SERVICE, account.key, secret)


def forget_password(account: Account) -> None:
    import keyring

    with _keyring_errors(account):
        if keyring.get_password(KEYRING_SERVICE, account.key) is not None:
            keyring.delete_password(KEYRING_SERVICE, account.key)
