"""Trust and connection failures, through the real IMAP and SMTP logins."""

import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.accounts.tls import fingerprint, parse_fingerprint
from mailgw.imap import login
from mailgw.model.errors import CertificateRejected, ConfigError, ConnectionFailed, InvalidInput
from mailgw.smtp import connection as smtp
from tests.accounts.support import account_of, bridge_like, shown
from tests.rig.process import free_port

both_services = pytest.mark.parametrize("service", ["imap", "smtp"])
pytestmark = pytest.mark.servers("dovecot", "dovecot-starttls")


def pinning(user, pin_file, **changes):
    return account_of(user, ca_file=None, pinned_cert=pin_file, **changes)


async def log_in(account, service):
    if service == "imap":
        await (await login.connect(account)).close()
    else:
        (await smtp.connect(account)).close()


async def failure(account, service, kind=ConnectionFailed):
    with pytest.raises(kind) as caught:
        await log_in(account, service)
    return str(caught.value)


async def test_a_pin_file_serves_two_certificates_under_any_host_name(server, user, tmp_path):
    one, twin = bridge_like(tmp_path, "one"), bridge_like(tmp_path, "twin")
    pins = tmp_path / "pins.pem"
    text = "".join(each.cert_file.read_text() for each in (one, twin, server.certificate))
    pins.write_text(text, "utf-8-sig", newline="\r\n")
    account = pinning(user, pins, smtp_host="localhost")
    await log_in(account, "imap")
    for server.smtp.certificate in (one, twin):
        await log_in(account, "smtp")
    assert [attempt.accepted for attempt in server.smtp.logins] == [True, True]


@both_services
async def test_a_changed_certificate_shows_both_fingerprints(server, user, tmp_path, service):
    old = bridge_like(tmp_path)
    message = await failure(pinning(user, old.cert_file), service, CertificateRejected)
    assert all(part in message for part in (shown(old), shown(server.certificate), "repin"))
    assert server.smtp.logins == []


async def test_a_pinned_authority_vouches_for_no_other_certificate(server, user, tmp_path):
    pinned = bridge_like(tmp_path)
    server.smtp.certificate = bridge_like(tmp_path, "child", issuer=pinned)
    message = await failure(pinning(user, pinned.cert_file), "smtp", CertificateRejected)
    assert shown(pinned) in message and shown(server.smtp.certificate) in message
    assert server.smtp.logins == []


async def test_a_running_process_follows_a_new_pin(server, user, tmp_path):
    pin = bridge_like(tmp_path).cert_file
    account = pinning(user, pin)
    await failure(account, "smtp", CertificateRejected)
    pin.write_text(server.certificate.cert_file.read_text())
    await log_in(account, "smtp")
    assert len(server.smtp.logins) == 1


@both_services
async def test_an_untrusted_certificate(server, user, service):
    message = await failure(account_of(user, ca_file=None), service, CertificateRejected)
    assert "not trusted by this system" in message and shown(server.certificate) in message
    assert server.smtp.logins == []


async def test_an_expired_certificate_even_if_pinned(server, user, tmp_path):
    server.smtp.certificate = expired = bridge_like(tmp_path, days_left=-1)
    assert "has expired" in await failure(pinning(user, expired.cert_file), "smtp")


async def test_a_misnamed_certificate(server, user, tmp_path):
    server.smtp.certificate = bridge = bridge_like(tmp_path)
    account = account_of(user, ca_file=bridge.cert_file, smtp_host="localhost")
    assert "another name than localhost" in await failure(account, "smtp")


@both_services
async def test_the_wrong_tls_mode(server, user, service, monkeypatch):
    if server.imap_security == "tls":
        monkeypatch.setattr(smtp, "CONNECT_TIMEOUT", 0.3)
        monkeypatch.setattr(login, "CLEARTEXT_GREETING_SECONDS", 0.3)
    wrong = "starttls" if server.imap_security == "tls" else "tls"
    message = await failure(account_of(user, **{f"{service}_security": wrong}), service)
    assert f'Set {service}_security to "{server.imap_security}"' in message


@both_services
async def test_the_other_services_port(server, user, service):
    account = account_of(user, imap_port=server.smtp_port, smtp_port=server.imap_port)
    assert f"Check the {service.upper()} host and port" in await failure(account, service)
    assert server.smtp.logins == []


@both_services
@pytest.mark.parametrize("addresses", [["127.0.0.1"], ["127.0.0.1", "127.0.0.1"], []])
async def test_a_refused_port_and_an_unknown_host(dovecot_user, service, addresses, monkeypatch):
    def resolve(*_):
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (a, free_port())) for a in addresses]

    account = account_of(dovecot_user, **{f"{service}_host": "mail.invalid"})
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    expected = "refused the connection" if addresses else "Cannot find the host mail.invalid"
    assert expected in await failure(account, service)


async def test_a_silent_server(dovecot_user, monkeypatch):
    monkeypatch.setattr(smtp, "CONNECT_TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        account = account_of(dovecot_user, smtp_port=silent.getsockname()[1])
        assert "did not answer in time" in await failure(account, "smtp")


@pytest.mark.parametrize("body", ["", "AAAA", "A"])
async def test_a_damaged_pin_file(dovecot_user, tmp_path, body):
    pin = tmp_path / "pin.pem"
    pin.write_text(f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
    assert "no usable certificate" in await failure(pinning(dovecot_user, pin), "imap", ConfigError)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(
    st.binary(),
    st.sampled_from(["", "sha256:", "SHA-256 ", "SHA256 Fingerprint=", "sha256 Fingerprint="]),
    st.sampled_from(["", ":", " ", "-"]),
    st.sampled_from([str.upper, str.lower]),
)
def test_fingerprint_spellings(certificate, prefix, separator, case):
    printed = fingerprint(certificate)
    typed = prefix + case(printed.replace(":", separator))
    assert parse_fingerprint(typed) == printed
    with pytest.raises(InvalidInput):
        parse_fingerprint(typed[:-2])
