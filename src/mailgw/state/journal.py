"""The journal: written before each step, so that a change can be finished, and later undone."""

import functools
import json
import math
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from mailgw.model.changes import Entry, MailboxEntry
from mailgw.model.mail import Identity
from mailgw.state import placements
from mailgw.state.database import State

UNDO = "undo"
KEPT_DAYS = 90
# How long a server may go on with a command whose connection broke.
_DOUBT_SECONDS = 600
_OPEN = "status IN ('pending', 'doubtful')"


@dataclass(frozen=True)
class Change:
    id: str
    action: str
    approved: bool = False


def intend(state: State, change: Change, entries: Sequence[Entry | MailboxEntry]) -> list[int]:
    """Stores the entries as pending, and returns their numbers."""
    now = time.time()
    with state.transaction() as db:
        db.execute(
            "INSERT OR IGNORE INTO changes VALUES (?, ?, ?, ?)",
            (change.id, now, change.action, change.approved),
        )
        # What happens to a message from here on is the doing of its new entry.
        taken_over = set(map(_about, entries))
        earlier = [number for number, one in pending(state).items() if _about(one) in taken_over]
        db.executemany("DELETE FROM entries WHERE id = ?", zip(earlier))
        (last,) = db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchone()
        # One statement takes half the time of one for each entry.
        db.execute(
            "INSERT INTO entries SELECT ? + key, ?, ?, 'pending', "
            "json_extract(value, '$.discards') IS 1, value FROM json_each(?)",
            (last + 1, change.id, now, f"[{','.join(map(_encoded, entries))}]"),
        )
    return list(range(last + 1, last + 1 + len(entries)))


def conclude(
    state: State, outcomes: Mapping[int, Entry | MailboxEntry | None], *, interrupted: bool = False
) -> None:
    """Marks each entry done, as it turned out, or forgets it if nothing happened.

    One that was `interrupted` may yet take effect, and stays in doubt for a while.
    Losing this in a power cut is harmless: the entries are then settled against the server again.
    """
    done = {number: one for number, one in outcomes.items() if one}
    steps = {number: one for number, one in done.items() if isinstance(one, Entry)}
    with state.transaction(durable=False) as db:
        horizon = time.time() - _DOUBT_SECONDS if interrupted else math.inf
        idle = outcomes.keys() - done
        db.executemany(
            "DELETE FROM entries WHERE id = ? AND time < ?", ((n, horizon) for n in idle)
        )
        _set_status(db, idle, "doubtful")
        # Only a step with a target leaves the message somewhere else than the entry says.
        db.executemany(
            "UPDATE entries SET details = ? WHERE id = ?",
            ((_encoded(one), number) for number, one in steps.items() if one.step.target),
        )
        _set_status(db, done, "done")
        placements.note_done(db, steps.values())
        db.executemany(
            "INSERT INTO entries SELECT NULL, change, time, 'done', 0, ? FROM entries WHERE id = ?",
            (
                (_encoded(Entry(one.subject, effect)), number)
                for number, one in steps.items()
                for effect in one.side_effects
            ),
        )
        _set_status(db, (one.undoes for one in steps.values() if one.undoes), "undone")


def mark_undone(state: State, numbers: Iterable[int]) -> None:
    with state.transaction(durable=False) as db:
        _set_status(db, numbers, "undone")


def leave_alone(state: State, numbers: Iterable[int]) -> None:
    with state.transaction(durable=False) as db:
        db.executemany("INSERT OR IGNORE INTO left_alone VALUES (?)", zip(numbers))


def pending(state: State) -> dict[int, Entry | MailboxEntry]:
    """The entries whose outcome is open."""
    return _decoded(state.rows(f"SELECT id, details FROM entries WHERE {_OPEN}"))


def has_unchecked(state: State) -> bool:
    return bool(state.rows(f"SELECT 1 FROM entries WHERE {_OPEN} AND status = 'pending' LIMIT 1"))


