"""Keeps a process on the rig: no name is looked up outside, and no usual port is touched.

`python -m tests.rig.fence ARGUMENTS` runs mailgw behind it. The names and ports that do exist are
in the file that `TEST_INTERNET` names, which `Internet` writes.
"""

import errno
import ipaddress
import json
import os
import socket
import sys
import webbrowser
from pathlib import Path

import dns.resolver
import pytest

from tests.rig.process import LOOPBACK

MAILGW = [sys.executable, "-m", "tests.rig.fence"]
# The rig's ports start here, and the system's ephemeral ones lie above.
_FIRST_RIG_PORT = 12000


def _world() -> dict:
    path = os.environ.get("TEST_INTERNET")
    return json.loads(Path(path).read_text()) if path else {"hosts": {}, "ports": {}}


def _destination(sock, address):
    if sock.family not in (socket.AF_INET, socket.AF_INET6):
        return address
    host, port, *rest = address
    port = _world()["ports"].get(str(port), port)
    if host not in (LOOPBACK, "::1", "localhost") or port < _FIRST_RIG_PORT:
        raise ConnectionRefusedError(errno.ECONNREFUSED, "Outside the rig")
    return host, port, *rest


def install(patch: pytest.MonkeyPatch) -> None:
    from mailgw.gateway.setup.discovery import lookups

    resolve, connect, send_to = socket.getaddrinfo, socket.socket.connect, socket.socket.sendto
    may_connect = lookups.may_connect

    def getaddrinfo(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host or LOOPBACK
        address = ({"localhost": LOOPBACK} | _world()["hosts"]).get(name, name)
        try:
            ipaddress.ip_address(address)
        except ValueError:
            raise socket.gaierror(socket.EAI_NONAME, "Outside the rig") from None
        return resolve(address, *arguments, **options)

    def sendto(sock, data, *arguments):
        return send_to(sock, data, *arguments[:-1], _destination(sock, arguments[-1]))

    def use_own_dns(resolver, *_):
        if "dns" not in _world():
            raise dns.resolver.NoResolverConfiguration
        resolver.port, resolver.nameservers = _world()["dns"], [LOOPBACK]

    def public_or_stands_in(host, address, allowed):
        return may_connect(host, address, [*allowed, *_world().get("public", ())])

    patch.setattr(socket, "getaddrinfo", getaddrinfo)
    patch.setattr(socket.socket, "connect", lambda sock, to: connect(sock, _destination(sock, to)))
    patch.setattr(socket.socket, "sendto", sendto)
    patch.setattr(dns.resolver.BaseResolver, "read_resolv_conf", use_own_dns)
    patch.setattr(dns.resolver.BaseResolver, "read_registry", use_own_dns)
    patch.setattr(lookups, "may_connect", public_or_stands_in)
    patch.setattr(webbrowser, "open", lambda _url: False)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        patch.delenv(name)
    patch.setenv("no_proxy", "*")


if __name__ == "__main__":
    from mailgw.cli.main import main

    install(pytest.MonkeyPatch())
    main()
