"""Sets or clears a flag, and learns in the same flight how it stood before and stands after."""

from collections.abc import Sequence
from dataclasses import dataclass

from mailgw.imap.commands import Command, Syntax
from mailgw.imap.replies import Replies, flags_of
from mailgw.mailstore.changes import writing
from mailgw.mailstore.changes.survey import Copy
from mailgw.mailstore.session import Session
from mailgw.model.query import DELETED


@dataclass(frozen=True)
class Flagging:
    replies: Replies
    # The UIDs that the STORE had reason to change.
    needed: set[int]
    # The UIDs that are live and as asked afterwards.
    as_asked: set[int]

    @property
    def is_proof(self) -> bool:
        # A session goes on answering for expunged mail until it has reported the expunge.
        return not self.replies.of("EXPUNGE") and not self.replies.failure


async def set_flag(session: Session, copies: Sequence[Copy], flag: str, value: bool) -> Flagging:
    """`copies` lie in one mailbox, and `flag` is a system flag."""
    store = _between_searches if session.offers("SEARCHRES") else _between_fetches
    return await store(session, copies, flag, value)


async def _between_searches(
    session: Session, copies: Sequence[Copy], flag: str, value: bool
) -> Flagging:
    """A few lines of reply, however many messages there are."""
    key = flag.removeprefix("\\").upper()
    asked, opposite = (key, f"UN{key}") if value else (f"UN{key}", key)
    change = writing.flag_change([flag], "+" if value else "-")
    storing = writing.on_live(session, copies, "UID STORE", *change, only=opposite)
    checking = [
        Command("UID SEARCH", Syntax(f"RETURN (ALL) {asked} UNDELETED UID"), uids)
        for uids in session.uid_sets(one.uid for one in copies)
    ]
    replies = await writing.send(session, copies, [*storing, *checking, Command("NOOP")])
    tags = [outcome.tag for outcome in replies.outcomes]
    before, after = tags[: len(storing)], tags[len(storing) :]
    return Flagging(replies, _found_by(replies, before), _found_by(replies, after))


async def _between_fetches(
    session: Session, copies: Sequence[Copy], flag: str, value: bool
) -> Flagging:
    change = writing.flag_change([flag], "+" if value else "-")
    # Dovecot sends all its tagged replies last, so an extra item tells each FETCH's replies.
    commands = [
        *writing.on(session, copies, "UID FETCH", [Syntax("FLAGS INTERNALDATE")]),
        *writing.on(session, copies, "UID STORE", *change),
        *writing.on(session, copies, "UID FETCH", [Syntax("FLAGS RFC822.SIZE")]),
        Command("NOOP"),
    ]
    replies = await writing.send(session, copies, commands)
    before, after = (_flags_beside(replies, item) for item in (b"INTERNALDATE", b"RFC822.SIZE"))
    spared = {uid for uid, flags in before.items() if DELETED in flags or (flag in flags) == value}
    # What the first FETCH did not find had gone, unless that FETCH failed.
    present = {one.uid for one in copies} if replies.failure else before.keys()
    return Flagging(
        replies,
        present - spared,
        {uid for uid, flags in after.items() if DELETED not in flags and (flag in flags) == value},
    )


def _found_by(replies: Replies, tags: Sequence[bytes]) -> set[int]:
    """Each ESEARCH response begins by naming its command (RFC 4731 section 3.1)."""
    own = [
        response
        for response in replies.of("ESEARCH")
        if any(b'"%s"' % tag in response.data for tag in tags)
    ]
    return set(Replies(own).found())


def _flags_beside(replies: Replies, item: bytes) -> dict[int, frozenset[str]]:
    marked = Replies([one for one in replies.of("FETCH") if item in one.data.upper()])
    return {uid: flags_of(items) for uid, items in marked.fetched().items()}
