"""DNS and HTTPS questions about a domain. Any failure is simply no answer."""

import asyncio
import socket
import ssl
from ipaddress import ip_address
from typing import Any

import dns.asyncresolver
import dns.exception
import httpx2
import truststore

from mailgw.gateway.reading.link_check import may_connect

LOOKUP_SECONDS = 5.0
MAX_DOCUMENT_BYTES = 256_000


async def records(name: str, kind: str) -> list[Any]:
    try:
        # With the final dot, the system's search domains are not tried.
        answer = await dns.asyncresolver.Resolver().resolve(
            f"{name}.", kind, lifetime=LOOKUP_SECONDS
        )
    except (dns.exception.DNSException, OSError):
        return []
    return list(answer)


async def public_addresses(host: str) -> list[str]:
    """Empty if even one is private: a stranger's record must not lead into the owner's network."""
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(
                host, None, type=socket.SOCK_STREAM
            )
    except (OSError, UnicodeError):
        return []
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    return addresses if all(may_connect(host, ip_address(one), ()) for one in addresses) else []


async def download(host: str, path: str) -> bytes:
    """Over verified TLS from a public address. No redirect is followed, and nothing unpacked."""
    addresses = await public_addresses(host)
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        async with (
            asyncio.timeout(LOOKUP_SECONDS),
            httpx2.AsyncClient(verify=context, trust_env=False) as client,
        ):
            for address in addresses:
                try:
                    return await _get(client, host, address, path)
                except (httpx2.ConnectError, httpx2.ConnectTimeout):
                    continue
    except (httpx2.HTTPError, OSError):
        pass
    return b""


async def _get(client: httpx2.AsyncClient, host: str, address: str, path: str) -> bytes:
    """Connects to the address that was checked: the name could resolve otherwise next time."""
    async with client.stream(
        "GET",
        httpx2.URL(scheme="https", host=address, path=path),
        headers={"Host": host, "User-Agent": "mailgw", "Accept-Encoding": "identity"},
        extensions={"sni_hostname": host},
        timeout=httpx2.Timeout(None, connect=LOOKUP_SECONDS / 2),
    ) as response:
        if response.status_code != 200:
            return b""
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MAX_DOCUMENT_BYTES:
                return b""
        return bytes(body)
