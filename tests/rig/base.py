"""What every server of the rig offers to a test: `MailServer` and its `User`s."""

import abc
import copy
import email.errors
import email.parser
import email.policy
import socket
import time
import uuid
from datetime import datetime
from email.header import decode_header, make_header
from pathlib import Path
from typing import Literal, NamedTuple

from imapclient import IMAPClient

from tests.rig.process import LOOPBACK
from tests.rig.tls import Certificate, trusting

Security = Literal["tls", "starttls"]


class Stored(NamedTuple):
    """A message as the server holds it. `flags` is sorted and leaves out \\Recent."""

    uid: int
    message_id: str
    subject: str
    flags: tuple[str, ...]
    raw: bytes


class MailServer(abc.ABC):
    """An IMAP and SMTP server on loopback. `with Server() as server:` starts and stops one."""

    name: str
    semantics: Literal["folders", "proton", "gmail"] = "folders"
    host: str = LOOPBACK
    imap_port: int
    imap_security: Security = "tls"
    smtp_port: int
    smtp_security: Security = "tls"
    # How a client comes to trust the server: one of the two is set.
    ca_file: Path | None = None
    pinned_cert: Path | None = None
    # What the server presents, so that a tap can present the same.
    certificate: Certificate
    # MAILGW_PROFILE, for a provider that cannot be told from a loopback address.
    profile: str | None = None
    # The `RecordingSmtp`, unless the server brings its own SMTP.
    smtp = None

    @abc.abstractmethod
    def start(self) -> None: ...

    @abc.abstractmethod
    def stop(self) -> None: ...

    @abc.abstractmethod
    def restart(self) -> None:
        """Drop every live connection and come back on the same ports with the same mail."""

    @abc.abstractmethod
    def new_user(self, password: str | None = None) -> "User":
        """A new, empty mailbox with the provider's usual folders."""

    @property
    def oracle_port(self) -> int:
        """Where `User.imap()` connects: behind any filter that stands before `imap_port`."""
        return self.imap_port

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


def new_credentials(password: str | None = None) -> tuple[str, str]:
    """An unused address, and a password that cannot turn up in any text by chance."""
    return f"user-{uuid.uuid4().hex[:10]}@example.com", password or f"pw-{uuid.uuid4().hex}"


