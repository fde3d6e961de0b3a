"""What is known about a provider, as data: built in, or in the owner's config folder."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from mailgw.accounts.files import Table, read_toml, validate
from mailgw.accounts.paths import config_dir
from mailgw.accounts.values import CommaSeparated, Host, Line, Port, Security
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


class Server(Table):
    host: Host | None = None
    port: Port | None = None
    other_ports: Security = "tls"

    def security(self, port: int) -> Security:
        return USUAL_SECURITY.get(port, self.other_ports)


class Quirks(Table):
    """None means unknown, or no limit."""

    saves_sent: bool | None = None
    max_messages_per_command: PositiveInt | None = None
    visible_messages: PositiveInt | None = None
    daily_download_mb: PositiveInt | None = None


class Profile(Table):
    name: str
    title: Line = "IMAP server"
    domains: Annotated[list[Host], CommaSeparated] = Field(default_factory=list)
    greeting: Line | None = None
    password_hint: str = ""
    trust: Literal["system", "pin"] = "system"
    loopback_only: bool = False
    imap: Server = Server()
    smtp: Server = Server()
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
    domain = email.rpartition("@")[2].lower()
    for profile in all_profiles():
        if imap_host and not profile.loopback_only:
            if profile.imap.host == imap_host:
                return profile
        elif domain in profile.domains:
            return profile
    return load_profile("generic")


def profile_for_greeting(greeting: str) -> Profile | None:
    return next((one for one in all_profiles() if one.greeting and one.greeting in greeting), None)
