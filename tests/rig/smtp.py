"""An SMTP server that records what reaches it, and misbehaves on request."""

import asyncio
import logging
from collections.abc import Callable
from typing import NamedTuple

from aiosmtpd.smtp import SMTP, AuthResult

from tests.rig.base import Security, User
from tests.rig.listener import Listener
from tests.rig.process import LOOPBACK
from tests.rig.tap import Cut, Split, Stall
from tests.rig.tls import Certificate, rig_certificate

# aiosmtpd logs what it receives, which would pass for a leak in tests that read mailgw's logs.
logging.getLogger("mail.log").disabled = True


class Received(NamedTuple):
    username: str
    sender: str
    recipients: tuple[str, ...]
    raw: bytes


class Login(NamedTuple):
    username: str
    password: str
    accepted: bool
    encrypted: bool


class RecordingSmtp(Listener):
    """Accepts mail from the users given to `add_user`, and delivers it nowhere.

    It records `received`, `logins` and `connections`. The switches, which `reset()` puts back:

    - `offer_starttls = False` omits STARTTLS and invites a login in the clear.
    - `refused` holds recipients that get a 550.
    - `drop_after_data = True` keeps the message, but hangs up before saying so.
    - `files_sent_copy = True` stores each message in its sender's Sent, as some providers do.
    - `fault` is asked before each reply, and with "message" before one is kept. It may return a
      `Cut`, a `Stall` or a `Split`.
    - `certificate` is what new connections are shown.
    """

    def __init__(
        self,
        security: Security = "tls",
        certificate: Certificate | None = None,
        *,
        files_sent_copy: bool = False,
        file_copy: Callable[[User, Received], None] | None = None,
        port: int | None = None,
    ):
        super().__init__(port)
        self.security = security
        self._usual_certificate = certificate or rig_certificate()
        self._usually_files_sent_copy = files_sent_copy
        self._file_copy = file_copy or _append_to_sent
        self._users = {}
        self.reset()

    def add_user(self, user: User) -> None:
        self._users[user.username] = user

    def reset(self) -> None:
        self.received: list[Received] = []
        self.logins: list[Login] = []
        self.connections = 0
        self.offer_starttls = True
        self.refused: set[str] = set()
        self.drop_after_data = False
        self.fault: Callable[[str], Cut | Stall | Split | None] = lambda _step: None
        self.files_sent_copy = self._usually_files_sent_copy
        self.certificate = self._usual_certificate

    async def _listen(self):
        context = None
        if self.security == "tls":
            context = self.certificate.server_context()
            context.sni_callback = self._present_certificate
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: _Session(self), LOOPBACK, self.port, ssl=context)

    def _present_certificate(self, connection, _name, _context):
        connection.context = self.certificate.server_context()

    def _authenticate(self, server, _session, _envelope, _mechanism, credentials):
        username, password = (part.decode(errors="replace") for part in credentials)
        user = self._users.get(username)
        accepted = user is not None and user.password == password
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.logins.append(Login(username, password, accepted, encrypted))
        return AuthResult(success=accepted, handled=False, auth_data=user)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address in self.refused:
            return f"550 5.1.1 <{address}>: Recipient address rejected"
        envelope.rcpt_tos.append(address)
        return "250 2.1.5 OK"

    async def handle_DATA(self, server, session, envelope):
        await server.suffer(self.fault("message"))
        user = session.auth_data
        message = Received(
            user.username, envelope.mail_from, tuple(envelope.rcpt_tos), envelope.original_content
        )
        self.received.append(message)
        if self.files_sent_copy:
            await asyncio.to_thread(self._file_copy, user, message)
        if self.drop_after_data:
            await server.suffer(Cut())
        return "250 2.0.0 OK"


class _Session(SMTP):
    def __init__(self, owner: RecordingSmtp):
        upgrades = owner.security == "starttls" and owner.offer_starttls
        super().__init__(
            owner,
            hostname="localhost",
            enable_SMTPUTF8=True,
            tls_context=owner.certificate.server_context() if upgrades else None,
            authenticator=owner._authenticate,
            # A password sent too early should be recorded, not prevented.
            auth_require_tls=False,
            loop=asyncio.get_running_loop(),
        )
        # Set late, since aiosmtpd warns of this together with auth_require_tls=False.
        self._auth_required = True
        self._wire = None
        owner.connections += 1

    async def push(self, status):
        text = status if isinstance(status, str) else status.decode()
        fault = None if text[3:4] == "-" else self.event_handler.fault(text)
        if isinstance(fault, Split):
            try:
                await fault.write(f"{text}\r\n".encode(), self.transport)
            except ConnectionAbortedError:
                await self.suffer(Cut())
        else:
            await self.suffer(fault)
            await super().push(status)

    async def suffer(self, fault):
        if isinstance(fault, Cut):
            self.transport.abort()
        if isinstance(fault, Cut | Stall):
            await asyncio.Future()  # aiosmtpd cancels this when the connection is gone.

    def connection_made(self, transport):
        if self._wire is None:  # Called again after STARTTLS.
            self._wire = transport
            self.event_handler._transports.add(transport)
        super().connection_made(transport)

    def connection_lost(self, error):
        self.event_handler._transports.discard(self._wire)
        super().connection_lost(error)


def _append_to_sent(user: User, message: Received) -> None:
    user.deliver(message.raw, user.path("sent"), flags=["\\Seen"])
