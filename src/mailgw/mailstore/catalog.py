"""Remembers facts that cannot change while a mailbox keeps its UIDVALIDITY."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from mailgw.model.changes import Subject
from mailgw.model.mail import Identity
from mailgw.model.mailbox import Mailbox


class Stamp(NamedTuple):
    """Cheap for any server to give, and the same for every label and copy of a message."""

    arrival: int
    size: int


@dataclass
class Known:
    uidvalidity: int
    stamps: dict[int, Stamp] = field(default_factory=dict)
    identities: dict[int, Identity] = field(default_factory=dict)
    # Mail whose identity is ambiguous, each with a hash of its bytes once that has been needed.
    nameless: dict[int, bytes | None] = field(default_factory=dict)

    def note(self, uid: int, stamp: Stamp, identity: Identity, message_id: str) -> None:
        self.stamps[uid] = stamp
        self.identities[uid] = identity
        if identity.is_ambiguous(message_id):
            self.nameless.setdefault(uid)


class Catalog:
    def __init__(self) -> None:
        self._mailboxes: dict[Mailbox, Known] = {}

    def of(self, mailbox: Mailbox, uidvalidity: int) -> Known:
        known = self._mailboxes.get(mailbox)
        if known is None or known.uidvalidity != uidvalidity:
            known = self._mailboxes[mailbox] = Known(uidvalidity)
        return known

    def highest_stamped(self, mailbox: Mailbox) -> int:
        known = self._mailboxes.get(mailbox)
        return max(known.stamps, default=0) if known else 0


class Recent:
    """The messages that were last shown to a caller, who is likely to act on them next."""

    _KEPT = 5000

    def __init__(self) -> None:
        self._seen: OrderedDict[tuple[str, int, int], tuple[Subject, frozenset[str]]] = (
            OrderedDict()
        )

    def add(self, subject: Subject, flags: frozenset[str]) -> None:
        key = subject.mailbox, subject.uidvalidity, subject.uid
        self._seen[key] = subject, flags
        self._seen.move_to_end(key)
        if len(self._seen) > self._KEPT:
            self._seen.popitem(last=False)

    def get(
        self, mailbox: str, uidvalidity: int, uid: int
    ) -> tuple[Subject, frozenset[str]] | None:
        return self._seen.get((mailbox, uidvalidity, uid))


@dataclass(frozen=True)
class Hidden:
    """The mail of the excluded mailboxes."""

    contents: frozenset[int] = frozenset()
    sizes: frozenset[int] = frozenset()
    made_from: tuple[object, ...] = ()

    def __contains__(self, identity: Identity) -> bool:
        return identity.content in self.contents
