"""What has been sent: the hourly limit, repeats, known addresses, and who files the Sent copy."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from mailgw.model.errors import Refused
from mailgw.state.database import State

_HOUR = 3600


class Repeat(Exception):
    """The same letter was handed over a short while ago."""

    def __init__(self, message_id: str, confirmed: bool) -> None:
        super().__init__()
        self.message_id = message_id
        # False while it is on its way, and where the server's answer was never heard.
        self.confirmed = confirmed


@dataclass(frozen=True)
class Filing:
    files_copy: bool
    # The Message-ID of a letter against which the lesson has yet to be checked.
    last_letter: str = ""


@dataclass(frozen=True)
class Limits:
    per_hour: int
    repeat_seconds: int


def check(state: State, fingerprint: str, limits: Limits) -> None:
    """Raises `Repeat`, or `Refused` at the hourly limit."""
    now = time.time()
    recent = state.rows("SELECT * FROM sends WHERE time > ? ORDER BY time DESC", now - _HOUR)
    for row in recent:
        if row["fingerprint"] == fingerprint and row["time"] > now - limits.repeat_seconds:
            raise Repeat(row["message_id"], bool(row["confirmed"]))
    if not limits.per_hour:
        raise Refused("Sending is off: `sends_per_hour` is 0. Use create_draft instead.")
    if len(recent) >= limits.per_hour:
        minutes = math.ceil((recent[limits.per_hour - 1]["time"] + _HOUR - now) / 60)
        raise Refused(
            f"The limit of {limits.per_hour} letters an hour is reached, so nothing was sent. Try "
            f"again in {minutes} minutes, or use create_draft. The owner can raise "
            "`sends_per_hour`."
        )


def reserve(state: State, fingerprint: str, message_id: str, limits: Limits) -> int:
    """Checks and counts in one step, before sending, so that neither a second process nor a crash
    gets a letter past the limit or out twice.
    """
    with state.transaction() as db:
        check(state, fingerprint, limits)
        db.execute("DELETE FROM sends WHERE time < ?", (time.time() - _HOUR,))
        added = db.execute(
            "INSERT INTO sends (time, fingerprint, message_id) VALUES (?, ?, ?)",
            (time.time(), fingerprint, message_id),
        )
        return added.lastrowid or 0


def release(state: State, reservation: int) -> None:
    with state.transaction(durable=False) as db:
        db.execute("DELETE FROM sends WHERE id = ?", (reservation,))


def confirm(state: State, reservation: int, addresses: Iterable[str]) -> None:
    with state.transaction(durable=False) as db:
        db.execute(
            "UPDATE sends SET confirmed = 1, time = ? WHERE id = ?", (time.time(), reservation)
        )
        db.executemany("INSERT OR IGNORE INTO correspondents VALUES (?)", zip(addresses))


def has_written_to(state: State, address: str) -> bool:
    return bool(state.rows("SELECT 1 FROM correspondents WHERE address = ?", address))


def filing(state: State, server: str) -> Filing | None:
    rows = state.rows("SELECT files_copy, last_letter FROM filing WHERE server = ?", server)
    return Filing(bool(rows[0][0]), rows[0][1]) if rows else None


def learn_filing(state: State, server: str, learned: Filing) -> None:
    with state.transaction(durable=False) as db:
        db.execute(
            "INSERT OR REPLACE INTO filing VALUES (?, ?, ?)",
            (server, learned.files_copy, learned.last_letter),
        )
