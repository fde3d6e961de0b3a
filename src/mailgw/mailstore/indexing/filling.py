"""Downloads the text of mail that waits to be indexed, once for each message."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from mailgw.imap.replies import FetchItems
from mailgw.index import messages
from mailgw.index.database import Index
from mailgw.index.messages import Findings, Key, Waiting
from mailgw.index.rows import MAX_INDEXED_PART_BYTES, Row
from mailgw.mailstore import envelopes
from mailgw.mailstore.download import fetch_for_reading
from mailgw.mailstore.session import MailboxesChanged, Session
from mailgw.model.mailbox import Place, Semantics

# Up to this size a message has little but headers and text, and asking for parts would cost more.
WHOLE_MESSAGE_BYTES = 16 * 1024
_BATCH_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Batch:
    semantics: Semantics
    downloaded: dict[Waiting, FetchItems]
    # Labels and copies of mail that is indexed, hidden, or downloaded through another place.
    recognised: dict[Waiting, Key]
    vanished: list[Waiting]

    @property
    def mail(self) -> list[FetchItems]:
        return list(self.downloaded.values())

    @cached_property
    def size(self) -> int:
        return sum(len(one) for items in self.mail for one in items.values() if type(one) is bytes)

    def findings(self, rows: Sequence[Row]) -> Findings:
        """`rows` are made from `mail`, in its order."""
        keys = (Key(row.arrival, row.identity) for row in rows)
        downloaded = dict(zip(self.downloaded, keys, strict=True))
        return Findings(rows, self.recognised | downloaded, self.vanished, self.size)


def in_batches(waiting: Sequence[Waiting], most: int) -> Iterator[list[Waiting]]:
    """By mailbox, since opening one takes time, but with the copies of a message together."""
    copies = defaultdict(list)
    for one in waiting:
        copies[one.arrival, one.size].append(one)
    batch, size, is_rest = list[Waiting](), 0, False
    for _, alike in itertools.groupby(sorted(copies.values(), key=_homes), _homes):
        if is_rest:  # By itself, the rest of a mailbox is fetched without opening that again.
            yield batch
            batch, size, is_rest = [], 0, False
        for group in alike:
            for number, one in enumerate(group):
                is_full = len(batch) >= most or size > _BATCH_BYTES
                if len(batch) >= 2 * most or (is_full and not number):
                    yield batch
                    batch, size, is_rest = [], 0, len(group) == 1
                batch.append(one)
                size += min(one.size, _BATCH_BYTES // 32)  # Of large mail, only text is fetched.
    yield batch


def _homes(copies: Sequence[Waiting]) -> tuple[int, list[int]]:
    return len(copies), [one.mailbox for one in copies]


async def download_batch(index: Index, waiting: Sequence[Waiting], session: Session) -> Batch:
    semantics = session.directory.semantics
    mailboxes = {one.wire_name: one for one in session.directory.mailboxes}
    places = {
        Place(mailboxes[one.wire_name], one.uid): one
        for one in waiting
        if one.wire_name in mailboxes
    }
    stamps = Counter((one.arrival, one.size) for one in waiting)
    # Excluded mail is recognised before its text is fetched.
    doubtful = [
        place
        for place, one in places.items()
        if one.familiar or stamps[one.arrival, one.size] > 1 or session.directory.excluded
    ]
    named = await envelopes.fetch(
        session, {envelopes.identity_items(session): doubtful}, in_place=True
    )
    keys, nameless = {}, set()
    for place, items in named.items():
        headers = envelopes.headers_of(items)
        identity = envelopes.identity_of(semantics, items, headers)
        keys[place] = Key(envelopes.stamp_of(items).arrival, identity)
        if identity.is_ambiguous(headers.message_id):
            nameless.add(place)  # Only its content will tell whether it is a copy.
    unknown = await index.read(messages.unknown, set(keys.values())) if keys else set()
    # From the place that is last in rank, which on Gmail and Bridge is always All Mail.
    by_rank = sorted(keys, key=lambda place: place.mailbox.rank)
    sources = {
        place if place in nameless else keys[place]: place
        for place in by_rank
        if keys[place] in unknown
    }
    wanted = [*(places.keys() - doubtful), *sources.values()]
    fetched = await fetch_for_reading(
        session,
        {place: places[place].size <= WHOLE_MESSAGE_BYTES for place in wanted},
        prefix_bytes=0,
        part_bytes=MAX_INDEXED_PART_BYTES,
    )
    # Mail whose body the server cannot give is still found by its headers.
    fetched |= await envelopes.fetch(
        session, {envelopes.envelope_items(session): set(wanted) - fetched.keys()}
    )
    for place, one in places.items():
        if session.versions[place.mailbox].uidvalidity != one.uidvalidity:
            raise MailboxesChanged
    return Batch(
        semantics,
        downloaded={places[place]: items for place, items in fetched.items()},
        recognised={places[place]: key for place, key in keys.items()},
        vanished=[
            one for place, one in places.items() if place not in fetched and place not in named
        ],
    )
