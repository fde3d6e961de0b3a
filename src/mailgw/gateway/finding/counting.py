"""Counting mail by sender, domain, list, mailbox or month."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from mailgw.gateway.finding import lookup
from mailgw.gateway.finding.find import in_each_account, joined, scoped_query
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.index import searching
from mailgw.mailstore.envelopes import unread_places
from mailgw.mailstore.paging import server_page
from mailgw.mailstore.session import Session
from mailgw.model.mail import Envelope, Hit
from mailgw.model.mailbox import Place
from mailgw.model.query import SEEN, has_text
from mailgw.model.results import as_many_as_fit, shortened
from mailgw.model.search import Group, GroupBy, Search, Window

MAX_COUNTED_ON_SERVER = 50_000
_NONE = "(none)"


@dataclass(frozen=True)
class Counts:
    total: int
    groups: Sequence[Group] = ()
    groups_not_listed: int | None = None
    matched_by: str = ""
    incomplete: str = ""


async def count_messages(
    gateway: Gateway, query: str, account: str, mailbox: str, group_by: GroupBy | None, limit: int
) -> Counts:
    async def work(opened: OpenAccount, session: Session, search: Search) -> Counts:
        grouping = group_by or "sender"
        indexed = await lookup.from_index(
            opened,
            session,
            search,
            lambda db, covered: searching.groups(db, covered, grouping),
            flags=[SEEN],
        )
        indexed = indexed or lookup.Indexed((0, []), search)
        (total, groups), older = indexed.answer, indexed.older
        if not older:
            return Counts(total, groups, incomplete=joined(indexed.incomplete))
        most = MAX_COUNTED_ON_SERVER if group_by else 0
        page = await server_page(session, older, Window(opened.account.key, most), exact_total=True)
        unread = await unread_places(session, page.hits)
        cut = [f"The groups cover only the newest {most:,} of the mail that is not indexed."]
        return Counts(
            total + page.total,
            [*groups, *(group for hit in page.hits for group in _groups_of(hit, grouping, unread))],
            matched_by="server" if has_text(search.query) else "",
            incomplete=joined(
                [*indexed.incomplete, *page.incomplete, *(cut if group_by and page.more else ())]
            ),
        )

    answers, incomplete = await in_each_account(
        gateway.some(account), scoped_query(query, mailbox), work
    )
    counted = answers.values()
    groups = (
        _summed((group for one in counted for group in one.groups), group_by) if group_by else []
    )
    shown = as_many_as_fit(Group(shortened(key, 320), *numbers) for key, numbers in groups[:limit])
    return Counts(
        total=sum(one.total for one in counted),
        groups=shown,
        groups_not_listed=len(groups) - len(shown) or None,
        matched_by=max(one.matched_by for one in counted),
        incomplete=joined([*incomplete, *(one.incomplete for one in counted if one.incomplete)]),
    )


def _groups_of(hit: Hit, group_by: GroupBy, unread: Container[Place]) -> Iterator[Group]:
    """In a group, a message is unread if one of its copies there is."""
    is_unread: dict[str, bool] = defaultdict(bool)
    for place in hit.places:
        is_unread[_key(hit.envelope, place, group_by)] |= place in unread
    return (Group(key, 1, one, hit.envelope.size) for key, one in is_unread.items())


def _key(envelope: Envelope, place: Place, group_by: GroupBy) -> str:
    if group_by == "mailbox":
        return place.mailbox.name
    if group_by == "month":
        return f"{datetime.fromtimestamp(envelope.arrival):%Y-%m}"
    return envelope.list_id if group_by == "list" else envelope.sender_address


def _summed(groups: Iterable[Group], group_by: GroupBy) -> list[tuple[str, list[int]]]:
    """The largest first, or the latest month."""
    sums: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for group in groups:
        numbers = sums[
            (group.key.rpartition("@")[2] if group_by == "domain" else group.key) or _NONE
        ]
        numbers[0] += group.messages
        numbers[1] += group.unread
        numbers[2] += group.bytes
    if group_by == "month":
        return sorted(sums.items(), reverse=True)
    return sorted(sums.items(), key=lambda one: (-one[1][0], one[0]))
