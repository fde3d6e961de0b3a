"""Mail that mailgw itself put into a mailbox, and which is therefore not new there."""

import sqlite3
import time
from collections.abc import Iterable

from mailgw.model.changes import Entry
from mailgw.model.mail import Identity
from mailgw.state.database import State

# Replacing a row drops its UIDs, and any UID then counts as mailgw's.
_UNDER_ANY_UID = "INSERT OR REPLACE INTO placements VALUES (?, ?, ?)"


def note_stored(state: State, mailbox: str, identity: Identity) -> None:
    """Without a UID: after a broken connection, a spare copy of the letter may get another."""
    with state.transaction(durable=False) as db:
        db.execute(_UNDER_ANY_UID, (mailbox, identity.content, time.time()))


def note_done(db: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    now, located, unlocated = time.time(), [], []
    for entry in entries:
        target, subject = entry.step.target, entry.subject
        if subject.mailbox == target:
            located.append((target, subject.identity.content, subject.uidvalidity, subject.uid))
        elif target:
            unlocated.append((target, subject.identity.content, now))
    db.executemany(
        "INSERT INTO placements VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET time = ?3",
        ((target, content, now) for target, content, _, _ in located),
    )
    db.executemany("INSERT OR IGNORE INTO placed_uids VALUES (?, ?, ?, ?)", located)
    db.executemany(_UNDER_ANY_UID, unlocated)


def was_placed(
    state: State, mailbox: str, identity: Identity, uidvalidity: int = 0, uid: int = 0
) -> bool:
    """Under that UID, if one is given. A step whose outcome is still open counts."""
    sql = """
        SELECT 1 FROM placements p LEFT JOIN placed_uids u
        ON (u.mailbox, u.content, u.uidvalidity) = (p.mailbox, p.content, ?3)
        WHERE p.mailbox = ?1 AND p.content = ?2 AND coalesce(uid, ?4) = ?4
        UNION ALL SELECT 1 FROM entries WHERE status IN ('pending', 'doubtful')
        AND json_extract(details, '$.step.target') = ?1
        AND json_extract(details, '$.subject.identity[1]') = ?2
        LIMIT 1"""
    return bool(state.rows(sql, mailbox, identity.content, uidvalidity, uid))
