"""Runs a search in one account: in the index as far as that reaches, and on the server beyond."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from sqlite3 import Connection
from typing import Generic, TypeVar

from mailgw.accounts.account import Account
from mailgw.gateway.gateway import OpenAccount
from mailgw.gateway.summaries import ref_at
from mailgw.gateway.sync import Indexer
from mailgw.index import gaps, mailboxes, messages, searching
from mailgw.index.database import Index, IndexUnavailable
from mailgw.index.mailboxes import Listing
from mailgw.index.sql import can_answer
from mailgw.mailstore.indexing.filling import download_batch
from mailgw.mailstore.indexing.freshness import Freshness
from mailgw.mailstore.indexing.workers import rows_of
from mailgw.mailstore.paging import server_page
from mailgw.mailstore.search import hidden_by_provider, partly_searched
from mailgw.mailstore.session import Session
from mailgw.model import query as q
from mailgw.model.changes import Subject
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Mailbox, Place
from mailgw.model.search import Page, Position, Search, Window

T = TypeVar("T")

# What a call takes in by itself. More is left to the sync, and searched on the server meanwhile.
MOST_NEW_PLACES = 2000
MOST_NEW_DOWNLOADS = 100

_ATTEMPTS = 8


@dataclass(frozen=True)
class Indexed(Generic[T]):
    answer: T
    # The search for the mail that is not indexed yet. The two never overlap, since all copies of
    # a message share one arrival time.
    older: Search | None
    incomplete: Sequence[str] = ()

    def remarking(self, incomplete: Sequence[str]) -> "Indexed[T]":
        return replace(self, incomplete=[*incomplete, *self.incomplete])


async def newest(
    opened: OpenAccount,
    session: Session,
    search: Search,
    limit: int,
    before: Position | None = None,
    *,
    with_content: bool = False,
) -> Page:
    window = Window(opened.account.key, limit, before, with_content)
    indexed = await from_index(
        opened,
        session,
        search,
        lambda db, covered: searching.page(db, covered, window),
        shown=lambda db, covered: searching.page(
            db, covered, replace(window, with_content=False), count=False
        ),
    )
    indexed = indexed or Indexed(Page(), search)
    page = replace(indexed.answer, incomplete=indexed.incomplete)
    if older := indexed.older:
        rest = await server_page(session, older, replace(window, limit=limit - len(page.hits)))
        page = replace(
            rest,
            hits=[*page.hits, *rest.hits],
            total=page.total + rest.total,
            more=page.more or rest.more,
            total_is_minimum=page.total_is_minimum,
            incomplete=[*page.incomplete, *rest.incomplete],
        )
    for hit in page.hits:
        session.memory.recent.add(Subject.of(hit), hit.flags)
    return page


async def from_index(
    opened: OpenAccount,
    session: Session,
    search: Search,
    answer: Callable[[Connection, Search], T],
    *,
    flags: Collection[str] = (),
    shown: Callable[[Connection, Search], Page] = lambda _db, _search: Page(),
) -> Indexed[T] | None:
    """None if the server must answer all of it.

    Where flag changes must be asked for, `flags` and the query's are, and all flags of the hits
    that `shown` gives.
    """
    if not (opened.account.index and search.scope and can_answer(search.query)):
        return None
    indexer = opened.keep(Indexer)
    if indexer.has_backlog and not q.has_text(search.query):
        return None  # The server's answer is the same, and a part of it is needed anyway.
    flags = {
        *flags,
        *(leaf.flag for leaf, _ in q.leaves(search.query) if isinstance(leaf, q.HasFlag)),
    }
    try:
        index = await indexer.index(session)
        for _ in range(_ATTEMPTS):
            try:
                return await _answer(indexer, index, session, search, answer, flags, shown)
            except searching.Outdated:
                continue
    except IndexUnavailable as error:
        indexer.note_failure(error)
        indexer.wake()
    return None


async def last_indexed(opened: OpenAccount, session: Session, place: Place) -> Hit | None:
    """A guess, to be confirmed by a search before anything of it is shown."""
    if not opened.account.index:
        return None
    try:
        return await (await opened.keep(Indexer).index(session)).read(searching.hit_at, place)
    except IndexUnavailable:
        return None


async def _answer(
    indexer: Indexer,
    index: Index,
    session: Session,
    search: Search,
    answer: Callable[[Connection, Search], T],
    flags: Collection[str],
    shown: Callable[[Connection, Search], Page],
) -> Indexed[T] | None:
    def likely_places(db: Connection) -> list[Place]:
        return [hit.place for hit in shown(db, search).hits]

    def covered(db: Connection, since: int) -> Indexed[T]:
        part = search.narrowed(q.Since(since)) if since else search
        older = search.narrowed(q.Not(q.Since(since))) if since else None
        return Indexed(answer(db, part), older, _doubts(db, session.account, part))

    known, has_due = await index.read(lambda db: (mailboxes.listings(db), gaps.has_due(db)))
    if has_due:
        await index.write(gaps.reopen, only_due=True)
    hidden = session.memory.hidden.contents
    freshness = Freshness(session, index, known)
    unchanged = {one: known.get(one.wire_name) for one in search.mailboxes}
    places, early = [], None
    if freshness.tracks_flags:
        early = asyncio.create_task(_answer_early(index, hidden, search, unchanged, covered))
    else:
        places = await index.read(likely_places)
    is_current = await freshness.check(
        search.mailboxes, most_new=MOST_NEW_PLACES, flags=flags, places=places
    )
    if not is_current:
        indexer.wake()
        return None
    confirmed = freshness.tracks_flags and not freshness.lost_places and freshness.hidden == hidden
    if early and confirmed and freshness.current == unchanged and (whole := await early):
        return whole.remarking(hidden_by_provider(session, search.scope))
    search = replace(search, scope=tuple(one for one in search.scope if one in freshness.current))
    if not search.scope or not freshness.current.keys() >= set(search.mailboxes):
        return None
    incomplete = [*freshness.refused.values(), *hidden_by_provider(session, search.scope)]
    await _take_in_new_mail(session, index, search)
    if not freshness.tracks_flags:
        await freshness.confirm_flags(await index.read(likely_places))
    indexed = await index.read_hiding(
        freshness.hidden,
        lambda db: covered(db, searching.complete_since(db, search, freshness.current)),
    )
    if indexed.older:
        indexer.wake()
    elif freshness.lost_places:
        indexer.tidy_later()
    return indexed.remarking(incomplete)


def _doubts(db: Connection, account: Account, search: Search) -> list[str]:
    count, newest = gaps.in_doubt(db, search)
    refs = (str(ref_at(account, hit.place, hit.uidvalidity, hit.envelope)) for hit in newest)
    return [f"{partly_searched(count)} Read the newest: {', '.join(refs)}."] if count else []


async def _answer_early(
    index: Index,
    hidden: Collection[int],
    search: Search,
    listings: Mapping[Mailbox, Listing | None],
    covered: Callable[[Connection, int], Indexed[T]],
) -> Indexed[T] | None:
    """Worked out during the round trip. It stands if the server then gives the same listings."""

    def whole_answer(db: Connection) -> Indexed[T] | None:
        return None if searching.complete_since(db, search, listings) else covered(db, 0)

    with contextlib.suppress(searching.Outdated, IndexUnavailable):
        if all(listings.values()):
            return await index.read_hiding(hidden, whole_answer)
    return None


async def _take_in_new_mail(session: Session, index: Index, search: Search) -> None:
    names = [one.wire_name for one in search.mailboxes]
    waiting = await index.read(messages.waiting, MOST_NEW_PLACES + 1, among=names)
    downloads = {(one.arrival, one.size) for one in waiting if not one.familiar}
    if not waiting or len(waiting) > MOST_NEW_PLACES or len(downloads) > MOST_NEW_DOWNLOADS:
        return
    batch = await download_batch(index, waiting, session)
    rows = await asyncio.to_thread(rows_of, batch.semantics, batch.mail)
    await index.write(messages.store, batch.findings(rows))
