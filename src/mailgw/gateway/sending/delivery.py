"""Sends a letter that may be sent, at most once, and tells the truth about the outcome."""

import asyncio
import contextlib
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from mailgw.gateway.gateway import OpenAccount
from mailgw.gateway.sending.drafting import listed_recipients
from mailgw.gateway.sending.outbox import Outbox
from mailgw.gateway.sending.sent_copy import file_copy
from mailgw.mailstore.directory import Directory
from mailgw.mailstore.drafts import mark_answered, remove_draft
from mailgw.message.compose.composer import Composed
from mailgw.message.compose.outgoing import new_message_id
from mailgw.message.compose.recipients import key
from mailgw.model.errors import MailgwError
from mailgw.model.mailbox import Semantics
from mailgw.model.ref import Ref
from mailgw.smtp.submission import OutcomeUnknown
from mailgw.state import audit, drafts, sends
from mailgw.state.drafts import DraftNote

ACTION = "send_message"
REPEAT_SECONDS = 600
# Bridge answers a repeat within this time with success, and sends nothing.
_BRIDGE_REPEAT_SECONDS = 1800

_UNKNOWN = (
    "The connection broke after the letter was handed over, so it may have been delivered. Do not "
    "send it again: ask the user to check with a recipient."
)
_REPEAT = "The same letter was sent a few minutes ago, so it was not sent again."
_REPEAT_OF_UNKNOWN = (
    "Not sent again: the same letter was handed over a few minutes ago, and it is not known "
    "whether the server took it. It may have been delivered: ask the user to check with a "
    "recipient."
)


@dataclass(frozen=True)
class Outcome:
    status: Literal["sent", "awaiting_approval", "declined", "duplicate", "unknown"]
    message_id: str = ""
    # Of the copy in Sent, or of the draft that remains.
    ref: str = ""
    recipients: Sequence[str] = ()
    note: str = ""
    warning: str = ""


def limits(opened: OpenAccount, directory: Directory) -> sends.Limits:
    is_bridge = directory.semantics is Semantics.PROTON
    window = _BRIDGE_REPEAT_SECONDS if is_bridge else REPEAT_SECONDS
    return sends.Limits(opened.account.sends_per_hour, window)


def repeat_key(composed: Composed, draft: DraftNote | None) -> str:
    """A letter and the draft that it waited as are one, although Bridge rebuilds the draft."""
    return (draft.stands_for if draft else "") or composed.outgoing.fingerprint


def duplicate(opened: OpenAccount, earlier: sends.Repeat) -> Outcome:
    audit.record(opened.state, ACTION, "duplicate", message_id=earlier.message_id)
    note = _REPEAT if earlier.confirmed else _REPEAT_OF_UNKNOWN
    return Outcome("duplicate", earlier.message_id, note=note)


async def deliver(
    opened: OpenAccount, directory: Directory, composed: Composed, draft: DraftNote | None
) -> Outcome:
    """Raises only if nothing was sent."""
    state, outgoing = opened.state, composed.outgoing
    if draft and directory.semantics is Semantics.GMAIL:
        # Were Gmail to take the two for one message, removing the draft would delete the copy.
        outgoing = replace(outgoing, message_id=new_message_id(outgoing.sender))
    letter_key, reservation = repeat_key(composed, draft), 0

    def reserve() -> None:
        """At the last moment, so that a process killed any earlier holds no letter back."""
        nonlocal reservation
        reservation = sends.reserve(
            state, letter_key, outgoing.message_id, limits(opened, directory)
        )

    outcome = Outcome("sent", outgoing.message_id, recipients=listed_recipients(composed))
    facts = {"message_id": outgoing.message_id, "recipients": outgoing.recipients}
    try:
        await opened.keep(Outbox).smtp.send(
            outgoing.sender.address, outgoing.recipients, outgoing.as_bytes(with_bcc=False), reserve
        )
    except sends.Repeat as earlier:
        return duplicate(opened, earlier)
    except OutcomeUnknown:
        with contextlib.suppress(MailgwError):
            audit.record(state, ACTION, "unknown", **facts)
            if draft:
                drafts.save(state, replace(draft, waiting=False))
        return replace(outcome, status="unknown", ref=draft.ref if draft else "", note=_UNKNOWN)
    except MailgwError:
        if reservation:
            sends.release(state, reservation)
        raise

    warnings = list(composed.warnings)

    async def despite_failure(what: str, step: Awaitable[str | None]) -> str | None:
        try:
            return await step
        except Exception as error:  # Whatever it is, an error would have the letter sent again.
            reason = error if isinstance(error, MailgwError) else type(error).__name__
            warnings.append(f"The letter was sent, so do not send it again, but {what}: {reason}")
            return None

    async def record() -> None:
        sends.confirm(state, reservation, map(key, outgoing.recipients))
        audit.record(state, ACTION, "sent", **facts)

    async def file() -> str:
        """The draft goes only once Sent has the letter, as it may be the owner's only copy."""
        if draft:
            with contextlib.suppress(MailgwError):
                drafts.save(state, replace(draft, waiting=False))
        ref = await file_copy(opened, outgoing, directory)
        if draft:
            await despite_failure("its draft is still in Drafts", drop_draft(opened, draft))
        return ref

    kept = ", so its draft stays in Drafts" if draft else ""
    steps = {f"no copy was saved in Sent{kept}": file()}
    tidying = {"it was not recorded": record()}
    if composed.answers:
        marking = partial(mark_answered, Ref.parse(composed.answers))
        tidying["the original was not marked as answered"] = opened.store.run(marking, writing=True)
    ref, *_ = await asyncio.gather(*(despite_failure(*one) for one in (steps | tidying).items()))
    return replace(outcome, ref=ref or "", warning=" ".join(warnings))


async def drop_draft(opened: OpenAccount, draft: DraftNote) -> None:
    drafts.forget(opened.state, draft.ref)
    await opened.store.run(partial(remove_draft, Ref.parse(draft.ref)), writing=True)
