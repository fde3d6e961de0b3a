"""A search in one account, and what comes of it, whether the server or the index answers."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

from mailgw.model import query as q
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Mailbox, Place
from mailgw.model.ref import account_tag, mailbox_tag

T = TypeVar("T")

GroupBy = Literal["sender", "domain", "list", "mailbox", "month"]


@dataclass(frozen=True)
class Search:
    # Each `In` names a mailbox exactly, and holds if the message is there, wherever it was found.
    query: q.Query
    scope: tuple[Mailbox, ...]
    # The mailboxes that the query names.
    named: tuple[Mailbox, ...] = ()
    # Mail in these is left out if only a label or a view found it: Bridge's All Mail shows Trash.
    vetoes: tuple[Mailbox, ...] = ()
    # Whether a new mailbox would belong to the scope.
    spans_account: bool = False

    @property
    def mailboxes(self) -> tuple[Mailbox, ...]:
        return tuple(dict.fromkeys((*self.scope, *self.named, *self.vetoes)))

    def narrowed(self, term: q.Query) -> "Search":
        return replace(self, query=q.all_of(self.query, term))


class Position(NamedTuple):
    """Orders all mail of all accounts. Later is greater."""

    arrival: int
    uid: int
    mailbox_tag: int
    account_tag: int

    @classmethod
    def of(cls, account_key: str, arrival: int, place: Place) -> "Position":
        tags = mailbox_tag(account_key, place.mailbox.wire_name), account_tag(account_key)
        return cls(arrival, place.uid, *tags)


@dataclass(frozen=True)
class Window:
    """The `limit` newest matches that come before a position."""

    account_key: str
    limit: int
    before: Position | None = None
    with_content: bool = False

    def choose(
        self, matches: Iterable[T], locate: Callable[[T], tuple[int, Place]]
    ) -> tuple[list[T], bool]:
        """Those in the window, newest first, and whether more follow."""
        placed = ((Position.of(self.account_key, *locate(one)), one) for one in matches)
        earlier = [one for one in placed if self.before is None or one[0] < self.before]
        newest = heapq.nlargest(self.limit, earlier, key=lambda one: one[0])
        return [one for _, one in newest], len(earlier) > self.limit


@dataclass(frozen=True)
class Page:
    hits: Sequence[Hit] = ()
    total: int = 0
    more: bool = False
    total_is_minimum: bool = False
    # Whether the server's own search had a part in it.
    by_server: bool = False
    incomplete: Sequence[str] = ()


class Group(NamedTuple):
    key: str
    messages: int
    unread: int
    bytes: int
