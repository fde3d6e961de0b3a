"""Carries a change through: look, write the journal, act, and check the outcome on the server.

Whatever a lost connection or a crash leaves pending in the journal is settled by that same check.
"""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from mailgw.mailstore.changes import organizer_for
from mailgw.mailstore.changes.mailboxes import (
    carry_over_subscriptions,
    subscribed_within,
    took_effect,
)
from mailgw.mailstore.changes.organizer import CannotDo, Organizer, Report
from mailgw.mailstore.changes.requests import Intent, Request
from mailgw.mailstore.changes.survey import Whereabouts, identify, presume, survey
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.session import Session
from mailgw.mailstore.store import MailStore, let_server_finish
from mailgw.model.changes import Entry, MailboxEntry, Step, Subject, Verb
from mailgw.model.errors import MailgwError, NotFound
from mailgw.model.mail import Identity
from mailgw.model.mailbox import Kind, Mailbox
from mailgw.model.ref import Ref, StaleRef
from mailgw.state import journal
from mailgw.state.database import State

BATCH = 500

_NOT_DONE = "The server did not make the change. Search for the message again."
_INTERRUPTED = (
    "The connection broke. The server does not show the change, but may still make it. Try again."
)


@dataclass(frozen=True)
class Planned:
    subject: Subject
    step: Step
    # The journal entry that this step reverses.
    undoes: int | None = None


