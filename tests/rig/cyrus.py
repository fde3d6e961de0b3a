"""Cyrus IMAP, with every folder under INBOX and `.` between levels."""

import grp
import os
import pwd
import shutil
import socket
import socketserver
import struct
import tempfile
import threading
from pathlib import Path

import pytest

from tests.rig.base import MailServer, User, new_credentials
from tests.rig.process import CACHE, Daemon, cache_lock, fetch, free_port, server_folder
from tests.rig.smtp import RecordingSmtp
from tests.rig.tls import rig_certificate

_SETTINGS = """\
configdirectory: {root}/state
defaultpartition: default
partition-default: {root}/mail
sievedir: {root}/sieve
cyrus_user: {user}
cyrus_group: {group}
tls_server_cert: {root}/cert.pem
tls_server_key: {root}/key.pem
tls_session_timeout: 0
sasl_pwcheck_method: saslauthd
sasl_saslauthd_path: {root}/passwords
sasl_mech_list: PLAIN
failedloginpause: 0
virtdomains: userid
altnamespace: no
unixhierarchysep: no
autocreate_quota: 0
autocreate_inbox_folders: Sent | Drafts | Trash | Junk | Archive
xlist-sent: Sent
xlist-drafts: Drafts
xlist-trash: Trash
xlist-junk: Junk
xlist-archive: Archive
skiplist_unsafe: yes
imapidlepoll: 1
"""

_SERVICES = """\
SERVICES {{
  imaps cmd="{programs}/imapd -s -C {root}/imapd.conf" listen="{host}:{port}" proto="tcp4" prefork=2
}}
"""


def unpack() -> Path:
    """Debian's package conflicts with Dovecot's and starts a service, so it is only unpacked."""
    unpacked = CACHE / "cyrus"
    with cache_lock("cyrus"):
        if not unpacked.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                work = Path(folder)
                _download(work)
                for package in work.glob("*.deb"):
                    fetch(["dpkg-deb", "--extract", package, work / "all"], "Cyrus")
                (work / "kept").mkdir()
                programs = (work / "all/usr/lib/cyrus/bin" / name for name in ("master", "imapd"))
                for file in (*programs, *work.glob("all/usr/lib/*/libcyrus*.so.0")):
                    shutil.copy(file, work / "kept")
                (work / "kept").replace(unpacked)
    return unpacked


def _download(folder: Path) -> None:
    """With package lists of its own, since the system's may be missing or out of date."""
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
    fetch([*apt, "update"], "Cyrus")
    fetch([*apt, "download", "cyrus-common", "cyrus-imapd"], "Cyrus", cwd=folder)


class Cyrus(MailServer):
    name = "cyrus"

    def start(self):
        programs = unpack()
        self.certificate = rig_certificate()
        self.ca_file = self.certificate.ca_file
        self.imap_port = free_port()
        self.smtp = RecordingSmtp()
        self.smtp_port = self.smtp.port
        # Cyrus will not run as root, and another user may not be able to reach the cache.
        self._root = root = server_folder("cyrus")
        owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        shutil.copytree(programs, root / "bin")
        shutil.copy(self.certificate.cert_file, root / "cert.pem")
        shutil.copy(self.certificate.key_file, root / "key.pem")
        for folder in ("mail", "sieve", "state/db", "state/socket", "state/proc", "state/lock"):
            (root / folder).mkdir(parents=True)
        group = grp.getgrgid(owner.pw_gid).gr_name
        (root / "imapd.conf").write_text(
            _SETTINGS.format(root=root, user=owner.pw_name, group=group)
        )
        (root / "cyrus.conf").write_text(
            _SERVICES.format(root=root, programs=root / "bin", host=self.host, port=self.imap_port)
        )
        self._logins = socketserver.UnixStreamServer(str(root / "passwords"), _PasswordCheck)
        self._logins.users = {}
        threading.Thread(target=self._logins.serve_forever, args=[0.05], daemon=True).start()
        for path in (root, *root.rglob("*")):
            os.chown(path, owner.pw_uid, owner.pw_gid)
        self._launch()

    def stop(self):
        self._halt()
        self._logins.shutdown()
        self._logins.server_close()
        shutil.rmtree(self._root)

    def restart(self):
        self._halt()
        self._launch()

    def new_user(self, password=None):
        user = CyrusUser(self, *new_credentials(password))
        self._logins.users[user.username] = user.password
        self.smtp.add_user(user)
        user.imap().logout()  # The first login makes the mailboxes.
        return user

    def _launch(self):
        root = self._root
        files = ["-C", root / "imapd.conf", "-M", root / "cyrus.conf", "-p", root / "pid"]
        environment = os.environ | {"LD_LIBRARY_PATH": str(root / "bin")}
        self._process = Daemon(
            [root / "bin/master", "-D", *files], [self.imap_port], root / "log", environment
        )
        self.smtp.start()

    def _halt(self):
        self.smtp.stop()
        self._process.stop()


class CyrusUser(User):
    role_paths = {  # noqa: RUF012
        role: name if role == "inbox" else f"INBOX.{name}" for role, name in User.role_paths.items()
    }
    delimiter = "."

    def folder(self, name):
        return self._create("INBOX", *name.split("/"))

    def reset_uidvalidity(self, mailbox="INBOX"):
        if mailbox == "INBOX":
            pytest.skip("Cyrus lets no user make INBOX anew.")
        super().reset_uidvalidity(mailbox)


class _PasswordCheck(socketserver.BaseRequestHandler):
    """saslauthd's protocol: four counted strings in, and one out."""

    def handle(self):
        name, password, _service, realm = (self._string() for _ in range(4))
        known = self.server.users.get(name if "@" in name else f"{name}@{realm}")
        self.request.sendall(b"\0\2OK" if known == password else b"\0\2NO")

    def _string(self) -> str:
        (length,) = struct.unpack("!H", self.request.recv(2, socket.MSG_WAITALL))
        return self.request.recv(length, socket.MSG_WAITALL).decode() if length else ""
