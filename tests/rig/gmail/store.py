"""One Gmail account: messages that carry labels, and the mailboxes that show them."""

import itertools
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from tests.rig.gmail.mime import Part
from tests.rig.gmail.wire import No

# role: (name in X-GM-LABELS, LIST attribute, English name, German name)
_SYSTEM = {
    "all": ("\\All", "\\All", "All Mail", "Alle Nachrichten"),
    "drafts": ("\\Draft", "\\Drafts", "Drafts", "Entwürfe"),
    "important": ("\\Important", "\\Important", "Important", "Wichtig"),
    "sent": ("\\Sent", "\\Sent", "Sent Mail", "Gesendet"),
    "spam": ("\\Spam", "\\Junk", "Spam", "Spam"),
    "starred": ("\\Starred", "\\Flagged", "Starred", "Markiert"),
    "trash": ("\\Trash", "\\Trash", "Trash", "Papierkorb"),
}
_SYSTEM_FLAGS = {
    flag.lower(): flag for flag in ("\\Answered", "\\Flagged", "\\Draft", "\\Deleted", "\\Seen")
}


@dataclass(frozen=True)
class Settings:
    """The owner's choices in Gmail, at Gmail's defaults."""

    auto_expunge: bool = True
    # What becomes of a message that is expunged from the last mailbox that shows it.
    last_expunge: Literal["archive", "trash", "delete"] = "archive"
    show_all_mail: bool = True
    language: Literal["en", "de"] = "en"
    # XOAUTH2 takes this token, or the password while there is none.
    access_token: str | None = None


@dataclass(eq=False)
class Message:
    root: Part
    id: int
    thread: int
    arrived: datetime
    labels: set["Mailbox"] = field(default_factory=set)
    flags: set[str] = field(default_factory=set)  # \Flagged is a label, and \Deleted per mailbox
    uids: dict["Mailbox", int] = field(default_factory=dict)
    modseq: int = 0
    flags_modseq: int = 0
    words: dict[str, str] = field(default_factory=dict)  # SEARCH's cache


@dataclass(eq=False)
class Mailbox:
    name: str
    uidvalidity: int
    system_label: str | None = None
    attribute: str | None = None
    uidnext: int = 1
    messages: dict[int, Message] = field(default_factory=dict)  # in UID order
    deleted: set[Message] = field(default_factory=set)

    @property
    def label(self) -> str:
        return self.system_label or self.name

    def show(self, message: Message) -> None:
        message.uids[self] = self.uidnext
        self.messages[self.uidnext] = message
        self.uidnext += 1


