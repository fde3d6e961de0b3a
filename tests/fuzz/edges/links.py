"""The limits on checking links, against a site on loopback."""

import asyncio
import contextlib
import time

from mailgw.gateway.reading.link_check import check_links
from tests.fuzz.edges.trial import LIMITS, note, trial

_LOCAL = "127.0.0.1"
_CHECK = "gateway.reading.link_check:"


class Site:
    """/wait/N answers N seconds into the call, and /hop/N redirects N times."""

    def __init__(self):
        self.open = self.most_open = 0

    async def start(self, bench):
        server = await bench.enter_async_context(await asyncio.start_server(self._serve, _LOCAL, 0))
        self.url = f"http://{_LOCAL}:{server.sockets[0].getsockname()[1]}"
        return self

    async def outcomes(self, *paths):
        await check_links([], [])  # Its imports are not to count.
        self._start = time.monotonic()
        statuses = await check_links([self.url + path for path in paths], [_LOCAL])
        return [one.outcome for one in statuses]

    async def _serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
            route, number = path.split("/")[1:3]
            self.open += 1
            self.most_open = max(self.most_open, self.open)
            await asyncio.sleep(
                self._start + float(number) - time.monotonic() if route == "wait" else 0
            )
            self.open -= 1
            status = 302 if route == "hop" and int(number) else 200
            writer.write(f"HTTP/1.1 {status} X\r\nLocation: {float(number) - 1:g}\r\n\r\n".encode())


@trial(_CHECK + "MAX_LINKS")
async def links(bench, n):
    site = await Site().start(bench)
    assistant = await bench.connect(check_links="true", link_hosts=_LOCAL)
    for count in (n, n + 1):
        text = "\r\n".join(f"{site.url}/hop/0/{number}" for number in range(count))
        ref = await bench.newest(assistant, note(count, text=text))
        checked = await assistant.call("check_links", ref=ref)
        assert [one["outcome"] for one in checked["links"]] == ["ok"] * n
        assert checked.get("next_offset") == (n if count > n else None)


@trial(_CHECK + "_AT_ONCE")
async def links_at_once(bench, n):
    site = await Site().start(bench)
    for count in (n, n + 1):
        assert await site.outcomes(*(f"/wait/2/{one}" for one in range(count))) == ["ok"] * count
        assert site.most_open == n


@trial(_CHECK + "TOTAL_SECONDS")
async def time_for_a_call(bench, n):
    """Three turns take most of the time, and the fourth ends just before or after."""
    site = await Site().start(bench)
    at_once = LIMITS[_CHECK + "_AT_ONCE"]
    earlier = [f"/wait/{turn * n / 4}/{one}" for turn in (1, 2, 3) for one in range(at_once)]
    outcomes = await site.outcomes(*earlier, f"/wait/{n - 3}", f"/wait/{n + 1}")
    assert outcomes == ["ok"] * len(earlier) + ["ok", "skipped"], outcomes


@trial(_CHECK + "LINK_SECONDS")
async def time_for_a_link(bench, n):
    site = await Site().start(bench)
    assert await site.outcomes(f"/wait/{n - 2}", f"/wait/{n + 1}") == ["ok", "unreachable"]


@trial(_CHECK + "MAX_REDIRECTS")
async def redirects(bench, n):
    site = await Site().start(bench)
    assert await site.outcomes(f"/hop/{n}", f"/hop/{n + 1}") == ["ok", "broken"]


@trial(_CHECK + "MAX_URL_LENGTH")
async def a_url(bench, n):
    site = await Site().start(bench)
    path = "/hop/0/".ljust(n - len(site.url), "a")
    assert await site.outcomes(path, path + "a") == ["ok", "refused"]
