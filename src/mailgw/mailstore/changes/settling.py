"""After a step: asks the server what came of it, and finishes what is half done."""

from collections.abc import Mapping
from dataclasses import replace

from mailgw.mailstore.changes import organizer_for
from mailgw.mailstore.changes.mailboxes import (
    carry_over_subscriptions,
    subscribed_within,
    took_effect,
)
from mailgw.mailstore.changes.organizer import Organizer, Report
from mailgw.mailstore.changes.survey import survey
from mailgw.mailstore.session import Session
from mailgw.mailstore.store import let_server_finish
from mailgw.model.changes import Entry, MailboxEntry
from mailgw.state import journal
from mailgw.state.database import State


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
    outcomes |= await check(organizer_for(session), steps, Report(), interrupted=True)
    journal.conclude(state, outcomes, interrupted=True)
    return outcomes


async def check(
    organizer: Organizer, entries: Mapping[int, Entry], report: Report, *, interrupted: bool
) -> dict[int, Entry | None]:
    """Each entry as it turned out, or None if it had no effect."""
    if not entries:
        return {}
    mailboxes = organizer.mailboxes_to_check({one.step for one in entries.values()})
    surveyed = await survey(organizer.session, [one.subject for one in entries.values()], mailboxes)
    pairs = list(zip(entries.values(), surveyed, strict=True))
    subjects = await organizer.conclude(pairs, report, interrupted=interrupted)
    return {
        number: replace(entry, subject=subject) if subject and not entry.needless else None
        for (number, entry), subject in zip(entries.items(), subjects, strict=True)
    }
