"""poll_mailbox: hands out a mailbox's new mail in batches, behind a durable cursor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mailgw.gateway.finding.find import MAX_PAGE
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.summaries import Summary, summary
from mailgw.gateway.watching.own_changes import is_own_doing
from mailgw.mailstore.arrivals import last_uid, uids_after
from mailgw.mailstore.envelopes import fetch_hits, learn_identities
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.session import Session
from mailgw.model import tokens
from mailgw.model.changes import Subject
from mailgw.model.errors import InvalidInput, LimitExceeded
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Mailbox, Place
from mailgw.model.query import DELETED
from mailgw.model.results import as_many_as_fit
from mailgw.state import cursors
from mailgw.state.cursors import Cursor

MAX_NAME = 200
_CHECKPOINT_WIDTHS = (32, 32)

_RESET = (
    "The server renumbered this mailbox, so the cursor starts again from now. Mail since the last "
    "poll was not reported: look for it with list_messages."
)


@dataclass(frozen=True)
class Batch:
    checkpoint: str
    messages: Sequence[Summary] = ()
    more: bool = False
    anchored: bool = False
    reset: bool = False
    incomplete: str = ""


async def poll_mailbox(
    gateway: Gateway, account: str, mailbox: str, name: str, advance: bool, commit: str, limit: int
) -> Batch:
    if len(name) > MAX_NAME:
        raise LimitExceeded(f"A cursor's name has at most {MAX_NAME} characters. Shorten it.")
    opened = gateway.one(account)

    async def operation(session: Session) -> Batch:
        poll = _Poll(opened, session, session.directory.resolve(mailbox), name)
        if commit:
            poll.commit(commit)
        while True:
            # A commit may be sent twice, so it must not use up the batch that follows.
            if batch := await poll.attempt(min(limit, MAX_PAGE), advance and not commit):
                return batch

    return await opened.store.run(operation)


class _Poll:
    def __init__(self, opened: OpenAccount, session: Session, mailbox: Mailbox, name: str) -> None:
        self._opened = opened
        self._session = session
        self._mailbox = mailbox
        self._name = name
        self._purpose = f"checkpoint {(opened.account.key, mailbox.name, name)!r}"
        self._unreadable: set[int] = set()

    def commit(self, checkpoint: str) -> None:
        values = tokens.unpack(self._purpose, checkpoint.strip(), _CHECKPOINT_WIDTHS)
        if values is None:
            raise InvalidInput(
                "This checkpoint is not one of this cursor's. Copy it exactly, and give the same "
                "`account`, `mailbox` and `name` as in the poll that returned it."
            )
        cursors.commit(self._opened.state, self._mailbox.name, self._name, *values)

    async def attempt(self, limit: int, advance: bool) -> Batch | None:
        """None if another poll moved the cursor meanwhile."""
        session, mailbox = self._session, self._mailbox
        cursor = cursors.load(self._opened.state, mailbox.name, self._name)
        if cursor is None:
            await session.visit([(mailbox, ())])
            return await self._anchor(None)
        uids = await uids_after(session, mailbox, cursor.handled)
        version = session.versions[mailbox]
        # Bridge has reused UIDs without changing UIDVALIDITY.
        if version.uidvalidity != cursor.uidvalidity or 0 < version.uidnext <= cursor.offered:
            return await self._anchor(cursor)

        new = await self._new_mail(cursor, uids, limit + 1)
        repeated = [] if advance else [one for one in new if one[0] <= cursor.offered]
        hits = [hit for _, hit in (repeated or new)[:limit]]
        account = self._opened.account
        shown = as_many_as_fit(
            summary(account, hit, name_account=False, name_mailbox=False) for hit in hits
        )
        more = len(shown) < len(new)
        end = new[len(shown) - 1][0] if more else max(uids, default=cursor.handled)
        handled = end if advance or not shown else cursor.handled
        moved = replace(cursor, handled=handled, offered=max(end, cursor.offered))
        if not cursors.swap(self._opened.state, cursor, moved):
            return None
        for hit in hits:
            session.memory.recent.add(Subject.of(hit), hit.flags)
        lost = sum(uid <= end for uid in self._unreadable)
        why = f"The server named {lost} more new messages than it then gave. See list_messages."
        return Batch(self._checkpoint(cursor, end), shown, more, incomplete=why if lost else "")

    async def _anchor(self, old: Cursor | None) -> Batch | None:
        uid = await last_uid(self._session, self._mailbox)
        uidvalidity = self._session.versions[self._mailbox].uidvalidity
        cursor = Cursor(self._mailbox.name, self._name, uidvalidity, uid, uid)
        if not cursors.swap(self._opened.state, old, cursor):
            return None
        batch = Batch(self._checkpoint(cursor, uid), anchored=True)
        return replace(batch, reset=True, incomplete=_RESET) if old else batch

    async def _new_mail(
        self, cursor: Cursor, uids: list[int], enough: int
    ) -> list[tuple[int, Hit]]:
        """The first new messages, `enough` if there are so many, each with its turn."""
        if not uids:
            return []
        session, mailbox = self._session, self._mailbox
        hidden = await hidden_mail(session)
        returned = await self._returned(cursor, uids)
        queue = sorted((returned.get(uid, uid), uid) for uid in uids)
        new: list[tuple[int, Hit]] = []
        start, size = 0, enough
        while start < len(queue) and len(new) < enough:
            part = queue[start : start + size]
            hits = await fetch_hits(session, (Place(mailbox, uid) for _, uid in part))
            for turn, uid in part:
                hit = hits.get(Place(mailbox, uid))
                if hit is None:
                    self._unreadable.add(uid)
                elif DELETED in hit.flags or hit.envelope.identity in hidden:
                    continue
                elif uid in returned or not is_own_doing(
                    self._opened, session, hit.place, hit.envelope.identity
                ):
                    new.append((turn, hit))
            start, size = start + size, 500
        return new

    async def _returned(self, cursor: Cursor, uids: list[int]) -> dict[int, int]:
        """Mail that mailgw moved away and back before a poll saw it takes its first UID's turn."""
        origins = cursors.unhandled_origins(self._opened.state, cursor)
        present = set(uids)
        gone = {content: uid for content, uid in origins.items() if uid not in present}
        if not gone:
            return {}
        await learn_identities(self._session, {self._mailbox: uids})
        known = self._session.known(self._mailbox).identities
        return {
            uid: gone.pop(known[uid].content)
            for uid in uids
            if uid in known and known[uid].content in gone
        }

    def _checkpoint(self, cursor: Cursor, uid: int) -> str:
        return tokens.pack(self._purpose, (cursor.uidvalidity, uid), _CHECKPOINT_WIDTHS)
