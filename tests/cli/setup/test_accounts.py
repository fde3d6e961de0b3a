"""The set-up commands against real servers. conftest.py keeps every run on the rig."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from mailgw.accounts import paths, secrets
from mailgw.accounts.config import load_accounts, stored_tables
from mailgw.accounts.tls import read_certificates
from tests.accounts.support import bridge_like, shown
from tests.cli.setup.terminal import converse, posix, stored_files
from tests.rig.tls import trusting

pytestmark = pytest.mark.servers("dovecot-starttls")


def add(user, *more, smtp=True):
    server = user.server
    imap = ["--imap-host", server.host, "--imap-port", server.imap_port]
    sending = ["--smtp-host", server.host, "--smtp-port", server.smtp_port] if smtp else []
    return ["add-account", user.email, *imap, *sending, *more]


def add_pinned(user, *more, **options):
    pin = user.server.certificate.fingerprint
    return add(user, "--pin", pin, "--password-stdin", *more, **options)


@pytest.mark.servers("dovecot", "dovecot-starttls")
def test_add_list_and_remove(server, run, vault):
    user = server.new_user("pä ss 密码")
    user.folder("Bank"), user.folder("Ärzte")
    flags = ["--access", "read", "--exclude", "Bank, Ärzte", "--exclude", "Junk"]
    output = run(*add_pinned(user, *flags), stdin=user.password + "\r\n")
    (account,) = load_accounts()
    assert account.exclude == ("Bank", "Ärzte", "Junk")
    assert vault.entries() == {f"mailgw/{account.key}": user.password}
    assert server.smtp.logins == [(user.username, user.password, True, True)]
    assert user.password not in output + "".join(p.read_text("utf-8") for p in stored_files())
    assert os.name != "posix" or {p.stat().st_mode & 0o777 for p in stored_files()} == {0o600}
    assert json.loads(run("accounts", "--json"))["accounts"] == [
        {
            "name": "example",
            "address": user.email,
            "provider": "generic",
            "imap": f"127.0.0.1:{server.imap_port} ({server.imap_security})",
            "smtp": f"127.0.0.1:{server.smtp_port} ({server.smtp_security})",
            "trust": "pin",
            "login": "keyring",
            "access": "read",
        }
    ]
    assert user.email in run("accounts")
    assert "--yes" in run("remove-account", "example", status=1)
    run("remove-account", "example", "--yes")
    assert (load_accounts(), vault.entries()) == ((), {})
    assert not account.trust.pinned_cert.exists()
    assert "add-account" in run("accounts")


@posix
@pytest.mark.parametrize("source", ["file", "command", "variable"])
def test_passwords_without_a_keyring(server, user, run, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pw").write_text(user.password + "\n")
    flags = {"file": ["--password-file", "pw"], "command": ["--password-command", "cat pw"]}
    if source == "variable":
        monkeypatch.setenv("MAILGW_PASSWORD", user.password)
    run(*add(user, "--ca-file", server.ca_file, "--no-smtp", *flags.get(source, []), smtp=False))
    (account,) = load_accounts()
    assert (account.password.kind, account.smtp) == (source, None)
    assert account.password.file in (None, tmp_path / "pw")
    assert user.password not in paths.config_file().read_text()


def test_no_keyring_is_explained_before_anything_else(server, user, run):
    output = run(*add_pinned(user), stdin=user.password, status=1)
    assert all(way in output for way in ("--password-file", "--password-command", "MAILGW_PASS"))
    assert server.smtp.connections == 0


def test_yes_accepts_no_certificate(server, user, run, vault):
    output = run(*add(user, "--yes", "--password-stdin"), stdin=user.password, status=1)
    assert f"--pin {shown(server.certificate)}" in output
    assert (server.smtp.logins, stored_files(), vault.entries()) == ([], [], {})


def test_a_wrong_pin_is_refused_even_for_a_trusted_server(server, user, run, vault, monkeypatch):
    monkeypatch.setattr("mailgw.accounts.tls._system_context", lambda: trusting(server.ca_file))
    output = run(*add(user, "--pin", "ab" * 32, "--password-stdin"), stdin=user.password, status=1)
    assert "AB:AB" in output and shown(server.certificate) in output
    assert (server.smtp.logins, stored_files()) == ([], [])
    run(*add(user, "--password-stdin"), stdin=user.password)
    assert "pinned_cert" not in stored_tables()["example"]


def test_each_of_two_certificates_needs_its_pin(server, user, run, vault, tmp_path):
    server.smtp.certificate = other = bridge_like(tmp_path)
    assert shown(other) in run(*add_pinned(user), stdin=user.password, status=1)
    assert server.smtp.logins == []
    run(*add_pinned(user, "--pin", shown(other)), stdin=user.password)
    assert len(read_certificates(load_accounts()[0].trust.pinned_cert)) == 2


@pytest.mark.parametrize(
    "fault", ["imap password", "smtp password", "no starttls", "expired", "mode", "swapped ports"]
)
def test_a_failed_check_writes_nothing(server, user, run, vault, fault, tmp_path):
    password, more = user.password, []
    match fault:
        case "imap password":
            password, expected = "wrong", "refused the login"
        case "smtp password":
            server.smtp.add_user(type(user)(server, user.email, "another"))
            expected = "refused the SMTP login"
        case "no starttls":
            server.smtp.offer_starttls, expected = False, "does not offer STARTTLS"
        case "expired":
            server.smtp.certificate, expected = bridge_like(tmp_path, days_left=-1), "has expired"
        case "mode":
            more, expected = ["--imap-security", "tls"], "Wrong TLS mode"
        case "swapped ports":
            more, expected = ["--imap-port", server.smtp_port], "did not answer as an IMAP server"
    assert expected in run(*add_pinned(user, *more), stdin=password, status=1)
    assert (stored_files(), vault.entries()) == ([], {})
    assert all(attempt.encrypted for attempt in server.smtp.logins)


def test_without_a_terminal_the_missing_flag_is_named(user, run, vault):
    assert "Give ADDRESS" in run("add-account", status=1)
    assert "Give --password-stdin" in run(*add(user), status=1)
    assert "Give --imap-host" in run("add-account", user.email, "--password-stdin", status=1)
    assert "--smtp-host or --no-smtp" in run(*add_pinned(user, smtp=False), status=1)
    assert "--access: must be" in run(*add_pinned(user, "--access", "all"), status=1)
    assert "--name" in run(*add_pinned(user, "--name", "../up"), status=1)


def test_update_changes_the_password_and_keeps_the_policy(user, run, vault):
    user.folder("Bank")
    run(*add_pinned(user, "--exclude", "Bank"), stdin=user.password)
    with paths.config_file().open("a") as file:
        file.write("sends_per_hour = 3  # plenty\n")
    before = paths.config_file().read_text()
    assert "--update" in run(*add_pinned(user), stdin=user.password, status=1)
    user.set_password("renewed")
    run("add-account", user.email, "--update", "--password-stdin", stdin="renewed")
    assert paths.config_file().read_text() == before
    assert list(vault.entries().values()) == ["renewed"]


def test_removal_keeps_a_password_that_another_account_shares(user, run, vault):
    for name in ("one", "two"):
        run(*add_pinned(user, "--name", name), stdin=user.password)
    run("remove-account", "one", "--yes")
    assert list(vault.entries().values()) == [user.password]
    assert load_accounts()[0].trust.pinned_cert.exists()


def test_an_exclusion_that_matches_nothing_is_refused(user, run, vault):
    user.folder("Private")
    output = run(*add_pinned(user, "--exclude", "Junk,Privat"), stdin=user.password, status=1)
    assert "'Privat' matches no mailbox. Did you mean 'Private'?" in output
    assert "'Junk'" not in output
    assert (stored_tables(), vault.entries()) == ({}, {})


def test_removal_erases_the_index_and_its_key_with_the_last_account(user, run, vault):
    for name in ("one", "two"):
        run(*add_pinned(user, "--name", name), stdin=user.password)
    account = load_accounts()[0]
    key = asyncio.run(secrets.index_key(account))
    index = paths.index_file(account.key)
    paths.make_private_dir(index.parent)
    other = paths.index_file("0" * 16)
    files = {index, index.with_name(f"{index.name}-wal"), index.with_suffix(".lock"), other}
    for path in files:
        path.touch()
    run("remove-account", "one", "--yes")
    assert set(index.parent.iterdir()) == files and key.hex() in vault.entries().values()
    run("remove-account", "two", "--yes")
    assert (list(index.parent.iterdir()), vault.entries()) == ([other], {})


def test_a_broken_account_can_be_removed(run):
    paths.config_file().write_text("[accounts.old]\nemail = 5\n")
    assert "accounts.old.email" in run("accounts", status=1)
    run("remove-account", "old", "--yes")
    assert stored_tables() == {}


def test_repin(server, user, run, vault, tmp_path):
    run(*add_pinned(user), stdin=user.password)
    pin_file = load_accounts()[0].trust.pinned_cert
    before = pin_file.read_text()
    assert "Nothing changed" in run("repin")
    server.smtp.reset()
    server.smtp.certificate = new = bridge_like(tmp_path)
    output = run("repin", status=1)
    assert shown(new) in output and shown(server.certificate) in output
    assert pin_file.read_text() == before
    run("repin", "example", "--pin", new.fingerprint)
    assert pin_file.read_text() == before + new.cert_file.read_text()
    pin_file.unlink()
    run("repin", "--pin", new.fingerprint, "--pin", server.certificate.fingerprint)
    assert pin_file.read_text() == before + new.cert_file.read_text()
    assert server.smtp.logins == []


@pytest.mark.servers("gluon")
def test_bridge_is_recognised_by_its_greeting(server, user, run, vault):
    command = add_pinned(user, "--username", user.username)
    command[1] = "ann@own-domain.example"
    assert "This is Proton Mail Bridge" in run(*command, stdin=user.password)
    assert load_accounts()[0].profile.name == "proton-bridge"


@posix
def test_the_wizard_on_a_terminal(server, user, vault):
    status, screen = converse(
        ["add-account"],
        [
            ("Email address:", user.email),
            ("Name for this account [example]:", ""),
            ("IMAP host:", server.host),
            ("IMAP port [993]:", "imap"),
            ("IMAP port [993]:", server.imap_port),
            ("SMTP host", server.host),
            ("SMTP port [465]:", server.smtp_port),
            ("Username", ""),
            ("Pin this certificate? [y/N]:", "y"),
            ("Password:", "mistyped"),
            ("Password:", user.password),
        ],
    )
    assert status == 0, screen
    assert shown(server.certificate) in screen and user.password not in screen
    assert "mistyped" not in screen
    assert load_accounts()[0].imap.security == "starttls"
    assert list(vault.entries().values()) == [user.password]


@posix
def test_on_a_terminal_enter_declines_a_certificate_despite_yes(server, user, vault):
    status, screen = converse(add(user, "--yes"), [("Pin this certificate?", "")])
    assert (status, server.smtp.logins, stored_files()) == (1, [], [])
    assert "Traceback" not in screen and "Password:" not in screen


@posix
def test_on_a_terminal_without_a_keyring_it_asks_for_a_file(server, user, tmp_path):
    (tmp_path / "pw").write_text(user.password)
    flags = ["--name", "a", "--username", user.username, "--ca-file", server.ca_file]
    status, screen = converse(add(user, *flags), [("Password file (", tmp_path / "pw")])
    assert status == 0, screen
    assert "No keyring" in screen
    assert load_accounts()[0].password.file == tmp_path / "pw"
