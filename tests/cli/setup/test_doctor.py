"""`mailgw doctor` against real servers, healthy and with one fault at a time."""

import json
import os
import shlex
import shutil
import socket
import subprocess

import pytest

from mailgw.accounts import paths
from mailgw.accounts.editing import save_table
from tests.accounts.support import bridge_like, shown
from tests.assistant import run_mailgw
from tests.cli.setup.terminal import posix
from tests.rig.letters import letter
from tests.rig.process import free_port
from tests.rig.tap import Tap

on_dovecot = pytest.mark.servers("dovecot-starttls")
CHECKS = [
    *("keyring", "imap_dns", "imap_tls", "login", "capabilities", "semantics", "roles", "exclude"),
    *("search", "smtp_dns", "smtp_tls", "smtp_login", "index", "permissions", "sandbox"),
]


@pytest.fixture
def doctor(run, monkeypatch):
    """The findings by check, for one account that variables define."""

    def examine(user, status=0, **settings):
        named = {f"MAILGW_{key.upper()}": str(value) for key, value in settings.items()}
        with monkeypatch.context() as patch:
            for name, value in (user.env() | {"MAILGW_INDEX": "off"} | named).items():
                patch.setenv(name, value)
            output = run("doctor", "--json", status=status)
        assert user.password not in output
        assert "hunter2" not in output and "broke off" not in output
        report = json.loads(output)
        assert report["ok"] == (status == 0)
        checks = [*report["accounts"][0]["checks"], *report["computer"]]
        assert all(one["fix"] for one in checks if one["status"] == "failed")
        return {one["check"]: one for one in checks}

    return examine


def failed(checks):
    return [name for name, one in checks.items() if one["status"] == "failed"]


def test_a_healthy_account_passes_and_nothing_changes(server, user, doctor):
    user.deliver(letter())
    user.deliver(letter(), flags=["\\Seen"])
    before = user.snapshot()
    checks = doctor(user)
    assert list(checks) == CHECKS
    assert "skipped" not in {one["status"] for one in checks.values()}
    assert checks["keyring"]["status"] == "ok"
    assert checks["semantics"]["detail"].startswith(server.semantics)
    assert "2 of 2" in checks["search"]["detail"]
    assert f"trash: {user.path('trash')}" in checks["roles"]["detail"]
    assert (checks["capabilities"]["status"] == "warning") == (server.name == "dovecot-bare")
    assert user.snapshot() == before
    assert server.smtp is None or server.smtp.received == []


