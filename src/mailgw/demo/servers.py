"""IMAP and SMTP servers for the sample mailbox: on loopback, in memory, behind TLS."""

import asyncio
import logging
import secrets
import ssl
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from datetime import datetime

import trustme
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword
from proxyprotocol.sock import SocketInfoLocal
from pymap.backend.dict import Config, Login
from pymap.backend.dict.mailbox import MailboxSet
from pymap.imap import IMAPServer
from pymap.parsing.message import AppendMessage
from pymap.parsing.specials.flag import Seen
from pymap.user import UserMetadata
from pysasl.hashing import Cleartext

from mailgw.demo.mailbox import FOLDERS, OWNER_ADDRESS, samples

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Servers:
    imap_port: int
    smtp_port: int
    authority_pem: bytes
    password: str = field(repr=False)


class _ImapConfig(Config):
    @property
    def greeting(self) -> bytes:
        # pymap's own greeting looks up this computer's name, which can take seconds on macOS.
        return b"mailgw demo"


@dataclass(frozen=True)
class _Delivery:
    """Relays nothing: mail for the owner reaches the inbox, and any other ends here."""

    mailboxes: MailboxSet

    async def handle_DATA(self, _server: SMTP, _session: object, envelope: Envelope) -> str:
        if OWNER_ADDRESS in (address.lower() for address in envelope.rcpt_tos):
            inbox = await self.mailboxes.get_mailbox("INBOX")
            content = envelope.original_content or b""
            await inbox.append(AppendMessage(content, datetime.now().astimezone()))
        return "250 Accepted by the demo, which relays nothing"


@asynccontextmanager
async def running_servers() -> AsyncIterator[Servers]:
    password = secrets.token_urlsafe()
    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(tls)

    login = await _imap_login(password, tls)
    async with login.demo_user_identity.new_session() as session:
        mailboxes = session.mailbox_set
    await _fill(mailboxes)
    serve_imap = IMAPServer(login, login.config)

    def authenticate(
        _server: object, _session: object, _envelope: object, _mechanism: str, given: object
    ) -> AuthResult:
        expected = LoginPassword(OWNER_ADDRESS.encode(), password.encode())
        return AuthResult(success=given == expected, handled=False)

    # aiosmtpd warns about its own use of a deprecated attribute at each login.
    logging.getLogger("mail.log").setLevel(logging.ERROR)
    # pymap finishes a reply after its client has hung up, and asyncio warns at each write.
    logging.getLogger("asyncio").addFilter(lambda record: "socket.send()" not in str(record.msg))
    imap = await asyncio.start_server(
        lambda reader, writer: serve_imap(reader, writer, SocketInfoLocal(writer)), HOST, 0, ssl=tls
    )
    smtp = await asyncio.get_running_loop().create_server(
        lambda: SMTP(
            _Delivery(mailboxes),
            hostname="mail.example.com",
            tls_context=tls,
            require_starttls=True,
            auth_required=True,
            authenticator=authenticate,
            enable_SMTPUTF8=True,
        ),
        HOST,
        0,
    )
    with closing(imap), closing(smtp):
        imap_port, smtp_port = (server.sockets[0].getsockname()[1] for server in (imap, smtp))
        yield Servers(imap_port, smtp_port, authority.cert_pem.bytes(), password)


async def _imap_login(password: str, tls: ssl.SSLContext) -> Login:
    config = _ImapConfig(
        Namespace(proxy_protocol=None),
        host=HOST,
        port=0,
        ssl_context=tls,
        tls_enabled=False,  # Means STARTTLS. The listener speaks TLS from the first byte.
        hash_context=Cleartext(),
        demo_data=False,
        demo_user=OWNER_ADDRESS,
        demo_password=password,
    )
    config.apply_context()
    login = Login(config)
    await login.demo_user_identity.set(UserMetadata(config, OWNER_ADDRESS, password=password))
    return login


async def _fill(mailboxes: MailboxSet) -> None:
    for name in FOLDERS:
        await mailboxes.add_mailbox(name)
    for sample in samples(datetime.now().astimezone().replace(microsecond=0)):
        mailbox = await mailboxes.get_mailbox(sample.mailbox)
        flags = frozenset(() if sample.unread else (Seen,))
        await mailbox.append(AppendMessage(sample.message.as_bytes(), sample.arrived, flags))
