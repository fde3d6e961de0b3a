"""A finished letter. Its headers, its envelope and the question all come from this one value."""

import hashlib
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import cached_property, partial

from mailgw.message.addresses import Address
from mailgw.message.compose import recipients
from mailgw.message.compose.fields import address_field, is_message_id, thread_fields
from mailgw.message.compose.mime import crlf
from mailgw.message.headers import Headers, header_end
from mailgw.model.errors import InvalidInput

_FIELD = re.compile(rb"^([!-9;-~]+)[ \t]*:.*\n(?:[ \t].*\n)*+", re.MULTILINE)
_WRITTEN_ANEW = re.compile(rb"from|to|cc|bcc|date|message-id|in-reply-to|references", re.I)
# What mail apps and servers note on a stored draft, some of it private.
_BOOKKEEPING = re.compile(
    rb"x-(?:pm|mozilla|gm|apple|mutt|evolution|kmail|draft)-.*|fcc|x-identity-key|x-account-key"
    rb"|x-uniform-type-identifier|x-universally-unique-identifier|x-unsent|x-original-date"
    rb"|return-path|received|delivered-to|status|x-status|x-keywords|x-uid",
    re.I,
)


@dataclass(frozen=True)
class Outgoing:
    sender: Address
    to: tuple[Address, ...]
    cc: tuple[Address, ...]
    bcc: tuple[Address, ...]
    # The messages that this one follows, oldest first.
    ancestors: tuple[str, ...]
    # The remaining headers, and the body.
    content: bytes = field(repr=False)
    message_id: str
    date: str = field(default_factory=partial(formatdate, localtime=True))

    @cached_property
    def recipients(self) -> tuple[str, ...]:
        return tuple(one.address for one in recipients.distinct(self.to + self.cc + self.bcc))

    @cached_property
    def fingerprint(self) -> str:
        """Covers every byte but Date and Message-ID."""
        digest = hashlib.sha256(self._addressing(with_bcc=True))
        digest.update(self.content)
        return digest.hexdigest()

    def as_bytes(self, *, with_bcc: bool) -> bytes:
        stamp = f"Date: {self.date}\r\nMessage-ID: {self.message_id}\r\n"
        return stamp.encode() + self._addressing(with_bcc) + self.content

    def _addressing(self, with_bcc: bool) -> bytes:
        return (
            address_field("From", [self.sender])
            + address_field("To", self.to)
            + address_field("Cc", self.cc)
            + address_field("Bcc", self.bcc if with_bcc else ())
            + thread_fields(self.ancestors)
        )


def new_message_id(sender: Address) -> str:
    """The standard library's would give away this computer's name and the process id."""
    return f"<{uuid.uuid4()}@{sender.address.rpartition('@')[2]}>"


def from_draft(raw: bytes, default_sender: Address, lost_ancestors: Sequence[str]) -> Outgoing:
    """The body stays byte for byte. Address fields are written anew from what was read in them,
    because Bridge delivers to the headers too and must not find anyone else there.
    """
    raw = crlf(raw)  # As SMTP will, so that no header appears only on the way.
    end = header_end(raw, 0, len(raw))
    headers = Headers.parse(raw[:end])
    fields = list(_FIELD.finditer(raw, 0, end))
    if any(one[1].lower().startswith((b"resent-", b"apparently-to")) for one in fields):
        raise InvalidInput("This draft redirects another message. Send it from a mail app.")
    kept = b"".join(
        one[0]
        for one in fields
        if not _WRITTEN_ANEW.fullmatch(one[1]) and not _BOOKKEEPING.fullmatch(one[1])
    )
    for name, value in headers.raw_items():
        if name.lower() in ("to", "cc", "bcc"):
            recipients.require_clear(value, name)
    senders, to, cc, bcc = (
        tuple(map(recipients.checked, headers.addresses(name)))
        for name in ("from", "to", "cc", "bcc")
    )
    if len(senders) > 1:
        raise InvalidInput("This draft has several senders. Send it from a mail app.")
    if len(to + cc + bcc) > recipients.MAX_RECIPIENTS:
        raise recipients.too_many()
    sender = senders[0] if senders else default_sender
    return Outgoing(
        sender=sender,
        to=to,
        cc=cc,
        bcc=bcc,
        ancestors=tuple(headers.references or lost_ancestors),
        content=kept + b"\r\n" + raw[end:],
        message_id=headers.message_id
        if is_message_id(headers.message_id)
        else new_message_id(sender),
    )
