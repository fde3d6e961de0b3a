"""A page of a search that the server answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from mailgw.mailstore.envelopes import fetch_hits
from mailgw.mailstore.search import ServerSearch, with_content
from mailgw.mailstore.session import Session
from mailgw.model import query as q
from mailgw.model.mail import Hit, Match
from mailgw.model.mailbox import Place
from mailgw.model.search import Page, Position, Search, Window

# A longer page is wanted for counting or for a plan, and neither shows attachments.
_LONGEST_SHOWN = 1000
_PER_FLIGHT = 5000


async def server_page(
    session: Session, search: Search, window: Window, *, exact_total: bool = False
) -> Page:
    """Without `exact_total`, copies in one mailbox beyond this page may each be counted."""
    server, before = ServerSearch(session, search), window.before
    uids = None if exact_total else await server.sorted_uids()
    hits: dict[Place, Hit] = {}
    chosen: Sequence[tuple[Place, ...]]
    if uids is None or (before and not _is_among(window, before, search, uids)):
        matches = await server.matches()
        total, (chosen, more) = len(matches), _choose(window, matches)
    else:
        rest = uids[uids.index(before.uid) + 1 :] if before else uids
        # With the one after the page, to see whether the page ends in the middle of a second.
        places = [Place(search.scope[0], uid) for uid in rest[: window.limit + bool(window.limit)]]
        hits = await _fetch(session, window, places)
        total, more = len(uids), len(rest) > window.limit
        chosen = [(place,) for place in places[: window.limit]]
        if period := _period_with_copies(window, places, hits):
            matches = await ServerSearch(session, search.narrowed(period)).matches()
            seen = [place.uid for one in matches for place in one.places]
            total, (chosen, more) = total - len(seen) + len(matches), _choose(window, matches)
            more |= not set(seen).issuperset(rest)
    hits |= await _fetch(session, window, (one[0] for one in chosen if one[0] not in hits))
    shown = [replace(hits[one[0]], places=one) for one in chosen if one[0] in hits]
    if lost := len(chosen) - len(shown):
        server.incomplete.append(
            f"The server found {lost} more messages for this page than it then gave. They may "
            "have just been moved; call again."
        )
    if window.with_content:
        shown = await with_content(session, shown)
    return Page(shown, total, more, by_server=True, incomplete=server.incomplete)


def _choose(window: Window, matches: Iterable[Match]) -> tuple[list[tuple[Place, ...]], bool]:
    newest, more = window.choose(matches, lambda one: (one.arrival, one.places[0]))
    return [one.places for one in newest], more


async def _fetch(session: Session, window: Window, places: Iterable[Place]) -> dict[Place, Hit]:
    wanted, hits = list(places), dict[Place, Hit]()
    for start in range(0, len(wanted), _PER_FLIGHT):
        part = wanted[start : start + _PER_FLIGHT]
        hits |= await fetch_hits(session, part, count_attachments=window.limit <= _LONGEST_SHOWN)
    return hits


def _period_with_copies(
    window: Window, places: Sequence[Place], hits: Mapping[Place, Hit]
) -> q.Query | None:
    """The page's time, if it may hold copies. SORT does not join them, but they share a second."""
    envelopes = [hits[place].envelope for place in places if place in hits]
    if not envelopes:
        return None
    times = [one.arrival for one in envelopes]
    newest = window.before.arrival if window.before else times[0]
    begins_amid = window.before and times[0] == newest
    ends_amid = len(places) > window.limit and times[-2:-1] == times[-1:]
    if begins_amid or ends_amid or len({one.identity for one in envelopes}) < len(envelopes):
        return q.all_of(q.Since(times[-1]), q.Not(q.Since(newest + 1)))
    return None


def _is_among(window: Window, before: Position, search: Search, uids: list[int]) -> bool:
    here = Position.of(window.account_key, before.arrival, Place(search.scope[0], before.uid))
    return before == here and before.uid in uids