@on_dovecot
@pytest.mark.parametrize(
    ("settings", "check", "advice"),
    [
        ({"imap_host": "nowhere.invalid"}, "imap_dns", "Cannot find the host"),
        ({"imap_port": free_port()}, "imap_tls", "refused the connection"),
        ({"imap_security": "tls"}, "imap_tls", "Wrong TLS mode"),
        ({"password": "hunter2"}, "login", "refused the login"),
        ({"password": "", "password_command": "echo hunter2; exit 3"}, "login", "status 3"),
        ({"password": ""}, "keyring", "missing or locked"),
        ({"roles": "sent=Nowhere"}, "roles", "Nowhere"),
        ({"exclude": "Junk,Archiv,Zzz"}, "exclude", "Did you mean 'Archive'? 'Zzz' matches no"),
        ({"smtp_host": "nowhere.invalid"}, "smtp_dns", "Cannot find the host"),
        ({"smtp_port": free_port()}, "smtp_tls", "refused the connection"),
        ({"smtp_username": "other"}, "smtp_login", "refused the SMTP login"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_each_fault_is_one_failure(server, user, doctor, settings, check, advice):
    checks = doctor(user, 1, **settings)
    assert failed(checks) == [check] and advice in checks[check]["detail"]
    assert list(checks) == CHECKS
    if check == "login":
        assert server.smtp.logins == []


@on_dovecot
def test_a_changed_certificate_gets_no_password(server, user, doctor, tmp_path):
    server.smtp.certificate = other = bridge_like(tmp_path)
    checks = doctor(user, 1, ca_file="", pinned_cert=server.certificate.cert_file)
    assert failed(checks) == ["smtp_tls"] and server.smtp.logins == []
    assert shown(other) in checks["smtp_tls"]["detail"] and "repin" in checks["smtp_tls"]["fix"]


@on_dovecot
def test_what_the_account_does_not_need_only_warns(server, user, doctor, tmp_path):
    assert doctor(user, access="read", smtp_port=free_port())["smtp_tls"]["status"] == "warning"
    assert doctor(user, smtp="off")["smtp_login"]["status"] == "warning"
    server.smtp.certificate = ending = bridge_like(tmp_path, days_left=3)
    pins = tmp_path / "pins.pem"
    pins.write_text(server.certificate.cert_file.read_text() + ending.cert_file.read_text())
    assert doctor(user, ca_file="", pinned_cert=pins)["smtp_tls"]["status"] == "warning"


@on_dovecot
def test_the_index_is_followed_from_empty_to_complete_to_unusable(user, doctor):
    user.deliver(letter())
    assert "0 messages so far" in doctor(user, index="on")["index"]["detail"]
    assert run_mailgw("sync", user=user).returncode == 0
    assert "complete, with 1 messages" in doctor(user, index="on")["index"]["detail"]
    shutil.rmtree(paths.index_dir())
    paths.write_private(paths.index_dir(), "a file in the folder's place")
    assert failed(doctor(user, 1, index="on")) == ["index"]


@on_dovecot
def test_an_empty_keyring_is_named(user, doctor, vault):
    assert "--update" in doctor(user, 1, password="")["keyring"]["fix"]


@pytest.mark.servers("greenmail")
def test_a_missing_role_is_named(user, doctor):
    with user.imap() as client:
        client.delete_folder("Trash")
    roles = doctor(user)["roles"]
    assert roles["status"] == "warning" and 'trash = "NAME"' in roles["fix"]


@pytest.mark.servers("dovecot")
def test_a_search_that_misses_mail_fails_unless_the_limit_is_known(server, user, doctor):
    user.deliver_all([letter() for _ in range(3)])
    with Tap(server) as tap:
        tap.response_hooks.append(lambda response: response.replace(b"ALL 1:3", b"ALL 2:3"))
        checks = doctor(user.via(tap), 1)
        assert failed(checks) == ["search"] and "Of 3 messages" in checks["search"]["detail"]
        profile = paths.make_private_dir(paths.config_dir() / "profiles") / "limited.toml"
        profile.write_text("[quirks]\nmax_messages_per_command = 2\n")
        assert "2 of 2" in doctor(user.via(tap), profile="limited")["search"]["detail"]


@posix
@on_dovecot
def test_the_fix_for_open_files_works(user, run, monkeypatch, tmp_path):
    secret = tmp_path / "my password"
    secret.write_text(user.password)
    opened = {secret: 0o644, paths.make_private_dir(paths.state_dir()): 0o755}
    save_table("a", {"password_file": str(secret), "index": False})
    for path, mode in (opened | {paths.config_file(): 0o666}).items():
        os.chmod(path, mode)
    for name, value in user.env().items():
        monkeypatch.setenv(name, "" if name == "MAILGW_PASSWORD" else value)
    fixes = [line.partition("Fix: ")[2] for line in run("doctor", status=1).splitlines()]
    commands = [fix for fix in fixes if fix.startswith("chmod")]
    assert len(commands) == 3
    for command in commands:
        subprocess.run(shlex.split(command), check=True)
    assert "Failures: 0." in run("doctor")


@on_dovecot
def test_a_dead_or_broken_account_hides_no_other(user, run, tmp_path, monkeypatch):
    monkeypatch.setattr("mailgw.accounts.probe.PROBE_TIMEOUT", 2)
    paths.write_private(tmp_path / "pw", user.password)
    table = {key.removeprefix("MAILGW_").lower(): value for key, value in user.env().items()}
    del table["password"]
    table |= {"password_file": str(tmp_path / "pw"), "index": False}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        save_table("dead", table | {"imap_port": silent.getsockname()[1], "imap_security": "tls"})
        save_table("broken", table | {"acess": "read"})
        save_table("fine", table)
        accounts = json.loads(run("doctor", "--json", status=1))["accounts"]
    outcomes = {
        one["name"]: [check["check"] for check in one["checks"] if check["status"] == "failed"]
        for one in accounts
    }
    assert outcomes == {"dead": ["imap_tls"], "broken": ["config"], "fine": []}
    assert "Account dead" not in run("doctor", "--account", "fine")
    monkeypatch.setenv("MAILGW_PASSWORD", "hunter2")
    assert "can apply to only one account" in run("doctor", status=1)


def test_without_a_usable_configuration(run):
    assert "mailgw add-account" in run("doctor", status=1)
    paths.config_file().write_text("[accounts")
    assert "not valid TOML" in run("doctor", status=1)


@pytest.mark.parametrize(
    ("protections", "status"), [(("time limit",), "warning"), (RuntimeError("hunter2"), "FAILED")]
)
def test_a_weak_or_broken_sandbox(run, monkeypatch, protections, status):
    async def report(_):
        if isinstance(protections, Exception):
            raise protections
        return protections

    monkeypatch.setattr("mailgw.message.documents.reader.DocumentReader.protections", report)
    output = run("doctor", status=1)
    assert f"{status:<9}sandbox" in output and "hunter2" not in output
