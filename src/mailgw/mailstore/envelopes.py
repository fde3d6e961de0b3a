"""Fetches the facts about messages, from the cheapest (stamps) to whole envelopes."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from mailgw.imap.commands import Command, Syntax
from mailgw.imap.replies import FetchItems, flags_of, section_of
from mailgw.mailstore.catalog import Stamp
from mailgw.mailstore.session import Opened, Session
from mailgw.message.attachments import attachment_count
from mailgw.message.dates import internal_date
from mailgw.message.headers import Headers
from mailgw.model.mail import Envelope, Hit, Identity
from mailgw.model.mailbox import Mailbox, Place, Semantics
from mailgw.model.query import SEEN
from mailgw.model.tokens import digest

STAMP_ITEMS = "INTERNALDATE RFC822.SIZE"

# Content-Type names the charset in which raw 8-bit fields are read.
_IDENTITY_FIELDS = "MESSAGE-ID X-PM-INTERNAL-ID FROM SUBJECT DATE CONTENT-TYPE"
_ENVELOPE_FIELDS = f"{_IDENTITY_FIELDS} SENDER TO CC REFERENCES IN-REPLY-TO LIST-ID"
_LATEST_ARRIVAL = 2**33
_DIGEST_BATCH_BYTES = 16 * 2**20
_LATEST_DATE = 32503680000  # The year 3000, beyond which Windows cannot show a time.


def by_mailbox(places: Iterable[Place]) -> dict[Mailbox, list[int]]:
    uids = defaultdict(list)
    for mailbox, uid in places:
        uids[mailbox].append(uid)
    return uids


def fact_items(session: Session) -> str:
    """What every envelope needs besides its headers."""
    gmail = session.directory.semantics is Semantics.GMAIL
    return f"UID FLAGS {STAMP_ITEMS}{' X-GM-MSGID X-GM-THRID' if gmail else ''}"


def identity_items(session: Session) -> str:
    return f"{fact_items(session)} BODY.PEEK[HEADER.FIELDS ({_IDENTITY_FIELDS})]"


def envelope_items(session: Session) -> str:
    return f"{fact_items(session)} BODY.PEEK[HEADER.FIELDS ({_ENVELOPE_FIELDS})]"


async def fetch(
    session: Session,
    wanted: Mapping[str, Iterable[Place]],
    *,
    fallback: str = "",
    in_place: bool = False,
) -> dict[Place, FetchItems]:
    """Fetches each list of items for its places, in one flight. Vanished mail is left out.

    One message that the server chokes on fails its whole command, so the rest is asked for again
    one by one, with the plainer `fallback` items where those are given.
    """
    requests = [
        (mailbox, uids, items)
        for items, places in wanted.items()
        for mailbox, uids in by_mailbox(places).items()
    ]
    fetched, failed = await _fetch_once(session, requests, in_place)
    for plainer in ("", fallback):
        singly = [(place.mailbox, [place.uid], plainer or items) for place, items in failed[:500]]
        more, failed = await _fetch_once(session, singly)
        fetched |= more
    return fetched


async def _fetch_once(
    session: Session, requests: Sequence[tuple[Mailbox, list[int], str]], in_place: bool = False
) -> tuple[dict[Place, FetchItems], list[tuple[Place, str]]]:
    commands: dict[Mailbox, list[Command]] = defaultdict(list)
    for mailbox, uids, items in requests:
        commands[mailbox] += session.per_uid_set("UID FETCH", uids, [Syntax(items)])
    visits = list(commands.items())
    if in_place and len(visits) == 1 and (stayed := await session.fetch_in_place(*visits[0])):
        replies = {visits[0][0]: stayed}
    else:
        replies = {one.mailbox: one.replies for one in await session.visit(visits)}
    answers = {mailbox: one.fetched() for mailbox, one in replies.items()}
    fetched, failed = {}, []
    for mailbox, uids, items in requests:
        for uid in uids:
            answer = answers[mailbox].get(uid, {})
            # A flag change that the server volunteers is no answer.
            if answer.keys() - {b"UID", b"FLAGS", b"MODSEQ"} or (answer and items == "UID FLAGS"):
                fetched[Place(mailbox, uid)] = answer
            elif replies[mailbox].failure:
                failed.append((Place(mailbox, uid), items))
    return fetched, failed


async def fetch_digests(session: Session, places: Collection[Place]) -> dict[Place, bytes]:
    """A hash of each whole message, downloaded a few megabytes at a time."""
    digests, batch, size = {}, [], 0
    for number, place in enumerate(places, 1):
        batch.append(place)
        size += session.known(place.mailbox).stamps.get(place.uid, (0, _DIGEST_BATCH_BYTES))[1]
        if size >= _DIGEST_BATCH_BYTES or number == len(places):
            for fetched, items in (await fetch(session, {"UID BODY.PEEK[]": batch})).items():
                if raw := section_of(items, ""):
                    digests[fetched] = hashlib.sha256(raw).digest()
            batch, size = [], 0
    return digests


def note_stamps(session: Session, opened: Opened) -> None:
    stamps = session.known(opened.mailbox).stamps
    for uid, items in opened.replies.fetched().items():
        if b"INTERNALDATE" in items:
            stamps[uid] = stamp_of(items)


async def learn_stamps(session: Session, uids: Mapping[Mailbox, Collection[int]]) -> None:
    unknown = (
        Place(mailbox, uid)
        for mailbox, wanted in uids.items()
        for uid in set(wanted) - session.known(mailbox).stamps.keys()
    )
    for place, items in (await fetch(session, {f"UID {STAMP_ITEMS}": unknown})).items():
        session.known(place.mailbox).stamps[place.uid] = stamp_of(items)


async def learn_identities(session: Session, uids: Mapping[Mailbox, Collection[int]]) -> None:
    unknown = (
        Place(mailbox, uid)
        for mailbox, wanted in uids.items()
        for uid in set(wanted) - session.known(mailbox).identities.keys()
    )
    for place, items in (await fetch(session, {identity_items(session): unknown})).items():
        headers = headers_of(items)
        identity = identity_of(session.directory.semantics, items, headers)
        session.known(place.mailbox).note(place.uid, stamp_of(items), identity, headers.message_id)


async def tell_apart(session: Session, places: Collection[Place]) -> dict[Place, object]:
    """A key that the copies of one message share. What cannot be compared is kept apart."""
    await learn_identities(session, by_mailbox(places))
    known = {mailbox: session.known(mailbox) for mailbox in {one.mailbox for one in places}}
    identities = {one: known[one.mailbox].identities.get(one.uid, one) for one in places}
    sharing = Counter(identities.values())
    unread = [
        one
        for one in places
        if known[one.mailbox].nameless.get(one.uid, b"") is None and sharing[identities[one]] > 1
    ]
    for place, hashed in (await fetch_digests(session, unread)).items():
        known[place.mailbox].nameless[place.uid] = hashed
    hashes = {one: known[one.mailbox].nameless.get(one.uid, b"") for one in places}
    return {one: one if hashes[one] is None else (identities[one], hashes[one]) for one in places}


async def fetch_hits(
    session: Session, places: Iterable[Place], *, count_attachments: bool = True
) -> dict[Place, Hit]:
    plain = envelope_items(session)
    wanted = f"{plain} BODYSTRUCTURE" if count_attachments else plain
    fetched = await fetch(session, {wanted: places}, fallback=plain)
    return {place: listed_hit(session, place, items) for place, items in fetched.items()}


async def unread_places(session: Session, hits: Sequence[Hit]) -> set[Place]:
    """Labels share their message's flags, but a copy in a folder has its own."""
    flags = {place: hit.flags for hit in hits for place in hit.places}
    if session.directory.semantics is Semantics.FOLDERS:
        copies = await fetch(session, {"UID FLAGS": (one for h in hits for one in h.places[1:])})
        flags |= {place: flags_of(items) for place, items in copies.items()}
    return {place for place, held in flags.items() if SEEN not in held}


