"""Finding a bridge on this computer, which takes the next free port when its own is busy."""

import asyncio

from mailgw.accounts.account import Endpoint, Service
from mailgw.accounts.probe import Peer, probe_either_mode
from mailgw.accounts.profile import Profile, Server
from mailgw.model.errors import ConnectionFailed

_PORTS_TRIED = 5
_ANSWER_SECONDS = 4.0


async def find_bridge(profile: Profile, *, with_smtp: bool) -> tuple[Endpoint, Endpoint | None]:
    """IMAP is known by its greeting, and SMTP by the same certificate: Mailpit also uses 1025."""
    peers = await _listening("imap", profile.imap)
    imap = next((one for one in peers if (profile.greeting or "") in one.greeting), None)
    if imap is None:
        raise ConnectionFailed(
            f"{profile.title} was not found on {profile.imap.host}, at port {profile.imap.port} "
            f"or the next {_PORTS_TRIED - 1}. Start it and sign in there first. If it shows other "
            "ports, give them with --imap-port and --smtp-port."
        )
    if not with_smtp:
        return imap.endpoint, None
    for smtp in await _listening("smtp", profile.smtp):
        if smtp.certificate == imap.certificate:
            return imap.endpoint, smtp.endpoint
    raise ConnectionFailed(
        f"{profile.title} answers at {imap.endpoint}, but its SMTP port was not found. Give "
        f"--imap-port {imap.endpoint.port} and --smtp-port with the port that it shows."
    )


async def _listening(service: Service, server: Server) -> list[Peer]:
    async def look(endpoint: Endpoint) -> Peer | None:
        try:
            return await asyncio.wait_for(probe_either_mode(endpoint), _ANSWER_SECONDS)
        except (OSError, ConnectionFailed):
            return None

    if not (server.host and server.port):
        return []
    ports = range(server.port, min(server.port + _PORTS_TRIED, 65536))
    endpoints = (Endpoint(service, server.host, port, "starttls") for port in ports)
    return [peer for peer in await asyncio.gather(*map(look, endpoints)) if peer]
