"""Thunderbird's autoconfig format, version 1.1. The file is a stranger's, and only suggests."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring
from pydantic import BaseModel, ValidationError

from mailgw.accounts.account import Endpoint, Service
from mailgw.accounts.values import Host, Line, Port, Security

_ELEMENTS: dict[Service, str] = {"imap": "incomingServer", "smtp": "outgoingServer"}
_SECURITY = {"SSL": "tls", "TLS": "tls", "STARTTLS": "starttls"}
_PLACEHOLDER = re.compile("%EMAIL(ADDRESS|LOCALPART|DOMAIN)%")


@dataclass(frozen=True)
class Offer:
    endpoint: Endpoint
    username: str


class _Server(BaseModel):
    host: Host
    port: Port
    security: Security
    username: Line


def offer(
    service: Service, host: str, port: object, security: str | None, username: str
) -> Offer | None:
    """None unless these are a host, a port, an encrypted mode and one line of text."""
    values = {"host": host, "port": port, "security": security, "username": username}
    try:
        server = _Server.model_validate(values)
    except ValidationError:
        return None
    return Offer(Endpoint(service, server.host, server.port, server.security), server.username)


def read_autoconfig(data: bytes, email: str) -> list[Offer]:
    """The encrypted IMAP and SMTP servers, in the file's order. None of its OAuth URLs is read."""
    try:
        root = fromstring(data.lstrip())  # Scripts often print a blank line first.
    except (ParseError, ValueError, LookupError):  # Also entities, and unknown encodings.
        return []
    local_part, _, domain = email.rpartition("@")
    values = {"ADDRESS": email, "LOCALPART": local_part, "DOMAIN": domain}

    def text(server: Element, tag: str) -> str:
        written = server.findtext(f"{{*}}{tag}", "").strip()
        return _PLACEHOLDER.sub(lambda found: values[found[1]], written)

    offers = (
        offer(
            service,
            text(server, "hostname"),
            text(server, "port"),
            _SECURITY.get(text(server, "socketType").upper()),
            text(server, "username") or email,
        )
        for service, tag in _ELEMENTS.items()
        for server in root.iterfind(f"{{*}}emailProvider/{{*}}{tag}[@type='{service}']")
    )
    return [one for one in offers if one]
