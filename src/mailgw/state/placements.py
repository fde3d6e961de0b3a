"""Mail that mailgw itself put into a mailbox, and which is therefore not new there."""

import sqlite3
import time
from collections.abc import Iterable

from mailgw.model.changes import Entry
from mailgw.model.mail import Identity
from mailgw.state.database import State

_NOTE = "INSERT OR REPLACE INTO placements VALUES (?, ?, ?)"


def note_stored(state: State, mailbox: str, identity: Identity) -> None:
    """Without a UID: after a broken connection, a spare copy of the letter may get another."""
    with state.transaction(durable=False) as db:
        db.execute(_NOTE, (mailbox, identity.content, time.time()))


def note_done(db: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    now = time.time()
    placed = [(one.step.target, one.subject) for one in entries if one.step.target]
    db.executemany(_NOTE, ((target, one.identity.content, now) for target, one in placed))
    db.executemany(
        "INSERT INTO placed_uids VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET uid = max(uid, excluded.uid)",
        (
            (target, one.identity.content, one.uidvalidity, one.uid)
            for target, one in placed
            if one.mailbox == target
        ),
    )


def was_placed(
    state: State, mailbox: str, identity: Identity, uidvalidity: int = 0, uid: int = 0
) -> bool:
    """Under that UID, if one is given. A step whose outcome is still open counts."""
    sql = """
        SELECT 1 FROM placements LEFT JOIN placed_uids USING (mailbox, content)
        WHERE mailbox = ?1 AND content = ?2 AND (uidvalidity IS NOT ?3 OR uid >= ?4)
        UNION ALL SELECT 1 FROM entries WHERE status IN ('pending', 'doubtful')
        AND json_extract(details, '$.step.target') = ?1
        AND json_extract(details, '$.subject.identity[1]') = ?2
        LIMIT 1"""
    return bool(state.rows(sql, mailbox, identity.content, uidvalidity, uid))
