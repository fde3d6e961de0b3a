"""Asks whether links answer, without letting their sender reach the owner's own network."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING, Literal

from mailgw.model.errors import Refused

if TYPE_CHECKING:
    import httpx2

MAX_LINKS = 50
MAX_REDIRECTS = 5
MAX_URL_LENGTH = 8000  # RFC 9110 section 4.1
LINK_SECONDS = 10.0
TOTAL_SECONDS = 30.0
_AT_ONCE = 8
_CONNECT_SECONDS = 4.0
_REDIRECTS = (301, 302, 303, 307, 308)

_NAT64 = ip_network("64:ff9b::/96")  # RFC 6052: all of IPv4, as an IPv6-only network sees it.
_GLOBAL_UNICAST = ip_network("2000::/3")
# Not public, although some supported Python version calls them global.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        *("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20"),
        "168.63.129.16/32",  # Azure's platform services.
    )
]

Outcome = Literal["ok", "broken", "refused", "unreachable", "skipped"]


@dataclass(frozen=True)
class LinkStatus:
    url: str
    outcome: Outcome
    status: int | None = None
    final_url: str = ""  # Where redirects led. A server chose it, so it is untrusted text.
    reason: str = ""


def may_connect(host: str, address: IPv4Address | IPv6Address, allowed: Sequence[str]) -> bool:
    """Whether `host`, found at `address`, is public or listed by name, address or network."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or translated or address
    for entry in (entry.strip().strip("[]") for entry in allowed):
        try:
            if address in ip_network(entry, strict=False):
                return True
        except ValueError:
            if entry.lower().rstrip(".") == host.lower().rstrip("."):
                return True
    return (
        address.is_global
        and not address.is_multicast
        and (address.version == 4 or address in _GLOBAL_UNICAST)
        and not any(address in network for network in _NOT_PUBLIC)
    )


async def check_links(urls: Sequence[str], allowed_hosts: Sequence[str]) -> list[LinkStatus]:
    """One status for each of `urls`, in order."""
    import httpx2
    import truststore

    turns = asyncio.Semaphore(_AT_ONCE)
    deadline = asyncio.get_running_loop().time() + TOTAL_SECONDS

    async def check(url: str) -> LinkStatus:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline), turns:
                return await _follow(transport, url, allowed_hosts)
        return LinkStatus(url, "skipped", reason=f"The {TOTAL_SECONDS:g} seconds allowed ran out.")

    # A bare transport has no cookies, .netrc or proxies, and logs no URL. It pools by address,
    # so a kept connection would serve a second host without checking that host's certificate.
    async with httpx2.AsyncHTTPTransport(
        verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=False,
        limits=httpx2.Limits(max_keepalive_connections=0),
    ) as transport:
        return await asyncio.gather(*map(check, urls))


async def _follow(
    transport: "httpx2.AsyncHTTPTransport", url: str, allowed: Sequence[str]
) -> LinkStatus:
    import httpx2

    final = ""
    try:
        async with asyncio.timeout(LINK_SECONDS):
            target = httpx2.URL(url)
            for _ in range(MAX_REDIRECTS + 1):
                addresses = await _vetted_addresses(target, allowed)
                # HEAD sets off fewer one-click actions, but many servers answer it wrongly.
                response = await _request(transport, "HEAD", target, addresses)
                if response.status_code >= 400:
                    response = await _request(transport, "GET", target, addresses)
                status, location = response.status_code, response.headers.get("location")
                if status not in _REDIRECTS or not location:
                    return LinkStatus(url, "ok" if status < 300 else "broken", status, final)
                target = target.join(location)
                final = str(target)[:MAX_URL_LENGTH]
        return LinkStatus(url, "broken", status, final, f"More than {MAX_REDIRECTS} redirects.")
    except Refused as refusal:
        return LinkStatus(url, "refused", None, final, str(refusal))
    except (TimeoutError, httpx2.TimeoutException):
        reason = "No answer in time."
    except socket.gaierror:
        reason = "The host's name was not found."
    except (httpx2.InvalidURL, ValueError):
        return LinkStatus(url, "broken", None, final, "It is not a valid URL.")
    except (httpx2.HTTPError, OSError) as error:
        untrusted = "certificate" in str(error).lower()
        reason = "Its TLS certificate is not trusted." if untrusted else "The connection failed."
    return LinkStatus(url, "unreachable", None, final, reason)


async def _vetted_addresses(url: "httpx2.URL", allowed: Sequence[str]) -> list[str]:
    if url.scheme not in ("http", "https") or not url.host:
        raise Refused("Only http and https links are checked.")
    if len(str(url)) > MAX_URL_LENGTH:
        raise Refused(f"It is longer than {MAX_URL_LENGTH:,} characters.")
    if not 0 < (url.port or 80) < 65536:
        raise ValueError("no such port")
    found = await asyncio.get_running_loop().getaddrinfo(
        url.raw_host.decode(), None, type=socket.SOCK_STREAM
    )
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not all(may_connect(url.host, ip_address(address), allowed) for address in addresses):
        raise Refused("It leads to a private or local address that the owner has not listed.")
    return addresses


async def _request(
    transport: "httpx2.AsyncHTTPTransport", method: str, url: "httpx2.URL", addresses: list[str]
) -> "httpx2.Response":
    """Connects to a vetted address, not to the name, which could resolve otherwise next time."""
    import httpx2

    request = httpx2.Request(
        method,
        url.copy_with(host=addresses[0], userinfo=b""),
        headers={"Host": url.netloc.decode(), "User-Agent": "mailgw link check", "Accept": "*/*"},
        extensions={
            "sni_hostname": url.raw_host.decode(),
            "timeout": {"connect": _CONNECT_SECONDS},
        },
    )
    try:
        response = await transport.handle_async_request(request)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if len(addresses) == 1:
            raise
        return await _request(transport, method, url, addresses[1:])
    await response.aclose()  # The body is never read.
    return response
