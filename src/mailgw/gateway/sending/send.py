"""Decides whether a letter may leave. This is the only way to `delivery.deliver`."""

import asyncio
import contextlib
from dataclasses import replace

from mailgw.accounts.account import Access
from mailgw.gateway.consent import approval
from mailgw.gateway.consent.owner import AnswerComesLater, Decision
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.sending import delivery, drafting, letters
from mailgw.gateway.sending.delivery import ACTION, Outcome
from mailgw.gateway.sending.outbox import Outbox
from mailgw.gateway.sending.storing import remove_spares
from mailgw.mailstore.changes.survey import identify
from mailgw.mailstore.directory import Directory
from mailgw.mailstore.session import Session
from mailgw.message.compose.composer import Composed, Letter
from mailgw.message.compose.question import question
from mailgw.message.compose.recipients import is_trusted
from mailgw.model.errors import ConfigError, InvalidInput, MailgwError, Refused
from mailgw.model.ref import Ref
from mailgw.state import approvals, audit, drafts, sends
from mailgw.state.drafts import DraftNote

_WAITS = (
    "Not sent. The letter waits in Drafts: the user can send it from a mail app, or by running "
    "`mailgw approve` in a terminal themselves."
)
_DECLINED = "Not sent: the user declined. Do not try again unless they ask."


async def send_message(gateway: Gateway, letter: Letter, draft_ref: str = "") -> Outcome:
    opened = letters.account_for(gateway, letter, draft_ref)
    with letters.attempt(gateway, opened, ACTION, Access.SEND):
        if opened.account.smtp is None:
            raise ConfigError(
                f"Account {opened.account.name} has no SMTP server, so it cannot send. Use "
                "create_draft, or have the owner set `smtp_host`."
            )
        if not draft_ref:  # One may name a spare copy.
            await remove_spares(opened)
            composed = await letters.write(gateway, opened, letter)
            draft = drafts.standing_for(opened.state, composed.outgoing.fingerprint)
        elif letter != Letter(account=letter.account):
            raise InvalidInput(
                "`draft_ref` sends the draft as it is, and takes no other argument. Change the "
                "draft first, with create_draft and `replace_ref`."
            )
        else:
            composed, draft = await drafting.load(opened, draft_ref)
        if not composed.outgoing.recipients:
            raise InvalidInput("The letter has no recipient. Give `to`, `cc` or `bcc`.")
        return await _Sending(gateway, opened, composed, draft, bool(draft_ref)).run()


class _Sending:
    def __init__(
        self,
        gateway: Gateway,
        opened: OpenAccount,
        composed: Composed,
        draft: DraftNote | None,
        from_draft: bool,
    ) -> None:
        self._gateway = gateway
        self._opened = opened
        self._outbox = opened.keep(Outbox)
        self._composed = composed
        self._outgoing = composed.outgoing
        # The draft that is being sent, or the one that an earlier call left for this letter.
        self._draft = draft
        self._from_draft = from_draft

    async def run(self) -> Outcome:
        opened, state = self._opened, self._opened.state
        directory = await opened.store.run(_directory)
        # Checked again when it counts, but the owner should not be asked in vain.
        limits = delivery.limits(opened, directory)
        try:
            sends.check(state, delivery.repeat_key(self._composed, self._draft), limits)
        except sends.Repeat as earlier:
            return delivery.duplicate(opened, earlier)
        if not self._from_draft:
            await self._require_draft_unchanged()
        decision = "approved" if self._needs_no_approval() else await self._ask()
        if decision == "approved":
            delivering = delivery.deliver(opened, directory, self._composed, self._draft)
            return await self._outbox.finish(delivering)
        audit.record(state, ACTION, decision, recipients=self._outgoing.recipients)
        outcome = Outcome(
            decision,
            recipients=drafting.listed_recipients(self._composed),
            warning=" ".join(self._composed.warnings),
        )
        if decision == "awaiting_approval":
            draft = await self._outbox.finish(self._leave_waiting())
            return replace(outcome, message_id=draft.message_id, ref=draft.ref, note=_WAITS)
        return replace(outcome, ref=await self._stop_waiting(), note=_DECLINED)

    def _needs_no_approval(self) -> bool:
        # A draft that waits has been promised to the owner's eyes, whatever it says by now.
        if self._draft and self._draft.waiting:
            return False
        trusted = self._opened.account.trusted_recipients
        return all(is_trusted(address, trusted) for address in self._outgoing.recipients)

    async def _ask(self) -> Decision:
        opened, outgoing, owner = self._opened, self._outgoing, self._gateway.owner
        history = await self._outbox.written_before(outgoing.recipients) if owner else {}
        shown = await asyncio.to_thread(
            question, opened.account.name, outgoing, history, self._composed.warnings
        )
        request = approval.Request(ACTION, outgoing.fingerprint, shown)
        try:
            decision = await approval.obtain(self._gateway, opened, request)
        except (AnswerComesLater, asyncio.CancelledError):
            # This call may be the last that is heard of the letter.
            with contextlib.suppress(MailgwError):
                await self._outbox.finish(self._leave_waiting())
            raise
        if decision == "approved" and owner and not owner.earlier_answer:
            await self._require_draft_unchanged()  # It was last seen before the question.
        return decision

    async def _require_draft_unchanged(self) -> None:
        """An edit gives a draft a new UID, and sending it from a mail app removes it."""
        if self._draft is None:
            return
        ref = Ref.parse(self._draft.ref)
        if not await self._opened.store.run(lambda session: identify(session, [ref])):
            approvals.withdraw(self._opened.state, ACTION, self._outgoing.fingerprint)
            drafts.save(self._opened.state, replace(self._draft, stands_for=""))
            raise Refused(
                "This letter's draft has meanwhile been changed, deleted or sent from a mail app, "
                "so nothing was sent now. Look in Drafts and Sent before trying again."
            )

    async def _leave_waiting(self) -> DraftNote:
        if self._draft:
            drafts.save(self._opened.state, replace(self._draft, waiting=True))
            return self._draft
        fingerprint = self._outgoing.fingerprint
        async with self._opened.state.locked():  # The same call may have been made twice at once.
            return drafts.standing_for(self._opened.state, fingerprint) or await drafting.store(
                self._opened, self._composed, waiting=True, stands_for=fingerprint
            )

    async def _stop_waiting(self) -> str:
        """Returns the ref of a draft that remains."""
        if self._draft is None:
            return ""
        if not self._from_draft:
            with contextlib.suppress(MailgwError):
                await delivery.drop_draft(self._opened, self._draft)
                return ""
        drafts.save(self._opened.state, replace(self._draft, waiting=False))
        return self._draft.ref


async def _directory(session: Session) -> Directory:
    return session.directory
