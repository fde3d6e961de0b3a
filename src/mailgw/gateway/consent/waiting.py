"""What waits for the owner, and settling it."""

from dataclasses import dataclass

from mailgw.accounts.account import Access
from mailgw.gateway.consent import approval
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.organizing import held
from mailgw.gateway.sending import drafting, send
from mailgw.gateway.sending.delivery import ACTION as SEND
from mailgw.mailstore.appending import with_message_id
from mailgw.mailstore.changes.survey import identify
from mailgw.mailstore.envelopes import fetch_hits
from mailgw.mailstore.session import Session
from mailgw.message.compose.composer import Letter
from mailgw.model.errors import NotFound
from mailgw.model.mail import Hit
from mailgw.model.ref import Ref
from mailgw.model.roles import Role
from mailgw.state import approvals, drafts
from mailgw.state.drafts import DraftNote


@dataclass(frozen=True)
class Waiting:
    account: str
    action: str
    time: float
    # A draft's ref, or a request's payload.
    item: str
    to: tuple[str, ...] = ()
    subject: str = ""


@dataclass(frozen=True)
class Settled:
    status: str


async def waiting_in(opened: OpenAccount) -> list[Waiting]:
    """Oldest first. A letter that has left Drafts no longer waits."""
    name = opened.account.name
    found = [
        Waiting(name, one.action, one.time, one.payload)
        for one in approvals.pending(opened.state)
        if one.action != SEND
    ]
    for note in drafts.waiting(opened.state):
        if hit := await _as_it_is_now(opened, note):
            ref, envelope = drafting.note_about(opened, hit).ref, hit.envelope
            found.append(Waiting(name, SEND, note.time, ref, envelope.to, envelope.subject))
        else:
            drafts.forget(opened.state, note.ref)
    return sorted(found, key=lambda one: one.time)


async def settle(gateway: Gateway, one: Waiting) -> object:
    """Puts it to `gateway.owner` as it now is, and carries it out, discards it or leaves it."""
    opened = gateway.one(one.account)
    if one.action == SEND:
        outcome = await send.send_message(gateway, Letter(), one.item)
        if outcome.status == "declined":
            await drafting.move_to_trash(gateway, opened, one.item, approved=True)
            drafts.forget(opened.state, one.item)
            return Settled("discarded, and now in Trash")
        return Settled("still waiting") if outcome.status == "awaiting_approval" else outcome
    gateway.require(opened, Access.ORGANIZE)
    try:
        question = await held.question_for(gateway, opened, one.item)
    except NotFound:
        approvals.withdraw(opened.state, one.action, one.item)
        raise
    decision = await approval.obtain(
        gateway, opened, approval.Request(one.action, one.item, question)
    )
    if decision == "approved":
        return await held.carry_out(gateway, opened, one.item)
    return Settled("discarded" if decision == "declined" else "still waiting")


async def _as_it_is_now(opened: OpenAccount, note: DraftNote) -> Hit | None:
    async def operation(session: Session) -> Hit | None:
        ref = Ref.parse(note.ref)
        where = (await identify(session, [ref])).get(ref)
        if where and where.here:
            return (await fetch_hits(session, [where.here.place])).get(where.here.place)
        mailbox = session.directory.with_role(Role.DRAFTS)
        saved_again = await with_message_id(session, mailbox, note.message_id)
        return saved_again[-1] if saved_again else None

    return await opened.store.run(operation)
