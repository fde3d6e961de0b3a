"""The built-in Google and Microsoft profiles, against the rig's authority and a real Dovecot."""

import asyncio
import contextlib
import re
import socket
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest

from mailgw.accounts import paths
from mailgw.accounts import vault as keyring_entries
from mailgw.accounts.config import account_from, load_accounts, stored_tables
from mailgw.accounts.oauth import sign_in
from mailgw.imap import login
from mailgw.model.errors import ConfigError, ConnectionFailed, LoginFailed
from mailgw.smtp import connection as smtp
from tests.cli.setup.terminal import converse, posix, stored_files
from tests.rig.authorization import CLIENT_ID, CLIENT_SECRET, USER_CODE
from tests.rig.internet import Reply, Web
from tests.rig.tls import new_certificate, trusting

TOKEN_URL = "login.microsoftonline.com/example.com/oauth2/v2.0/token"


@pytest.fixture
def person(provider):
    user = provider.new_user()
    provider.authority.person = user.email
    return user


@pytest.fixture
def authority(provider):
    return provider.authority


@pytest.fixture
def pauses(monkeypatch):
    """The device flow's waits, recorded and not waited for."""
    recorded = []
    clock = type("Clock", (), {"sleep": recorded.append, "monotonic": lambda: sum(recorded)})
    monkeypatch.setattr(sign_in, "time", clock)
    return recorded


@pytest.fixture
def microsoft(person, run, vault, pauses):
    def add(*flags, status=0):
        command = ["add-account", person.email, "--profile", "microsoft-365"]
        return run(*command, "--oauth-client-id", CLIENT_ID, *flags, status=status)

    return add


def log_in():
    async def both():
        (account,) = load_accounts()
        await (await login.connect(account)).close()
        (await smtp.connect(account)).close()

    asyncio.run(both())


def browser(provider):
    def visit(screen):
        url = re.findall(r"https://accounts\.google\.com\S+", screen)[-1]
        landing = parse_qs(urlsplit(url).query)["redirect_uri"][0]
        with (
            httpx2.Client(verify=trusting(provider.ca_file), follow_redirects=True) as client,
            socket.create_connection(("127.0.0.1", urlsplit(landing).port)),  # A spare, unused.
        ):
            assert client.get(f"{landing}?code=forged&state=guess").status_code == 404
            assert "return to the terminal" in client.get(url).text

    return visit


def google(person):
    return ["add-account", person.email, "--profile", "gmail", "--smtp-port", 587, "--yes"]


@posix
def test_google_in_a_browser_with_a_real_keyring(provider, person, authority, secret_service):
    authority.lifetime, authority.rotates, authority.token_bytes = 60, False, 150
    waiting = ("Waiting for the sign-in", browser(provider))
    status, screen = converse(
        [*google(person), "--oauth-client-id", CLIENT_ID],
        [("OAuth client secret:", CLIENT_SECRET), waiting],
    )
    assert status == 0, screen
    assert authority.scope == "https://mail.google.com/"
    assert [one.accepted for one in provider.smtp.logins] == [True]
    readable = screen + "".join(path.read_text() for path in stored_files())
    for secret in (CLIENT_SECRET, *authority.access_tokens, *authority.refresh_tokens):
        assert secret[:18] not in readable

    authority.lifetime = 3600
    assert converse(["call", "list_mailboxes", "{}"], [])[0] == 0
    assert authority.renewals == 1
    status, screen = converse(["add-account", person.email, "--update", "--yes"], [waiting])
    assert status == 0, screen
    assert CLIENT_SECRET in "".join(secret_service.secrets())
    assert converse(["remove-account", "example", "--yes"], [])[0] == 0
    assert secret_service.secrets() == []


@posix
def test_a_refusal_in_the_browser_saves_nothing(provider, person, authority, vault):
    authority.person = None
    status, screen = converse(
        [*google(person), "--oauth-client-id", CLIENT_ID],
        [("OAuth client secret:", CLIENT_SECRET), ("Waiting for the sign-in", browser(provider))],
    )
    assert status == 1 and "access_denied" in screen and "Traceback" not in screen
    assert (stored_tables(), vault.entries()) == ({}, {})


def test_an_unanswered_browser_ends(person, run, vault, monkeypatch):
    monkeypatch.setattr(sign_in, "BROWSER_SECONDS", 0.01)
    command = [*google(person), "--oauth-client-id", CLIENT_ID]
    assert "Give --oauth-secret-stdin" in run(*command, status=1)
    assert "in time" in run(*command, "--oauth-secret-stdin", stdin=CLIENT_SECRET, status=1)


def test_microsoft_with_a_device_code(provider, microsoft, authority, pauses, run):
    authority.device_answers = ["authorization_pending", "slow_down", "authorization_pending"]
    assert USER_CODE in microsoft()
    assert pauses == [1, 1, 6, 6]
    assert "SMTP.Send" in authority.scope and '"login": "oauth"' in run("accounts", "--json")
    log_in()
    assert [(one.accepted, one.encrypted) for one in provider.smtp.logins] == [(True, True)] * 2
    assert authority.renewals == 0


def test_doctor_checks_the_sign_in_and_shows_no_token(microsoft, authority, run):
    microsoft()
    output = run("doctor")
    assert "with OAuth" in output
    issued = [*authority.access_tokens, *authority.refresh_tokens]
    authority.access_tokens.clear()
    authority.refresh_tokens.clear()
    failure = run("doctor", status=1)
    assert "was revoked" in failure
    assert not any(token[:18] in output + failure for token in issued)


