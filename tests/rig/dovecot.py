"""Dovecot, whole or cut down, with a recording SMTP server beside it."""

import base64
import grp
import os
import pwd
import shutil
import subprocess
import time
from pathlib import Path

from imapclient import imap_utf7

from tests.rig import filters
from tests.rig.base import MailServer, User, new_credentials
from tests.rig.containers import Container, use_containers
from tests.rig.process import REPOSITORY, Daemon, Unavailable, free_port, server_folder
from tests.rig.smtp import RecordingSmtp
from tests.rig.tap import Tap
from tests.rig.tls import rig_certificate, trusting

_FILTERS = {"dovecot-nomove": filters.hide_move, "dovecot-bare": filters.hide_extensions}

_CONFIG = """\
!include {root}/common.conf
base_dir = {run}
state_dir = {run}/state
log_path = /dev/stderr
listen = {listen}
default_internal_user = {internal_user}
default_internal_group = {internal_group}
default_login_user = {login_user}
first_valid_uid = 1
first_valid_gid = 1
ssl_cert = <{root}/cert.pem
ssl_key = <{root}/key.pem
mail_location = maildir:~/Maildir:LAYOUT=fs
# A file for each user: Dovecot looks for changes to a shared one only once a second.
passdb {{
  driver = passwd-file
  args = {root}/users/%u
}}
userdb {{
  driver = passwd-file
  args = {root}/users/%u
}}
service imap-login {{
  inet_listener imap {{
    port = {starttls_port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
{extra}
"""


class Dovecot(MailServer):
    """`name` picks the variant; `extra_config` is added to Dovecot's configuration.

    - dovecot: everything, over implicit TLS.
    - dovecot-starttls: everything, over STARTTLS.
    - dovecot-nomove: UIDPLUS but no MOVE.
    - dovecot-bare: IMAP4rev1 alone.

    `User.imap()` connects behind the filter of the last two, and so keeps every extension.
    """

    def __init__(self, name: str = "dovecot", extra_config: str = ""):
        self.name = name
        self.imap_security = self.smtp_security = "starttls" if "starttls" in name else "tls"
        self.certificate = rig_certificate()
        self.ca_file = self.certificate.ca_file
        self.smtp = RecordingSmtp(self.smtp_security)
        self.smtp_port = self.smtp.port
        self._extra_config = extra_config
        self._own_port = self.imap_port = free_port()
        self._listeners = [self.smtp]
        if name in _FILTERS:
            front = Tap(self, record=False)
            _FILTERS[name](front)
            self.imap_port = front.port
            self._listeners.append(front)
        # Mail cannot belong to root.
        self.owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())

    @property
    def oracle_port(self):
        return self._own_port

    def start(self):
        self.root = server_folder("dovecot")
        try:
            self._prepare_root()
            self._launch()
        except BaseException:
            shutil.rmtree(self.root)
            raise

    def stop(self):
        self._halt()
        shutil.rmtree(self.root)

    def restart(self):
        self._halt()
        self._launch()

    def new_user(self, password=None, quota=None):
        """`quota` is in bytes."""
        user = DovecotUser(self, *new_credentials(password))
        user.home.mkdir()
        self.hand_over(user.home)
        user.set_quota(quota)
        self.smtp.add_user(user)
        return user

    def hand_over(self, path: Path | int) -> None:
        """Give a file, by path or descriptor, to the system user who owns the mail."""
        if os.geteuid() == 0:
            os.chown(path, self.owner.pw_uid, self.owner.pw_gid)

    def _prepare_root(self):
        for folder in (self.root, self.root / "users", self.root / "mail"):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        shutil.copy(REPOSITORY / "docker" / "dovecot.conf", self.root / "common.conf")
        shutil.copy(self.certificate.cert_file, self.root / "cert.pem")
        shutil.copy(self.certificate.key_file, self.root / "key.pem")

    def _launch(self):
        self._process = self._run_container() if use_containers() else self._run_locally()
        for listener in self._listeners:
            listener.start()

    def _halt(self):
        for listener in self._listeners:
            listener.stop()
        self._process.stop()

    def _run_locally(self):
        program = find_dovecot()
        run = self.root / "run"
        shutil.rmtree(run, ignore_errors=True)
        config = self._write_config(
            run=run,
            listen=self.host,
            internal_user=self.owner.pw_name,
            internal_group=grp.getgrgid(self.owner.pw_gid).gr_name,
            login_user=self.owner.pw_name,
        )
        return Daemon([program, "-F", "-c", config], [self._own_port], self.root / "log")

    def _run_container(self):
        self._write_config(
            run="/run/dovecot",
            listen="*",
            internal_user="dovecot",
            internal_group="dovecot",
            login_user="dovenull",
        )
        container = Container("dovecot", self.root, {"IMAP_PORT": self._own_port})
        context = trusting(self.ca_file) if self.imap_security == "tls" else None
        container.wait_for_greeting(self._own_port, context)
        return container

    def _write_config(self, **settings) -> Path:
        ports = {"tls_port": 0, "starttls_port": 0, f"{self.imap_security}_port": self._own_port}
        config = self.root / "dovecot.conf"
        config.write_text(
            _CONFIG.format(root=self.root, extra=self._extra_config, **ports, **settings)
        )
        return config


