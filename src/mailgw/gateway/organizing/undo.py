"""Taking a change back."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping

from mailgw.gateway.consent import approval
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.organizing import changing
from mailgw.gateway.organizing.changing import Changed, Failure
from mailgw.gateway.organizing.mailboxes import change_mailbox
from mailgw.gateway.summaries import ref_of_subject
from mailgw.mailstore.changes.engine import Engine
from mailgw.mailstore.changes.jobs import Job, Planned
from mailgw.mailstore.changes.mailboxes import count_mail
from mailgw.mailstore.changes.settling import settle_pending
from mailgw.mailstore.changes.trail import up_to_date
from mailgw.mailstore.session import Session
from mailgw.model.changes import Entry, MailboxEntry, Verb
from mailgw.model.errors import InvalidInput, NotFound, Refused
from mailgw.state import audit, journal

_FOR_GOOD = "It was deleted for good, which cannot be undone."


async def undo(gateway: Gateway, undo_id: str) -> Changed:
    accounts = [one for one in gateway.some("") if one.has_state]
    if not (undo_id := undo_id.strip()):
        latest = [found for one in accounts if (found := journal.latest_undoable(one.state))]
        if not latest:
            raise NotFound("There is no change to undo.")
        undo_id = max(latest)[1]
    holders = [
        one for one in accounts if journal.action_of(one.state, undo_id) not in (None, journal.UNDO)
    ]
    if not holders:
        raise NotFound(
            f"There is no change {undo_id[:40]!r}; changes are kept for {journal.KEPT_DAYS} days. "
            "Copy `undo_id` exactly, or leave it out for the latest."
        )
    results = [await undo_in(gateway, opened, undo_id) for opened in holders]
    if not any(one.changed or one.failed or one.status for one in results):
        raise InvalidInput("That change has been undone already, or changed nothing.")
    return changing.combined(results)


async def undo_in(
    gateway: Gateway, opened: OpenAccount, undo_id: str, approved: bool = False
) -> Changed:
    change = journal.Change(changing.new_id(), journal.UNDO, approved)
    with changing.policed(gateway, opened, journal.UNDO):
        async with opened.state.locked():
            discards = await _discards(opened, undo_id)
            # The hourly count knows only of single messages, so a folder of them always asks.
            is_folder = bool(_renames_in(opened, undo_id))
            allowance = 0 if is_folder else max(changing.discard_allowance(opened), 0)
            if approved or discards <= allowance:
                return await _reverse(gateway, opened, undo_id, change)
    payload = json.dumps({"action": journal.UNDO, "undo_id": undo_id})
    request = approval.Request(journal.UNDO, payload, await question_about(opened, undo_id))
    if (decision := await approval.obtain(gateway, opened, request)) != "approved":
        return changing.not_approved(decision)
    return await undo_in(gateway, opened, undo_id, approved=True)


async def question_about(opened: OpenAccount, undo_id: str) -> str:
    count = await opened.store.run(lambda session: _count_discards(opened, undo_id, session))
    return (
        f"Undo an earlier move, which puts {count:,} messages back into Trash or Spam?\n"
        f"Account: {opened.account.email}"
    )


async def _discards(opened: OpenAccount, undo_id: str) -> int:
    async def operation(session: Session) -> int:
        await session.confirm_directory()
        await settle_pending(session, opened.state)
        journal.forget_doubtful(opened.state, undo_id)
        return await _count_discards(opened, undo_id, session)

    return await opened.store.run(operation, writing=True)


async def _count_discards(opened: OpenAccount, undo_id: str, session: Session) -> int:
    directory = session.directory
    bins = {one.name for one in directory.mailboxes if one.discarded}
    count = sum(
        isinstance(one, Entry) and one.step.verb is Verb.MOVE and one.step.source in bins
        for one in journal.still_to_undo(opened.state, undo_id).values()
    )
    for rename in _renames_in(opened, undo_id):
        if any(directory.is_within(rename.old_name, one) for one in bins):
            for mailbox in directory.mailboxes:
                if directory.is_within(mailbox.name, rename.new_name):
                    count += await count_mail(session, mailbox)
    return count


def _renames_in(opened: OpenAccount, undo_id: str) -> list[MailboxEntry]:
    entries = journal.still_to_undo(opened.state, undo_id).values()
    return [
        one for one in entries if isinstance(one, MailboxEntry) and one.old_name and one.new_name
    ]


async def _reverse(
    gateway: Gateway, opened: OpenAccount, undo_id: str, change: journal.Change
) -> Changed:
    entries = journal.still_to_undo(opened.state, undo_id)
    for number, entry in entries.items():
        if isinstance(entry, MailboxEntry):
            return await _reverse_mailbox(opened, number, entry, change)
    steps = {number: one for number, one in entries.items() if isinstance(one, Entry)}

    async def follow(session: Session) -> dict[int, Entry]:
        later = journal.moves_and_renames_since(opened.state, steps)
        return up_to_date(session.directory, steps, later)

    followed = await opened.store.run(follow, writing=True)
    result = await _reverse_steps(gateway, opened, followed, change)
    if steps:
        outcome = "done" if not result.failed else "partly done" if result.changed else "failed"
        audit.record(
            opened.state,
            journal.UNDO,
            outcome,
            changed=result.changed,
            failed=len(result.failed) or None,
            undo_id=undo_id,
        )
    return result


async def _reverse_mailbox(
    opened: OpenAccount, number: int, entry: MailboxEntry, change: journal.Change
) -> Changed:
    name = entry.new_name or entry.old_name

    async def require_same_mailbox(session: Session) -> None:
        """The name may have passed to another."""
        for later in journal.mailbox_changes_since(opened.state, number):
            names = filter(None, (later.old_name, later.new_name))
            if any(session.directory.is_within(entry.new_name, one) for one in names):
                raise Refused(f"Left alone: {name} has been changed since. Undo that first.")

    try:
        if entry.held_mail:
            raise Refused(_FOR_GOOD)
        await opened.store.run(require_same_mailbox)
        await change_mailbox(opened, MailboxEntry(entry.new_name, entry.old_name), change)
    except (Refused, NotFound, InvalidInput) as error:
        audit.record(opened.state, journal.UNDO, "refused", reason=str(error))
        journal.leave_alone(opened.state, [number])
        return Changed(failed=[Failure(name, str(error))])
    journal.mark_undone(opened.state, [number])
    return Changed(changed=1, name=entry.old_name or entry.new_name)


async def _reverse_steps(
    gateway: Gateway, opened: OpenAccount, entries: Mapping[int, Entry], change: journal.Change
) -> Changed:
    """In rounds, each taking back one step of every message: last first, then side effects."""
    queues: dict[object, deque[int]] = defaultdict(deque)
    for number in sorted(entries, key=lambda number: (entries[number].step.implied, -number)):
        queues[entries[number].subject.identity].append(number)
    engine = Engine(opened.store, opened.state, change)
    history: dict[int, Job] = {}
    total, finished = len(entries), 0

    async def progress(done: int) -> None:
        await gateway.progress(finished + done, total, "Undoing")

    while turn := [queue.popleft() for queue in queues.values() if queue]:
        jobs = {number: _job(opened, number, entries[number]) for number in turn}
        await engine.run(list(jobs.values()), progress)
        finished += len(jobs)
        given_up = []
        for number, job in jobs.items():
            identity = entries[number].subject.identity
            history[number] = job
            given_up += [number] if job.left_alone else []
            if job.failure and entries[number].step.verb in (Verb.MOVE, Verb.PURGE):
                # What came with a move that stays is not taken back either.
                stays = [
                    n
                    for n in queues[identity]
                    if entries[n].step.implied or job.failure == _FOR_GOOD
                ]
                queues[identity] = deque(n for n in queues[identity] if n not in stays)
                given_up += stays if job.left_alone else []
        journal.leave_alone(opened.state, given_up)
    everything = list(history.values())
    return Changed(
        changed=_count_messages(entries[number] for number, job in history.items() if job.done),
        failed=changing.failures_of(everything),
        refs=changing.new_refs(opened, everything),
    )


def _count_messages(entries: Iterable[Entry]) -> int:
    """One message may take several steps. Where a step recurs for an identity, it has copies."""
    steps: dict[object, Counter[object]] = defaultdict(Counter)
    for entry in entries:
        is_move = entry.step.verb is Verb.MOVE  # A message moves once, from wherever.
        steps[entry.subject.identity][Verb.MOVE if is_move else entry.step] += 1
    return sum(max(one.values()) for one in steps.values())


def _job(opened: OpenAccount, number: int, entry: Entry) -> Job:
    job = Job(
        ref_of_subject(opened, entry.subject),
        deque([Planned(entry.subject, entry.reversing_step(), number)]),
    )
    if entry.step.verb is Verb.PURGE:
        job.leave_alone(_FOR_GOOD)
    return job
