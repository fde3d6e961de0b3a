"""A ref names one message, needs no stored state, and fails rather than name another."""

import functools
from dataclasses import dataclass

from mailgw.model import tokens
from mailgw.model.errors import InvalidInput, NotFound

# Up to this size a message is downloaded whole; above it, part by part.
SMALL_MESSAGE_BYTES = 64 * 1024

_WIDTHS = (32, 32, 20, 30, 12, 1)


@dataclass(frozen=True, slots=True)
class Ref:
    uid: int
    uidvalidity: int
    account_tag: int
    mailbox_tag: int
    # A digest of the Message-ID, because Proton Bridge has reused UIDs.
    stamp: int
    # Known before the server is asked, so that one flight can fetch the right amount.
    small: bool

    def __str__(self) -> str:
        values = (self.uidvalidity, self.account_tag, self.mailbox_tag, self.stamp, self.small)
        return tokens.pack("ref", (self.uid, *values), _WIDTHS)

    @classmethod
    def parse(cls, text: str) -> "Ref":
        values = tokens.unpack("ref", text.strip(), _WIDTHS)
        if values is None:
            raise InvalidInput(
                f"{text[:40]!r} is not a valid ref. Copy the ref exactly as a listing or search "
                "gave it."
            )
        uid, uidvalidity, account, mailbox, message, small = values
        return cls(uid, uidvalidity, account, mailbox, message, bool(small))


class StaleRef(NotFound):
    """Reads the same for moved, deleted and excluded mail, so that it reveals nothing."""

    def __init__(self) -> None:
        super().__init__(
            "This ref is stale: the message has been moved or deleted, or its mailbox was renamed "
            "or rebuilt. List or search again for a fresh ref."
        )


@functools.cache
def account_tag(account_key: str) -> int:
    return tokens.digest(account_key, _WIDTHS[2])


@functools.lru_cache(1024)
def mailbox_tag(account_key: str, wire_name: bytes) -> int:
    return tokens.digest(account_key.encode() + wire_name, _WIDTHS[3])


def stamp(message_id: str) -> int:
    return tokens.digest(message_id, _WIDTHS[4])
