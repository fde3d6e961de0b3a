"""GreenMail: a second IMAP implementation, whose SMTP delivers to its own users."""

import shutil
import tempfile
import time
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.rig import api
from tests.rig.base import MailServer, User, new_credentials
from tests.rig.containers import Container, use_containers
from tests.rig.process import CACHE, Daemon, Unavailable, cache_lock, fetch, free_port, wait_until
from tests.rig.relay import Relay
from tests.rig.tls import rig_certificate, trusting

VERSION = "2.1.13"  # Also in docker/compose.yaml.

_LEAN_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xmx768m"]
_KEYSTORE_PASSWORD = "changeit"


class GreenMailUser(User):
    delimiter = "."

    def reset_uidvalidity(self, mailbox="INBOX"):
        """For INBOX, which cannot be deleted, the user is made anew: every mailbox is reset."""
        if mailbox != "INBOX":
            super().reset_uidvalidity(mailbox)
            return
        held = {path: self._export(path) for path in self.mailboxes()}
        time.sleep(1 - time.time() % 1)  # UIDVALIDITY is the second of creation.
        self.server.call_api("DELETE", f"user/{self.email}")
        self.create_account(held)
        with self.imap() as client:
            for path, messages in held.items():
                for message in reversed(messages) if path == mailbox else messages:
                    client.append(path, *message)
        self.server.restart()  # Open sessions would go on showing the old mailboxes.

    def create_account(self, mailboxes) -> None:
        account = {"email": self.email, "login": self.username, "password": self.password}
        self.server.call_api("POST", "user", account)
        with self.imap() as client:
            for path in mailboxes:
                if path != "INBOX":
                    client.create_folder(path)


class GreenMail(MailServer):
    """It keeps mail in memory, so clients reach it through relays, and those are what restarts."""

    name = "greenmail"

    def __init__(self):
        self.certificate = rig_certificate()
        self.ca_file = self.certificate.ca_file
        self._ports = {"imaps": free_port(), "smtps": free_port(), "api": free_port()}
        self._relays = [Relay(self._ports["imaps"]), Relay(self._ports["smtps"])]
        self.imap_port, self.smtp_port = (relay.port for relay in self._relays)

    def start(self):
        self._root = Path(tempfile.mkdtemp(prefix="mailgw-greenmail-"))
        try:
            self._write_keystore()
            self._process = self._run_container() if use_containers() else self._run_locally()
        except BaseException:
            shutil.rmtree(self._root)
            raise
        for relay in self._relays:
            relay.start()
        wait_until(self._api_answers, "GreenMail's API")

    def stop(self):
        for relay in self._relays:
            relay.stop()
        self._process.stop()
        shutil.rmtree(self._root)

    def restart(self):
        for relay in self._relays:
            relay.stop()
            relay.start()

    def new_user(self, password=None):
        user = GreenMailUser(self, *new_credentials(password))
        # GreenMail makes only INBOX, and has no role attributes: these are known by name.
        user.create_account(user.role_paths.values())
        return user

    def call_api(self, method: str, path: str, body: dict | None = None) -> bytes:
        return api.request(self._ports["api"], method, f"/api/{path}", body)

    def _api_answers(self) -> bool:
        try:
            return bool(self.call_api("GET", "service/readiness"))
        except OSError:
            return False

    def _run_locally(self):
        if not shutil.which("java"):
            raise Unavailable("Install Java (Debian: default-jre-headless), or start Docker.")
        command = ["java", *_LEAN_JVM, *self._options(self.host), "-jar", fetch_jar()]
        return Daemon(command, list(self._ports.values()), self._root / "log")

    def _run_container(self):
        self._root.chmod(0o755)
        settings = {
            "GREENMAIL_OPTS": " ".join(self._options("0.0.0.0")),
            "IMAP_PORT": self._ports["imaps"],
            "SMTP_PORT": self._ports["smtps"],
            "API_PORT": self._ports["api"],
        }
        container = Container("greenmail", self._root, settings)
        container.wait_for_greeting(self._ports["imaps"], trusting(self.ca_file))
        return container

    def _options(self, listen: str) -> list[str]:
        properties = {
            "tls.keystore.file": self._root / "keystore.p12",
            "tls.keystore.password": _KEYSTORE_PASSWORD,
            "startup.timeout": 60_000,
        }
        for service, port in self._ports.items():
            properties |= {f"{service}.hostname": listen, f"{service}.port": port}
        return [f"-Dgreenmail.{name}={value}" for name, value in properties.items()]

    def _write_keystore(self):
        keystore = pkcs12.serialize_key_and_certificates(
            b"greenmail",
            serialization.load_pem_private_key(self.certificate.key_file.read_bytes(), None),
            x509.load_pem_x509_certificate(self.certificate.cert_file.read_bytes()),
            None,
            serialization.BestAvailableEncryption(_KEYSTORE_PASSWORD.encode()),
        )
        (self._root / "keystore.p12").write_bytes(keystore)


def fetch_jar() -> Path:
    jar = CACHE / f"greenmail-standalone-{VERSION}.jar"
    with cache_lock("greenmail"):
        if not jar.exists():
            artifact = f"-Dartifact=com.icegreen:greenmail-standalone:{VERSION}"
            command = ["mvn", "-B", "-q", "dependency:copy", artifact, f"-DoutputDirectory={CACHE}"]
            fetch(command, "GreenMail", cwd=CACHE)
    return jar
