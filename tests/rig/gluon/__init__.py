"""A stand-in for Proton Mail Bridge, on Bridge's own IMAP engine. See docs/stand-ins.md."""

import base64
import json
import shutil
import subprocess
import threading
from datetime import datetime

from tests.rig.base import MailServer, User, new_credentials
from tests.rig.gluon.build import binary
from tests.rig.gluon.certificate import bridge_certificate
from tests.rig.process import free_port, server_folder
from tests.rig.smtp import Received, RecordingSmtp


class Refused(Exception):
    """The Go program declined a request, such as to store bytes that Gluon cannot parse."""


class Gluon(MailServer):
    name = "gluon"
    semantics = "proton"
    imap_security = "starttls"
    smtp_security = "starttls"

    def start(self) -> None:
        self._binary = binary()
        self._folder = server_folder("gluon")
        self._lock = threading.Lock()  # The SMTP thread makes requests too.
        self.certificate = bridge_certificate(self._folder)
        self.pinned_cert = self.certificate.cert_file
        self.imap_port = free_port()
        self._launch()
        self.smtp = RecordingSmtp(
            "starttls", self.certificate, files_sent_copy=True, file_copy=self._file_sent
        )
        self.smtp.start()
        self.smtp_port = self.smtp.port

    def stop(self) -> None:
        self.smtp.stop()
        self._process.kill()
        self._process.communicate()
        shutil.rmtree(self._folder)

    def restart(self) -> None:
        self.smtp.drop_connections()
        with self._lock:
            self._process.communicate()  # The end of its input makes it save and exit.
            self._launch()

    def new_user(self, password: str | None = None) -> "GluonUser":
        user = GluonUser(self, *new_credentials(password))
        self.request("add_user", user, password=user.password)
        self.smtp.add_user(user)
        return user

    def request(self, op: str, user: User, **arguments) -> None:
        """Run one operation of `server/control.go`."""
        line = json.dumps({"op": op, "user": user.username, **arguments})
        with self._lock:
            print(line, file=self._process.stdin, flush=True)
            self._reply()

    def _launch(self) -> None:
        options = {
            "listen": f"{self.host}:{self.imap_port}",
            "dir": self._folder,
            "cert": self.certificate.cert_file,
            "key": self.certificate.key_file,
        }
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                [self._binary, *(f"-{name}={value}" for name, value in options.items())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
            )
        self._reply()

    def _reply(self) -> None:
        line = self._process.stdout.readline()
        if not line:
            log = (self._folder / "log").read_text(errors="replace")
            raise RuntimeError(f"Gluon exited:\n{log[-4000:]}")
        if error := json.loads(line):
            raise Refused(error)

    def _file_sent(self, user: User, message: Received) -> None:
        self.request("file_sent", user, messages=[_arrival(message.raw, ["\\Seen"], None)])


class GluonUser(User):
    """A Proton account. What a command does to other mailboxes shows only after a poll."""

    role_paths = User.role_paths | {"spam": "Spam", "all": "All Mail", "starred": "Starred"}

    def delay_updates(self, seconds: float | None) -> None:
        """Poll this long after a change: 0 at first, about 20 on Bridge. None never polls."""
        self.server.request("delay", self, delay=seconds)

    def settle(self) -> None:
        """Poll now, whatever the delay, and wait until Gluon has applied the updates."""
        self.server.request("settle", self)

    def show_all_mail(self, visible: bool) -> None:
        self.server.request("show_all_mail", self, visible=visible)

    def imap(self):
        """With no delay set, this settles first, so that the oracle never races a poll."""
        self.server.request("settle_if_prompt", self)
        return super().imap()

    def folder(self, name: str) -> str:
        return self._create("Folders", *name.split("/"))

    def label(self, name: str) -> str:
        return self._create("Labels", name)

    def arrive(self, raws, mailbox, flags, arrived) -> int:
        """As `deliver_all`, but without a login. Returns how many messages there were."""
        messages = [_arrival(raw, flags, arrived) for raw in raws]
        self.server.request("deliver", self, mailbox=mailbox, messages=messages)
        return len(messages)

    def deliver_all(self, raws, mailbox="INBOX", flags=(), arrived=None) -> list[int]:
        """Mail arrives on Proton's side, not by APPEND, and shows at once whatever the delay."""
        with self.imap() as client:
            first = client.folder_status(mailbox, ["UIDNEXT"])[b"UIDNEXT"]
            uids = list(range(first, first + self.arrive(raws, mailbox, flags, arrived)))
            # Proton has no such flag, so it lives in Gluon alone.
            if "\\Deleted" in flags:
                client.select_folder(mailbox)
                client.add_flags(uids, ["\\Deleted"])
        return uids

    def reset_uidvalidity(self, mailbox: str = "INBOX") -> None:
        """Rebuild the cache, as Bridge does: every mailbox is renumbered, and sessions end."""
        self.server.request("resync", self)


def _arrival(raw: bytes, flags, arrived: datetime | None) -> dict:
    return {
        "raw": base64.b64encode(raw).decode(),
        "flags": list(flags),
        "arrived": (arrived or datetime.now()).astimezone().isoformat(),
    }
