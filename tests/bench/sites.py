"""A filled mailbox behind the relays, with a folder for the contenders' files."""

import contextlib
import pickle
import shutil
import tempfile
from pathlib import Path

from tests.bench import truth
from tests.rig.dovecot import Dovecot, DovecotUser
from tests.rig.gluon import Gluon
from tests.rig.process import CACHE
from tests.rig.relay import Relay

# The most search terms that a run can use up.
TERMS = 24


class Site:
    def __init__(self, stack, user, facts, folder, delay, imap_port=None):
        self.user, self.truth, self.delay = user, facts, delay
        self._folder = folder
        self.imap = stack.enter_context(Relay(user.imap_port, delay, imap_port))
        self.smtp = stack.enter_context(Relay(user.smtp_port, delay))
        self.routed = user.via(self.imap, self.smtp)
        # False while a task has changed the mailbox and not yet put it back.
        self.is_intact = True

    def scratch(self, name):
        (self._folder / name).mkdir(exist_ok=True)
        return self._folder / name

    @contextlib.contextmanager
    def undelayed(self):
        self.imap.delay = 0
        try:
            yield
        finally:
            self.imap.delay = self.delay


def on_dovecot(stack, size, delay):
    user, facts = truth.fill_dovecot(stack.enter_context(Dovecot()), size, TERMS)
    return Site(stack, user, facts, _temporary(stack), delay)


def on_gluon(stack, size, delay):
    with Dovecot() as dovecot:
        user, facts = truth.fill_gluon(stack.enter_context(Gluon()), dovecot, size, TERMS)
    return Site(stack, user, facts, _temporary(stack), delay)


def kept_on_dovecot(stack, size, delay):
    """Takes over the mailbox and the index of the last such run, and leaves them for the next."""
    dovecot = stack.enter_context(Dovecot())
    folder = CACHE / f"bench-{size}"
    record, port = folder / "record.pickle", None
    if record.exists():
        address, password, port, facts = pickle.loads(record.read_bytes())
        record.unlink()
        user = DovecotUser(dovecot, address, password)
        shutil.move(folder / "mail", user.home, copy_function=_copier(dovecot))
        for path in (user.home, *user.home.glob("**/")):
            dovecot.hand_over(path)
        user.set_quota(None)
        dovecot.smtp.add_user(user)
    else:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        user, facts = truth.fill_dovecot(dovecot, size, TERMS)
    site = Site(stack, user, facts, folder, delay, port)  # The port is part of the index's name.

    def keep():
        if site.is_intact:
            shutil.move(user.home, folder / "mail")
            record.write_bytes(pickle.dumps((user.email, user.password, site.imap.port, facts)))

    stack.callback(keep)
    return site


def _copier(dovecot):
    return lambda source, target: dovecot.hand_over(shutil.copy2(source, target))


def _temporary(stack):
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mailgw-bench-")))
