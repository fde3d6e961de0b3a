"""What is known about a provider, as data: built in, or in the owner's config folder."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from mailgw.accounts.files import Table, read_toml, validate
from mailgw.accounts.paths import config_dir
from mailgw.accounts.values import (
    CommaSeparated,
    Host,
    HttpsUrl,
    Line,
    Port,
    Security,
    domain_of,
    is_loopback,
)
from mailgw.model.errors import ConfigError
from mailgw.model.roles import Role

# RFC 8314 section 3, plus the ports of Proton Mail Bridge.
USUAL_SECURITY: dict[int, Security] = {
    993: "tls",
    465: "tls",
    143: "starttls",
    587: "starttls",
    25: "starttls",
    1143: "starttls",
    1025: "starttls",
}

Lines = Annotated[list[Line], CommaSeparated]
Hosts = Annotated[list[Host], CommaSeparated]


class Server(Table):
    host: Host | None = None
    port: Port | None = None
    other_ports: Security = "tls"
    # What the wizard suggests: a host under the address's domain, and the form of the login name.
    subdomain: Host | None = None
    username: Literal["address", "local-part"] = "address"

    def login_name(self, email: str) -> str:
        return email if self.username == "address" else email.rpartition("@")[0]

    def security(self, port: int) -> Security:
        return USUAL_SECURITY.get(port, self.other_ports)


class Quirks(Table):
    """None means unknown, or no limit."""

    saves_sent: bool | None = None
    max_messages_per_command: PositiveInt | None = None
    visible_messages: PositiveInt | None = None
    daily_download_mb: PositiveInt | None = None


class OAuthProvider(Table):
    """`{tenant}` in a URL stands for `oauth_tenant`, else `tenant`, else the address's domain."""

    authorization_url: HttpsUrl | None = None
    device_url: HttpsUrl | None = None
    token_url: HttpsUrl
    tenant: Line | None = None
    scopes: Lines
    smtp_scopes: Lines = Field(default_factory=list)
    parameters: dict[str, str] = Field(default_factory=dict)
    needs_secret: bool = False
    required: bool = False
    client_hint: str = ""

    @model_validator(mode="after")
    def _has_one_flow(self) -> Self:
        if bool(self.authorization_url) == bool(self.device_url):
            raise ValueError("must have either authorization_url or device_url")
        return self


class Profile(Table):
    name: str
    title: Line = "IMAP server"
    domains: Hosts = Field(default_factory=list)
    mx: Hosts = Field(default_factory=list)
    greeting: Line | None = None
    password_hint: str = ""
    trust: Literal["system", "pin"] = "system"
    loopback_only: bool = False
    imap: Server = Server()
    smtp: Server = Server()
    oauth: OAuthProvider | None = None
    folder_prefix: Line | None = None
    label_prefix: Line | None = None
    roles: dict[Role, Lines] = Field(default_factory=dict)
    authserv_ids: Lines = Field(default_factory=list)
    quirks: Quirks = Quirks()


def _profile_files() -> dict[str, Path]:
    """The owner's come first, and hide built-in ones of the same name."""
    package = Path(__file__).parent.parent
    shipped = package / "profiles"
    built_in = shipped if shipped.is_dir() else package.parent.parent / "profiles"
    files: dict[str, Path] = {}
    for folder in (config_dir() / "profiles", built_in):
        for path in sorted(folder.glob("[!.]*.toml")):
            files.setdefault(path.stem.lower(), path)
    return files


@lru_cache(maxsize=128)
def _read(path: Path, _modified: int) -> Profile:
    data = read_toml(path, "the profile") | {"name": path.stem.lower()}
    return validate(Profile, data, lambda key: f"{path}: {key}")


def _load(path: Path) -> Profile:
    return _read(path, path.lstat().st_mtime_ns)


def load_profile(name: str, asked_by: str = "profile") -> Profile:
    files = _profile_files()
    if name not in files:
        raise ConfigError(
            f"{asked_by}: no such profile. Use one of {', '.join(sorted(files))}, "
            f"or add yours to {config_dir() / 'profiles'}."
        )
    return _load(files[name])


def all_profiles() -> list[Profile]:
    return [_load(path) for path in _profile_files().values()]


def detect_profile(email: str, imap_host: str | None) -> Profile:
    """A named host outranks the address: a Gmail address may log in to some other server."""
    domain = domain_of(email)
    profiles = all_profiles()
    # A loopback address says nothing about who listens there.
    named = imap_host and not is_loopback(imap_host)
    by_host = [one for one in profiles if named and one.imap.host == imap_host]
    for profile in profiles:
        if domain in profile.domains and (
            not imap_host or profile.loopback_only or profile in by_host
        ):
            return profile
    # Outlook.com and Microsoft 365 share a host. Any other domain is a customer's own.
    return min(by_host, key=lambda one: len(one.domains), default=load_profile("generic"))


def profile_for_mx(host: str) -> Profile | None:
    """The longest suffix wins: AOL's lies within Yahoo's."""
    owners = {suffix: one for one in reversed(all_profiles()) for suffix in one.mx}
    labels = host.split(".")
    suffixes = (".".join(labels[start:]) for start in range(len(labels)))
    return next((owners[suffix] for suffix in suffixes if suffix in owners), None)


def profile_for_greeting(greeting: str) -> Profile | None:
    return next((one for one in all_profiles() if one.greeting and one.greeting in greeting), None)
