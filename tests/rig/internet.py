"""A small internet on loopback, with DNS and HTTPS, for a process behind `fence.py`."""

import asyncio
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.rig.listener import Listener
from tests.rig.process import LOOPBACK
from tests.rig.tls import Certificate, new_certificate

PROVIDER_HOSTS = (
    *("imap.gmail.com", "smtp.gmail.com", "accounts.google.com", "oauth2.googleapis.com"),
    *("outlook.office365.com", "smtp.office365.com", "smtp-mail.outlook.com"),
    *("login.microsoftonline.com", "imap.mail.me.com", "smtp.mail.me.com"),
    "autoconfig.thunderbird.net",
)


@functools.cache
def public_certificate() -> Certificate:
    """From the authority that stands in for the system's trust store."""
    own = ("example.com", "*.example.com", "*.hoster.example", "*.eu.hoster.example")
    return new_certificate(LOOPBACK, *own, *PROVIDER_HOSTS)


class Request(NamedTuple):
    host: str
    path: str
    fields: dict[str, str]  # From the query and a form.


class Reply(NamedTuple):
    body: str | bytes = ""
    status: int = 200
    location: str = ""


class Web(Listener):
    """`pages` maps "host/path" to a Reply, or to a function of the Request. It keeps `requests`."""

    def __init__(self, certificate: Certificate | None):
        super().__init__()
        self.pages: dict[str, Reply | Callable[[Request], Reply]] = {}
        self.requests: list[Request] = []
        self._context = certificate.server_context() if certificate else None

    async def _listen(self):
        return await asyncio.start_server(self._serve, LOOPBACK, self.port, ssl=self._context)

    async def _serve(self, reader, writer):
        self._transports.add(writer.transport)
        try:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
            form = (await reader.readexactly(int(headers.get("content-length", 0)))).decode()
        except (asyncio.IncompleteReadError, OSError):
            return
        target = urlsplit(first.split()[1])
        fields = dict(parse_qsl(target.query) + parse_qsl(form))
        request = Request(headers["host"].partition(":")[0], target.path, fields)
        self.requests.append(request)
        page = self.pages.get(request.host + request.path, Reply(status=404))
        reply = await asyncio.to_thread(page, request) if callable(page) else page
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        head = [f"HTTP/1.1 {reply.status} X", f"Content-Length: {len(body)}", "Connection: close"]
        head.append(
            f"Location: {reply.location}" if reply.location else "Content-Type: application/json"
        )
        writer.write("\r\n".join([*head, "", ""]).encode() + body)
        writer.close()


class Dns(Listener, asyncio.DatagramProtocol):
    """`zone` maps (name, type) to records as a zone file writes them. It keeps `questions`."""

    def __init__(self):
        super().__init__()
        self.zone: dict[tuple[str, str], list[str]] = {}
        self.questions: list[tuple[str, str]] = []

    async def _listen(self):
        self._socket, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: self, (LOOPBACK, self.port)
        )
        return self._socket

    def datagram_received(self, data, client):
        query = dns.message.from_wire(data)
        name, kind = query.question[0].name, dns.rdatatype.to_text(query.question[0].rdtype)
        self.questions.append(key := (name.to_text(omit_final_dot=True), kind))
        response = dns.message.make_response(query)
        if key in self.zone:
            response.answer.append(dns.rrset.from_text_list(name, 60, "IN", kind, self.zone[key]))
        else:
            response.set_rcode(dns.rcode.NXDOMAIN)
        self._socket.sendto(response.to_wire(), client)


class Internet:
    """Every name leads to loopback, where 127.0.0.1 alone passes for a public address."""

    def __init__(self, file: Path):
        self.file = file
        self.dns, self.web = Dns(), Web(public_certificate())
        self._world = {"dns": self.dns.port, "hosts": {}, "ports": {}, "public": [LOOPBACK]}
        self.host(*PROVIDER_HOSTS)
        self.forward(443, self.web.port)

    def __enter__(self):
        self.dns.start()
        self.web.start()
        return self

    def __exit__(self, *_):
        self.web.stop()
        self.dns.stop()

    def host(self, *names: str, address: str = LOOPBACK) -> None:
        self._world["hosts"] |= dict.fromkeys(names, address)
        self._save()

    def forward(self, usual_port: int, port: int) -> None:
        """Connections to `usual_port` reach one of the rig's ports."""
        self._world["ports"][str(usual_port)] = port
        self._save()

    def publish(self, url: str, page) -> None:
        self.host(url.partition("/")[0])
        self.web.pages[url] = page

    def count_loopback_as_private(self) -> None:
        self._world["public"] = []
        self._save()

    def _save(self) -> None:
        draft = self.file.with_suffix(".new")
        draft.write_text(json.dumps(self._world))
        draft.replace(self.file)