@dataclass(eq=False)
class Job:
    """All that a change does to one message."""

    ref: Ref
    # None until the message has been looked at.
    steps: deque[Planned] | None = None
    done: list[Entry] = field(default_factory=list)
    failure: str = ""
    # Whether an undo gave up on it because the user has changed it since.
    left_alone: bool = False
    may_presume: bool = False

    def fail(self, reason: object) -> None:
        self.steps, self.failure = deque(), str(reason)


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

    async def run(self, jobs: Sequence[Job], progress: Callable[[int], Awaitable[None]]) -> None:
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
                    elif job.steps or job.steps is None:
                        job.fail(error)
                return
            await progress(start + len(batch))

    async def rehearse(
        self, jobs: Sequence[Job], progress: Callable[[int], Awaitable[None]]
    ) -> None:
        """Plans each job and runs every check, but changes nothing."""

        async def operation(batch: Sequence[Job], session: Session) -> None:
            organizer = organizer_for(session)
            for job in batch:
                job.steps, job.failure, job.may_presume = None, "", False
            await session.confirm_directory()
            await self._clear(organizer, await self._plan(organizer, batch))

        for start in range(0, len(jobs), BATCH):
            await self._store.run(partial(operation, jobs[start : start + BATCH]))
            await progress(min(start + BATCH, len(jobs)))

    async def _work(self, batch: Sequence[Job], session: Session) -> None:
        organizer = organizer_for(session)
        for number, outcome in (await settle_pending(session, self._state)).items():
            if job := self._in_flight.pop(number, None):
                self._advance(job, outcome, _INTERRUPTED)
        while any(job.steps or job.steps is None for job in batch):
            seen = await self._plan(organizer, batch)
            turn = _one_of_each_identity(batch)
            seen = {job: seen[job] for job in turn if job in seen}
            seen |= await self._look(organizer, [job for job in turn if job not in seen])
            await self._act(organizer, await self._clear(organizer, seen))

    async def _plan(self, organizer: Organizer, batch: Sequence[Job]) -> dict[Job, Whereabouts]:
        """Gives steps to the jobs that have none yet. Returns each one's view for its first."""
        jobs = [job for job in batch if job.steps is None]
        if not jobs or self._request is None:
            return {}
        intent = self._request.intent(organizer)
        found = await _find(organizer, intent, jobs)
        seen: dict[Job, Whereabouts] = {}
        taken: set[tuple[object, Step]] = set()
        for job in jobs:
            try:
                if job.ref not in found:
                    raise StaleRef
                tasks = intent.tasks(found[job.ref])
            except (CannotDo, StaleRef) as error:
                job.fail(error)
                continue
            # Two refs may name one message, as through a label and through All Mail.
            tasks = [task for task in tasks if (organizer.key(task[0]), task[1]) not in taken]
            taken.update((organizer.key(where), step) for where, step in tasks)
            job.steps = deque(Planned(where.subject, step) for where, step in tasks)
            job.may_presume = found[job.ref].presumed
            if tasks:
                seen[job] = tasks[0][0]
        return seen

    async def _look(self, organizer: Organizer, jobs: Sequence[Job]) -> dict[Job, Whereabouts]:
        if not jobs:
            return {}
        planned = [job.steps[0] for job in jobs if job.steps]
        mailboxes = {*organizer.mailboxes_to_survey({one.step for one in planned})}
        if self._request is None:  # An undo may find the message there under a new UID.
            mailboxes |= _mailboxes_of(organizer, [one.subject for one in planned])
        surveyed = await survey(organizer.session, [one.subject for one in planned], mailboxes)
        labelling = [n for n, one in enumerate(planned) if one.step.verb is Verb.ADD_LABEL]
        sifted = await organizer.without_twins(
            [surveyed[n] for n in labelling], {planned[n].step for n in labelling}
        )
        for n, where in zip(labelling, sifted, strict=True):
            surveyed[n] = where
        hidden = await hidden_mail(organizer.session)
        seen = {}
        for job, step, where in zip(jobs, planned, surveyed, strict=True):
            try:
                if where.subject.identity in hidden:
                    raise StaleRef
                if target := step.step.target:
                    organizer.mailbox(target)
                if step.undoes:
                    seen[job] = organizer.found_again(where, step.step)
                elif job.steps and step.step.verb is Verb.ADD_LABEL and where.live_in(target):
                    job.steps.popleft()  # Another copy of it has been given the label just now.
                else:
                    seen[job] = where
            except (CannotDo, NotFound) as error:
                job.left_alone = True
                job.fail(error)
        return seen

    async def _clear(
        self, organizer: Organizer, seen: Mapping[Job, Whereabouts]
    ) -> dict[Job, Whereabouts]:
        """Those of the jobs whose next step has no obstacle."""
        tasks = {job: (where, job.steps[0].step) for job, where in seen.items() if job.steps}
        obstacles = await organizer.obstacles(list(tasks.values()))
        for job, (where, _) in tasks.items():
            if reason := obstacles.get(where.subject):
                job.left_alone = True
                job.fail(reason)
        return {job: where for job, (where, _) in tasks.items() if job.steps}

    async def _act(self, organizer: Organizer, seen: Mapping[Job, Whereabouts]) -> None:
        entries = {
            job: _entry(organizer, where, job.steps[0]) for job, where in seen.items() if job.steps
        }
        if not entries:
            return
        numbered = journal.intend(self._state, self._change, list(entries.values()))
        self._in_flight = dict(zip(numbered, entries, strict=True))
        by_step = defaultdict(list)
        for job, entry in entries.items():
            by_step[entry.step].append(seen[job])
        reports = {step: Report() for step in by_step}
        for step, messages in by_step.items():
            try:
                await organizer.carry_out(step, messages, reports[step])
            except (CannotDo, NotFound) as error:
                reports[step].refusal = str(error)

        outcomes: dict[int, Entry | None] = {}
        unproven = {}
        for number, job in self._in_flight.items():
            entry, report = entries[job], reports[entries[job].step]
            if entry.subject in report.done:
                outcomes[number] = replace(entry, subject=report.done[entry.subject])
            elif entry.subject in report.needless or entry.subject in report.untouched:
                outcomes[number] = None
            else:
                unproven[number] = entry
        finishing = Report()
        outcomes |= await _check(organizer, unproven, finishing, interrupted=False)
        journal.conclude(self._state, outcomes)
        in_flight, self._in_flight = self._in_flight, {}
        for number, job in in_flight.items():
            entry, report = entries[job], reports[entries[job].step]
            if entry.subject in report.needless:
                job.steps = deque()
                continue
            self._advance(job, outcomes[number], report.refusal or finishing.refusal or _NOT_DONE)
            if (outcome := outcomes[number]) and (here := seen[job].here):
                flags = here.flags - {entry.step.flag} | (
                    {entry.step.flag} if entry.step.value else set()
                )
                organizer.session.memory.recent.add(outcome.subject, flags)

    def _advance(self, job: Job, outcome: Entry | MailboxEntry | None, failure: str) -> None:
        if isinstance(outcome, Entry) and job.steps:
            job.steps.popleft()
            job.done.append(outcome)
        elif job.may_presume:
            job.steps, job.may_presume = None, False  # What was presumed no longer holds.
        else:
            job.fail(failure)


