"""A change to one message, in the user's terms. It means the same on every provider.

The journal stores these values as JSON, and its SQL reads some fields by name. So a field keeps its
name, and a new one needs a default.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from mailgw.model.mail import Hit, Identity
from mailgw.model.ref import stamp


class Verb(StrEnum):
    MOVE = "move"
    ADD_LABEL = "add_label"
    REMOVE_LABEL = "remove_label"
    FLAG = "flag"
    PURGE = "purge"


@dataclass(frozen=True, slots=True)
class Subject:
    """Enough to know a message again, and where it was last seen. It holds none of its text."""

    identity: Identity
    arrival: int
    size: int
    stamp: int
    mailbox: str
    uidvalidity: int
    uid: int
    # Of its bytes, where they had to tell it from a twin: another message with its identity.
    digest: str = field(default="", compare=False)

    @classmethod
    def of(cls, hit: Hit) -> "Subject":
        envelope, (mailbox, uid) = hit.envelope, hit.place
        facts = envelope.identity, envelope.arrival, envelope.size, stamp(envelope.message_id)
        return cls(*facts, mailbox.name, hit.uidvalidity, uid)


@dataclass(frozen=True, slots=True)
class Step:
    verb: Verb
    # The mailboxes that the message enters and leaves.
    target: str = ""
    source: str = ""
    flag: str = ""
    value: bool = False
    # The flags of a folder's copy that is taken away, or is to be brought back.
    flags: tuple[str, ...] | None = None
    # Done by the provider along with another step, as when Trash strips labels. Bridge shows that
    # up to 20 seconds late, so the reverse is carried out even if it looks needless.
    implied: bool = False

    def reversed(self) -> "Step":
        opposites = {Verb.ADD_LABEL: Verb.REMOVE_LABEL, Verb.REMOVE_LABEL: Verb.ADD_LABEL}
        verb = opposites.get(self.verb, self.verb)
        value = self.verb is Verb.FLAG and not self.value
        return Step(verb, self.source, self.target, self.flag, value, self.flags, self.implied)


@dataclass(frozen=True, slots=True)
class Entry:
    """A step in the journal. Once it is done, `subject` says where the message went."""

    subject: Subject
    step: Step
    side_effects: tuple[Step, ...] = ()
    # The target's UIDNEXT beforehand, which tells the new copy from older ones. 0 if unknown.
    floor: int = 0
    discards: bool = False
    undoes: int | None = None
    # Believed to be so already, and sent only in case it is not.
    needless: bool = False
    # The UID of the copy that the new one replaces: in the source, or in a label that comes back.
    former_uid: int = 0
    # Where a label is a copy: the flags that it was made with.
    copied_flags: tuple[str, ...] | None = None

    def reversing_step(self) -> Step:
        step = self.step.reversed()
        return step if self.copied_flags is None else replace(step, flags=self.copied_flags)


@dataclass(frozen=True, slots=True)
class MailboxEntry:
    """A mailbox is created if it has no old name, and deleted if it has no new one."""

    old_name: str
    new_name: str
    held_mail: bool = False
