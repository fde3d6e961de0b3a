"""Runs a search in one account, and fetches what a page of its matches needs."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mailgw.gateway.gateway import OpenAccount
from mailgw.mailstore.envelopes import fetch_hits
from mailgw.mailstore.scope import Search
from mailgw.mailstore.search import ServerSearch
from mailgw.mailstore.session import Session
from mailgw.model import query as q
from mailgw.model.changes import Subject
from mailgw.model.errors import LimitExceeded
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Place
from mailgw.model.ref import account_tag, mailbox_tag


class Position(NamedTuple):
    """Orders all mail of all accounts. Later is greater."""

    arrival: int
    uid: int
    mailbox_tag: int
    account_tag: int


@dataclass
class Found:
    hits: list[Hit] = field(default_factory=list)
    total: int = 0
    more: bool = False
    by_server: bool = False
    incomplete: list[str] = field(default_factory=list)


def position(account_key: str, arrival: int, place: Place) -> Position:
    tags = mailbox_tag(account_key, place.mailbox.wire_name), account_tag(account_key)
    return Position(arrival, place.uid, *tags)


async def newest(
    opened: OpenAccount,
    session: Session,
    search: Search,
    limit: int,
    before: Position | None = None,
) -> Found:
    """The `limit` newest matches that come before that position."""
    server, key = ServerSearch(session, search), opened.account.key
    uids = await server.sorted_uids()
    if uids is not None and (before is None or _is_among(before, key, search, uids)):
        rest = uids[uids.index(before.uid) + 1 :] if before else uids
        total, remaining = len(uids), len(rest)
        page: Sequence[tuple[Place, ...]] = [(Place(search.scope[0], uid),) for uid in rest[:limit]]
    else:
        matches = await server.matches()
        ordered = [(position(key, one.arrival, one.places[0]), one.places) for one in matches]
        earlier = [one for one in ordered if before is None or one[0] < before]
        total, remaining = len(matches), len(earlier)
        page = [places for _, places in heapq.nlargest(limit, earlier, key=lambda one: one[0])]
    hits = await fetch_hits(session, (places[0] for places in page))
    if lost := len(page) - len(hits):
        server.incomplete.append(
            f"The server found {lost} more messages for this page than it then gave. They may "
            "have just been moved; call again."
        )
    distinct = {
        hit.envelope.identity: replace(hit, places=places)
        for places in page
        if (hit := hits.get(places[0]))
    }
    for hit in distinct.values():
        session.memory.recent.add(Subject.of(hit), hit.flags)
    by_server = _is_by_server(search)
    total -= len(hits) - len(distinct)
    return Found(list(distinct.values()), total, remaining > limit, by_server, server.incomplete)


async def every_match(opened: OpenAccount, session: Session, search: Search, most: int) -> Found:
    """Newest first, each with all its places. Envelopes lack their attachment count."""
    server = ServerSearch(session, search)
    matches = await server.matches()
    if len(matches) > most:
        raise LimitExceeded(
            f"{len(matches):,} messages match, and the limit is {most:,}. Narrow the query, for "
            "instance by date."
        )
    matches.sort(key=lambda one: (one.arrival, one.places[0].uid), reverse=True)
    hits = await fetch_hits(session, (one.places[0] for one in matches), count_attachments=False)
    found = [replace(hit, places=one.places) for one in matches if (hit := hits.get(one.places[0]))]
    return Found(found, len(found), False, _is_by_server(search), server.incomplete)


def _is_by_server(search: Search) -> bool:
    return any(isinstance(leaf, q.Text) for leaf, _ in q.leaves(search.query))


def _is_among(before: Position, account_key: str, search: Search, uids: list[int]) -> bool:
    here = position(account_key, before.arrival, Place(search.scope[0], before.uid))
    return before == here and before.uid in uids
