"""Creating, renaming and deleting mailboxes."""

import json
from typing import Literal

from mailgw.gateway.consent import approval
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.organizing import changing
from mailgw.gateway.organizing.changing import Changed
from mailgw.mailstore.changes import mailboxes
from mailgw.mailstore.changes.settling import settle_pending
from mailgw.mailstore.session import Session
from mailgw.model.changes import MailboxEntry
from mailgw.model.errors import InvalidInput, NotFound, Refused, ServerRefused
from mailgw.model.mailbox import Kind, Mailbox
from mailgw.state import audit, journal

ACTION = "manage_mailbox"

Action = Literal["create", "rename", "delete"]


async def manage_mailbox(
    gateway: Gateway, account: str, action: Action, name: str, new_name: str, kind: str
) -> Changed:
    opened = gateway.one(account)
    if bool(new_name) != (action == "rename"):
        raise InvalidInput("`new_name` goes with the action `rename`, and with no other.")

    async def prepare(session: Session) -> MailboxEntry:
        await session.confirm_directory()
        if action == "create":
            return MailboxEntry(
                "", await mailboxes.full_name(session, name, Kind(kind or "folder"))
            )
        mailbox = session.directory.resolve(name, prefer=Kind(kind) if kind else None)
        if action == "rename":
            return MailboxEntry(
                mailbox.name, await mailboxes.full_name(session, new_name, mailbox.kind)
            )
        await mailboxes.check(session, MailboxEntry(mailbox.name, ""))
        return MailboxEntry(mailbox.name, "", await mailboxes.count_mail(session, mailbox) > 0)

    with changing.policed(gateway, opened, ACTION):
        entry = await opened.store.run(prepare)
        if entry.held_mail:
            changing.require_permanent_deletion(opened)
    if entry.held_mail:
        payload = json.dumps({"action": ACTION, "name": entry.old_name})
        request = approval.Request(ACTION, payload, await question_about(opened, entry.old_name))
        if (decision := await approval.obtain(gateway, opened, request)) != "approved":
            return changing.not_approved(decision)
    return await carry_out(gateway, opened, entry)


async def question_about(opened: OpenAccount, name: str) -> str:
    async def count(session: Session) -> int:
        return await mailboxes.count_mail(session, _named(session, name))

    return (
        f"Delete the mailbox {json.dumps(name, ensure_ascii=False)}, which holds "
        f"{await opened.store.run(count):,} messages, FOR GOOD? This cannot be undone.\n"
        f"Account: {opened.account.email}"
    )


async def carry_out(gateway: Gateway, opened: OpenAccount, entry: MailboxEntry) -> Changed:
    """An entry that says `held_mail` has been approved."""
    change = journal.Change(changing.new_id(), ACTION, approved=entry.held_mail)
    with changing.policed(gateway, opened, ACTION):
        if entry.held_mail:
            changing.require_permanent_deletion(opened)
        async with opened.state.locked():
            await change_mailbox(opened, entry, change)
    undo_id = "" if entry.held_mail else change.id
    return Changed(changed=1, name=entry.new_name or entry.old_name, undo_id=undo_id)


async def change_mailbox(opened: OpenAccount, entry: MailboxEntry, change: journal.Change) -> None:
    """The caller holds the account's lock."""
    state, numbers = opened.state, list[int]()

    async def operation(session: Session) -> None:
        await session.confirm_directory()
        await settle_pending(session, state)
        if numbers:  # Sent on a connection that broke, or that has since seen the list change.
            return
        doomed = _named(session, entry.old_name) if entry.old_name else None
        await mailboxes.check(session, entry, restoring=change.action == journal.UNDO)
        if (
            doomed
            and not (entry.new_name or entry.held_mail)
            and await mailboxes.count_mail(session, doomed)
        ):
            raise Refused(f"{doomed.name} holds mail now, and was left alone.")
        numbers.extend(journal.intend(state, change, [entry]))
        try:
            await mailboxes.carry_out(session, entry)
        except ServerRefused:
            journal.conclude(state, dict.fromkeys(numbers))
            raise
        journal.conclude(state, dict.fromkeys(numbers, entry))
        session.memory.directory = None

    async def confirm(session: Session) -> bool:
        await session.confirm_directory()
        return mailboxes.took_effect(session.directory, entry)

    await opened.store.run(operation, writing=True)
    if not await opened.store.run(confirm, writing=True):
        journal.conclude(state, dict.fromkeys(numbers), interrupted=True)
        raise ServerRefused("The server's list of mailboxes does not show the change. Try again.")
    audit.record(
        state,
        change.action,
        "done",
        old_name=entry.old_name,
        new_name=entry.new_name,
        undo_id=change.id,
    )


def _named(session: Session, stored_name: str) -> Mailbox:
    """Exactly: as a short name, it could mean another mailbox by now."""
    if mailbox := session.directory.named(stored_name):
        return mailbox
    raise NotFound(f"Left alone: {stored_name} has been renamed, deleted or excluded since.")
