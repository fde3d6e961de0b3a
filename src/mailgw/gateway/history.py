"""Reading the audit log."""

from dataclasses import dataclass
from typing import Any

from mailgw.gateway.gateway import Gateway
from mailgw.gateway.summaries import iso_time
from mailgw.state import audit


@dataclass(frozen=True)
class Logged:
    time: str
    account: str
    action: str
    outcome: str
    details: dict[str, Any]


def audit_log(gateway: Gateway, limit: int) -> list[Logged]:
    """The latest events of all accounts, oldest first."""
    events = [
        (event, opened.account.name)
        for opened in gateway.some("")
        if opened.has_state
        for event in audit.latest(opened.state, limit)
    ]
    events.sort(key=lambda one: one[0].time)
    return [
        Logged(iso_time(event.time), account, event.action, event.outcome, event.details)
        for event, account in events[-limit:]
    ]
