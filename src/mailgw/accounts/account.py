"""One account, with file, variables and profile already merged."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Literal

from mailgw.accounts.profile import Profile
from mailgw.model.roles import Role

Security = Literal["tls", "starttls"]
Service = Literal["imap", "smtp"]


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
        return f"{self.host}:{self.port}"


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
    command: str | None = None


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
    access: Access = Access.SEND
    exclude: tuple[str, ...] = ()
    roles: Mapping[Role, str] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        """Names this mailbox in refs and on disk, whatever the account is called."""
        identity = f"{self.imap.host.lower()}\n{self.imap.port}\n{self.username}"
        return hashlib.sha256(identity.encode()).hexdigest()[:16]
