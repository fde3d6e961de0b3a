"""What reading an attachment gives, and the ways in which it fails."""

from dataclasses import dataclass

from mailgw.model.errors import InvalidInput, LimitExceeded

HIDDEN_NOTE = "Text that a person would not see was left out."
IMAGES_PER_RESULT = 3


@dataclass(frozen=True)
class Image:
    data: bytes
    media_type: str


@dataclass(frozen=True)
class Document:
    kind: str
    text: str = ""
    images: tuple[Image, ...] = ()
    next_page: int | None = None
    """The `first_page` that gives the next images. The first result holds all of the text."""
    note: str = ""


@dataclass(frozen=True)
class Attachment:
    data: bytes
    name: str
    declared_type: str
    charset: str | None
    first_page: int


@dataclass(frozen=True)
class Limits:
    seconds: float = 20
    memory_bytes: int = 1 << 30
    input_bytes: int = 100 << 20
    text_characters: int = 5_000_000

    def out_of_memory(self) -> LimitExceeded:
        return LimitExceeded(f"it needs over {self.memory_bytes >> 20} MB of memory")


class Unreadable(InvalidInput):
    """The file is locked, damaged or of an unknown kind."""


def locked() -> Unreadable:
    return Unreadable("it is locked with a password")


def join_notes(*notes: str) -> str:
    return " ".join(filter(None, notes))