async def settle_pending(session: Session, state: State) -> dict[int, Entry | MailboxEntry | None]:
    """Finishes each entry whose outcome is open, if it took effect.

    The caller holds the account's lock.
    """
    pending = journal.pending(state)
    if not pending:
        return {}
    if journal.has_unchecked(state):
        await let_server_finish()
    await session.confirm_directory()
    steps = {number: one for number, one in pending.items() if isinstance(one, Entry)}
    outcomes: dict[int, Entry | MailboxEntry | None] = {
        number: one if took_effect(session.directory, one) else None
        for number, one in pending.items()
        if isinstance(one, MailboxEntry)
    }
    for outcome in outcomes.values():
        if isinstance(outcome, MailboxEntry):
            await carry_over_subscriptions(
                session, outcome, await subscribed_within(session, outcome)
            )
    outcomes |= await _check(organizer_for(session), steps, Report(), interrupted=True)
    journal.conclude(state, outcomes, interrupted=True)
    return outcomes


async def _find(
    organizer: Organizer, intent: Intent, jobs: Sequence[Job]
) -> dict[Ref, Whereabouts]:
    session = organizer.session
    if organizer.may_presume(intent.outline) and all(job.may_presume for job in jobs):
        presumed = {job.ref: one for job in jobs if (one := presume(session, job.ref))}
        # A message that seems to need nothing must be looked at, or a stale ref would pass.
        usable = [one for one in presumed.values() if _is_plain(one) and intent.tasks(one)]
        if len(usable) == len(jobs) and await _opens_as_listed(session, usable):
            return presumed
    session.confirms_directory = True
    found = await identify(session, (job.ref for job in jobs))
    mailboxes = organizer.mailboxes_to_survey(intent.outline)
    if not all(map(_is_plain, found.values())):  # The real message may be in any folder.
        mailboxes = {*mailboxes, *organizer.mailboxes_behind_views()}
    if not mailboxes:
        return found
    surveyed = await survey(session, [one.subject for one in found.values()], mailboxes)
    sifted = await organizer.without_twins(surveyed, intent.outline)
    return {ref: where for ref, where in zip(found, sifted, strict=True) if where.here}


def _one_of_each_identity(jobs: Sequence[Job]) -> list[Job]:
    """Twins take turns: once they lie in one mailbox, only the order tells whose copy is whose."""
    first: dict[Identity, Job] = {}
    for job in jobs:
        if job.steps:
            first.setdefault(job.steps[0].subject.identity, job)
    return list(first.values())


async def _opens_as_listed(session: Session, presumed: Iterable[Whereabouts]) -> bool:
    """Before the journal is written, so that a failure here leaves nothing in doubt."""
    (mailbox, uidvalidity), *others = {
        (one.here.mailbox, one.here.uidvalidity) for one in presumed if one.here
    }
    return not others and await session.open_for_writing(mailbox, uidvalidity) == uidvalidity


def _is_plain(where: Whereabouts) -> bool:
    return bool(where.here and where.here.mailbox.kind is not Kind.VIEW)


def _entry(organizer: Organizer, where: Whereabouts, planned: Planned) -> Entry:
    step, target = planned.step, organizer.directory.named(planned.step.target)
    version = organizer.session.versions.get(target) if target and not where.presumed else None
    replaced = where.subject if step.source else planned.subject
    return Entry(
        subject=where.subject,
        step=step,
        side_effects=organizer.side_effects(where, step),
        floor=version.uidnext if version else 0,
        discards=bool(target and target.discarded),
        undoes=planned.undoes,
        former_uid=replaced.uid if target and (step.source or planned.undoes) else 0,
        needless=where.presumed
        and bool(where.here and step.flag and (step.flag in where.here.flags) == step.value),
    )


async def _check(
    organizer: Organizer, entries: Mapping[int, Entry], report: Report, *, interrupted: bool
) -> dict[int, Entry | None]:
    if not entries:
        return {}
    mailboxes = organizer.mailboxes_to_survey({one.step for one in entries.values()})
    surveyed = await survey(organizer.session, [one.subject for one in entries.values()], mailboxes)
    pairs = list(zip(entries.values(), surveyed, strict=True))
    subjects = await organizer.conclude(pairs, report, interrupted=interrupted)
    return {
        number: replace(entry, subject=subject) if subject and not entry.needless else None
        for (number, entry), subject in zip(entries.items(), subjects, strict=True)
    }


def _mailboxes_of(organizer: Organizer, subjects: Collection[Subject]) -> set[Mailbox]:
    return {box for one in subjects if (box := organizer.directory.named(one.mailbox))}