class Account:
    def __init__(self, password: str):
        self.password = password
        self.modseq = 1
        self.sessions = set()
        self._serial = itertools.count(1)
        self._by_content = {}
        self._threads = {}
        self.roles = {"inbox": Mailbox("INBOX", next(self._serial), "\\Inbox")}
        for role, (label, attribute, *_) in _SYSTEM.items():
            self.roles[role] = Mailbox("", next(self._serial), label, attribute)
        self.inbox, self.all, self.starred = (self.roles[r] for r in ("inbox", "all", "starred"))
        self.bins = {self.roles["trash"], self.roles["spam"]}
        self.user_labels = []
        self.configure(Settings())

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        for role, (_, _, english, german) in _SYSTEM.items():
            name = {"en": f"[Gmail]/{english}", "de": f"[Google Mail]/{german}"}
            self.roles[role].name = name[settings.language]

    def mailboxes(self) -> list[Mailbox]:
        """Those that IMAP shows."""
        every = [*self.roles.values(), *self.user_labels]
        return [box for box in every if box is not self.all or self.settings.show_all_mail]

    def find(self, name: str) -> Mailbox | None:
        return next((box for box in self.mailboxes() if box.name.lower() == name.lower()), None)

    def find_label(self, label: str) -> Mailbox | None:
        return next((box for box in self.mailboxes() if box.label.lower() == label.lower()), None)

    def create(self, name: str) -> Mailbox:
        self._check_unused(name)
        self.user_labels.append(Mailbox(name, next(self._serial)))
        return self.user_labels[-1]

    def rename(self, mailbox: Mailbox, name: str) -> None:
        if mailbox.system_label:
            raise No("[CANNOT] System folder cannot be renamed.")
        self._check_unused(name)
        old = mailbox.name
        for box in self.user_labels:
            if f"{box.name}/".startswith(f"{old}/"):
                box.name = name + box.name[len(old) :]

    def remove(self, mailbox: Mailbox) -> None:
        """Delete a label. Its mail stays."""
        if mailbox.system_label:
            raise No("[CANNOT] System folder cannot be deleted.")
        self.user_labels.remove(mailbox)
        for message in self._by_content.values():
            if mailbox in message.labels:
                self.relabel(message, remove={mailbox})

    def renumber(self, mailbox: Mailbox) -> None:
        messages = list(mailbox.messages.values())
        mailbox.uidvalidity, mailbox.uidnext, mailbox.messages = next(self._serial), 1, {}
        for message in reversed(messages):
            mailbox.show(message)

    def _check_unused(self, name: str) -> None:
        if not all(name.split("/")):
            raise No("[CANNOT] Folder name is not allowed.")
        if self.find(name):
            raise No(f"[ALREADYEXISTS] Duplicate folder name {name!a}")

    def append(
        self, raw: bytes, mailbox: Mailbox, flags=(), arrived: datetime | None = None
    ) -> int:
        """Return the UID. Bytes that the account already holds only gain the label."""
        text = raw.decode("latin-1")
        if text not in self._by_content:
            arrived = (arrived or datetime.now()).astimezone(UTC)
            # The top 44 bits of a Gmail id are the arrival time in milliseconds.
            number = (max(int(arrived.timestamp() * 1000), 0) << 20) + next(self._serial)
            root = Part(text)
            self._by_content[text] = Message(root, number, self._thread(root, number), arrived)
        message = self._by_content[text]
        self.copy(message, mailbox)
        self.set_flags(message, mailbox, self.flags(message, mailbox) | canonical(flags))
        return message.uids[mailbox]

    def _thread(self, root: Part, number: int) -> int:
        """Messages share a thread when references link them and the subject is the same."""
        subject = re.sub(r"(?i)^(?:(?:re|fwd?):\s*)+", "", root.readable("subject"))
        links = " ".join(
            root.get(name) or "" for name in ("references", "in-reply-to", "message-id")
        )
        keys = [(link, subject) for link in re.findall("<[^<>]+>", links)]
        thread = next((self._threads[key] for key in keys if key in self._threads), number)
        self._threads.update(dict.fromkeys(keys, thread))
        return thread

    def relabel(self, message: Message, add=frozenset(), remove=frozenset()) -> None:
        before = message.labels
        labels = before - remove
        if add & self.bins:
            labels -= {self.inbox, *self.bins}
        elif self.inbox in add:
            labels -= self.bins
        message.labels = (labels | add) - {self.all}
        # In Trash or Spam a message keeps its labels, but no other mailbox shows it.
        self._show_in(message, message.labels & self.bins or message.labels | {self.all})
        if self.starred in before ^ message.labels:
            message.flags_modseq = self.modseq

    def _show_in(self, message: Message, mailboxes: set[Mailbox]) -> None:
        for box in message.uids.keys() - mailboxes:
            del box.messages[message.uids.pop(box)]
            box.deleted.discard(message)
        for box in mailboxes - message.uids.keys():
            box.show(message)
        self.modseq += 1
        message.modseq = self.modseq

    def copy(self, message: Message, to: Mailbox, leaving: Mailbox | None = None) -> None:
        """COPY, or MOVE when `leaving` is given. Either takes a message out of Trash or Spam."""
        self.relabel(message, add={to}, remove={leaving, *self.bins})

    def expunge(self, message: Message, mailbox: Mailbox) -> None:
        mailbox.deleted.discard(message)
        shown_elsewhere = message.uids.keys() - {mailbox}
        if not self.settings.show_all_mail:
            shown_elsewhere.discard(self.all)
        last = mailbox is self.all or not shown_elsewhere
        fate = self.settings.last_expunge if last else "archive"
        if fate == "delete" or mailbox in self.bins or mailbox is self.roles["drafts"]:
            self._show_in(message, set())
            del self._by_content[message.root.raw]
        elif fate == "trash":
            self.copy(message, self.roles["trash"], leaving=mailbox)
        else:
            self.relabel(message, remove={mailbox})

    def flags(self, message: Message, mailbox: Mailbox) -> set[str]:
        flags = set(message.flags)
        if self.starred in message.labels:
            flags.add("\\Flagged")
        if message in mailbox.deleted:
            flags.add("\\Deleted")
        return flags

    def set_flags(self, message: Message, mailbox: Mailbox, flags: set[str]) -> None:
        if flags == self.flags(message, mailbox):
            return
        message.flags = flags - {"\\Flagged", "\\Deleted"}
        mailbox.deleted.discard(message)
        if "\\Deleted" in flags:
            mailbox.deleted.add(message)
        star = {self.starred}
        self.relabel(message, add=star if "\\Flagged" in flags else set(), remove=star)
        message.flags_modseq = self.modseq


def canonical(flags) -> set[str]:
    return {_SYSTEM_FLAGS.get(flag.lower(), flag) for flag in flags}