def test_a_tenant_and_no_right_to_send(microsoft, authority, internet):
    internet.web.pages.clear()
    authority.open_at(internet, "contoso.example")
    microsoft("--oauth-tenant", "contoso.example", "--no-smtp")
    assert "SMTP.Send" not in authority.scope


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ("client", "unauthorized_client"),
        ("declined", "authorization_declined"),
        ("expired", "in time"),
        ("never", "in time"),
        ("someone else", "that you signed in as"),
        ("down", "HTTP status 502"),
        ("not json", "not valid OAuth"),
        ("control character", "not valid OAuth"),
        ("no refresh token", "no refresh token"),
    ],
)
def test_a_failed_sign_in_saves_nothing(fault, advice, microsoft, authority, internet, vault):
    flags = ["--oauth-client-id", "mistyped"] if fault == "client" else []
    match fault:
        case "declined":
            authority.device_answers = ["authorization_declined"]
        case "expired":
            authority.device_answers = ["expired_token"]
        case "never":
            authority.device_answers = ["slow_down"] * 10
        case "someone else":
            authority.person = "other@example.com"
        case "down":
            authority.down = True
        case "not json":
            internet.publish(TOKEN_URL, Reply("<html>"))
        case "control character":
            internet.publish(TOKEN_URL, Reply('{"access_token":"a\\u0001b","refresh_token":"r"}'))
        case "no refresh token":
            internet.publish(TOKEN_URL, Reply('{"access_token":"a"}'))
    assert advice in microsoft(*flags, status=1)
    assert (stored_tables(), vault.entries()) == ({}, {})


def test_microsoft_is_sent_no_password(provider, person, run, vault):
    command = ["add-account", person.email, "--profile", "microsoft-365"]
    assert "Give --oauth-client-id" in run(*command, status=1)
    assert "takes no password" in run(*command, "--password-stdin", status=1)
    account = account_from("a", {}, {"email": "ann@outlook.com", "password": "hunter2"})
    with pytest.raises(ConfigError, match="takes no password"):
        asyncio.run(smtp.connect(account))
    assert provider.smtp.connections == 0


def test_oauth_needs_a_keyring(person, run):
    output = run(*google(person), "--oauth-client-id", CLIENT_ID, status=1)
    assert "keyring alone" in output


@pytest.mark.parametrize("connect", [login.connect, smtp.connect], ids=["imap", "smtp"])
def test_a_token_revoked_early_is_renewed_once(connect, microsoft, authority):
    async def once():
        connection = await connect(*load_accounts())
        await connection.close() if connect is login.connect else connection.close()

    microsoft()
    authority.access_tokens.clear()
    asyncio.run(once())
    log_in()
    assert authority.renewals == 1


def test_a_revoked_sign_in_names_the_command_that_cures_it(microsoft, authority, run):
    authority.lifetime = 1
    microsoft()
    authority.access_tokens.clear()
    authority.refresh_tokens.clear()
    with pytest.raises(LoginFailed, match="invalid_grant") as caught:
        log_in()
    run(*re.search("`mailgw (.*)`", str(caught.value))[1].split())
    log_in()


def test_an_outage_of_the_authority_loses_nothing(microsoft, authority):
    authority.lifetime = 100
    microsoft()
    authority.down = True
    log_in()
    authority.access_tokens.clear()
    with pytest.raises(ConnectionFailed, match="HTTP status 502"):
        log_in()
    authority.down = False
    log_in()


def test_no_token_goes_to_an_untrusted_authority(microsoft, authority, internet):
    microsoft()
    authority.access_tokens.clear()
    with Web(new_certificate("login.microsoftonline.com")) as stranger:
        internet.forward(443, stranger.port)
        with pytest.raises(ConnectionFailed, match="CERTIFICATE_VERIFY_FAILED"):
            log_in()
        assert stranger.requests == []


def test_processes_side_by_side_renew_once(microsoft, authority, internet):
    authority.lifetime = 1
    microsoft()
    authority.lifetime = 3600
    script = (
        "import asyncio, pytest; from tests.rig import fence; fence.install(pytest.MonkeyPatch());"
        "from mailgw.accounts import config, secrets; from mailgw.accounts.oauth import tokens;"
        "import authlib.integrations.httpx_client, keyring;"
        "(account,) = config.load_accounts(); print(flush=True); input();"
        "print(asyncio.run(secrets.login_secret(account)),"
        "asyncio.run(secrets.index_key(account)).hex())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write("\n")
    (answer,) = {process.communicate()[0] for process in processes}
    assert answer.split()[0] in authority.access_tokens and authority.renewals == 1


def test_a_crash_while_storing_leaves_the_old_or_the_new_tokens(microsoft, vault, monkeypatch):
    microsoft()
    (account,) = load_accounts()
    old, new = keyring_entries.read(account, "oauth"), "n" * 2500
    save, start, seen = type(vault.path).write_text, vault.path.read_text(), set()

    def crash_after(steps):
        def write_text(path, text):
            if not steps:
                raise KeyboardInterrupt
            steps.pop()
            save(path, text)

        return write_text

    for count in range(9):
        vault.path.write_text(start)
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(type(vault.path), "write_text", crash_after([None] * count))
            keyring_entries.write(account, "oauth", new)
        seen.add(keyring_entries.read(account, "oauth"))
        keyring_entries.erase(account, "oauth")
        assert vault.entries() == {}
    assert seen == {old, new}


def test_changing_to_a_password_erases_the_tokens(provider, person, microsoft, run, vault):
    microsoft()
    command = ["add-account", person.email, "--update", "--profile", "generic"]
    run(*command, "--password-stdin", stdin=person.password)
    assert list(vault.entries().values()) == [person.password]
    assert "oauth" not in paths.config_file().read_text()