def listed_hit(session: Session, place: Place, items: FetchItems) -> Hit:
    count = attachment_count(items.get(b"BODYSTRUCTURE"))
    envelope = envelope_of(session.directory.semantics, items, headers_of(items), count)
    return hit_of(session, place, items, envelope)


def hit_of(session: Session, place: Place, items: FetchItems, envelope: Envelope) -> Hit:
    known = session.known(place.mailbox)
    stamp = Stamp(envelope.arrival, envelope.size)
    known.note(place.uid, stamp, envelope.identity, envelope.message_id)
    return Hit((place,), known.uidvalidity, flags_of(items), envelope)


def headers_of(items: FetchItems) -> Headers:
    return Headers.parse(section_of(items, "HEADER.FIELDS") or b"")


def stamp_of(items: FetchItems) -> Stamp:
    date, size = items.get(b"INTERNALDATE"), items.get(b"RFC822.SIZE")
    arrived = internal_date(date.decode("latin-1")) if isinstance(date, bytes) else None
    arrival = min(max(int(arrived.timestamp()), 0), _LATEST_ARRIVAL) if arrived else 0
    return Stamp(arrival, size if isinstance(size, int) else 0)


def identity_of(semantics: Semantics, items: FetchItems, headers: Headers) -> Identity:
    return _identity(semantics, items, headers, stamp_of(items), headers.message_id)


def _identity(
    semantics: Semantics, items: FetchItems, headers: Headers, stamp: Stamp, message_id: str
) -> Identity:
    # Any sender can write Proton's header, so it counts only where Bridge has set it.
    proton_id = headers.get("x-pm-internal-id") if semantics is Semantics.PROTON else ""
    own_id = digest(proton_id, 63) if proton_id else items.get(b"X-GM-MSGID")
    if isinstance(own_id, int):
        return Identity(own_id % 2**63, own_id % 2**63)
    arrival, size = stamp
    # Journals hold identities that were made without Content-Type, so it must have no say.
    name = message_id or "\n".join(map(headers.without_charset().get, ("from", "subject", "date")))
    return Identity(digest(f"{arrival} {size} {name}", 63), digest(f"{size} {name}", 63))


def envelope_of(
    semantics: Semantics, items: FetchItems, headers: Headers, attachments: int
) -> Envelope:
    arrival, size = stamp = stamp_of(items)
    sender, written, message_id = headers.sender, headers.date, headers.message_id
    date = int(written.timestamp()) if written else 0
    thread_id = items.get(b"X-GM-THRID")
    return Envelope(
        identity=_identity(semantics, items, headers, stamp, message_id),
        arrival=arrival,
        size=size,
        date=date if 86400 < date < _LATEST_DATE else arrival,
        sender=str(sender) if sender else "",
        sender_address=sender.address.lower() if sender else "",
        to=tuple(map(str, headers.addresses("to"))),
        cc=tuple(map(str, headers.addresses("cc"))),
        subject=headers.subject,
        message_id=message_id,
        references=tuple(headers.references),
        list_id=headers.list_id,
        thread_id=thread_id if isinstance(thread_id, int) else 0,
        attachment_count=attachments,
        as_written=(
            headers.addresses_as_written("from", marks=":(,"),  # There may be several authors.
            headers.addresses_as_written("to"),
            headers.addresses_as_written("cc"),
            headers.get("list-id"),
        ),
    )
