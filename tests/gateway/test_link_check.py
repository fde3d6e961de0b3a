"""The address rule is tested as a pure function. Requests go only to servers started here."""

import asyncio
import contextlib
import socket
import ssl
import sys
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import trustme

from mailgw.gateway.reading import link_check
from mailgw.gateway.reading.link_check import LinkStatus, check_links, may_connect

LOCAL = ["127.0.0.1"]


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1
    192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16 :: ::1 fe80::1%1
    fc00::1 fd00:ec2::254 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1
    64:ff9b:1::1 2002:7f00:1:: 2001::1""".split(),  # noqa: SIM905
)
def test_addresses_that_are_not_public(address):
    assert not may_connect("example.com", ip_address(address), ["other.example"])


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"]
)
def test_public_addresses(address):
    assert may_connect("example.com", ip_address(address), [])


@pytest.mark.parametrize(
    ("host", "address", "entry", "expected"),
    [
        ("wiki.corp", "10.0.0.5", "Wiki.Corp.", True),
        ("wiki.corp", "10.0.0.5", "10.0.0.5", True),
        ("wiki.corp", "::ffff:10.0.0.5", "10.0.0.0/24", True),
        ("wiki.corp", "::1", "[::1]", True),
        ("wiki.corp", "10.0.1.5", "10.0.0.0/24", False),
        ("evil.wiki.corp", "10.0.0.5", "wiki.corp", False),
        ("wiki.corp.example", "10.0.0.5", "wiki.corp", False),
        ("wiki.corp", "10.0.0.5", "", False),
    ],
)
def test_what_the_owner_lists(host, address, entry, expected):
    assert may_connect(host, ip_address(address), [entry]) is expected


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """Names under .test are this machine, and no other name is ever looked up."""
    asked, real = [], socket.getaddrinfo

    def resolve(host, *arguments, **options):
        asked.append(host := host.decode() if isinstance(host, bytes) else host)
        if host != "127.0.0.1" and not host.endswith(".test"):
            raise socket.gaierror
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return asked


@contextlib.asynccontextmanager
async def serving(tls=None):
    requests = []

    async def answer(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            requests.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
            method, path, _ = head.split(" ", 2)
            route, _, argument = path[1:].partition("?")
            status = {"to": 302, "loop": 302, "gone": 404}.get(route, 200)
            status = 405 if (route, method) == ("get-only", "HEAD") else status
            if route != "silent":
                writer.write(
                    f"HTTP/1.1 {status} X\r\nLocation: {unquote(argument) or path}\r\n"
                    "Set-Cookie: a=b\r\nContent-Length: 999999999999\r\n\r\n".encode()
                )
            await reader.read()  # The promised body never comes.

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as server:
        port = server.sockets[0].getsockname()[1]
        yield SimpleNamespace(port=port, url=f"http://127.0.0.1:{port}", requests=requests)


@pytest.fixture
async def site():
    async with serving() as site:
        yield site


async def test_statuses_come_in_order_without_reading_a_body(site):
    ok, gone, moved, get_only = (f"{site.url}/{p}" for p in ("ok", "gone", "to?/ok", "get-only"))
    assert await check_links([ok, gone, moved, get_only], LOCAL) == [
        LinkStatus(ok, "ok", 200),
        LinkStatus(gone, "broken", 404),
        LinkStatus(moved, "ok", 200, ok),
        LinkStatus(get_only, "ok", 200),
    ]
    assert len(site.requests) == 7


async def test_loopback_is_refused_unless_listed(site):
    statuses = await check_links([site.url, f"http://site.test:{site.port}/"], [])
    assert [status.outcome for status in statuses] == ["refused", "refused"]
    assert not site.requests


async def test_a_redirect_is_held_to_the_same_rule(site):
    start = f"http://listed.test:{site.port}/to?{site.url}/inner"
    (status,) = await check_links([start], ["listed.test"])
    assert (status.outcome, status.final_url) == ("refused", f"{site.url}/inner")
    assert len(site.requests) == 1


async def test_a_name_is_looked_up_once(site, lookups):
    (status,) = await check_links([f"http://site.test:{site.port}/get-only"], LOCAL)
    assert status.outcome == "ok" and lookups.count("site.test") == 1
    assert f"Host: site.test:{site.port}\r\n" in site.requests[0]


async def test_no_cookies_credentials_or_proxies(site, monkeypatch):
    async with serving() as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        await check_links([f"http://ann:secret@127.0.0.1:{site.port}/to?/ok"], LOCAL)
    assert len(site.requests) == 2 and not proxy.requests
    for word in ("cookie", "authorization", "secret", "referer"):
        assert word not in "".join(site.requests).lower()


async def test_bad_links_fail_alone(site):
    expected = {
        f"ftp://127.0.0.1:{site.port}/": "refused",
        "mailto:ann@example.com": "refused",
        "": "refused",
        f"{site.url}/to?file:///absent": "refused",
        f"{site.url}/{'a' * 9000}": "refused",
        f"{site.url}/to?http://127.0.0.1:x/": "broken",
        f"{site.url}/\r\nX: y": "broken",
        "http://127.0.0.1:99999/": "broken",
        "http://absent.invalid/": "unreachable",
        site.url: "ok",
    }
    assert {s.url: s.outcome for s in await check_links(list(expected), LOCAL)} == expected


async def test_redirects_are_bounded(site):
    (status,) = await check_links([f"{site.url}/loop"], LOCAL)
    assert "redirects" in status.reason
    assert len(site.requests) == link_check.MAX_REDIRECTS + 1


@pytest.mark.parametrize(
    ("limit", "outcome"), [("LINK_SECONDS", "unreachable"), ("TOTAL_SECONDS", "skipped")]
)
async def test_time_is_bounded(site, monkeypatch, limit, outcome):
    monkeypatch.setattr(link_check, limit, 0.2)
    (status,) = await check_links([f"{site.url}/silent"], LOCAL)
    assert status.outcome == outcome


@pytest.mark.skipif(sys.platform != "linux", reason="only OpenSSL's store reads SSL_CERT_FILE")
async def test_the_certificate_is_checked_against_the_name(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    async with serving(tls) as site:
        right, wrong = (f"https://{name}.test:{site.port}/" for name in ("site", "other"))
        good, bad = await check_links([right, f"{right}to?{wrong}"], LOCAL)
    assert good.outcome == "ok"
    assert (bad.outcome, bad.reason) == ("unreachable", "Its TLS certificate is not trusted.")
