"""Requests that await the owner. Taking one out of the table is what uses an answer up."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from mailgw.state.database import State

ANSWER_SECONDS = 600
WAITING_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Pending:
    action: str
    payload: str
    time: float


def open_request(state: State, action: str, payload: str, question: str) -> str:
    """Stores the request and returns its ticket. Earlier tickets for it become void."""
    ticket, now = secrets.token_urlsafe(16), time.time()
    with state.transaction(durable=False) as db:
        db.execute("DELETE FROM approvals WHERE time < ?", (now - WAITING_SECONDS,))
        db.execute(
            "INSERT OR REPLACE INTO approvals VALUES (?, ?, ?, ?, ?)",
            (action, payload, now, ticket, _digest(ticket, question)),
        )
    return ticket


def redeem(state: State, ticket: str, action: str, payload: str, question: str) -> bool:
    """True at most once for a ticket, and only for the request that it was issued for."""
    with state.transaction() as db:
        taken = db.execute(
            "DELETE FROM approvals WHERE ticket = ? AND action = ? AND payload = ? "
            "AND question = ? AND time > ?",
            (ticket, action, payload, _digest(ticket, question), time.time() - ANSWER_SECONDS),
        )
        return taken.rowcount == 1


def withdraw(state: State, action: str, payload: str) -> None:
    with state.transaction(durable=False) as db:
        db.execute("DELETE FROM approvals WHERE action = ? AND payload = ?", (action, payload))


def pending(state: State) -> list[Pending]:
    rows = state.rows(
        "SELECT action, payload, time FROM approvals WHERE time > ? ORDER BY time",
        time.time() - WAITING_SECONDS,
    )
    return [Pending(*row) for row in rows]


def _digest(ticket: str, question: str) -> str:
    return hashlib.sha256(f"{ticket}{question}".encode(errors="surrogatepass")).hexdigest()
