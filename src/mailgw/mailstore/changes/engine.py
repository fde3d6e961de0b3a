"""Carries a change through: look, write the journal, act, and check the outcome on the server.

Whatever a lost connection or a crash leaves pending in the journal is settled by that same check.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from mailgw.mailstore.changes import organizer_for, planning
from mailgw.mailstore.changes.jobs import Job, Planned
from mailgw.mailstore.changes.organizer import CannotDo, Organizer, Report
from mailgw.mailstore.changes.requests import Request
from mailgw.mailstore.changes.settling import check, settle_pending
from mailgw.mailstore.changes.survey import Whereabouts
from mailgw.mailstore.session import Session
from mailgw.mailstore.store import MailStore
from mailgw.model.changes import Entry, Step
from mailgw.model.errors import MailgwError, NotFound
from mailgw.state import journal
from mailgw.state.database import State

BATCH = 500

Progress = Callable[[int], Awaitable[None]]

_NOT_DONE = "The server did not make the change. Search for the message again."
_INTERRUPTED = (
    "The connection broke. The server does not show the change, but may still make it. Try again."
)


async def rehearse(
    store: MailStore, request: Request, jobs: Sequence[Job], progress: Progress
) -> None:
    for start in range(0, len(jobs), BATCH):
        batch = jobs[start : start + BATCH]
        await store.run(partial(planning.rehearse, request, batch))
        await progress(start + len(batch))


class Engine:
    """Runs jobs for one change. The caller holds the account's lock."""

    def __init__(
        self, store: MailStore, state: State, change: journal.Change, request: Request | None = None
    ) -> None:
        self._store = store
        self._state = state
        self._change = change
        self._request = request
        self._in_flight: dict[int, Job] = {}

    async def run(self, jobs: Sequence[Job], progress: Progress) -> None:
        """Raises only while nothing has been changed. After that, each job holds its outcome."""
        for start in range(0, len(jobs), BATCH):
            batch = jobs[start : start + BATCH]
            try:
                await self._store.run(partial(self._work, batch), writing=True)
            except MailgwError as error:
                unknown = set(self._in_flight.values())
                if not unknown and not any(job.done for job in jobs):
                    raise
                for job in jobs[start:]:
                    if job in unknown:
                        job.fail(f"Outcome unknown; the next change or undo settles it. {error}")
                    elif job.is_open:
                        job.fail(error)
                return
            await progress(start + len(batch))

    async def _work(self, batch: Sequence[Job], session: Session) -> None:
        organizer = organizer_for(session)
        for number, outcome in (await settle_pending(session, self._state)).items():
            if job := self._in_flight.pop(number, None):
                job.advance(outcome if isinstance(outcome, Entry) else None, _INTERRUPTED)
        while any(job.is_open for job in batch):
            if turn := await planning.next_turn(organizer, self._request, batch):
                await self._act(organizer, turn)

    async def _act(self, organizer: Organizer, turn: planning.Seen) -> None:
        entries = {
            job: _entry(organizer, where, job.steps[0]) for job, where in turn.items() if job.steps
        }
        numbers = journal.intend(self._state, self._change, list(entries.values()))
        self._in_flight = dict(zip(numbers, entries, strict=True))
        reports = await _carry_out(organizer, turn, entries)

        outcomes: dict[int, Entry | None] = {}
        unproven = {}
        for number, job in self._in_flight.items():
            entry, report = entries[job], reports[job]
            subject = entry.subject
            if now := report.done.get(subject):
                outcomes[number] = entry if now is subject else replace(entry, subject=now)
            elif subject in report.needless or subject in report.untouched:
                outcomes[number] = None
            else:
                needless = entry.needless and subject not in report.needed
                unproven[number] = replace(entry, needless=needless)
        finishing = Report()
        outcomes |= await check(organizer, unproven, finishing, interrupted=False)
        journal.conclude(self._state, outcomes)

        in_flight, self._in_flight = self._in_flight, {}
        for number, job in in_flight.items():
            outcome, report = outcomes[number], reports[job]
            if outcome:
                _remember(organizer.session, turn[job], outcome)
            if not outcome and job.steps and entries[job].subject in report.needless:
                job.steps.popleft()
            else:
                job.advance(outcome, report.refusal or finishing.refusal or _NOT_DONE)


async def _carry_out(
    organizer: Organizer, turn: planning.Seen, entries: Mapping[Job, Entry]
) -> dict[Job, Report]:
    """The jobs that take the same step share its commands, and their report."""
    by_step: dict[Step, list[Job]] = defaultdict(list)
    for job, entry in entries.items():
        by_step[entry.step].append(job)
    reports: dict[Job, Report] = {}
    for step, jobs in by_step.items():
        report = Report()
        try:
            await organizer.carry_out(step, [turn[job] for job in jobs], report)
        except (CannotDo, NotFound) as error:
            report.refusal = str(error)
        reports |= dict.fromkeys(jobs, report)
    return reports


def _remember(session: Session, before: Whereabouts, outcome: Entry) -> None:
    """As if it had been listed, so that the next change to it is as quick."""
    if before.here:
        flags, step = before.here.flags, outcome.step
        flags = flags | {step.flag} if step.value else flags - {step.flag}
        session.memory.recent.add(outcome.subject, flags)


def _entry(organizer: Organizer, where: Whereabouts, planned: Planned) -> Entry:
    step, target = planned.step, organizer.directory.named(planned.step.target)
    version = organizer.session.versions.get(target) if target and not where.presumed else None
    replaced = where.subject if step.source else planned.subject
    return Entry(
        subject=where.subject,
        step=step,
        side_effects=organizer.side_effects(where, step),
        copied_flags=organizer.copied_flags(where, step),
        floor=version.uidnext if version else 0,
        discards=bool(target and target.discarded),
        undoes=planned.undoes,
        former_uid=replaced.uid if target and (step.source or planned.undoes) else 0,
        needless=where.presumed
        and bool(where.here and step.flag and (step.flag in where.here.flags) == step.value),
    )
