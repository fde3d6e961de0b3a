"""What is known of a message, whether the server or the index told it."""

from dataclasses import dataclass
from typing import NamedTuple

from mailgw.model.mailbox import Place


class Identity(NamedTuple):
    # Equal for the labels and copies of one message.
    message: int
    # Equal also for a copy that arrived at another time. Excluded mail is hidden by this.
    content: int

    def is_ambiguous(self, message_id: str) -> bool:
        """With no id from the provider or the sender, as a script's mail often is.

        Other mail may then differ from it only in its content.
        """
        return not message_id and self.message != self.content


@dataclass(frozen=True, slots=True)
class Envelope:
    """The facts that never change."""

    identity: Identity
    arrival: int
    size: int
    date: int
    sender: str
    sender_address: str
    to: tuple[str, ...]
    cc: tuple[str, ...]
    subject: str
    message_id: str
    references: tuple[str, ...]
    list_id: str
    thread_id: int
    attachment_count: int
    # For searching: From, To and Cc where they may say more than the fields above, and List-Id.
    as_written: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class AttachmentInfo:
    id: str
    name: str
    type: str
    size: int


@dataclass(frozen=True, slots=True)
class Content:
    text: str
    attachments: tuple[AttachmentInfo, ...] = ()
    hidden_text_dropped: bool = False
    encrypted: bool = False
    # Why the text is missing or cut short.
    problem: str = ""
    # The index may lack some of this text. That does for a snippet, but not for reading.
    is_abridged: bool = False


@dataclass(frozen=True, slots=True)
class Match:
    """One message that a search found, with each searched place that holds it, best first."""

    arrival: int
    places: tuple[Place, ...]


@dataclass(frozen=True, slots=True)
class Hit:
    """A match with enough to summarize it. `flags` and `uidvalidity` are of the first place."""

    places: tuple[Place, ...]
    uidvalidity: int
    flags: frozenset[str]
    envelope: Envelope
    content: Content | None = None

    @property
    def place(self) -> Place:
        return self.places[0]
