"""Putting messages into the index, and taking them out."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import NamedTuple

from mailgw.index.rows import COLUMNS, SERIAL_BITS, Row, envelope_of, links_of
from mailgw.model.mail import Identity
from mailgw.model.query import Related

# Not yet indexed, and not known to be excluded mail.
WAITING = "message IS NULL AND (hidden_as IS NULL OR hidden_as NOT IN hidden)"
_LONGEST_RETRY_SECONDS = 3600
_BY_KEY = f"id >> {SERIAL_BITS} = ?1 AND identity = ?2"


class Waiting(NamedTuple):
    arrival: int
    size: int
    mailbox: int
    uid: int
    wire_name: bytes
    uidvalidity: int
    # An indexed message has the same arrival time and size, and so may be this one.
    familiar: bool


class Key(NamedTuple):
    """Names a message in the index. All its labels and copies share one arrival time."""

    arrival: int
    identity: Identity


@dataclass(frozen=True)
class Findings:
    """What downloading some waiting mail has shown."""

    rows: Sequence[Row] = ()
    keys: Mapping[Waiting, Key] = field(default_factory=dict)
    vanished: Sequence[Waiting] = ()
    downloaded_bytes: int = 0

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            [*self.rows, *other.rows],
            {**self.keys, **other.keys},
            [*self.vanished, *other.vanished],
            self.downloaded_bytes + other.downloaded_bytes,
        )


def waiting(
    db: Connection,
    limit: int,
    before: Waiting | None = None,
    among: Collection[bytes] | None = None,
) -> list[Waiting]:
    """Newest first."""
    names = "" if among is None else f"AND wire_name IN ({','.join('?' * len(among))})"
    rows = db.execute(
        f"""SELECT arrival, size, mailbox, uid, wire_name, uidvalidity, EXISTS (
                SELECT 1 FROM messages WHERE messages.size = places.size AND messages.id
                BETWEEN arrival << {SERIAL_BITS} AND ((arrival + 1) << {SERIAL_BITS}) - 1)
            FROM places INDEXED BY places_waiting CROSS JOIN mailboxes ON mailboxes.id = mailbox
            WHERE {WAITING} AND (arrival, size, mailbox, uid) < (?, ?, ?, ?) {names}
            ORDER BY arrival DESC, size DESC, mailbox DESC, uid DESC LIMIT {limit}""",
        (*(before[:4] if before else (2**40, 0, 0, 0)), *(among or ())),
    )
    return [Waiting(*row) for row in rows]


def progress(db: Connection) -> tuple[int, int]:
    """How many places are indexed, and how many wait."""
    (total,) = db.execute("SELECT total(messages) FROM mailboxes").fetchone()
    (unindexed,) = db.execute("SELECT count(*) FROM places WHERE message IS NULL").fetchone()
    (remaining,) = db.execute(f"SELECT count(*) FROM places WHERE {WAITING}").fetchone()
    return int(total) - unindexed, remaining


def count(db: Connection) -> int:
    sql = "SELECT count(DISTINCT message) FROM places WHERE message IS NOT NULL"
    return int(db.execute(sql).fetchone()[0])


def unknown(db: Connection, keys: Iterable[Key]) -> set[Key]:
    """Those that are neither indexed nor hidden, and so have to be downloaded."""
    sql = f"SELECT 1 FROM messages WHERE {_BY_KEY} UNION SELECT 1 FROM hidden WHERE content = ?3"
    return {one for one in keys if not db.execute(sql, (one.arrival, *one.identity)).fetchall()}


def store(db: Connection, found: Findings) -> None:
    distinct = {Key(row.arrival, row.identity): row for row in found.rows}
    # FTS5 writes a segment whenever an id is lower than the one before.
    _insert(db, [distinct[key] for key in sorted(unknown(db, distinct))])
    db.executemany(
        f"""UPDATE places SET
                (message, sender) = (SELECT id, sender FROM messages WHERE {_BY_KEY}),
                hidden_as = (SELECT content FROM hidden WHERE content = ?3)
            WHERE mailbox = ?4 AND uid = ?5""",
        ((key.arrival, *key.identity, one.mailbox, one.uid) for one, key in found.keys.items()),
    )
    for place in found.vanished:
        sql = "DELETE FROM places WHERE mailbox = ? AND uid = ?"
        if db.execute(sql, (place.mailbox, place.uid)).rowcount:
            # Listing it again shows whether the message is really gone.
            sql = "UPDATE mailboxes SET messages = messages - 1, uidnext = 0 WHERE id = ?"
            db.execute(sql, [place.mailbox])
    db.execute(
        "INSERT INTO downloads VALUES (?1, ?2) ON CONFLICT DO UPDATE SET bytes = bytes + ?2",
        (_today(), found.downloaded_bytes),
    )


def downloaded_today(db: Connection) -> int:
    sql = "SELECT total(bytes) FROM downloads WHERE day = ?"
    return int(db.execute(sql, [_today()]).fetchone()[0])


def conceal(db: Connection, hidden: Collection[int]) -> None:
    """Makes `hidden` this connection's set of excluded mail, and erases what is held of it."""
    db.execute("DELETE FROM hidden")
    if not hidden:
        return
    db.executemany("INSERT INTO hidden VALUES (?)", zip(hidden))
    exposed = db.execute("SELECT content, id FROM messages WHERE content IN hidden").fetchall()
    db.executemany("UPDATE places SET hidden_as = ? WHERE message = ?", exposed)
    unindex(db, [number for _, number in exposed])
    if exposed:
        for table in ("words", "links"):  # Until then, deleted words are only marked.
            db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")


