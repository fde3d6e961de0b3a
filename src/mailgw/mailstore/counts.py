"""How many messages each mailbox holds, without excluded mail or mail flagged \\Deleted."""

from collections.abc import Sequence
from typing import NamedTuple

from mailgw.imap.commands import Command, Syntax
from mailgw.mailstore.criteria import search_command
from mailgw.mailstore.exclusion import without_hidden
from mailgw.mailstore.session import Session
from mailgw.model.mailbox import Mailbox, Semantics
from mailgw.model.roles import Role


class Counts(NamedTuple):
    messages: int
    unread: int


def status_commands(session: Session, mailboxes: Sequence[Mailbox], items: str) -> list[Command]:
    if session.offers("LIST-STATUS") and len(mailboxes) > 3:
        return [session.list_command(Syntax(f"STATUS ({items})"))]
    return [Command("STATUS", one.wire_name, [Syntax(items)]) for one in mailboxes]


async def count_mailboxes(session: Session) -> dict[Mailbox, Counts]:
    """Leaves out a mailbox that the server will not open."""
    directory = session.directory
    session.confirms_directory = True
    if directory.excluded:
        return await _count_by_search(session, directory.mailboxes)
    # STATUS counts mail flagged \Deleted. Gmail keeps none, and is slow to open a mailbox.
    may_keep_deleted = () if directory.semantics is Semantics.GMAIL else directory.mailboxes
    clean = session.memory.without_deleted
    # The inbox has usually changed, and asking at once saves a second flight.
    doubted = [one for one in may_keep_deleted if one not in clean or one.role is Role.INBOX]
    items = f"MESSAGES UNSEEN{' UIDVALIDITY HIGHESTMODSEQ' if session.offers('CONDSTORE') else ''}"
    find_deleted = [search_command(session, [Syntax("DELETED")])]
    opened, listing = await session.fly(
        [(mailbox, find_deleted) for mailbox in doubted],
        status=status_commands(session, directory.mailboxes, items),
    )
    statuses, counts, marks = listing.statuses(), {}, {}
    for mailbox in directory.mailboxes:
        if status := statuses.get(mailbox.wire_name):
            counts[mailbox] = Counts(status.get(b"MESSAGES", 0), status.get(b"UNSEEN", 0))
            marks[mailbox] = status.get(b"UIDVALIDITY", 0), status.get(b"HIGHESTMODSEQ", 0)
    changed = [one for one in clean.keys() - doubted if marks.get(one, clean[one]) != clean[one]]
    if changed:
        opened += (await session.fly([(mailbox, find_deleted) for mailbox in changed]))[0]
    with_deleted = [one.mailbox for one in opened if one.replies.found()]
    unproven = {
        *with_deleted,
        *(one.mailbox for one in opened if one.refusal or one.replies.failure),
    }
    session.memory.without_deleted = {
        one: marks[one]
        for one in may_keep_deleted
        if one in marks and all(marks[one]) and one not in unproven
    }
    return counts | (await _count_by_search(session, with_deleted) if with_deleted else {})


async def _count_by_search(session: Session, mailboxes: Sequence[Mailbox]) -> dict[Mailbox, Counts]:
    searches = [[search_command(session, [Syntax(key)])] for key in ("UNDELETED", "UNSEEN")]
    opened, _ = await session.fly([(box, search) for box in mailboxes for search in searches])
    present = {one.mailbox: one.replies.found() for one in opened[::2] if not one.refusal}
    unseen = {one.mailbox: set(one.replies.found()) for one in opened[1::2]}
    return {
        mailbox: Counts(len(uids), len(unseen[mailbox].intersection(uids)))
        for mailbox, uids in (await without_hidden(session, present)).items()
    }
