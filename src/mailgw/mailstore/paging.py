"""A page of a search that the server answers."""

from collections.abc import Sequence
from dataclasses import replace

from mailgw.mailstore.envelopes import fetch_hits
from mailgw.mailstore.search import ServerSearch, with_content
from mailgw.mailstore.session import Session
from mailgw.model.mail import Hit, Identity
from mailgw.model.mailbox import Place
from mailgw.model.search import Page, Position, Search, Window

# A longer page is wanted for counting or for a plan, and neither shows attachments.
_LONGEST_SHOWN = 1000
_PER_FLIGHT = 5000


async def server_page(session: Session, search: Search, window: Window) -> Page:
    server, before = ServerSearch(session, search), window.before
    uids = await server.sorted_uids()
    chosen: Sequence[tuple[Place, ...]]
    if uids is not None and (before is None or _is_among(window, before, search, uids)):
        rest = uids[uids.index(before.uid) + 1 :] if before else uids
        total, more = len(uids), len(rest) > window.limit
        chosen = [(Place(search.scope[0], uid),) for uid in rest[: window.limit]]
    else:
        matches = await server.matches()
        newest, more = window.choose(matches, lambda one: (one.arrival, one.places[0]))
        total, chosen = len(matches), [one.places for one in newest]
    hits: dict[Place, Hit] = {}
    for start in range(0, len(chosen), _PER_FLIGHT):
        firsts = (places[0] for places in chosen[start : start + _PER_FLIGHT])
        hits |= await fetch_hits(session, firsts, count_attachments=window.limit <= _LONGEST_SHOWN)
    if window.with_content:
        hits = await with_content(session, list(hits.values()))
    if lost := len(chosen) - len(hits):
        server.incomplete.append(
            f"The server found {lost} more messages for this page than it then gave. They may "
            "have just been moved; call again."
        )
    # SORT knows nothing of copies within a mailbox.
    distinct: dict[Identity, Hit] = {}
    for places in reversed(chosen):
        if hit := hits.get(places[0]):
            twin = distinct.get(hit.envelope.identity)
            distinct[hit.envelope.identity] = replace(
                twin or hit, places=(twin.places if twin else ()) + places
            )
    total -= len(hits) - len(distinct)
    return Page(
        list(distinct.values())[::-1], total, more, by_server=True, incomplete=server.incomplete
    )


def _is_among(window: Window, before: Position, search: Search, uids: list[int]) -> bool:
    here = Position.of(window.account_key, before.arrival, Place(search.scope[0], before.uid))
    return before == here and before.uid in uids