def forget_doubtful(state: State, change_id: str) -> None:
    with state.transaction(durable=False) as db:
        db.execute("DELETE FROM entries WHERE change = ? AND status = 'doubtful'", (change_id,))


def has_entries(state: State, change_id: str) -> bool:
    return bool(state.rows("SELECT 1 FROM entries WHERE change = ? LIMIT 1", change_id))


def moves_and_renames_since(
    state: State, entries: Mapping[int, Entry]
) -> dict[int, Entry | MailboxEntry]:
    """Every later rename, and each later step that gave one of these messages a new UID."""
    rows = state.rows(
        f"SELECT id, details FROM entries WHERE id > ? AND NOT {_OPEN} AND ("
        "json_extract(details, '$.old_name') != '' AND json_extract(details, '$.new_name') != '' "
        "OR json_extract(details, '$.former_uid') AND "
        "json_extract(details, '$.subject.identity[1]') IN (SELECT value FROM json_each(?)))",
        min(entries, default=math.inf),
        json.dumps([one.subject.identity.content for one in entries.values()]),
    )
    return _decoded(rows)


def mailbox_changes_since(state: State, number: int) -> list[MailboxEntry]:
    """Those that still stand."""
    rows = state.rows(
        "SELECT entries.id, details FROM entries JOIN changes ON changes.id = change "
        "WHERE entries.id > ? AND status = 'done' AND action != ? "
        "AND entries.id NOT IN left_alone AND json_extract(details, '$.old_name') IS NOT NULL",
        number,
        UNDO,
    )
    return [one for one in _decoded(rows).values() if isinstance(one, MailboxEntry)]


def still_to_undo(state: State, change_id: str) -> dict[int, Entry | MailboxEntry]:
    sql = "SELECT id, details FROM entries WHERE change = ? AND status = 'done' ORDER BY id"
    return _decoded(state.rows(sql, change_id))


def action_of(state: State, change_id: str) -> str | None:
    rows = state.rows("SELECT action FROM changes WHERE id = ?", change_id)
    return rows[0]["action"] if rows else None


def latest_undoable(state: State) -> tuple[float, str] | None:
    rows = state.rows(
        "SELECT time, id FROM changes WHERE action != ? AND EXISTS "
        "(SELECT 1 FROM entries WHERE change = changes.id AND status != 'undone' "
        "AND id NOT IN left_alone) "
        "ORDER BY rowid DESC LIMIT 1",
        UNDO,
    )
    return (rows[0]["time"], rows[0]["id"]) if rows else None


def discarded_without_approval(state: State, seconds: float) -> int:
    count: int = state.rows(
        "SELECT count(*) FROM entries JOIN changes ON changes.id = change "
        "WHERE discards AND entries.time > ? AND NOT approved",
        time.time() - seconds,
    )[0][0]
    return count


def forget_old(state: State) -> None:
    horizon = time.time() - KEPT_DAYS * 86400
    with state.transaction(durable=False) as db:
        db.execute("DELETE FROM changes WHERE time < ?", (horizon,))
        db.execute("DELETE FROM placements WHERE time < ?", (horizon,))


def _about(entry: Entry | MailboxEntry) -> Identity | None:
    return entry.subject.identity if isinstance(entry, Entry) else None


def _set_status(db: sqlite3.Connection, numbers: Iterable[int], status: str) -> None:
    sql = "UPDATE entries SET status = ? WHERE id IN (SELECT value FROM json_each(?))"
    db.execute(sql, (status, json.dumps(list(numbers))))


@functools.cache
def _format() -> TypeAdapter[Entry | MailboxEntry]:
    return TypeAdapter(Entry | MailboxEntry)


def _encoded(entry: Entry | MailboxEntry) -> str:
    return _format().dump_json(entry).decode()


def _decoded(rows: Iterable[sqlite3.Row]) -> dict[int, Entry | MailboxEntry]:
    return {row["id"]: _format().validate_json(row["details"]) for row in rows}
