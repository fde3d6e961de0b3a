"""The servers of a test run, by name."""

import contextlib
import pkgutil

from tests.rig.base import MailServer
from tests.rig.process import Unavailable

_CLASSES = {
    "dovecot": ("tests.rig.dovecot:Dovecot", "dovecot"),
    "dovecot-starttls": ("tests.rig.dovecot:Dovecot", "dovecot-starttls"),
    "dovecot-nomove": ("tests.rig.dovecot:Dovecot", "dovecot-nomove"),
    "dovecot-bare": ("tests.rig.dovecot:Dovecot", "dovecot-bare"),
    "cyrus": ("tests.rig.cyrus:Cyrus",),
    "greenmail": ("tests.rig.greenmail:GreenMail",),
    "gluon": ("tests.rig.gluon:Gluon",),
    "gmail": ("tests.rig.gmail:GmailModel",),
}
CONTRACT_SERVERS = tuple(_CLASSES)


class Servers(contextlib.ExitStack):
    """Starts each server on first use, and stops them all on exit."""

    def __init__(self):
        super().__init__()
        self._running: dict[str, MailServer] = {}
        self._missing: dict[str, str] = {}

    def get(self, name: str) -> MailServer:
        if name in self._missing:
            raise Unavailable(self._missing[name])
        if name not in self._running:
            location, *arguments = _CLASSES[name]
            try:
                self._running[name] = self.enter_context(pkgutil.resolve_name(location)(*arguments))
            except Unavailable as missing:
                self._missing[name] = str(missing)
                raise
        return self._running[name]

    def reset_smtp(self) -> None:
        for server in self._running.values():
            if server.smtp is not None:
                server.smtp.reset()
