"""Letters of which Drafts or Sent may come to hold a spare copy."""

import time
from dataclasses import dataclass

from mailgw.model.roles import Role
from mailgw.state.database import State


@dataclass(frozen=True)
class Repeated:
    role: Role
    message_id: str
    time: float


def note_repeat(state: State, role: Role, message_id: str) -> None:
    with state.transaction() as db:
        db.execute(
            "INSERT OR REPLACE INTO repeated_appends VALUES (?, ?, ?)",
            (role.value, message_id, time.time()),
        )


def repeated(state: State) -> list[Repeated]:
    rows = state.rows("SELECT role, message_id, time FROM repeated_appends")
    return [Repeated(Role(role), message_id, when) for role, message_id, when in rows]


def forget(state: State, one: Repeated) -> None:
    with state.transaction(durable=False) as db:
        db.execute(
            "DELETE FROM repeated_appends WHERE role = ? AND message_id = ? AND time = ?",
            (one.role.value, one.message_id, one.time),
        )
