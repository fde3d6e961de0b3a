"""One account, with file, variables and profile already merged."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Literal

from mailgw.accounts.paths import attachments_root
from mailgw.accounts.profile import OAuthProvider, Profile
from mailgw.accounts.shell import shell_line
from mailgw.accounts.values import Security
from mailgw.model.roles import Role

Service = Literal["imap", "smtp"]

# RFC 8314 section 3.
STANDARD_PORTS: dict[Service, dict[Security, int]] = {
    "imap": {"tls": 993, "starttls": 143},
    "smtp": {"tls": 465, "starttls": 587},
}


class Access(IntEnum):
    """Each level includes those before it."""

    READ = 1
    ORGANIZE = 2
    SEND = 3


@dataclass(frozen=True)
class Endpoint:
    service: Service
    host: str
    port: int
    security: Security

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Trust:
    """With neither file, the system's trust store."""

    ca_file: Path | None = None
    pinned_cert: Path | None = None


@dataclass(frozen=True)
class PasswordSource:
    """With nothing set, the keyring."""

    value: str | None = field(default=None, repr=False)
    file: Path | None = None
    command: str | None = field(default=None, repr=False)

    @property
    def kind(self) -> Literal["variable", "file", "command", "keyring"]:
        if self.value is not None:
            return "variable"
        return "file" if self.file else "command" if self.command else "keyring"


@dataclass(frozen=True)
class OAuthClient:
    """The owner's own registration with the provider."""

    provider: OAuthProvider
    client_id: str
    tenant: str

    def url(self, template: str) -> str:
        return template.replace("{tenant}", self.tenant)


@dataclass(frozen=True, kw_only=True)
class Account:
    name: str
    email: str
    username: str
    profile: Profile
    imap: Endpoint
    smtp: Endpoint | None = None
    trust: Trust = Trust()
    password: PasswordSource = PasswordSource()
    oauth: OAuthClient | None = None
    chosen_smtp_username: str | None = None
    access: Access = Access.SEND
    exclude: tuple[str, ...] = ()
    roles: Mapping[Role, str] = field(default_factory=dict)
    display_name: str = ""
    aliases: tuple[str, ...] = ()
    signature: str = ""
    trusted_recipients: tuple[str, ...] = ()
    index: bool = True
    chosen_attachments_dir: Path | None = None
    attach_from: tuple[Path, ...] = ()
    permanent_delete: bool = False
    sends_per_hour: int = 30
    check_links: bool = False
    link_hosts: tuple[str, ...] = ()

    @property
    def attachments_dir(self) -> Path:
        return self.chosen_attachments_dir or attachments_root() / self.key

    @property
    def smtp_username(self) -> str:
        return self.chosen_smtp_username or self.username

    @property
    def login_command(self) -> str:
        """What the owner runs to store a new password, or to sign in again."""
        return shell_line(["mailgw", "add-account", self.email, "--name", self.name, "--update"])

    @cached_property
    def key(self) -> str:
        """Names this mailbox in refs and on disk, whatever the account is called."""
        identity = f"{self.imap.host.lower()}\n{self.imap.port}\n{self.username}"
        return hashlib.sha256(identity.encode()).hexdigest()[:16]
