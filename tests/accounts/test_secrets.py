import asyncio
import os
import subprocess
import sys

import pytest

from mailgw.accounts import secrets
from mailgw.accounts.config import account_from
from mailgw.model.errors import ConfigError

posix = pytest.mark.skipif(os.name != "posix", reason="uses sh")


def account(**variables):
    return account_from("a", {}, {"email": "a@example.com", "imap_host": "127.0.0.1", **variables})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\nuser: ann\n"])
async def test_a_file_gives_its_first_line_with_its_spaces(tmp_path, encoding, ending):
    (tmp_path / "pw").write_bytes(f" pä ss{ending}".encode(encoding))
    assert await secrets.password(account(password_file=str(tmp_path / "pw"))) == " pä ss"


async def test_a_missing_or_empty_file_is_named(tmp_path):
    file = tmp_path / "pw"
    with pytest.raises(ConfigError, match="Cannot read the password file"):
        await secrets.password(account(password_file=str(file)))
    file.touch()
    with pytest.raises(ConfigError, match="is empty"):
        await secrets.password(account(password_file=str(file)))


async def test_without_a_keyring_the_alternatives_are_named():
    with pytest.raises(ConfigError, match="MAILGW_PASSWORD_FILE"):
        await secrets.password(account())


@posix
def test_a_command_touches_none_of_our_streams(monkeypatch):
    monkeypatch.setenv("MAILGW_EMAIL", "a@pm.me")
    monkeypatch.setenv("MAILGW_PASSWORD_COMMAND", "cat; echo pässe; echo pässe >&2")
    code = (
        "import asyncio, sys; from mailgw.accounts import config, secrets;"
        "print(asyncio.run(secrets.password(*config.load_accounts())) == 'pässe', sys.stdin.read())"
    )
    done = subprocess.run([sys.executable, "-c", code], input=b"request", capture_output=True)
    assert (done.stdout, done.stderr) == (b"True request\n", b"")


@posix
async def test_a_failed_command_shows_no_secret():
    with pytest.raises(ConfigError, match="status 3") as caught:
        await secrets.password(account(password_command="echo hunter2; echo hunter2 >&2; exit 3"))
    assert "hunter2" not in str(caught.value)


@posix
async def test_a_stuck_command_is_ended_and_blocks_nothing(monkeypatch):
    monkeypatch.setattr(secrets, "COMMAND_TIMEOUT", 0.2)
    waiting = asyncio.create_task(secrets.password(account(password_command="sleep 900 | cat")))
    await asyncio.sleep(0.01)
    assert not waiting.done()
    with pytest.raises(ConfigError, match="did not finish"):
        await waiting


async def test_a_derived_index_key_is_stable_and_tied_to_password_and_mailbox():
    key = await secrets.index_key(account(password="one"))
    # Changing the derivation would cost every user their index.
    assert key.hex() == "1c0c028df90f16cf3486bc5709305b540c3f9e9018c5213990249ef865cdb5da"
    assert key != await secrets.index_key(account(password="two"))
    assert key != await secrets.index_key(account(password="one", username="b"))
