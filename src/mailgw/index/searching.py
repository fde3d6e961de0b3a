"""Answers searches from what is indexed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from sqlite3 import Connection

from mailgw.index import mailboxes, messages, rows
from mailgw.index.mailboxes import Listing
from mailgw.index.rows import FLAG_BITS, SERIAL_BITS
from mailgw.index.sql import Compiled
from mailgw.model import query as q
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Mailbox, Place
from mailgw.model.search import Group, GroupBy, Page, Search, Window

# Beyond these, counting would cost more than the rest of the search.
MAX_COUNTED_WORD_MATCHES = 10_000
MAX_COUNTED_MATCHES = 250_000
_MAX_THREAD = 2000

_KEYS = {
    "sender": "p.sender",
    "list": "(SELECT list_id FROM messages WHERE id = p.message)",
    "mailbox": "p.mailbox",
    "month": f"strftime('%Y-%m', p.message >> {SERIAL_BITS}, 'unixepoch', 'localtime')",
}


class Outdated(Exception):
    """Another process has changed the index since it was compared with the server."""


def complete_since(
    db: Connection, search: Search, expected: Mapping[Mailbox, Listing | None]
) -> int:
    """The arrival time from which on all mail of the search's mailboxes is indexed."""
    listings = mailboxes.listings(db)
    if any(listings.get(one.wire_name) != expected[one] for one in search.mailboxes):
        raise Outdated
    newest = messages.waiting(db, 1, among=[one.wire_name for one in search.mailboxes])
    return newest[0].arrival + 1 if newest else 0


def page(db: Connection, search: Search, window: Window, *, count: bool = True) -> Page:
    ids = mailboxes.ids(db)
    compiled = Compiled(search, ids, _thread(db, search, ids))
    by_id = {ids.get(one.wire_name): one for one in search.scope}
    latest = ((window.before.arrival + 1) << SERIAL_BITS) if window.before else 2**62
    found = db.execute(
        f"SELECT {compiled.id}, p.mailbox, p.uid, p.flags FROM {compiled.source} "
        f"WHERE {compiled.condition} AND {compiled.id} < {latest} ORDER BY {compiled.id} DESC",
        compiled.parameters,
    )
    places: dict[int, list[tuple[Place, int]]] = defaultdict(list)
    earlier, last_second = 0, -1
    for number, mailbox, uid, flags in found:
        second = number >> SERIAL_BITS
        # Within a second the order is not that of ids, so each second is read to its end.
        if earlier > window.limit and second != last_second:
            break
        earlier += number not in places and (number + (1 << SERIAL_BITS) < latest)
        places[number].append((Place(by_id[mailbox], uid), flags))
        last_second = second
    counted = set(places)
    # Going on with the same query spares a second look-up of the words.
    goes_on = count and compiled.has_words and not window.before
    most = max(
        MAX_COUNTED_WORD_MATCHES if compiled.has_words else MAX_COUNTED_MATCHES, window.limit
    )
    if goes_on and earlier > window.limit:
        counted.add(number)
        while len(counted) <= most and (further := found.fetchmany(1000)):
            counted.update([row[0] for row in further])
    found.close()
    for held in places.values():
        held.sort(key=lambda one: (one[0].mailbox.rank, one[0].uid))
    chosen, more = window.choose(
        places, lambda number: (number >> SERIAL_BITS, places[number][0][0])
    )
    validity = {name: one.uidvalidity for name, one in mailboxes.listings(db).items()}
    hits = [_hit(db, number, places[number], validity, window.with_content) for number in chosen]
    total = len(counted)
    if count and not goes_on and (more or window.before):
        (total,) = db.execute(
            f"SELECT count(*) FROM (SELECT DISTINCT {compiled.id} FROM {compiled.source} "
            f"WHERE {compiled.condition} LIMIT {most + 1})",
            compiled.parameters,
        ).fetchone()
    return Page(hits, min(total, most), more, total_is_minimum=total > most)


def hit_at(db: Connection, place: Place) -> Hit | None:
    """As last indexed, without asking whether it is still there."""
    found = db.execute(
        "SELECT message, flags, uidvalidity FROM places JOIN mailboxes ON id = mailbox "
        "WHERE wire_name = ? AND uid = ? AND message IS NOT NULL",
        (place.mailbox.wire_name, place.uid),
    ).fetchall()
    for number, flags, uidvalidity in found:
        return _hit(db, number, [(place, flags)], {place.mailbox.wire_name: uidvalidity}, False)
    return None


def groups(db: Connection, search: Search, group_by: GroupBy) -> tuple[int, list[Group]]:
    """The number of messages, and the groups. By mailbox, a message counts in each that has it."""
    ids = mailboxes.ids(db)
    compiled = Compiled(search, ids)
    key, source = _KEYS["sender" if group_by == "domain" else group_by], compiled.source
    if key == "p.sender" and not compiled.has_words:
        source = "places p INDEXED BY places_by_sender"
    unread = f"NOT p.flags & {FLAG_BITS[q.SEEN]}"
    matches = f"FROM {source} WHERE {compiled.condition} AND p.sender IS NOT NULL"
    sql = f"SELECT {key}, count(*), sum({unread}), sum(p.size) {matches} GROUP BY 1"
    counted = list(map(Group._make, db.execute(sql, compiled.parameters)))
    sql = f"SELECT count(DISTINCT p.message) FROM {compiled.source} WHERE {compiled.condition}"
    (total,) = db.execute(sql, compiled.parameters).fetchone()
    if total != sum(one.messages for one in counted):  # Some have several places: the slow way.
        sql = f"""SELECT key, count(*), sum(unread), sum(size) FROM (
            SELECT {key} AS key, max({unread}) AS unread, p.size {matches} GROUP BY key, p.message
        ) GROUP BY key"""
        counted = list(map(Group._make, db.execute(sql, compiled.parameters)))
    if group_by == "mailbox":
        names = {ids.get(one.wire_name): one.name for one in search.scope}
        counted = [one._replace(key=names[int(one.key)]) for one in counted]
    return total, counted


def _hit(
    db: Connection,
    number: int,
    places: list[tuple[Place, int]],
    validity: Mapping[bytes, int],
    with_content: bool,
) -> Hit:
    envelope, content = db.execute(
        f"SELECT envelope, {'details.content' if with_content else 'NULL'} FROM messages "
        "JOIN details ON details.id = details WHERE messages.id = ?",
        [number],
    ).fetchone()
    first, flags = places[0]
    return Hit(
        tuple(place for place, _ in places),
        validity[first.mailbox.wire_name],
        rows.flags_of(flags),
        rows.envelope_of(envelope),
        rows.content_of(content) if content else None,
    )


def _thread(db: Connection, search: Search, ids: Mapping[bytes, int]) -> Iterable[int] | None:
    """Follows references both ways, through mail that the search may show."""
    related = next((one for one in q.conjuncts(search.query) if isinstance(one, q.Related)), None)
    if related is None:
        return None
    members: set[int] = set()
    followed: set[int] = set()
    links = set(rows.links_of(related))
    while links and len(members) < _MAX_THREAD:
        followed |= links
        sql = "SELECT rowid FROM links(?)"
        linked = {number for link in links for (number,) in db.execute(sql, [str(link)])} - members
        shown = Compiled(replace(search, query=q.EVERYTHING), ids, linked)
        sql = f"SELECT DISTINCT p.message FROM {shown.source} WHERE {shown.condition}"
        joined = [number for (number,) in db.execute(f"{sql} LIMIT {_MAX_THREAD}")]
        members.update(joined)
        links = {link for one in joined for link in messages.links_of_message(db, one)} - followed
    return members
