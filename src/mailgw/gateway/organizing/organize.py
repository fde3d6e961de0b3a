"""Moving, flagging, labelling and deleting messages."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from mailgw.gateway.consent import approval
from mailgw.gateway.finding.find import joined
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.organizing import changing
from mailgw.gateway.organizing import targets as selecting
from mailgw.gateway.organizing.changing import Changed, Failure
from mailgw.gateway.organizing.targets import Selection, Targets
from mailgw.gateway.summaries import Summary, summary
from mailgw.mailstore.changes import organizer_for
from mailgw.mailstore.changes.engine import Engine, Progress, rehearse
from mailgw.mailstore.changes.jobs import Job
from mailgw.mailstore.changes.requests import Delete, Flag, Label, Move, Request
from mailgw.mailstore.envelopes import fetch_hits
from mailgw.mailstore.session import Session
from mailgw.message.compose.question import quoted_block
from mailgw.model.errors import MailgwError
from mailgw.model.mailbox import Mailbox, Place
from mailgw.model.ref import Ref
from mailgw.model.results import as_many_as_fit, shortened
from mailgw.state import audit, journal, plans

ACTIONS: dict[type[Request], str] = {
    Move: "move_messages",
    Flag: "flag_messages",
    Label: "label_messages",
    Delete: "delete_messages",
}

_PURGE = Delete(permanent=True)
_SAMPLE = 10
_SAMPLE_CHARACTERS = 5000
_REFS_AUDITED = 20


@dataclass(frozen=True)
class Preview:
    count: int
    # Of these, the messages that are already as asked.
    unchanged: int | None
    sample: Sequence[Summary]
    failed: Sequence[Failure]
    failed_not_listed: int | None
    needs_approval: bool
    incomplete: str
    plan: str
    note: str


@dataclass(frozen=True)
class _Rehearsal:
    jobs: Sequence[Job]
    sample: Sequence[Summary]
    # Trash or Spam, where the messages would go there.
    bin: Mailbox | None

    @property
    def changing(self) -> int:
        return sum(bool(job.steps) for job in self.jobs)


async def change_messages(
    gateway: Gateway, request: Request, targets: Targets
) -> Changed | Preview:
    described = json.dumps([ACTIONS[type(request)], asdict(request)])
    if targets.plan:
        selection = selecting.of_plan(gateway, targets, described)
    elif targets.refs:
        selection = selecting.of_refs(gateway, targets)
    else:
        selection = await selecting.of_query(
            gateway, targets, every_copy=isinstance(request, Flag | Delete)
        )
    for opened in selection.refs:
        _require_allowed(gateway, opened, request)
    if not targets.plan and (targets.preview or not targets.refs):
        return await _preview(gateway, request, selection, described)

    change_id, results = changing.new_id(), []
    for opened, refs in selection.refs.items():
        try:
            result = await change_refs(gateway, opened, request, refs, change_id=change_id)
        except MailgwError as error:
            if len(selection.refs) == 1:
                raise
            result = Changed(failed=[Failure(str(ref), str(error)) for ref in refs])
        if targets.plan and not result.status and (result.changed or not result.failed):
            plans.mark_carried_out(opened.state, targets.plan.strip())
        results.append(result)
    return changing.combined(results, selection.failures)


async def change_refs(
    gateway: Gateway,
    opened: OpenAccount,
    request: Request,
    refs: Sequence[Ref],
    *,
    change_id: str = "",
    approved: bool = False,
) -> Changed:
    """Takes the account's lock, and asks the owner where the policy says so."""
    action = ACTIONS[type(request)]
    _require_allowed(gateway, opened, request)
    with changing.policed(gateway, opened, action):
        async with opened.state.locked():
            question = "" if approved else await _question_if_needed(gateway, opened, request, refs)
            if not question:
                change = journal.Change(change_id or changing.new_id(), action, approved)
                return await _carry_out(gateway, opened, request, refs, change)
    payload = json.dumps(
        {"action": action, "request": asdict(request), "refs": list(map(str, refs))}
    )
    decision = await approval.obtain(gateway, opened, approval.Request(action, payload, question))
    if decision != "approved":
        return changing.not_approved(decision)
    return await change_refs(gateway, opened, request, refs, change_id=change_id, approved=True)


async def question_about(
    gateway: Gateway, opened: OpenAccount, request: Request, refs: Sequence[Ref]
) -> str:
    return _question(opened, request, await _rehearse(gateway, opened, request, refs))


def _require_allowed(gateway: Gateway, opened: OpenAccount, request: Request) -> None:
    with changing.policed(gateway, opened, ACTIONS[type(request)]):
        if request == _PURGE:
            changing.require_permanent_deletion(opened)