def unindex(db: Connection, numbers: Sequence[int]) -> None:
    """Their places wait again."""
    db.executemany(
        "UPDATE places SET message = NULL, sender = NULL WHERE message = ?", zip(numbers)
    )
    _erase(db, numbers)


def erase_strays(db: Connection, limit: int) -> bool:
    """Erases messages that no mailbox holds any more. True if there may be more."""
    strays = db.execute("SELECT message FROM strays LIMIT ?", [limit]).fetchall()
    db.executemany("DELETE FROM strays WHERE message = ?", strays)
    sql = "SELECT 1 FROM places WHERE message = ?"
    _erase(db, [stray[0] for stray in strays if not db.execute(sql, stray).fetchall()])
    return len(strays) == limit


def _insert(db: Connection, rows: Sequence[Row]) -> None:
    latest: dict[int, int] = {}
    numbered = []
    (details,) = db.execute("SELECT coalesce(max(id), 0) FROM details").fetchone()
    for row in rows:
        if row.arrival not in latest:
            first = row.arrival << SERIAL_BITS
            sql = "SELECT coalesce(max(id), ?1) FROM messages WHERE id BETWEEN ?1 AND ?2"
            (latest[row.arrival],) = db.execute(sql, (first, first + 2**SERIAL_BITS - 1)).fetchone()
        latest[row.arrival] += 1
        details += 1
        numbered.append((latest[row.arrival], details, row))
    db.executemany(
        "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (number, *row.identity, row.size, row.attachments, row.sender, row.list_id, details)
            for number, details, row in numbered
        ),
    )
    db.executemany(
        "INSERT INTO details VALUES (?, ?, ?)",
        ((details, row.envelope, row.content) for _, details, row in numbered),
    )
    db.executemany(
        "INSERT INTO links (rowid, digests) VALUES (?, ?)",
        ((number, " ".join(map(str, row.links))) for number, _, row in numbered),
    )
    names = ", ".join(f'"{name}"' for name in COLUMNS)
    db.executemany(
        f"INSERT INTO words (rowid, {names}) VALUES (?{', ?' * len(COLUMNS)})",
        ((number, *row.words) for number, _, row in numbered),
    )
    db.executemany(
        "INSERT INTO gaps VALUES (?, ?)",
        ((number, _retry_time(row)) for number, _, row in numbered if row.has_gap),
    )


def _retry_time(row: Row) -> int | None:
    """After as long again as the mail is old, so that the pauses double."""
    now = int(time.time())
    return now + min(abs(now - row.arrival), _LONGEST_RETRY_SECONDS) if row.is_unfinished else None


def links_of_message(db: Connection, number: int) -> tuple[int, ...]:
    sql = "SELECT envelope FROM details WHERE id = (SELECT details FROM messages WHERE id = ?)"
    for (stored,) in db.execute(sql, [number]).fetchall():
        return links_of(Related.to(envelope_of(stored)))
    return ()


def _erase(db: Connection, numbers: Sequence[int]) -> None:
    for number in numbers:
        sql = "DELETE FROM messages WHERE id = ? RETURNING details"
        for details in db.execute(sql, [number]).fetchall():
            db.execute("DELETE FROM details WHERE id = ?", details)
            db.execute("DELETE FROM words WHERE rowid = ?", [number])
            db.execute("DELETE FROM links WHERE rowid = ?", [number])
            db.execute("DELETE FROM gaps WHERE message = ?", [number])


def _today() -> int:
    return int(time.time() // 86400)
