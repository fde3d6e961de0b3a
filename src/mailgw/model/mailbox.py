"""A mailbox on the server, and a message's place in one."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from mailgw.model.roles import Role


class Semantics(StrEnum):
    """What COPY, MOVE and EXPUNGE do on this server."""

    FOLDERS = "folders"
    PROTON = "proton"
    GMAIL = "gmail"


class Kind(StrEnum):
    FOLDER = "folder"
    LABEL = "label"
    # Filled by the server from mail that lives elsewhere, as All Mail and Starred are.
    VIEW = "view"


@dataclass(frozen=True, slots=True)
class Mailbox:
    wire_name: bytes
    name: str = field(compare=False)
    role: Role | None = field(default=None, compare=False)
    kind: Kind = field(default=Kind.FOLDER, compare=False)
    # Trash, Spam, or a mailbox inside one of them.
    discarded: bool = field(default=False, compare=False)

    @property
    def rank(self) -> tuple[int, str]:
        """Of the mailboxes that hold a message, the lowest is the one it is said to be in."""
        if self.role is Role.ALL:
            return 9, self.name
        if self.kind is not Kind.FOLDER:
            return (7 if self.kind is Kind.LABEL else 8), self.name
        if self.discarded:
            return 6, self.name
        return (0 if self.role is Role.INBOX else 1 if self.role else 2), self.name


class Place(NamedTuple):
    mailbox: Mailbox
    uid: int
