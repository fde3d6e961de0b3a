"""Finishes, on an account's first use, whatever a crash left half done."""

import contextlib

from mailgw.accounts.account import Access
from mailgw.gateway.gateway import OpenAccount
from mailgw.model.errors import MailgwError


async def recover(opened: OpenAccount) -> None:
    """Never in the way: on failure, or if another process is at work, the next change does it."""
    if opened.account.access < Access.ORGANIZE or not opened.has_state:
        return
    from mailgw.state import appends, audit, journal

    with contextlib.suppress(MailgwError):
        journal.forget_old(opened.state)
        if appends.repeated(opened.state):
            from mailgw.gateway.sending.storing import remove_spares

            await remove_spares(opened)
        if not journal.pending(opened.state):
            return
        from mailgw.mailstore.changes.settling import settle_pending

        async with opened.state.locked(wait=0):
            outcomes = await opened.store.run(
                lambda session: settle_pending(session, opened.state), writing=True
            )
        finished = sum(map(bool, outcomes.values()))
        audit.record(
            opened.state, "recover", "done", finished=finished, dropped=len(outcomes) - finished
        )
