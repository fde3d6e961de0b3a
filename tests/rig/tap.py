"""An IMAP proxy that ends TLS, so that a test can read the traffic and interfere with it.

    with Tap(user.server) as tap:
        tap.cut(r"^UID MOVE", when="after")
        ...  # run mailgw with user.via(tap).env()
        assert "EXPUNGE" not in tap.names

Commands and responses pass whole, literals included. Hooks run on the tap's own thread.
"""

import asyncio
import contextlib
import itertools
import random
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from tests.rig.base import MailServer
from tests.rig.listener import Listener
from tests.rig.process import LOOPBACK
from tests.rig.tls import Certificate, trusting

When = Literal["before", "after"]

_LITERAL = re.compile(rb"\{(\d+)(\+?)\}\r\n\Z")
_LONGEST_LINE = 64 * 1024 * 1024


@dataclass(frozen=True)
class Command:
    """What a client sent. `parts` alternates lines and the literals that they announce."""

    parts: tuple[bytes, ...]
    connection: int
    encrypted: bool

    @property
    def raw(self) -> bytes:
        return b"".join(self.parts)

    @property
    def tag(self) -> str:
        return self.parts[0].split()[0].decode(errors="replace")

    @property
    def text(self) -> str:
        """The command without its tag, its line ends and the content of its literals."""
        lines = b"".join(line.rstrip(b"\r\n") for line in self.parts[::2])
        return lines.decode(errors="replace").partition(" ")[2]

    @property
    def name(self) -> str:
        """Such as "SELECT" or "UID FETCH"."""
        words = self.text.upper().split(" ", 2)
        return " ".join(words[:2]) if words[0] == "UID" else words[0]


@dataclass(frozen=True)
class Answer:
    """Keep the command from the server, and reply with `untagged` bytes, its tag and `status`."""

    status: str
    untagged: bytes = b""


@dataclass(frozen=True)
class Cut:
    """Drop the connection before the server sees the command, or after it has carried it out.

    Either way the client gets the replies to earlier commands, and none to this one.
    """

    when: When = "before"


@dataclass(frozen=True)
class Stall:
    """Like `Cut`, but the connection stays open and silent."""

    when: When = "before"


@dataclass(frozen=True)
class Overrun:
    """Drop the connection while the server is still at work on the command.

    It takes effect after `seconds`, or as soon as `finish()` is called.
    """

    seconds: float
    hurried: threading.Event = field(default_factory=threading.Event)
    finished: threading.Event = field(default_factory=threading.Event)

    def finish(self) -> None:
        self.hurried.set()
        assert self.finished.wait(30)


@dataclass(frozen=True)
class Split:
    """Pass the command's replies on in pieces. If `torn`, drop the connection after the first."""

    chance: random.Random
    torn: bool = False

    async def write(self, data: bytes, writer) -> None:
        # One break always falls between the last CR and LF.
        breaks = {0, len(data) - 1, *(self.chance.randrange(1, len(data)) for _ in range(2))}
        for start, end in itertools.pairwise([*sorted(breaks), len(data)]):
            if start:  # No pause after the last piece: a TLS handshake may follow it.
                await asyncio.sleep(0.001)
                if self.torn:
                    raise ConnectionAbortedError
            writer.write(data[start:end])


Action = bytes | Answer | Cut | Stall | Overrun | Split | None


