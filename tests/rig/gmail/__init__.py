"""A model of Gmail's IMAP server, written from its documentation. See docs/stand-ins.md."""

import asyncio
import dataclasses

from tests.rig.base import MailServer, User, new_credentials
from tests.rig.gmail.session import Session, wake
from tests.rig.gmail.store import Account
from tests.rig.listener import Listener
from tests.rig.process import LOOPBACK
from tests.rig.smtp import RecordingSmtp
from tests.rig.tls import Certificate, rig_certificate


class _Imap(Listener):
    def __init__(self, certificate: Certificate):
        super().__init__()
        self.accounts: dict[str, Account] = {}
        self._certificate = certificate

    def change(self, username: str, action):
        """Run `action(account)` on the server's thread, between two commands."""

        async def run():
            account = self.accounts[username]
            result = action(account)
            wake(account)
            return result

        return self._call(run())

    async def _listen(self):
        context = self._certificate.server_context()
        return await asyncio.start_server(
            self._serve, LOOPBACK, self.port, ssl=context, limit=2**20
        )

    async def _serve(self, reader, writer):
        self._transports.add(writer.transport)
        try:
            await Session(self.accounts, reader, writer).run()
        finally:
            self._transports.discard(writer.transport)


class GmailModel(MailServer):
    name = "gmail"
    semantics = "gmail"

    def start(self) -> None:
        self.certificate = rig_certificate()
        self.ca_file = self.certificate.ca_file
        self.imap = _Imap(self.certificate)
        self.smtp = RecordingSmtp("tls", self.certificate, files_sent_copy=True)
        self.imap.start()
        self.smtp.start()
        self.imap_port, self.smtp_port = self.imap.port, self.smtp.port

    def stop(self) -> None:
        self.smtp.stop()
        self.imap.stop()

    def restart(self) -> None:
        self.smtp.drop_connections()
        self.imap.drop_connections()

    def new_user(self, password: str | None = None) -> "GmailUser":
        user = GmailUser(self, *new_credentials(password))
        self.imap.accounts[user.username] = Account(user.password)
        self.smtp.add_user(user)
        return user


class GmailUser(User):
    """A Gmail account. Folders and labels are the same thing, and the archive is All Mail."""

    def configure(self, **changes) -> None:
        """Change fields of `store.Settings`."""
        self._change(lambda a: a.configure(dataclasses.replace(a.settings, **changes)))

    @property
    def role_paths(self) -> dict[str, str]:
        paths = self._change(lambda a: {role: box.name for role, box in a.roles.items()})
        return paths | {"archive": paths["all"]}

    def deliver_all(self, raws, mailbox="INBOX", flags=(), arrived=None) -> list[int]:
        def store(account):
            # Mail can be archived even while All Mail is hidden from IMAP.
            box = account.all if mailbox == account.all.name else account.find(mailbox)
            if box is None:
                raise LookupError(f"No mailbox {mailbox!r}")
            return [account.append(raw, box, flags, arrived) for raw in raws]

        return self._change(store)

    def reset_uidvalidity(self, mailbox: str = "INBOX") -> None:
        """Renumber in reverse, and end the account's sessions, whose UIDs no longer hold."""

        def renumber(account):
            account.renumber(account.find(mailbox))
            for session in account.sessions:
                session.hang_up()

        self._change(renumber)

    def _change(self, action):
        return self.server.imap.change(self.username, action)
