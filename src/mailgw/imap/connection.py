"""One IMAP connection: sends a flight of commands at once and routes what comes back."""

import asyncio
import contextlib
import itertools
import ssl
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass

from mailgw.accounts.account import Endpoint
from mailgw.imap.commands import Command
from mailgw.imap.replies import Replies
from mailgw.imap.responses import Framer, Response
from mailgw.model.errors import ConnectionFailed, ConnectionLost, Refused

# Seconds without a byte before a connection counts as dead.
SILENCE_LIMIT = 30.0
SLOW_COMMAND_SILENCE_LIMIT = 180.0

_SLOW = frozenset({"SEARCH", "SORT", "COPY", "MOVE", "EXPUNGE", "APPEND", "DELETE", "RENAME"})
_ABOUT_NO_MESSAGE = frozenset({"LIST", "STATUS", "ID"})


@dataclass(frozen=True)
class Selection:
    wire_name: bytes
    uidvalidity: int
    writable: bool


class _Flight:
    """Sorts responses into the groups of commands that caused them.

    Dovecot interleaves the replies to pipelined commands, but finishes with one mailbox before
    it opens the next (RFC 3501 section 5.5). So a group is one visit to a mailbox, and within it
    replies are told apart by type and UID. LIST and STATUS may overlap a visit, and go by type.
    """

    def __init__(self, groups: Sequence[Sequence[Command]], tags: Iterator[bytes]) -> None:
        self.replies = [Replies() for _ in groups]
        self.pending: dict[bytes, Command] = {}
        self.outcomes: dict[bytes, Response] = {}
        self._tags = [[next(tags) for _ in group] for group in groups]
        self._visits: deque[tuple[set[bytes], Replies]] = deque()
        self._general = Replies()
        for group, group_tags, replies in zip(groups, self._tags, self.replies, strict=True):
            self.pending.update(zip(group_tags, group, strict=True))
            if not all(command.verb in _ABOUT_NO_MESSAGE for command in group):
                self._visits.append((set(group_tags), replies))
            else:
                replies.untagged = self._general.untagged

    def take(self, response: Response) -> None:
        if self.pending.pop(response.tag, None):
            self.outcomes[response.tag] = response
            while self._visits and self._visits[0][0] <= self.outcomes.keys():
                self._visits.popleft()
        elif response.kind in _ABOUT_NO_MESSAGE or not self._visits:
            self._general.untagged.append(response)
        else:
            self._visits[0][1].untagged.append(response)

    def finish(self) -> list[Replies]:
        for tags, replies in zip(self._tags, self.replies, strict=True):
            replies.outcomes = [self.outcomes[tag] for tag in tags]
        return self.replies


