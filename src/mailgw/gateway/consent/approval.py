"""The owner's consent to one action. It arrives through the door, never through an argument."""

from dataclasses import dataclass

from mailgw.gateway.consent.owner import Decision, Owner
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.model.errors import Refused
from mailgw.state import approvals, audit


@dataclass(frozen=True)
class Request:
    action: str
    # Says exactly what is to be done, and may be stored: refs, hashes, names and addresses.
    payload: str
    # For the owner's eyes only, and never stored.
    question: str


async def obtain(gateway: Gateway, opened: OpenAccount, request: Request) -> Decision:
    """Everything before this call must be safe to run again.

    The request is stored before it is put, so it waits for `mailgw approve` whatever becomes of
    the call. An answer counts once, for this account, action, payload and question.
    """
    decision = await _decide(gateway.owner, opened, request)
    audit.record(opened.state, "approval", decision, of=request.action)
    return decision


async def _decide(owner: Owner | None, opened: OpenAccount, request: Request) -> Decision:
    state, terms = opened.state, (request.action, request.payload, request.question)
    earlier = owner.earlier_answer if owner else None
    unanswered = earlier is not None and earlier.decision == "awaiting_approval"
    if earlier and not unanswered:
        if approvals.redeem(state, earlier.ticket, *terms):
            return earlier.decision
        audit.record(state, "approval", "void", of=request.action)
    ticket = approvals.open_request(state, *terms)
    if owner is None or unanswered:
        return "awaiting_approval"
    decision = await owner.ask(request.question, ticket)
    if decision != "awaiting_approval" and not approvals.redeem(state, ticket, *terms):
        audit.record(state, "approval", "void", of=request.action)
        raise Refused(
            "The answer came too late, or the same request was made or settled elsewhere "
            "meanwhile. This call did nothing. Check what has happened before trying again."
        )
    return decision
