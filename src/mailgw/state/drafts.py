"""What mailgw knows of a draft and the server does not keep."""

import time
from dataclasses import astuple, dataclass, field

from mailgw.state.database import State

_KEPT_SECONDS = 365 * 86400


@dataclass(frozen=True, kw_only=True)
class DraftNote:
    ref: str
    time: float = field(default_factory=time.time)
    message_id: str
    # Separated by spaces. Bridge drops In-Reply-To and References from a draft.
    ancestors: str = ""
    # The ref of the message that it replies to.
    answers: str = ""
    # The fingerprint of a letter that mailgw itself put into Drafts to wait.
    stands_for: str = ""
    waiting: bool = False


def save(state: State, note: DraftNote) -> None:
    with state.transaction(durable=False) as db:
        db.execute("DELETE FROM drafts WHERE time < ?", (time.time() - _KEPT_SECONDS,))
        db.execute("INSERT OR REPLACE INTO drafts VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(note))


def forget(state: State, ref: str) -> None:
    with state.transaction(durable=False) as db:
        db.execute("DELETE FROM drafts WHERE ref = ?", (ref,))


def about(state: State, ref: str, message_id: str) -> DraftNote | None:
    """A mail app that saves a draft again gives it a new ref, but often keeps its Message-ID."""
    notes = _where(state, "ref = ?", ref) or _where(state, "message_id = ?", message_id or "-")
    return notes[-1] if notes else None


def standing_for(state: State, fingerprint: str) -> DraftNote | None:
    return next(iter(_where(state, "stands_for = ?", fingerprint)), None)


def waiting(state: State) -> list[DraftNote]:
    return _where(state, "waiting")


def _where(state: State, condition: str, *parameters: str) -> list[DraftNote]:
    rows = state.rows(f"SELECT * FROM drafts WHERE {condition} ORDER BY time", *parameters)
    return [DraftNote(**dict(row)) for row in rows]