class Tap(Listener):
    """Stands before a server's IMAP port, with the same TLS mode and certificate.

    `commands` and `responses` record the traffic as the client sent and received it.
    `command_hooks` get each `Command`; the first to return something decides: bytes to send
    instead (tag and CRLF included), or another `Action`. `response_hooks` each get a response and
    return the bytes to pass on. `certificate` is what new connections are shown.
    """

    def __init__(
        self,
        server: MailServer,
        *,
        target_port: int | None = None,
        certificate: Certificate | None = None,
        record: bool = True,
        port: int | None = None,
    ):
        super().__init__(port)
        self.server = server
        self.target_port = target_port or server.imap_port
        self.certificate = certificate or server.certificate
        self.record = record
        self.command_hooks: list[Callable[[Command], Action]] = []
        self.response_hooks: list[Callable[[bytes], bytes]] = []
        self.reset()

    def reset(self) -> None:
        """Forget the traffic so far. Hooks stay."""
        self.commands: list[Command] = []
        self.responses: list[bytes] = []
        self.connections = 0

    @property
    def names(self) -> list[str]:
        return [command.name for command in self.commands]

    def on(self, pattern: str, action: Action | Callable[[Command], Action], times: int | None = 1):
        """Act on the next commands whose `text` matches, or on all of them if `times` is None."""

        def hook(command):
            nonlocal times
            if times == 0 or not re.search(pattern, command.text, re.IGNORECASE):
                return None
            if times is not None:
                times -= 1
            return action(command) if callable(action) else action

        self.command_hooks.append(hook)

    def answer(self, pattern: str, status: str, times: int | None = 1) -> None:
        self.on(pattern, Answer(status), times)

    def cut(self, pattern: str, when: When = "before", times: int | None = 1) -> None:
        self.on(pattern, Cut(when), times)

    def stall(self, pattern: str, when: When = "before", times: int | None = 1) -> None:
        self.on(pattern, Stall(when), times)

    def rewrite_responses(self, pattern: bytes, replacement: bytes) -> None:
        self.response_hooks.append(lambda response: re.sub(pattern, replacement, response))

    async def _listen(self):
        context = None
        if self.server.imap_security == "tls":
            context = self.certificate.server_context()
            context.sni_callback = self._present_certificate
        server = self.server
        self._trust = trusting(server.pinned_cert or server.ca_file)
        return await asyncio.start_server(
            self._serve, LOOPBACK, self.port, ssl=context, limit=_LONGEST_LINE
        )

    def _present_certificate(self, connection, _name, _context):
        connection.context = self.certificate.server_context()

    async def _serve(self, reader, writer):
        self.connections += 1
        wire = writer.transport
        self._transports.add(wire)
        try:
            # asyncio logs a handler that ends cancelled, which is how stop() ends this one.
            with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
                await _Conversation(self, reader, writer).run()
        finally:
            self._transports.discard(wire)
            writer.close()


