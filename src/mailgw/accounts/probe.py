"""Looking at a server without logging in. No credential ever passes through this module."""

import asyncio
import ssl
from dataclasses import dataclass, replace

from mailgw.accounts.account import STANDARD_PORTS, Endpoint
from mailgw.model.errors import ConnectionFailed

PROBE_TIMEOUT = 10.0
# RFC 5321 section 4.1.3 allows an address literal, which keeps the machine's name private.
EHLO_NAME = "[127.0.0.1]"
_MAX_REPLY_LINES = 100


@dataclass(frozen=True)
class Peer:
    endpoint: Endpoint
    certificate: bytes
    greeting: str


def starttls_missing(endpoint: Endpoint) -> ConnectionFailed:
    return ConnectionFailed(
        f"{endpoint} does not offer STARTTLS, and mailgw never logs in unencrypted. No password "
        f"was sent. Use the server's TLS port (usually {STANDARD_PORTS[endpoint.service]['tls']}"
        "). If this port worked before, something on the network may be removing STARTTLS."
    )


async def probe(endpoint: Endpoint, context: ssl.SSLContext | None = None) -> Peer:
    """Fetch the greeting and certificate. Without a context, any certificate is taken."""
    if context is None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    async with asyncio.timeout(PROBE_TIMEOUT):
        reader, writer = await asyncio.open_connection(
            endpoint.host, endpoint.port, ssl=context if endpoint.security == "tls" else None
        )
        try:
            greeting = await _greeting(reader, endpoint)
            if endpoint.security == "starttls":
                await _ask_for_tls(reader, writer, endpoint)
                await writer.start_tls(context, server_hostname=endpoint.host)
            certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
            return Peer(endpoint, certificate, greeting)
        finally:
            writer.transport.abort()


async def probe_either_mode(endpoint: Endpoint) -> Peer:
    """TLS goes first: a STARTTLS port fails it at once, while the reverse only times out."""
    try:
        return await probe(replace(endpoint, security="tls"))
    except (ssl.SSLError, ConnectionResetError):
        return await probe(replace(endpoint, security="starttls"))


async def _reply(reader: asyncio.StreamReader, skipped: slice, mark: bytes) -> bytes:
    """The first line that lacks the mark of a line with more to follow."""
    for _ in range(_MAX_REPLY_LINES):
        try:
            line = await reader.readline()
        except ValueError:
            break
        if not line:
            raise ConnectionResetError
        if line[skipped] != mark:
            return line
    return b""


async def _smtp_reply(reader: asyncio.StreamReader) -> bytes:
    return await _reply(reader, slice(3, 4), b"-")


async def _greeting(reader: asyncio.StreamReader, endpoint: Endpoint) -> str:
    line = await _smtp_reply(reader)
    greeting = line[:300].decode(errors="replace").strip()
    if not greeting.upper().startswith("* OK" if endpoint.service == "imap" else "220"):
        service = endpoint.service.upper()
        raise ConnectionFailed(
            f"{endpoint} did not answer as an {service} server that is ready for a login: it said "
            f"{greeting[:80]!r}. Check the {service} host and port."
        )
    return greeting


async def _ask_for_tls(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, endpoint: Endpoint
) -> None:
    if endpoint.service == "imap":
        writer.write(b"a STARTTLS\r\n")
        accepted = (await _reply(reader, slice(0, 1), b"*")).upper().startswith(b"A OK")
    else:
        writer.write(f"EHLO {EHLO_NAME}\r\n".encode())
        await _smtp_reply(reader)
        writer.write(b"STARTTLS\r\n")
        accepted = (await _smtp_reply(reader)).startswith(b"220")
    if not accepted:
        raise starttls_missing(endpoint)
