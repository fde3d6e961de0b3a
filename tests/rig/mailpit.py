"""Mailpit: an SMTP server that is not ours, and that shows through its API what it was sent."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from tests.rig import api
from tests.rig.base import Security, User
from tests.rig.process import CACHE, LOOPBACK, Daemon, cache_lock, fetch, free_port
from tests.rig.tls import rig_certificate


class Mailpit:
    """Requires TLS, and accepts any login. `with` starts and stops it."""

    def __init__(self, security: Security):
        self.security = security
        self.port = free_port()
        self._api_port = free_port()

    def __enter__(self):
        certificate = rig_certificate()
        command = [
            find_mailpit(),
            f"--smtp={LOOPBACK}:{self.port}",
            f"--listen={LOOPBACK}:{self._api_port}",
            f"--smtp-tls-cert={certificate.cert_file}",
            f"--smtp-tls-key={certificate.key_file}",
            f"--smtp-require-{self.security}",
            "--smtp-auth-accept-any",
            "--smtp-disable-rdns",
            "--disable-version-check",
        ]
        self._folder = tempfile.TemporaryDirectory(prefix="mailgw-mailpit-")
        root = Path(self._folder.name)
        # An empty environment, since the developer's MP_* settings could make it relay mail.
        self._process = Daemon(
            [*command, f"--database={root / 'mail.db'}"],
            [self.port, self._api_port],
            root / "log",
            env={"PATH": os.environ["PATH"]},
        )
        return self

    def __exit__(self, *_):
        self._process.stop()
        self._folder.cleanup()

    def env(self, user: User) -> dict[str, str]:
        """The settings of a Dovecot or GreenMail user, changed to send through Mailpit."""
        smtp = {"MAILGW_SMTP_PORT": str(self.port), "MAILGW_SMTP_SECURITY": self.security}
        return user.env() | smtp

    def messages(self) -> list[dict]:
        """Oldest first, as Mailpit parsed them: ID, From, To, Bcc, Subject, Text, Attachments..."""
        listed = json.loads(self._get("messages?limit=500"))["messages"]
        return [json.loads(self._get(f"message/{one['ID']}")) for one in reversed(listed)]

    def raw(self, message: dict) -> bytes:
        """The source, with the Bcc, Return-Path and Received headers that Mailpit adds."""
        return self._get(f"message/{message['ID']}/raw")

    def attachments(self, message: dict) -> dict[str, bytes]:
        return {
            one["FileName"]: self._get(f"message/{message['ID']}/part/{one['PartID']}")
            for one in message["Attachments"]
        }

    def _get(self, path: str) -> bytes:
        return api.request(self._api_port, "GET", f"/api/v1/{path}")


def find_mailpit() -> str:
    if on_path := shutil.which("mailpit"):
        return on_path
    prefix = CACHE / "mailpit"
    program = prefix / "bin" / "mailpit"
    with cache_lock("mailpit"):
        if not program.exists():
            command = ["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "mailpit"]
            fetch(command, "Mailpit (or put mailpit on PATH)")
    return str(program)
