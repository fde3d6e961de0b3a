"""The keys of one account, and how they and a profile make an Account."""

from collections.abc import Callable, Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mailgw.accounts.account import (
    STANDARD_PORTS,
    Access,
    Account,
    Endpoint,
    OAuthClient,
    PasswordSource,
    Service,
    Trust,
)
from mailgw.accounts.files import Table
from mailgw.accounts.profile import Profile, detect_profile, load_profile
from mailgw.accounts.values import (
    Address,
    CommaSeparated,
    Count,
    Host,
    HostOrNetwork,
    Line,
    Location,
    Lower,
    Port,
    Recipient,
    Security,
    Switch,
    domain_of,
    is_loopback,
)
from mailgw.model.errors import ConfigError
from mailgw.model.roles import Role


def _role_pairs(value: object) -> object:
    if isinstance(value, str) and all("=" in pair for pair in value.split(",")):
        return dict(pair.split("=", 1) for pair in value.split(","))
    if not isinstance(value, Mapping):
        raise ValueError('must pair roles with mailboxes, as in "sent=Gesendet,trash=Papierkorb"')
    return value


class Settings(Table):
    """Each field is a key of config.toml and, in capitals after MAILGW_, a variable."""

    email: Address | None = None
    username: Line | None = None
    password: str | None = Field(default=None, repr=False)
    password_file: Location | None = None
    password_command: Line | None = Field(default=None, repr=False)
    oauth_client_id: Line | None = None
    oauth_tenant: Host | None = None
    profile: Annotated[Line, Lower] | None = None
    imap_host: Host | None = None
    imap_port: Port | None = None
    imap_security: Annotated[Security, Lower] | None = None
    smtp: Switch = True
    smtp_host: Host | None = None
    smtp_port: Port | None = None
    smtp_security: Annotated[Security, Lower] | None = None
    smtp_username: Line | None = None
    allow_remote_host: Switch = False
    ca_file: Location | None = None
    pinned_cert: Location | None = None
    access: Annotated[Literal["read", "organize", "send"], Lower] = "send"
    exclude: Annotated[tuple[Line, ...], CommaSeparated] = ()
    roles: Annotated[dict[Annotated[Role, Lower], Line], BeforeValidator(_role_pairs)] = Field(
        default_factory=dict
    )
    display_name: Annotated[Line | None, BeforeValidator(lambda name: name or None)] = None
    aliases: Annotated[tuple[Address, ...], CommaSeparated] = ()
    signature: str = ""
    trusted_recipients: Annotated[tuple[Recipient, ...], CommaSeparated] = ()
    index: Switch = True
    attachments_dir: Location | None = None
    attach_from: Annotated[tuple[Location, ...], CommaSeparated] = ()
    permanent_delete: Switch = False
    sends_per_hour: Count = Account.sends_per_hour
    check_links: Switch = False
    link_hosts: Annotated[tuple[HostOrNetwork, ...], CommaSeparated] = ()


# Ways to say the same thing, of which an account uses one.
ALTERNATIVES = (
    ("password", "password_file", "password_command", "oauth_client_id"),
    ("ca_file", "pinned_cert"),
)


def choose_profile(settings: Settings, locate: Callable[[str], str]) -> Profile:
    if not settings.profile:
        return detect_profile(settings.email or "", settings.imap_host)
    return load_profile(settings.profile, asked_by=locate("profile"))


def _endpoint(
    service: Service, host: str, port: int | None, security: Security | None, profile: Profile
) -> Endpoint:
    known = profile.imap if service == "imap" else profile.smtp
    # A local bridge keeps its port when its TLS mode is switched; a hosted provider does not.
    if not port and known.port:
        fits = profile.loopback_only or security in (None, known.security(known.port))
        port = known.port if fits else None
    port = port or STANDARD_PORTS[service][security or "tls"]
    return Endpoint(service, host, port, security or known.security(port))


def _smtp_host(settings: Settings, profile: Profile, imap_host: str) -> str | None:
    if not settings.smtp:
        return None
    if settings.smtp_host:
        return settings.smtp_host
    if settings.smtp_port and not profile.smtp.host:
        return imap_host
    if profile.smtp.host and profile.smtp.host == profile.imap.host:
        return imap_host
    # The password of some other IMAP server must not go to the profile's SMTP server.
    return profile.smtp.host if profile.imap.host in (None, imap_host) else None


def _oauth(
    settings: Settings, profile: Profile, locate: Callable[[str], str]
) -> OAuthClient | None:
    if not settings.oauth_client_id:
        return None
    if not profile.oauth:
        raise ConfigError(
            f"{locate('oauth_client_id')}: the profile {profile.name} has no OAuth sign-in. Use a "
            f"password, or set {locate('profile')} to gmail, microsoft-365 or outlook."
        )
    tenant = settings.oauth_tenant or profile.oauth.tenant or domain_of(settings.email or "")
    return OAuthClient(profile.oauth, settings.oauth_client_id, tenant)


def build_account(name: str, settings: Settings, locate: Callable[[str], str]) -> Account:
    """`locate` names the place where a key is, or would be, written."""
    for keys in ALTERNATIVES:
        given = [locate(key) for key in keys if getattr(settings, key) is not None]
        if len(given) > 1:
            raise ConfigError(f"{' and '.join(given)} are alternatives. Keep only one.")
    if not settings.email:
        raise ConfigError(f"{locate('email')} is missing. Set it to the account's address.")
    profile = choose_profile(settings, locate)
    imap_host = settings.imap_host or profile.imap.host
    if not imap_host:
        raise ConfigError(
            f"{locate('imap_host')} is missing, and no profile knows this address. "
            "Set it to the provider's IMAP server."
        )
    smtp_host = _smtp_host(settings, profile, imap_host)
    if profile.loopback_only and not settings.allow_remote_host:
        for key, host in (("imap_host", imap_host), ("smtp_host", smtp_host)):
            if host and not is_loopback(host):
                raise ConfigError(
                    f"{locate(key)}: {profile.title} runs on this computer, but {host} is not a "
                    "loopback address. Use 127.0.0.1 or, if it does run there, turn on "
                    f"{locate('allow_remote_host')}."
                )
    return Account(
        name=name,
        email=settings.email,
        username=settings.username or settings.email,
        profile=profile,
        imap=_endpoint("imap", imap_host, settings.imap_port, settings.imap_security, profile),
        smtp=_endpoint("smtp", smtp_host, settings.smtp_port, settings.smtp_security, profile)
        if smtp_host
        else None,
        trust=Trust(settings.ca_file, settings.pinned_cert),
        password=PasswordSource(
            settings.password, settings.password_file, settings.password_command
        ),
        oauth=_oauth(settings, profile, locate),
        chosen_smtp_username=settings.smtp_username,
        access=Access[settings.access.upper()],
        exclude=settings.exclude,
        roles=settings.roles,
        display_name=settings.display_name or "",
        aliases=settings.aliases,
        signature=settings.signature,
        trusted_recipients=settings.trusted_recipients,
        index=settings.index,
        chosen_attachments_dir=settings.attachments_dir,
        attach_from=settings.attach_from,
        permanent_delete=settings.permanent_delete,
        sends_per_hour=settings.sends_per_hour,
        check_links=settings.check_links,
        link_hosts=settings.link_hosts,
    )
