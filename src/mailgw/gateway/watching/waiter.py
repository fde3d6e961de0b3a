"""One wait in one account: what counts as having arrived, and when to look again."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from mailgw.gateway.finding import lookup
from mailgw.gateway.gateway import OpenAccount
from mailgw.gateway.watching.own_changes import is_own_doing
from mailgw.mailstore.arrivals import uids_after, versions_of
from mailgw.mailstore.envelopes import learn_stamps
from mailgw.mailstore.lookout import Lookout, Seen
from mailgw.mailstore.scope import bind
from mailgw.mailstore.session import Session
from mailgw.model import query as q
from mailgw.model.errors import CertificateRejected, ConnectionFailed, ConnectionLost, LoginFailed
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Kind, Mailbox, Place
from mailgw.model.roles import Role
from mailgw.model.search import Page, Position, Search

PAGE = 50
# A search may lag behind a delivery, as Gmail's does, so it is repeated even without news.
RECHECK_SECONDS = 15.0
# Mail dated further ahead than a wrong clock explains would otherwise end every wait.
_CLOCK_ERROR = 3600
_UNANSWERED = "The server did not answer in time."


class Waiter:
    def __init__(
        self, opened: OpenAccount, query: q.Query, since: float, start: Seen, *, with_trash: bool
    ) -> None:
        self.opened = opened
        self.hits: Sequence[Hit] = ()
        self.in_spam = self.more = False
        # What the latest look could not cover.
        self.incomplete: Sequence[str] = [_UNANSWERED]
        self._query = query
        self._since = math.ceil(since)
        self._with_trash = with_trash
        self._start = self._seen = start
        self._lookout = opened.keep(_lookout)

    async def look(self) -> None:
        """Outlasts a lost connection, but never repeats a refused login."""
        try:
            async with self._lookout.turn():
                await self.opened.store.run(self._search)
        except (LoginFailed, CertificateRejected):
            raise
        except (ConnectionLost, ConnectionFailed) as error:
            self.incomplete = [str(error)]

    async def wait(self, deadline: float) -> None:
        """Until there are hits, or a look at the deadline has found none."""
        clock = asyncio.get_running_loop().time
        while not self.hits and (left := deadline - clock()) > 0:
            await self._lookout.until_changed(self._seen, min(left, RECHECK_SECONDS))
            self.incomplete = [_UNANSWERED]
            await self.look()

    async def _search(self, session: Session) -> None:
        # With several accounts a mailbox need not exist in each; here it may also have gone.
        search = bind(self._query, self.opened.account, session.directory, {})
        # Before the search, so that whatever the search misses counts as a change.
        seen = await observe(session, search)
        added = await self._added(session, search, seen)
        recent = self._since, int(time.time()) + _CLOCK_ERROR
        periods = [recent]
        if others := [one for one in added.values() if not recent[0] <= one <= recent[1]]:
            periods.append((min(others), max(others)))

        def counts(hit: Hit) -> bool:
            is_recent = recent[0] <= hit.envelope.arrival <= recent[1]
            places = [one for one in hit.places if is_recent or one in added]
            return self._is_incoming(session, search, hit, places, is_recent)

        found = Page(incomplete=["The mailbox is no longer there."])
        if search.scope:
            pages = [await self._first_page(session, search, one, counts) for one in periods]
            found = Page(
                list({hit.place: hit for page in pages for hit in page.hits}.values()),
                more=any(page.more for page in pages),
                incomplete=[why for page in pages for why in page.incomplete],
            )
        spam = _within(session, Role.SPAM)
        self.in_spam = any(place.mailbox in spam for hit in found.hits for place in hit.places)
        self.hits, self.more, self.incomplete = found.hits, found.more, found.incomplete
        self._seen = seen

    async def _first_page(
        self,
        session: Session,
        search: Search,
        period: tuple[int, int],
        counts: Callable[[Hit], bool],
    ) -> Page:
        """The newest matches of that period that count."""
        search = search.narrowed(q.all_of(q.Since(period[0]), q.Not(q.Since(period[1] + 1))))
        before = None
        while True:
            page = await lookup.newest(self.opened, session, search, PAGE, before)
            hits = list(filter(counts, page.hits))
            if hits or not (page.more and page.hits):
                return replace(page, hits=hits, more=page.more and bool(hits))
            last = page.hits[-1]
            before = Position.of(self.opened.account.key, last.envelope.arrival, last.place)

    async def _added(self, session: Session, search: Search, seen: Seen) -> dict[Place, int]:
        """What the inbox or a named mailbox has gained during the wait, with its arrival times.

        It counts whatever its time says: the server's clock may be wrong, and Bridge dates
        appended mail by its Date header. Elsewhere, old mail with a new UID is being filed.
        """
        gained = {}
        for mailbox, now in seen.versions.items():
            start = self._start.versions.get(mailbox)
            if (
                (mailbox.role is Role.INBOX or not search.spans_account)
                and start
                and start.uidvalidity == now.uidvalidity
                and 0 < start.uidnext < now.uidnext
            ):
                gained[mailbox] = await uids_after(session, mailbox, start.uidnext - 1)
        await learn_stamps(session, gained)
        return {
            Place(mailbox, uid): stamp.arrival
            for mailbox, uids in gained.items()
            for uid in uids
            if (stamp := session.known(mailbox).stamps.get(uid))
        }

    def _is_incoming(
        self, session: Session, search: Search, hit: Hit, places: list[Place], is_recent: bool
    ) -> bool:
        if search.spans_account:
            ignored = _within(session, Role.SENT, Role.DRAFTS)
            if not self._with_trash:
                ignored |= _within(session, Role.TRASH)
            ignored -= set(search.named)
            # All Mail and labels also show what the owner wrote or threw away.
            if any(one.mailbox in ignored for one in hit.places):
                folders = (one for one in places if one.mailbox.kind is Kind.FOLDER)
                places = [one for one in folders if one.mailbox not in ignored]
            if is_recent:  # It came to the account just now, wherever mailgw has filed it since.
                return bool(places)
        identity = hit.envelope.identity
        return any(not is_own_doing(self.opened, session, one, identity) for one in places)


async def observe(session: Session, search: Search) -> Seen:
    session.confirms_directory |= search.spans_account
    versions = await versions_of(session, search.scope)
    return Seen(session.directory, versions)


def _within(session: Session, *roles: Role) -> set[Mailbox]:
    directory = session.directory
    parents = [one for role in roles if (one := directory.with_role(role))]
    return {
        mailbox
        for mailbox in directory.mailboxes
        if any(directory.is_within(mailbox.name, parent.name) for parent in parents)
    }


def _lookout(opened: OpenAccount) -> Lookout:
    return Lookout(opened.store)
