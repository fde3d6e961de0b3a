"""Poll cursors, and what the journal tells them about mail that mailgw moved."""

from dataclasses import astuple, dataclass

from mailgw.model.mail import Identity
from mailgw.state.database import State

_ONE = "SELECT * FROM cursors WHERE mailbox = ? AND name = ?"


@dataclass(frozen=True)
class Cursor:
    mailbox: str
    name: str
    uidvalidity: int
    handled: int
    offered: int


def load(state: State, mailbox: str, name: str) -> Cursor | None:
    rows = state.rows(_ONE, mailbox, name)
    return Cursor(*rows[0]) if rows else None


def swap(state: State, expected: Cursor | None, new: Cursor) -> bool:
    """Stores `new`, unless another poll has moved the cursor since `expected` was loaded."""
    if new == expected:
        return load(state, new.mailbox, new.name) == expected
    with state.transaction() as db:
        if load(state, new.mailbox, new.name) != expected:
            return False
        db.execute("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?, ?)", astuple(new))
    return True


def commit(state: State, mailbox: str, name: str, uidvalidity: int, uid: int) -> None:
    """Moves the cursor only forward, and only over mail that it has offered."""
    with state.transaction() as db:
        db.execute(
            "UPDATE cursors SET handled = ? WHERE mailbox = ? AND name = ? AND uidvalidity = ? "
            "AND ? BETWEEN handled AND offered",
            (uid, mailbox, name, uidvalidity, uid),
        )


def unhandled_origins(state: State, cursor: Cursor) -> dict[int, int]:
    """By content, the first UID of each message that mailgw changed ahead of the cursor."""
    sql = "SELECT content, uid FROM origins WHERE mailbox = ? AND uidvalidity = ? AND uid > ?"
    rows = state.rows(sql, cursor.mailbox, cursor.uidvalidity, cursor.handled)
    return {row["content"]: row["uid"] for row in rows}


def was_changed_in(state: State, mailbox: str, identity: Identity) -> bool:
    sql = "SELECT 1 FROM origins WHERE content = ? AND mailbox = ?"
    return bool(state.rows(sql, identity.content, mailbox))