class DovecotUser(User):
    @property
    def home(self) -> Path:
        return self.server.root / "mail" / self.username

    def maildir(self, mailbox: str = "INBOX") -> Path:
        inbox = self.home / "Maildir"
        return inbox if mailbox == "INBOX" else inbox / imap_utf7.encode(mailbox).decode()

    def set_quota(self, size: int | None) -> None:
        """Limit the mailbox, in bytes, from the next login on. A change takes a second."""
        self._quota = size
        self._write_record()

    def set_password(self, password: str) -> None:
        self.password = password
        self._write_record()

    def reset_uidvalidity(self, mailbox="INBOX"):
        before = self.uidvalidity(mailbox)
        folder = self.maildir(mailbox)
        uidlist = folder / "dovecot-uidlist"
        names = [line.partition(" :")[2] for line in uidlist.read_text().splitlines()[1:]]
        # The list still names expunged messages.
        held = {path.name.partition(":")[0] for path in folder.glob("[cn][ue][rw]/*")}
        kept = [name for name in reversed(names) if name.partition(":")[0] in held]
        self.write_uidlist(mailbox, before + 1, kept)
        for index in folder.glob("dovecot.index*"):
            index.unlink()
        assert self.uidvalidity(mailbox) == before + 1

    def write_uidlist(self, mailbox: str, uidvalidity: int, file_names: list[str]) -> None:
        """Number a Maildir's files from 1, in this order."""
        lines = [f"3 V{uidvalidity} N{len(file_names) + 1} G{os.urandom(16).hex()}\n"]
        lines += [f"{uid} :{name}\n" for uid, name in enumerate(file_names, 1)]
        draft = self.maildir(mailbox) / "uidlist.new"
        draft.write_text("".join(lines))
        self.server.hand_over(draft)
        draft.replace(draft.with_name("dovecot-uidlist"))

    def _write_record(self):
        owner = self.server.owner
        secret = "{PLAIN.BASE64}" + base64.b64encode(self.password.encode()).decode()
        extra = "" if self._quota is None else f"userdb_quota_rule=*:bytes={self._quota}"
        record = self.server.root / "users" / self.username
        changed = record.exists()
        record.write_text(
            f"{self.username}:{secret}:{owner.pw_uid}:{owner.pw_gid}::{self.home}::{extra}\n"
        )
        record.chmod(0o644)
        if changed:
            # Dovecot looks at a file that it knows once a second, and compares whole seconds.
            time.sleep(1.1)
            record.touch()


def find_dovecot() -> str:
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"])
    program = shutil.which("dovecot", path=search_path)
    if program is None:
        raise Unavailable("Install Dovecot 2.3 (Debian: dovecot-imapd), or start Docker.")
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if not version.startswith("2.3."):
        raise Unavailable(f"The rig configures Dovecot 2.3, not {version.strip()}. Start Docker.")
    return program
