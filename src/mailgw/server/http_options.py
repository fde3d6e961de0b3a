"""Where the HTTP server listens and whom it admits. An unsafe choice is refused before it binds."""

import ipaddress
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field

from mailgw.model.errors import ConfigError
from mailgw.state.tokens import TokenStore

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8765
TOKEN_VARIABLE = "MAILGW_HTTP_TOKEN"
MIN_EXPOSED_TOKEN_LENGTH = 16

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
# RFC 9110, 7.2. Compose allows "_" in a service's name.
_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(:[0-9]{1,5})?")
_ORIGIN = re.compile(rf"[a-z][a-z0-9+.-]*://{_AUTHORITY.pattern}")


@dataclass(frozen=True)
class HttpOptions:
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int
    # A name without a port stands for every port, since a container's is often mapped.
    hosts: frozenset[str]
    origins: frozenset[str]
    needs_token: bool
    # Reaches every served account.
    master_token: str = field(repr=False)

    def allows_host(self, host: str) -> bool:
        parts = _AUTHORITY.fullmatch(host.lower())
        return parts is not None and not self.hosts.isdisjoint((parts[0], parts[1]))

    def allows_origin(self, origin: str, host: str) -> bool:
        """Another port of the same machine is another site."""
        origin, host = origin.lower(), host.lower()
        return origin in self.origins or origin in (f"http://{host}", f"https://{host}")


def http_options(
    host: str | None,
    port: int | None,
    hosts: Sequence[str],
    origins: Sequence[str],
    no_token: bool,
) -> HttpOptions:
    host = (host or DEFAULT_HOST).strip("[] ")
    address = _resolve(host)
    own_names = () if address.is_unspecified else (in_url(host.lower()), in_url(str(address)))
    named = [_checked(one, _AUTHORITY, "--allow-host", "mail.example.com") for one in hosts]
    master_token = os.environ.get(TOKEN_VARIABLE, "").strip()
    exposed = not address.is_loopback or not set(named) <= set(_LOOPBACK_NAMES)
    if no_token:
        _check_token_free(master_token, exposed)
    else:
        _check_tokens(master_token, exposed)
    return HttpOptions(
        address=address,
        port=DEFAULT_PORT if port is None else port,
        hosts=frozenset((*_LOOPBACK_NAMES, *own_names, *named)),
        origins=frozenset(
            _checked(one, _ORIGIN, "--allow-origin", "https://app.example.com") for one in origins
        ),
        needs_token=not no_token,
        master_token=master_token,
    )


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _resolve(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ConfigError(
            f"--host {host[:100]} is not a known address. Give one of this machine's, without a "
            "port: 127.0.0.1, or 0.0.0.0 for all."
        ) from None
    return min((ipaddress.ip_address(one[4][0]) for one in found), key=lambda one: one.version)


def _checked(value: str, form: re.Pattern[str], option: str, example: str) -> str:
    plain = value.strip().lower().removesuffix("/")
    if not form.fullmatch(plain):
        raise ConfigError(
            f"{option} {value[:100]} is not valid. Write it like {example}, with or without a "
            "port, and repeat the option for each one. There are no wildcards."
        )
    return plain


def _check_token_free(master_token: str, exposed: bool) -> None:
    if exposed:
        raise ConfigError(
            "--no-token would open your mail to the network, so it works only on loopback and "
            "without --allow-host. Leave it out, and run `mailgw token create NAME`."
        )
    if master_token:
        raise ConfigError(f"--no-token contradicts {TOKEN_VARIABLE}. Leave out one of them.")


def _check_tokens(master_token: str, exposed: bool) -> None:
    stored = TokenStore().read()
    if not master_token and not stored:
        raise ConfigError(
            "Serving HTTP needs a bearer token, and there is none. Run `mailgw token create "
            f"NAME`, or set {TOKEN_VARIABLE} to a long random text."
        )
    if not re.fullmatch("[!-~]*", master_token):
        raise ConfigError(
            f"{TOKEN_VARIABLE} has a space or a character that an HTTP header cannot carry. "
            "Set it to the token alone, without `Bearer`."
        )
    if exposed and 0 < len(master_token) < MIN_EXPOSED_TOKEN_LENGTH:
        raise ConfigError(
            f"{TOKEN_VARIABLE} is short enough to be guessed over a network. Use at least "
            f"{MIN_EXPOSED_TOKEN_LENGTH} random characters, or `mailgw token create NAME`."
        )
