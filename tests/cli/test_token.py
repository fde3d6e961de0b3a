"""`mailgw token`, and the file behind it."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mailgw.gateway.setup.tokens import create_token, list_tokens, revoke_token
from mailgw.model.errors import MailgwError
from tests.assistant import run_mailgw


def configure(**extra):
    home = Path(os.environ["MAILGW_HOME"])
    (home / "config.toml").write_text(
        "".join(
            f'[accounts.{name}]\nemail = "{name}@example.com"\nimap_host = "127.0.0.1"\n'
            f"{extra.get(name, '')}\n"
            for name in ("ann", "bob")
        )
    )
    return home / "state" / "tokens.json"


def test_create_list_and_revoke():
    store = configure()
    (secret,) = run_mailgw("token", "create", "laptop", "--account", "ANN").stdout.split()
    assert hashlib.sha256(secret.encode()).hexdigest() in store.read_text()
    assert secret[7:] not in store.read_text() and store.stat().st_mode & 0o777 == 0o600
    both = ("--account", "ann", "--account", "bob", "--access", "send", "--json")
    made = json.loads(run_mailgw("token", "create", "desk", *both).stdout)
    listed = run_mailgw("token", "list", "--json").stdout
    assert [(t["name"], t["accounts"], t["access"]) for t in json.loads(listed)["tokens"]] == [
        ("laptop", ["ann"], "read"),
        ("desk", ["ann", "bob"], "send"),
    ]
    assert secret not in listed
    assert run_mailgw("token", "revoke", "Laptop").stdout == "Revoked laptop.\n"
    assert revoke_token(made["token"]) == "desk" and list_tokens() == []
    again = run_mailgw("token", "revoke", secret)
    assert again.returncode == 1 and "no such token" in again.stderr and secret not in again.stderr


@pytest.mark.parametrize(
    ("name", "accounts", "message"),
    [
        ("new", [], "Choose from: ann, bob"),
        ("new", ["eve"], "No account is named"),
        ("TAKEN", ["bob"], "already"),
        ("two\nlines", ["bob"], "up to 64"),
    ],
)
def test_a_bad_request_stores_nothing(name, accounts, message):
    store = configure()
    create_token("taken", ["ann"], "read")
    before = store.read_bytes()
    with pytest.raises(MailgwError, match=message):
        create_token(name, accounts, "read")
    assert store.read_bytes() == before


@pytest.mark.parametrize(
    ("ann", "bob"),
    [
        ("attachments_dir = 'files'", "attachments_dir = 'files'"),
        ("attachments_dir = 'files'", "attachments_dir = 'files/bob'"),
        ("attach_from = ['attachments']", ""),
        ("attach_from = ['files']", "password_file = 'files/bob.txt'"),
    ],
)
def test_no_token_is_made_that_could_attach_the_files_of_another_account(ann, bob):
    configure(ann=ann, bob=bob)
    with pytest.raises(MailgwError, match="outside this token"):
        create_token("one", ["ann"], "send")
    create_token("both", ["ann", "bob"], "send")


def test_tokens_made_at_once_are_all_kept():
    configure()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: create_token(f"t{number}", ["ann"], "read"), range(16)))
    assert len(list_tokens()) == 16


def test_the_first_format_stays_readable_and_a_later_one_is_left_alone():
    store = configure(bob="access = 'broken'")
    store.parent.mkdir()
    old = {"name": "old", "sha256": "0", "accounts": {"ann": "0"}, "access": "read", "created": ""}
    store.write_text(json.dumps({"version": 1, "tokens": [old]}))
    assert [(one.name, one.lapsed) for one in list_tokens()] == [("old", ["ann"])]
    for text, message in [('{"version": 2}', "newer mailgw"), ("[]", "damaged"), ("", "damaged")]:
        store.write_text(text)
        with pytest.raises(MailgwError, match=message):
            create_token("new", ["ann"], "read")
        assert store.read_text() == text