class Connection(asyncio.Protocol):
    """Serves one caller at a time. Any failure or cancellation in mid-flight closes it."""

    def __init__(self, endpoint: Endpoint, *, read_only: bool) -> None:
        self.endpoint = endpoint
        self.greeting = ""
        self.capabilities: frozenset[str] = frozenset()
        self.selected: Selection | None = None
        self.reused = False
        # Sent ahead of the next flight, whatever the answer, to save a round trip.
        self.prelude: list[Command] = []
        self._read_only = read_only
        self._transport: asyncio.Transport
        self._framer = Framer()
        self._tags = (b"m%d" % number for number in itertools.count(1))
        self._flight: _Flight | None = None
        self._unsolicited: deque[Response] = deque(maxlen=100)
        self._invited = False
        self._heard = asyncio.Event()
        self._lost: ConnectionLost | None = None

    @property
    def is_open(self) -> bool:
        return self._lost is None

    @property
    def tls(self) -> ssl.SSLObject:
        tls: ssl.SSLObject = self._transport.get_extra_info("ssl_object")
        return tls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def connection_lost(self, exc: Exception | None) -> None:
        self._drop(f"The connection to {self.endpoint} was closed.")

    def data_received(self, data: bytes) -> None:
        try:
            for response in self._framer.feed(data):
                if response.kind == "BYE" and self.greeting:
                    self._drop(f"{self.endpoint} closed the connection: {response.text[:200]}.")
                elif response.tag == b"+":
                    self._invited = True
                elif self._flight and self._flight.pending:
                    self._flight.take(response)
                else:
                    self._unsolicited.append(response)
        except ConnectionLost as error:
            self._lost = error
            self.abort()
        self._heard.set()

    async def read_greeting(self) -> Response:
        await self._until(lambda: bool(self._unsolicited))
        greeting = self._unsolicited.popleft()
        self.greeting = greeting.text or greeting.kind
        return greeting

    async def start_tls(self, context: ssl.SSLContext) -> None:
        # Bytes that came before the handshake are anyone's (RFC 9051 section 11.3).
        if self._unsolicited or not self._framer.is_empty:
            raise ConnectionFailed(
                f"{self.endpoint} sent data between STARTTLS and the handshake, so something may "
                "be tampering with the connection. No password was sent. Try another network."
            )
        transport = await asyncio.get_running_loop().start_tls(
            self._transport, self, context, server_hostname=self.endpoint.host
        )
        assert transport is not None
        self._transport = transport

    async def run(self, *commands: Command) -> Replies:
        return (await self.fly(commands))[0]

    async def fly(self, *groups: Sequence[Command]) -> list[Replies]:
        """Sends every group in one flight. A group holds at most one SEARCH or SORT."""
        async with self._flying([self.prelude, *groups]) as flight:
            self.prelude = []
        return flight.finish()[1:]

    async def converse(self, command: Command, lines: Sequence[bytes]) -> Replies:
        """Sends `command`, then one of `lines` each time that the server asks for more."""
        async with self._flying([[command]]) as flight:
            for line in lines:
                await self._until(lambda: self._invited or not flight.pending)
                if flight.pending:
                    self._invited = False
                    self._transport.write(line + b"\r\n")
        return flight.finish()[0]

    async def idle(self, seconds: float, interrupt: asyncio.Event) -> bool:
        """Waits for news of the selected mailbox (RFC 2177). False if the server refuses."""
        async with self._flying([[Command("IDLE")]]) as flight:
            await self._until(lambda: self._invited or not flight.pending)
            over = asyncio.create_task(interrupt.wait())
            over.add_done_callback(lambda _: self._heard.set())
            timer = asyncio.get_running_loop().call_later(seconds, over.cancel)
            try:
                while self.is_open and flight.pending:
                    if over.done() or self._has_news(flight):
                        break
                    self._heard.clear()
                    await self._heard.wait()
            finally:
                timer.cancel()
                over.cancel()
            if self.is_open and flight.pending:
                self._transport.write(b"DONE\r\n")
        return flight.finish()[0].failure is None

    async def close(self) -> None:
        """Says goodbye without waiting for the answer, which changes nothing."""
        if self.is_open:
            self._transport.write(b"bye LOGOUT\r\n")
        self.abort()

    def abort(self) -> None:
        self._drop(f"The connection to {self.endpoint} was closed.")

    def _has_news(self, flight: _Flight) -> bool:
        early = any(response.kind == "EXISTS" for response in self._unsolicited)
        self._unsolicited.clear()
        return early or bool(flight.replies[0].of("EXISTS"))

    @contextlib.asynccontextmanager
    async def _flying(self, groups: Sequence[Sequence[Command]]) -> AsyncIterator[_Flight]:
        flight = _Flight(groups, self._tags)
        if self._read_only and any(command.writes for command in flight.pending.values()):
            raise Refused("This account has read access only. Its owner can raise `access`.")
        limit = self._unasked_literal_limit()
        encoded = {
            tag: command.encode(tag, unasked_literal_limit=limit)
            for tag, command in flight.pending.items()
        }
        if self._lost:
            raise self._lost
        self._flight, self._invited = flight, False
        try:
            await self._send(flight, encoded)
            yield flight
            await self._until(lambda: not flight.pending)
        except BaseException:
            self.abort()
            raise
        finally:
            self._flight = None

    async def _send(self, flight: _Flight, encoded: dict[bytes, list[bytes]]) -> None:
        ready: list[bytes] = []
        for tag, (first, *rest) in encoded.items():
            if not rest:
                ready.append(first)
                continue
            # Bridge reads ahead, so its "+" could overtake the reply to an earlier command.
            self._transport.write(b"".join(ready))
            await self._until(lambda tag=tag: next(iter(flight.pending)) == tag)  # type: ignore[misc]
            ready = [first]
            for piece in rest:
                self._invited = False
                self._transport.write(b"".join(ready))
                await self._until(lambda tag=tag: self._invited or tag in flight.outcomes)  # type: ignore[misc]
                if tag in flight.outcomes:
                    ready = []
                    break
                ready = [piece]
        self._transport.write(b"".join(ready))

    def _unasked_literal_limit(self) -> int:
        if "LITERAL+" in self.capabilities:
            return 2**63
        return 4096 if "LITERAL-" in self.capabilities else -1

    async def _until(self, done: Callable[[], bool]) -> None:
        while not done():
            if self._lost:
                raise self._lost
            oldest = next(iter(self._flight.pending.values()), None) if self._flight else None
            slow = oldest is not None and oldest.verb in _SLOW
            limit = SLOW_COMMAND_SILENCE_LIMIT if slow else SILENCE_LIMIT
            self._heard.clear()
            try:
                async with asyncio.timeout(limit):
                    await self._heard.wait()
            except TimeoutError:
                self._drop(f"{self.endpoint} did not answer for {limit:g} seconds.")

    def _drop(self, reason: str) -> None:
        self._lost = self._lost or ConnectionLost(f"{reason} Try again.")
        self._transport.abort()
        self._heard.set()
