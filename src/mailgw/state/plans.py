"""Previews: each remembers exactly which messages it showed, and what was to be done to them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from mailgw.state.database import State

PLAN_HOURS = 24


@dataclass(frozen=True)
class Plan:
    request: str
    refs: tuple[str, ...]
    carried_out: bool


def save(state: State, plan_id: str, request: str, refs: Sequence[str]) -> None:
    now = time.time()
    with state.transaction(durable=False) as db:
        db.execute("DELETE FROM plans WHERE expires < ?", (now,))
        db.execute(
            "INSERT INTO plans VALUES (?, ?, ?, ?, 0)",
            (plan_id, now + PLAN_HOURS * 3600, request, " ".join(refs)),
        )


def load(state: State, plan_id: str) -> Plan | None:
    for row in state.rows("SELECT * FROM plans WHERE id = ? AND expires > ?", plan_id, time.time()):
        return Plan(row["request"], tuple(row["refs"].split()), bool(row["carried_out"]))
    return None


def mark_carried_out(state: State, plan_id: str) -> None:
    with state.transaction(durable=False) as db:
        db.execute("UPDATE plans SET carried_out = 1 WHERE id = ?", (plan_id,))
