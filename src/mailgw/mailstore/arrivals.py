"""Asks the server what mailboxes have gained."""

from collections.abc import Collection

from mailgw.imap.commands import Syntax
from mailgw.mailstore.counts import status_commands
from mailgw.mailstore.criteria import search_command
from mailgw.mailstore.session import Session, Version
from mailgw.model.mailbox import Mailbox


async def versions_of(
    session: Session, mailboxes: Collection[Mailbox], *, then_open: Mailbox | None = None
) -> dict[Mailbox, Version]:
    """One flight. Leaves out a mailbox that the server will not report on."""
    _, listing = await session.fly(
        [(then_open, ())] if then_open else [],
        status=status_commands(session, list(mailboxes), "UIDVALIDITY UIDNEXT MESSAGES"),
    )
    statuses = listing.statuses()
    return {
        mailbox: Version(
            status.get(b"UIDVALIDITY", 0) % 2**32,
            status.get(b"UIDNEXT", 0),
            status.get(b"MESSAGES", 0),
        )
        for mailbox in mailboxes
        if (status := statuses.get(mailbox.wire_name))
    }


async def last_uid(session: Session, mailbox: Mailbox) -> int:
    """Later mail has higher UIDs. The session has visited the mailbox."""
    if uidnext := session.versions[mailbox].uidnext:
        return uidnext - 1
    return max(await uids_after(session, mailbox, 0), default=0)  # NetEase gives no UIDNEXT.


async def uids_after(session: Session, mailbox: Mailbox, uid: int) -> list[int]:
    """Lowest first, without mail flagged \\Deleted."""
    found = await _undeleted(session, mailbox, [f"{uid + 1}:*"])
    most = session.account.profile.quirks.max_messages_per_command
    end = session.versions[mailbox].uidnext
    if most and end - uid > most:
        # Such a server looks only at the highest UIDs of a range (RFC 9738 section 3.1).
        ranges = [f"{first}:{first + most - 1}" for first in range(uid + 1, end, most)]
        found |= await _undeleted(session, mailbox, ranges)
    # "n:*" includes the last message even if its UID is below n (RFC 3501 section 6.4.8).
    return sorted(one for one in found if one > uid)


async def _undeleted(session: Session, mailbox: Mailbox, ranges: list[str]) -> set[int]:
    searches = [search_command(session, [Syntax(f"UNDELETED UID {one}")]) for one in ranges]
    return {
        uid
        for opened in await session.visit([(mailbox, [search]) for search in searches])
        if opened.version.messages  # Bridge fails a UID key in an empty mailbox.
        for uid in opened.replies.check(f"search {mailbox.name}").found()
    }
