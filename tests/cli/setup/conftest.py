"""Every test in this folder runs behind the fence, since the wizard looks addresses up."""

import io
import sys

import keyring
import pytest

from mailgw.accounts import tls
from mailgw.cli.main import main
from tests.accounts.support import FileKeyring
from tests.rig import fence
from tests.rig.authorization import PublicDovecot
from tests.rig.internet import Internet, public_certificate
from tests.rig.process import REPOSITORY
from tests.rig.secret_service import SecretService


@pytest.fixture(autouse=True)
def _fenced(monkeypatch, _isolated_test):
    monkeypatch.delenv("MAILGW_NO_DISCOVERY")
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    fence.install(monkeypatch)


@pytest.fixture
def internet(monkeypatch, tmp_path):
    with Internet(tmp_path / "internet.json") as started:
        monkeypatch.setenv("TEST_INTERNET", str(started.file))
        monkeypatch.setenv("SSL_CERT_FILE", str(public_certificate().ca_file))
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        tls._system_context.cache_clear()
        yield started
    tls._system_context.cache_clear()


@pytest.fixture(scope="session")
def _public_dovecot():
    with PublicDovecot() as server:
        yield server


@pytest.fixture
def provider(_public_dovecot, internet):
    """Dovecot at port 993 and SMTP at 587 of every host, with a trusted certificate."""
    server = _public_dovecot
    server.smtp.reset()
    server.authority.reset()
    server.authority.open_at(internet)
    internet.host("imap.example.com", "smtp.example.com", "mail.hoster.example")
    internet.forward(993, server.imap_port)
    internet.forward(587, server.smtp_port)
    return server


@pytest.fixture
def secret_service(monkeypatch):
    """For child processes, which find it as they would on a desktop."""
    with SecretService() as service:
        monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
        for name, value in (service.env | {"XDG_CONFIG_HOME": str(service.home)}).items():
            monkeypatch.setenv(name, value)
        yield service


@pytest.fixture
def vault(monkeypatch, tmp_path):
    monkeypatch.setenv("TEST_KEYRING_FILE", str(tmp_path / "keyring.json"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "tests.accounts.support.FileKeyring")
    keyring.set_keyring(backend := FileKeyring())
    return backend


@pytest.fixture
def run(monkeypatch, capsys):
    """The program's entry point, without a terminal. Returns all that it printed."""

    def run_command(*arguments, stdin="", status=0):
        monkeypatch.setattr(sys, "argv", ["mailgw", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as caught:
            main()
        output = "".join(capsys.readouterr())
        assert caught.value.code == status, output
        return output

    return run_command
