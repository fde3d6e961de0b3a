"""The audit log: every change and every refusal."""

import json
import time
from dataclasses import dataclass
from typing import Any

from mailgw.model.results import to_json
from mailgw.state.database import State


@dataclass(frozen=True)
class Event:
    time: float
    action: str
    outcome: str
    details: dict[str, Any]


def record(state: State, action: str, outcome: str, **details: object) -> None:
    """`details` are counts, ids, mailbox names and addresses: never text from mail."""
    with state.transaction(durable=False) as db:
        db.execute(
            "INSERT INTO audit (time, action, outcome, details) VALUES (?, ?, ?, ?)",
            (time.time(), action, outcome, to_json(details)),
        )


def latest(state: State, limit: int) -> list[Event]:
    rows = state.rows("SELECT * FROM audit ORDER BY id DESC LIMIT ?", limit)
    return [
        Event(row["time"], row["action"], row["outcome"], json.loads(row["details"]))
        for row in rows
    ]
