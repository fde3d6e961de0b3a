"""Which UIDs each mailbox holds, with their flags."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import NamedTuple

from mailgw.index.rows import FLAG_BITS, bits_of
from mailgw.model.mailbox import Mailbox
from mailgw.model.query import SEEN


class Listing(NamedTuple):
    """The index is current for a mailbox while the server gives these same numbers."""

    uidvalidity: int
    uidnext: int
    messages: int
    modseq: int


class NewPlace(NamedTuple):
    uid: int
    arrival: int
    size: int
    flags: frozenset[str]


@dataclass(frozen=True)
class Update:
    mailbox: Mailbox
    # The server's numbers. A `uidnext` of 0 says that more places are to come.
    listing: Listing
    # The modseq since which `flags` tells the changes.
    since: int = 0
    new: Sequence[NewPlace] = ()
    flags: Mapping[int, frozenset[str]] = field(default_factory=dict)
    # Every UID that the mailbox holds, where that was asked.
    present: Collection[int] | None = None
    # For a flag, every UID that has it; for \Seen, every UID that lacks it.
    marked: Mapping[str, Collection[int]] = field(default_factory=dict)


def listings(db: Connection) -> dict[bytes, Listing]:
    rows = db.execute("SELECT wire_name, uidvalidity, uidnext, messages, modseq FROM mailboxes")
    return {name: Listing(*numbers) for name, *numbers in rows}


def ids(db: Connection) -> dict[bytes, int]:
    return dict(db.execute("SELECT wire_name, id FROM mailboxes").fetchall())


def keep_only(db: Connection, mailboxes: Collection[Mailbox]) -> None:
    kept = {one.wire_name for one in mailboxes}
    for name, number in ids(db).items():
        if name not in kept:
            _drop(db, number)


def apply(db: Connection, update: Update) -> tuple[Listing, list[int]]:
    """Returns the listing as it now is, and the UIDs that are present but still unknown.

    Another process may apply an older update after a newer one. That heals itself, since the
    listing then no longer equals the server's.
    """
    number, known = _row(db, update)
    before = db.total_changes
    db.executemany(
        "INSERT OR IGNORE INTO places (mailbox, uid, arrival, size, flags) VALUES (?, ?, ?, ?, ?)",
        ((number, one.uid, one.arrival, one.size, bits_of(one.flags)) for one in update.new),
    )
    count, unknown = known.messages + db.total_changes - before, []
    if update.present is not None:
        held = {uid for (uid,) in db.execute("SELECT uid FROM places WHERE mailbox = ?", [number])}
        gone = held.difference(update.present, (one.uid for one in update.new))
        db.executemany(
            "DELETE FROM places WHERE mailbox = ? AND uid = ?", ((number, uid) for uid in gone)
        )
        count, unknown = len(held) - len(gone), sorted(set(update.present) - held)
    db.executemany(
        "UPDATE places SET flags = ?3 WHERE mailbox = ?1 AND uid = ?2 AND flags != ?3",
        ((number, uid, bits_of(flags)) for uid, flags in update.flags.items()),
    )
    for flag, uids in update.marked.items():
        _mark(db, number, flag, uids)
    modseq = update.listing.modseq if known.modseq >= update.since else known.modseq
    now = Listing(known.uidvalidity, 0 if unknown else update.listing.uidnext, count, modseq)
    if now != known:
        db.execute(
            "UPDATE mailboxes SET uidnext = ?, messages = ?, modseq = ? WHERE id = ?",
            (*now[1:], number),
        )
    return now, unknown


def _row(db: Connection, update: Update) -> tuple[int, Listing]:
    name, uidvalidity = update.mailbox.wire_name, update.listing.uidvalidity
    sql = "SELECT id, uidvalidity, uidnext, messages, modseq FROM mailboxes WHERE wire_name = ?"
    for number, *numbers in db.execute(sql, [name]).fetchall():
        if numbers[0] == uidvalidity:
            return number, Listing(*numbers)
        _drop(db, number)
    sql = "INSERT INTO mailboxes (wire_name, uidvalidity) VALUES (?, ?)"
    return db.execute(sql, (name, uidvalidity)).lastrowid or 0, Listing(uidvalidity, 0, 0, 0)


def _mark(db: Connection, number: int, flag: str, uids: Collection[int]) -> None:
    bit = FLAG_BITS[flag]
    # Spelled out, or SQLite would not use the partial index of deleted mail.
    marked = f"NOT flags & {bit}" if flag == SEEN else f"flags & {bit}"
    sql = f"SELECT uid FROM places WHERE mailbox = ? AND {marked}"
    believed = {uid for (uid,) in db.execute(sql, [number])}
    db.executemany(
        "UPDATE places SET flags = (flags | ?1) - (flags & ?1) WHERE mailbox = ?2 AND uid = ?3",
        ((bit, number, uid) for uid in believed.symmetric_difference(uids)),
    )


def _drop(db: Connection, number: int) -> None:
    db.execute("DELETE FROM places WHERE mailbox = ?", [number])
    db.execute("DELETE FROM mailboxes WHERE id = ?", [number])
