"""A message as the index stores it, and back."""

import json
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from mailgw.model import query as q
from mailgw.model.mail import AttachmentInfo, Content, Envelope, Identity
from mailgw.model.matching import searchable_fields
from mailgw.model.tokens import digest
from mailgw.model.words import fold

FLAG_BITS = {q.SEEN: 1, q.FLAGGED: 2, q.ANSWERED: 4, q.DELETED: 8}
COLUMNS = ("subject", "from", "to", "cc", "list", "filename", "body")
# A message's id is its arrival time shifted by this much, plus a serial number.
SERIAL_BITS = 20

MAX_INDEXED_PART_BYTES = 2**20
# All of that text is searchable. This much of it is kept for snippets and threads.
_KEPT_CHARACTERS = 50_000
_MOST_LINKS = 500
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
# Gives the same for ASCII text, in half the time.
_ASCII_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_envelope_values = attrgetter(*Envelope.__slots__)
_file_values = attrgetter(*AttachmentInfo.__slots__)
_in_columns = itemgetter(*COLUMNS)


class Row(NamedTuple):
    """Plain values, so that a worker process can hand them over cheaply."""

    identity: Identity
    arrival: int
    size: int
    attachments: int
    sender: str
    list_id: str
    envelope: str
    content: str
    links: tuple[int, ...]
    words: tuple[str, ...]
    has_gap: bool
    # The gap is the server's doing, and may not last.
    is_unfinished: bool


def row_of(
    envelope: Envelope, content: Content, raw: bytes | None = None, *, is_unfinished: bool = False
) -> Row:
    """`raw` is the whole message, where that was downloaded."""
    fields = searchable_fields(envelope, content)
    kept = (
        content.text[:_KEPT_CHARACTERS],
        list(map(_file_values, content.attachments)),
        content.hidden_text_dropped,
        content.encrypted,
        content.problem,
        bool(content.problem) or len(content.text) > _KEPT_CHARACTERS,
    )
    is_ascii = content.text.isascii() and fields["filename"].isascii()
    identity = envelope.identity
    if identity.is_ambiguous(envelope.message_id):
        held = digest(raw or f"{envelope}{content}", 63)
        identity = identity._replace(message=identity.message ^ held)
    return Row(
        identity,
        envelope.arrival,
        envelope.size,
        envelope.attachment_count,
        envelope.sender_address,
        envelope.list_id,
        _ENCODER.encode(_envelope_values(envelope)),
        (_ASCII_ENCODER if is_ascii else _ENCODER).encode(kept),
        links_of(q.Related.to(envelope)),
        tuple(map(fold, _in_columns(fields))),
        bool(content.problem),
        is_unfinished,
    )


def links_of(related: q.Related) -> tuple[int, ...]:
    if related.thread_id:
        return (related.thread_id % 2**63,)
    ids = list(filter(None, dict.fromkeys(related.message_ids)))
    del ids[2:-_MOST_LINKS]
    return tuple([digest(one, 63) for one in ids])


def envelope_of(stored: str) -> Envelope:
    identity, *rest = json.loads(stored)
    fields: list[Any] = [tuple(one) if type(one) is list else one for one in rest]
    return Envelope(Identity(*identity), *fields)


def content_of(stored: str) -> Content:
    text, files, *rest = json.loads(stored)
    return Content(text, tuple(AttachmentInfo(*one) for one in files), *rest)


def bits_of(flags: Iterable[str]) -> int:
    return sum(FLAG_BITS.get(flag, 0) for flag in flags)


def flags_of(bits: int) -> frozenset[str]:
    return frozenset(flag for flag, bit in FLAG_BITS.items() if bits & bit)