class User:
    """One mailbox, seen through a client that shares no connection code with mailgw."""

    role_paths = {  # noqa: RUF012 - subclasses replace it, and nothing changes it
        "inbox": "INBOX",
        "sent": "Sent",
        "drafts": "Drafts",
        "trash": "Trash",
        "spam": "Junk",
        "archive": "Archive",
    }
    delimiter = "/"

    def __init__(self, server: MailServer, email: str, password: str, username: str | None = None):
        self.server = server
        self.email = email
        self.username = username or email
        self.password = password
        self.imap_port = server.imap_port
        self.smtp_port = server.smtp_port

    def env(self) -> dict[str, str]:
        """The variables that make mailgw reach this mailbox."""
        server = self.server
        settings = {
            "EMAIL": self.email,
            "USERNAME": self.username,
            "PASSWORD": self.password,
            "PROFILE": server.profile,
            "IMAP_HOST": server.host,
            "IMAP_PORT": self.imap_port,
            "IMAP_SECURITY": server.imap_security,
            "SMTP_HOST": server.host,
            "SMTP_PORT": self.smtp_port,
            "SMTP_SECURITY": server.smtp_security,
            "CA_FILE": server.ca_file,
            "PINNED_CERT": server.pinned_cert,
        }
        return {f"MAILGW_{name}": str(value) for name, value in settings.items() if value}

    def via(self, *proxies) -> "User":
        """The same mailbox, with an `env()` that leads through these relays or taps.

        Each takes the place of the port that it stands before, so name the one nearest to the
        server first. The oracle stays direct, and so is never counted.
        """
        routed = copy.copy(self)
        for proxy in proxies:
            if proxy.target_port == routed.imap_port:
                routed.imap_port = proxy.port
            elif proxy.target_port == routed.smtp_port:
                routed.smtp_port = proxy.port
            else:
                raise ValueError(f"Port {proxy.target_port} is not one that this user reaches")
        return routed

    def imap(self) -> IMAPClient:
        """A new logged-in connection. Use it in a `with`, which logs out."""
        server = self.server
        context = trusting(server.pinned_cert or server.ca_file)
        implicit = server.imap_security == "tls"
        client = IMAPClient(
            server.host, server.oracle_port, ssl=implicit, ssl_context=context, timeout=120
        )
        client.normalise_times = False
        # imaplib writes a literal in pieces, and would wait for a delayed ACK between them.
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not implicit:
            client.starttls(context)
        if self.password.isascii():
            client.login(self.username, self.password)
        else:
            client.plain_login(self.username, self.password)
        return client

    def path(self, role: str) -> str:
        return self.role_paths[role]

    def folder(self, name: str) -> str:
        """Create a folder and its parents ("a/b" nests) if need be, and return its path."""
        return self._create(*name.split("/"))

    def label(self, name: str) -> str:
        """Create a label, which on a plain server is a folder, and return its path."""
        return self.folder(name)

    def deliver(
        self, raw: bytes, mailbox: str = "INBOX", flags=(), arrived: datetime | None = None
    ) -> int:
        """Store a message, and return its UID."""
        return self.deliver_all([raw], mailbox, flags, arrived)[0]

    def deliver_all(
        self, raws, mailbox: str = "INBOX", flags=(), arrived: datetime | None = None
    ) -> list[int]:
        """Store many messages over one connection, and return their UIDs."""
        with self.imap() as client:
            replies = [client.append(mailbox, raw, flags, arrived) for raw in raws]
        # RFC 4315: "[APPENDUID uidvalidity uid] text"
        return [int(reply.split(b"APPENDUID ")[1].split(b"]")[0].split()[1]) for reply in replies]

    def mailboxes(self) -> list[str]:
        """The path of every mailbox that can hold mail."""
        with self.imap() as client:
            return _selectable(client)

    def messages(self, mailbox: str = "INBOX") -> list[Stored]:
        """Everything in a mailbox in UID order, including what is flagged \\Deleted."""
        with self.imap() as client:
            return _stored(client, mailbox)

    def snapshot(self) -> dict[str, list[tuple[str, tuple[str, ...]]]]:
        """Every mailbox with its sorted (Message-ID, flags), to compare before and after."""
        with self.imap() as client:
            return {
                mailbox: sorted((one.message_id, one.flags) for one in _stored(client, mailbox))
                for mailbox in _selectable(client)
            }

    def uidvalidity(self, mailbox: str = "INBOX") -> int:
        with self.imap() as client:
            return client.select_folder(mailbox, readonly=True)[b"UIDVALIDITY"]

    def reset_uidvalidity(self, mailbox: str = "INBOX") -> None:
        """Keep the mail, but renumber it in reverse: an old UID now names another message.

        This version makes the mailbox anew, which IMAP does not allow for INBOX. Servers that
        can be reached from behind override it.
        """
        before, held = self.uidvalidity(mailbox), self._export(mailbox)
        with self.imap() as client:
            while client.folder_status(mailbox, ["UIDVALIDITY"])[b"UIDVALIDITY"] == before:
                time.sleep(0.1)  # Some servers take UIDVALIDITY from the clock.
                client.delete_folder(mailbox)
                client.create_folder(mailbox)
            for message in reversed(held):
                client.append(mailbox, *message)

    def _export(self, mailbox: str) -> list[tuple[bytes, tuple[str, ...], datetime]]:
        """The arguments of the APPENDs that would fill this mailbox again, in UID order."""
        with self.imap() as client:
            client.select_folder(mailbox, readonly=True)
            held = client.fetch(client.search(), ["FLAGS", "INTERNALDATE", "BODY.PEEK[]"])
        return [
            (one[b"BODY[]"], _flags(one), one[b"INTERNALDATE"]) for _, one in sorted(held.items())
        ]

    def _create(self, *parts: str) -> str:
        """Create each level that is missing, and return the path of the last."""
        with self.imap() as client:
            existing = {name for _, _, name in client.list_folders()}
            for depth in range(1, len(parts) + 1):
                path = self.delimiter.join(parts[:depth])
                if path not in existing:
                    client.create_folder(path)
        return path


def _selectable(client: IMAPClient) -> list[str]:
    return sorted(
        name
        for attributes, _, name in client.list_folders()
        if not {b"\\noselect", b"\\nonexistent"} & {one.lower() for one in attributes}
    )


def _flags(data: dict) -> tuple[str, ...]:
    return tuple(sorted(flag.decode() for flag in data[b"FLAGS"] if flag.lower() != b"\\recent"))


def _stored(client: IMAPClient, mailbox: str) -> list[Stored]:
    client.select_folder(mailbox, readonly=True)
    parser = email.parser.HeaderParser(policy=email.policy.compat32)
    found = []
    for uid, data in sorted(client.fetch(client.search(), ["FLAGS", "BODY.PEEK[]"]).items()):
        raw = data[b"BODY[]"] or b""
        headers = parser.parsestr(raw.partition(b"\r\n\r\n")[0].decode(errors="replace"))
        subject = _decoded(headers.get("Subject", "").replace("\r\n", ""))
        found.append(Stored(uid, headers.get("Message-ID", "").strip(), subject, _flags(data), raw))
    return found


def _decoded(subject: str) -> str:
    try:
        return str(make_header(decode_header(subject)))
    except (LookupError, ValueError, email.errors.HeaderParseError):
        return subject  # Tests store broken mail on purpose.
