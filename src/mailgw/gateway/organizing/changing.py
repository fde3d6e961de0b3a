"""What every change shares: its result, its audit record and the limit on throwing mail away."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mailgw.accounts.account import Access
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.summaries import ref_of_subject
from mailgw.mailstore.changes.jobs import Job
from mailgw.model.changes import Verb
from mailgw.model.errors import Refused, ServerRefused
from mailgw.model.results import as_many_as_fit
from mailgw.state import audit, journal

DISCARDS_PER_HOUR = 100
_NEW_REFS_SHOWN = 20
_FAILURE_CHARACTERS = 12_000


@dataclass(frozen=True)
class Failure:
    ref: str
    reason: str


@dataclass(frozen=True)
class Changed:
    changed: int = 0
    # Messages that were already as asked.
    unchanged: int | None = None
    failed: Sequence[Failure] = ()
    failed_not_listed: int | None = None
    refs: Sequence[str] = ()
    name: str = ""
    undo_id: str = ""
    status: str = ""
    note: str = ""


def new_id() -> str:
    return secrets.token_hex(6)


def not_approved(decision: str) -> Changed:
    notes = {
        "declined": "The owner declined. Nothing was changed.",
        "awaiting_approval": "Nothing was changed. The owner can run `mailgw approve`.",
    }
    return Changed(status=decision, note=notes[decision])


def discard_allowance(opened: OpenAccount) -> int:
    """How many more messages may go into Trash or Spam this hour without approval."""
    return DISCARDS_PER_HOUR - journal.discarded_without_approval(opened.state, 3600)


def require_permanent_deletion(opened: OpenAccount) -> None:
    if not opened.account.permanent_delete:
        raise Refused(
            "Deleting mail for good is off unless the owner sets `permanent_delete`. Move the "
            "mail to Trash with delete_messages instead."
        )


@contextlib.contextmanager
def policed(gateway: Gateway, opened: OpenAccount, action: str) -> Iterator[None]:
    """Checks the caller's access, and logs a refusal by the policy or by the server."""
    try:
        gateway.require(opened, Access.ORGANIZE)
        yield
    except (Refused, ServerRefused) as error:
        audit.record(opened.state, action, "refused", reason=str(error))
        raise


def failures_of(jobs: Sequence[Job]) -> list[Failure]:
    return [Failure(str(job.ref), job.failure) for job in jobs if job.failure]


def listed_failures(failures: Sequence[Failure]) -> tuple[list[Failure], int | None]:
    shown = as_many_as_fit(failures, _FAILURE_CHARACTERS)
    return shown, len(failures) - len(shown) or None


def new_refs(opened: OpenAccount, jobs: Sequence[Job]) -> list[str]:
    moves = [job.done[-1] for job in jobs if job.done and job.done[-1].step.verb is Verb.MOVE]
    return [str(ref_of_subject(opened, one.subject)) for one in moves[:_NEW_REFS_SHOWN]]


def combined(results: Sequence[Changed], failures: Sequence[Failure] = ()) -> Changed:
    """Several accounts' results as one, cut to fit."""
    failed, not_listed = listed_failures([*failures, *(one for r in results for one in r.failed)])
    return Changed(
        changed=sum(one.changed for one in results),
        unchanged=sum(one.unchanged or 0 for one in results) or None,
        failed=failed,
        failed_not_listed=not_listed,
        refs=[ref for one in results for ref in one.refs][:_NEW_REFS_SHOWN],
        name=max((one.name for one in results), default=""),
        undo_id=max((one.undo_id for one in results), default=""),
        status=max((one.status for one in results), default=""),
        note=" ".join(dict.fromkeys(one.note for one in results if one.note)),
    )