async def _carry_out(
    gateway: Gateway,
    opened: OpenAccount,
    request: Request,
    refs: Sequence[Ref],
    change: journal.Change,
) -> Changed:
    jobs = [Job(ref) for ref in refs]
    engine = Engine(opened.store, opened.state, change, request)
    try:
        await engine.run(jobs, _progress(gateway, len(jobs), "changed"))
    finally:  # A call that is cancelled half way has still changed something.
        touched = [job.ref for job in jobs if job.done]
        failures = changing.failures_of(jobs)
        if touched or failures:
            audit.record(
                opened.state,
                change.action,
                "done" if not failures else "partly done" if touched else "failed",
                **asdict(request),
                changed=len(touched),
                failed=len(failures) or None,
                refs=list(map(str, touched[:_REFS_AUDITED])),
                undo_id=change.id,
            )
    # Also where the outcome is still open.
    undoable = request != _PURGE and journal.has_entries(opened.state, change.id)
    return Changed(
        changed=sum(bool(job.done) and not job.failure for job in jobs),
        unchanged=sum(not job.done and not job.failure for job in jobs) or None,
        failed=failures,
        refs=changing.new_refs(opened, jobs),
        undo_id=change.id if undoable else "",
    )


async def _preview(
    gateway: Gateway, request: Request, selection: Selection, described: str
) -> Preview:
    rehearsals = {}
    for opened, refs in selection.refs.items():
        with changing.policed(gateway, opened, ACTIONS[type(request)]):
            rehearsals[opened] = await _rehearse(gateway, opened, request, refs)
    jobs = [job for one in rehearsals.values() for job in one.jobs]
    count = sum(not job.failure for job in jobs)
    plan = changing.new_id() if count else ""
    for opened, rehearsal in rehearsals.items():
        if passing := [str(job.ref) for job in rehearsal.jobs if not job.failure]:
            plans.save(opened.state, plan, described, passing)
    failed, not_listed = changing.listed_failures(
        [*selection.failures, *changing.failures_of(jobs)]
    )
    return Preview(
        count=count,
        unchanged=count - sum(one.changing for one in rehearsals.values()) or None,
        sample=as_many_as_fit(
            (one for each in rehearsals.values() for one in each.sample), _SAMPLE_CHARACTERS
        ),
        failed=failed,
        failed_not_listed=not_listed,
        needs_approval=any(
            _needs_approval(opened, request, one) for opened, one in rehearsals.items()
        ),
        incomplete=joined(selection.incomplete),
        plan=plan,
        note="Nothing was changed."
        + (" To go ahead, repeat the call with `plan`." if plan else ""),
    )


async def _rehearse(
    gateway: Gateway, opened: OpenAccount, request: Request, refs: Sequence[Ref]
) -> _Rehearsal:
    bin_ = await _bin(opened, request)
    jobs = [Job(ref) for ref in refs]
    await rehearse(opened.store, request, jobs, _progress(gateway, len(jobs), "checked"))
    passing = (job for job in jobs if not job.failure)
    shown = sorted(passing, key=lambda job: not job.steps)[:_SAMPLE]

    async def sample(session: Session) -> list[Summary]:
        places = [Place(session.directory.of_ref(job.ref), job.ref.uid) for job in shown]
        hits = await fetch_hits(session, places)
        return [
            summary(opened.account, hits[place], name_account=False, name_mailbox=True)
            for place in places
            if place in hits
        ]

    return _Rehearsal(jobs, await opened.store.run(sample), bin_)


async def _bin(opened: OpenAccount, request: Request) -> Mailbox | None:
    async def operation(session: Session) -> Mailbox | None:
        steps = request.intent(organizer_for(session)).outline
        targets = (session.directory.named(step.target) for step in steps)
        return next((one for one in targets if one and one.discarded), None)

    return await opened.store.run(operation, writing=True)


async def _question_if_needed(
    gateway: Gateway, opened: OpenAccount, request: Request, refs: Sequence[Ref]
) -> str:
    could_need = request == _PURGE or (
        len(refs) > changing.discard_allowance(opened) and await _bin(opened, request)
    )
    if not could_need:
        return ""
    rehearsal = await _rehearse(gateway, opened, request, refs)
    return (
        _question(opened, request, rehearsal) if _needs_approval(opened, request, rehearsal) else ""
    )


def _needs_approval(opened: OpenAccount, request: Request, rehearsal: _Rehearsal) -> bool:
    if request == _PURGE:
        return bool(rehearsal.jobs)
    return bool(rehearsal.bin) and rehearsal.changing > max(changing.discard_allowance(opened), 0)


def _question(opened: OpenAccount, request: Request, rehearsal: _Rehearsal) -> str:
    count = f"{rehearsal.changing:,} message{'' if rehearsal.changing == 1 else 's'}"
    if request == _PURGE:
        action = f"Delete {count} FOR GOOD? This cannot be undone."
    elif rehearsal.bin:
        action = f"Move {count} to {json.dumps(rehearsal.bin.name, ensure_ascii=False)}?"
    else:  # It has waited for approval, and its destination has ceased to be Trash or Spam.
        action = f"Move {count}?"
    sample = (
        f"{shortened(one.from_, 80)}: {shortened(one.subject, 80)}" for one in rehearsal.sample
    )
    return f"{action}\nAccount: {opened.account.email}\n\n{quoted_block('Among them', sample)}"


def _progress(gateway: Gateway, total: int, verb: str) -> Progress:
    return lambda done: gateway.progress(done, total, f"{done:,} of {total:,} messages {verb}")