class _Conversation:
    def __init__(self, tap: Tap, reader, writer):
        self._tap = tap
        self._number = tap.connections
        self._from_client, self._to_client = reader, writer
        self._encrypted = tap.server.imap_security == "tls"
        self._unanswered: set[bytes] = set()
        self._awaits_go_ahead = False
        self._muted = False
        self._splitting: Split | None = None
        self._starttls_tag = None
        self._heard = asyncio.Condition()

    async def run(self):
        tap = self._tap
        self._from_server, self._to_server = await asyncio.open_connection(
            tap.server.host,
            tap.target_port,
            ssl=tap._trust if self._encrypted else None,
            limit=_LONGEST_LINE,
        )
        pumps = []
        try:
            self._reply(await self._read_response())
            pumps = [asyncio.create_task(pump) for pump in (self._commands(), self._responses())]
            await next(asyncio.as_completed(pumps))
        finally:
            for pump in pumps:
                pump.cancel()
            self._to_server.close()
            await asyncio.gather(*pumps, return_exceptions=True)

    async def _commands(self):
        while True:
            line = await self._from_client.readuntil(b"\n")
            if len(line.split()) < 2:  # No command: DONE, or a step of AUTHENTICATE.
                self._to_server.write(line)
                continue
            parts = await _with_literals(line, self._from_client, self._to_client)
            command = Command(parts, self._number, self._encrypted)
            if self._tap.record:
                self._tap.commands.append(command)
            actions = (hook(command) for hook in self._tap.command_hooks)
            match action := next((one for one in actions if one is not None), None):
                case None:
                    await self._forward(parts)
                case bytes():
                    await self._forward(await _split(action))
                case Answer(status, untagged):
                    await self._until_answered()
                    self._reply(untagged + f"{command.tag} {status}\r\n".encode())
                case Cut(when) | Stall(when):
                    await self._until_answered()
                    self._muted = True
                    if when == "after":
                        await self._forward(parts)
                        await self._until_answered()
                    while isinstance(action, Stall) and await self._from_client.read(65536):
                        pass
                    return
                case Overrun():
                    await self._overrun(action, parts)
                    return
                case Split():
                    await self._until_answered()
                    self._splitting = action
                    await self._forward(parts)
                    if command.name != "AUTHENTICATE":  # Its next line is yet to be read.
                        await self._until_answered()
                        self._splitting = None

    async def _overrun(self, overrun: Overrun, parts):
        try:
            await self._until_answered()
            self._muted = True
            self._to_client.transport.abort()
            await asyncio.to_thread(overrun.hurried.wait, overrun.seconds)
            await self._forward(parts)
            await self._until_answered()
        finally:
            overrun.finished.set()

    async def _forward(self, parts):
        tag = parts[0].split()[0]
        self._unanswered.add(tag)
        for line, literal in zip(parts[:-1:2], parts[1::2], strict=True):
            self._to_server.write(line)
            if not line.endswith(b"+}\r\n"):
                self._awaits_go_ahead = True
                await self._until(lambda: not self._awaits_go_ahead or tag not in self._unanswered)
                if self._awaits_go_ahead:  # The server refused the command instead.
                    self._awaits_go_ahead = False
                    return
            self._to_server.write(literal)
        self._to_server.write(parts[-1])
        if parts[0].upper().split()[1:] == [b"STARTTLS"]:
            self._starttls_tag = tag
            await self._until_answered()

    async def _responses(self):
        while True:
            response = await self._read_response()
            tag, *words = response[:200].split(maxsplit=2) or [b""]
            upgrade = tag == self._starttls_tag and words[:1] == [b"OK"]
            if upgrade:
                await self._to_server.start_tls(
                    self._tap._trust, server_hostname=self._tap.server.host
                )
            if tag == b"+" and self._awaits_go_ahead:
                self._awaits_go_ahead = False
            elif not self._muted:
                if self._splitting and not upgrade:
                    await self._splitting.write(self._passed_on(response), self._to_client)
                else:
                    self._reply(response)
                if upgrade:
                    await self._to_client.start_tls(self._tap.certificate.server_context())
                    self._encrypted, self._starttls_tag = True, None
                await self._to_client.drain()
            if tag != b"*":
                self._unanswered.discard(tag)
                async with self._heard:
                    self._heard.notify_all()

    async def _read_response(self) -> bytes:
        line = await self._from_server.readuntil(b"\n")
        return b"".join(await _with_literals(line, self._from_server))

    def _reply(self, response: bytes):
        self._to_client.write(self._passed_on(response))

    def _passed_on(self, response: bytes) -> bytes:
        for hook in self._tap.response_hooks:
            response = hook(response)
        if self._tap.record:
            self._tap.responses.append(response)
        return response

    async def _until(self, condition):
        async with self._heard:
            await self._heard.wait_for(condition)

    async def _until_answered(self):
        await self._until(lambda: not self._unanswered)


async def _with_literals(line: bytes, reader, inviter=None) -> tuple[bytes, ...]:
    """Read the rest of what `line` begins. A client's literals are invited through `inviter`."""
    parts = [line]
    while literal := _LITERAL.search(parts[-1][-32:]):
        if inviter and not literal[2]:
            inviter.write(b"+ OK\r\n")
        parts += [await reader.readexactly(int(literal[1])), await reader.readuntil(b"\n")]
    return tuple(parts)


async def _split(raw: bytes) -> tuple[bytes, ...]:
    reader = asyncio.StreamReader(limit=_LONGEST_LINE)
    reader.feed_data(raw)
    reader.feed_eof()
    return await _with_literals(await reader.readuntil(b"\n"), reader)
