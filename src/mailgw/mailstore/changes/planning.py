"""Before a step: finds each job's message, decides what to do to it, and checks for obstacles."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from mailgw.mailstore.changes import organizer_for
from mailgw.mailstore.changes.jobs import Job, Planned
from mailgw.mailstore.changes.organizer import CannotDo, Organizer
from mailgw.mailstore.changes.requests import Intent, Request
from mailgw.mailstore.changes.survey import Whereabouts, identify, presume, survey
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.session import Session
from mailgw.model.changes import Step, Verb
from mailgw.model.errors import NotFound
from mailgw.model.mail import Identity
from mailgw.model.mailbox import Kind
from mailgw.model.ref import Ref, StaleRef

# Each job's message, as its next step needs it.
Seen = dict[Job, Whereabouts]


async def next_turn(organizer: Organizer, request: Request | None, jobs: Sequence[Job]) -> Seen:
    """The jobs whose next step can be taken now. Without a request, all come with their steps."""
    seen = await _plan(organizer, request, jobs, may_presume=True) if request else {}
    turn = _one_of_each_identity(jobs)
    seen = {job: seen[job] for job in turn if job in seen}
    seen |= await _look(organizer, [job for job in turn if job not in seen])
    return await _clear(organizer, seen)


async def rehearse(request: Request, jobs: Sequence[Job], session: Session) -> None:
    """Plans each job and runs every check, but changes nothing."""
    organizer = organizer_for(session)
    for job in jobs:
        job.steps, job.failure = None, ""
    await session.confirm_directory()
    await _clear(organizer, await _plan(organizer, request, jobs, may_presume=False))


async def _plan(
    organizer: Organizer, request: Request, jobs: Sequence[Job], *, may_presume: bool
) -> Seen:
    """Gives steps to the jobs that have none yet."""
    jobs = [job for job in jobs if job.steps is None]
    if not jobs:
        return {}
    intent, refs = request.intent(organizer), [job.ref for job in jobs]
    may_presume = may_presume and not any(job.presumed for job in jobs)
    found = await _presume(organizer, intent, refs) if may_presume else {}
    found = found or await _find(organizer, intent, refs)
    seen: Seen = {}
    taken: set[tuple[object, Step]] = set()
    for job in jobs:
        try:
            if (message := found.get(job.ref)) is None:
                raise StaleRef
            tasks = intent.tasks(message)
        except (CannotDo, StaleRef) as error:
            job.fail(error)
            continue
        job.steps, job.presumed = deque(), message.presumed
        for where, step in tasks:
            # Two refs may name one message, as through a label and through All Mail.
            if (key := (organizer.key(where), step)) not in taken:
                taken.add(key)
                job.steps.append(Planned(where.subject, step))
                seen.setdefault(job, where)
    return seen


async def _presume(
    organizer: Organizer, intent: Intent, refs: Sequence[Ref]
) -> dict[Ref, Whereabouts]:
    """All of the messages as they were last listed, if that is safe to act on. Otherwise none."""
    if not organizer.may_presume(intent.outline):
        return {}
    listed = _as_listed(organizer.session, refs)
    # A message that seems to need nothing must be looked at, or a stale ref would pass.
    usable = listed and all(_is_plain(one) and intent.tasks(one) for one in listed.values())
    return listed if usable and await _opens_as_listed(organizer.session, listed.values()) else {}


async def _find(
    organizer: Organizer, intent: Intent, refs: Sequence[Ref]
) -> dict[Ref, Whereabouts]:
    """Leaves out the refs that are stale or name excluded mail."""
    session = organizer.session
    session.confirms_directory = True
    # A survey looks at each message anyway, so it can start from the listing and confirm that.
    if organizer.mailboxes_to_plan(intent.outline) and (listed := _as_listed(session, refs)):
        found = await _with_copies(organizer, intent, listed)
        hidden = await hidden_mail(session)
        sound = (
            _is_as_listed(session, one) and one.subject.identity not in hidden
            for one in found.values()
        )
        if len(found) == len(listed) and all(sound):
            return found
    return await _with_copies(organizer, intent, await identify(session, refs))


async def _with_copies(
    organizer: Organizer, intent: Intent, found: dict[Ref, Whereabouts]
) -> dict[Ref, Whereabouts]:
    mailboxes = organizer.mailboxes_to_plan(intent.outline)
    if not all(map(_is_plain, found.values())):  # The real message may be in any folder.
        mailboxes = {*mailboxes, *organizer.mailboxes_behind_views()}
    if not mailboxes:
        return found
    surveyed = await survey(organizer.session, [one.subject for one in found.values()], mailboxes)
    sifted = await organizer.without_twins(surveyed, intent.outline)
    return {ref: where for ref, where in zip(found, sifted, strict=True) if where.here}


async def _look(organizer: Organizer, jobs: Sequence[Job]) -> Seen:
    """For a step that was planned before the last one was taken, or that undoes another."""
    if not jobs:
        return {}
    planned = [job.steps[0] for job in jobs if job.steps]
    mailboxes = {*organizer.mailboxes_to_survey({one.step for one in planned})}
    # An undo may find the message in its old mailbox under a new UID.
    homes = (organizer.directory.named(one.subject.mailbox) for one in planned if one.undoes)
    mailboxes.update(filter(None, homes))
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
            job.leave_alone(error)
    return seen


async def _clear(organizer: Organizer, seen: Mapping[Job, Whereabouts]) -> Seen:
    """Those of the jobs whose next step has no obstacle."""
    tasks = {job: (where, job.steps[0].step) for job, where in seen.items() if job.steps}
    if obstacles := await organizer.obstacles(list(tasks.values())):
        for job, (where, _) in tasks.items():
            if reason := obstacles.get(where.subject):
                job.leave_alone(reason)
    return {job: where for job, (where, _) in tasks.items() if job.steps}


def _one_of_each_identity(jobs: Sequence[Job]) -> list[Job]:
    """Twins take turns: once they lie in one mailbox, only the order tells whose copy is whose."""
    first: dict[Identity, Job] = {}
    for job in jobs:
        if job.steps:
            first.setdefault(job.steps[0].subject.identity, job)
    return list(first.values())


def _as_listed(session: Session, refs: Sequence[Ref]) -> dict[Ref, Whereabouts]:
    """Empty unless this process has listed every one of them."""
    listed = {}
    for ref in refs:
        if (where := presume(session, ref)) is None:
            return {}
        listed[ref] = where
    return listed


def _is_as_listed(session: Session, surveyed: Whereabouts) -> bool:
    """A few servers give a moved message a new arrival time, and so a new identity."""
    here, subject = surveyed.here, surveyed.subject
    if not (here and here.is_live):
        return False
    return session.known(here.mailbox).stamps[here.uid] == (subject.arrival, subject.size)


async def _opens_as_listed(session: Session, presumed: Iterable[Whereabouts]) -> bool:
    """Before the journal is written, so that a failure here leaves nothing in doubt."""
    (mailbox, uidvalidity), *others = {
        (one.here.mailbox, one.here.uidvalidity) for one in presumed if one.here
    }
    return not others and await session.open_for_writing(mailbox, uidvalidity) == uidvalidity


def _is_plain(where: Whereabouts) -> bool:
    return bool(where.here and where.here.mailbox.kind is not Kind.VIEW)
