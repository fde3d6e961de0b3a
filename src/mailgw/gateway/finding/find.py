"""Listing and searching, across mailboxes and accounts."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mailgw.gateway.finding import lookup
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.summaries import Summary, summary
from mailgw.mailstore.directory import NoSuchMailbox
from mailgw.mailstore.scope import bind
from mailgw.mailstore.session import Session
from mailgw.message.snippet import snippet
from mailgw.model import query as q
from mailgw.model import tokens
from mailgw.model.errors import InvalidInput, MailgwError
from mailgw.model.mail import Hit
from mailgw.model.query_parser import parse_query
from mailgw.model.results import RESULT_CHARACTERS, as_many_as_fit, shortened
from mailgw.model.search import Page, Position, Search

T = TypeVar("T")

# More than this never fit into one result.
MAX_PAGE = 200
_CURSOR_WIDTHS = (34, 32, 30, 20)


@dataclass(frozen=True)
class Messages:
    messages: Sequence[Summary]
    total: int
    total_is_minimum: bool = False
    next_cursor: str = ""
    matched_by: str = ""
    incomplete: str = ""


async def list_messages(
    gateway: Gateway, account: str, mailbox: str, limit: int, cursor: str
) -> Messages:
    return await _page([gateway.one(account)], q.In(mailbox), limit, cursor, name_mailbox=False)


async def search_messages(
    gateway: Gateway,
    query: str,
    account: str,
    mailbox: str,
    limit: int,
    cursor: str,
    snippets: bool,
) -> Messages:
    return await _page(
        gateway.some(account),
        scoped_query(query, mailbox),
        limit,
        cursor,
        name_account=len(gateway.accounts) > 1,
        snippets=snippets,
    )


def scoped_query(query: str, mailbox: str) -> q.Query:
    return q.all_of(q.In(mailbox), parse_query(query)) if mailbox else parse_query(query)


async def in_each_account(
    accounts: Sequence[OpenAccount],
    query: q.Query,
    work: Callable[[OpenAccount, Session, Search], Awaitable[T]],
) -> tuple[dict[OpenAccount, T], list[str]]:
    """Runs a search in every account at once. Returns the answers, and why any is missing.

    A mailbox name need exist in only one of the accounts.
    """
    missing: dict[OpenAccount, dict[str, NoSuchMailbox]] = {}

    async def in_account(opened: OpenAccount) -> T | MailgwError:
        async def operation(session: Session) -> T:
            missing[opened] = {}
            search = bind(query, opened.account, session.directory, missing[opened])
            if missing[opened] and len(accounts) == 1:
                raise next(iter(missing[opened].values()))
            session.confirms_directory |= bool(missing[opened]) or search.spans_account
            return await work(opened, session, search)

        try:
            return await opened.store.run(operation)
        except MailgwError as error:
            return error

    outcomes = dict(zip(accounts, await asyncio.gather(*map(in_account, accounts)), strict=True))
    answers = {one: got for one, got in outcomes.items() if not isinstance(got, MailgwError)}
    errors = {one: got for one, got in outcomes.items() if isinstance(got, MailgwError)}
    if not answers:
        raise next(iter(errors.values()))
    for name, error in missing[next(iter(answers))].items():
        if not errors and all(name in missing[one] for one in answers):
            raise error
    return answers, [f"Account {one.account.name}: {error}" for one, error in errors.items()]


def joined(reasons: Sequence[str]) -> str:
    return shortened(" ".join(dict.fromkeys(reasons)), 900)


async def _page(
    accounts: Sequence[OpenAccount],
    query: q.Query,
    limit: int,
    cursor: str,
    *,
    name_account: bool = False,
    name_mailbox: bool = True,
    snippets: bool = False,
) -> Messages:
    limit, before = min(limit, MAX_PAGE), _position(cursor)

    async def work(opened: OpenAccount, session: Session, search: Search) -> Page:
        return await lookup.newest(opened, session, search, limit, before, with_content=snippets)

    answers, incomplete = await in_each_account(accounts, query, work)
    ranked = _merged(answers)
    words = q.wanted_words(query)
    summaries = (
        summary(
            opened.account,
            hit,
            name_account=name_account,
            name_mailbox=name_mailbox,
            snippet=snippet(hit.content.text, words) if snippets and hit.content else "",
        )
        for _, opened, hit in ranked[:limit]
    )
    shown = as_many_as_fit(summaries, RESULT_CHARACTERS)
    more = shown and (len(shown) < len(ranked) or any(found.more for found in answers.values()))
    return Messages(
        messages=shown,
        total=sum(found.total for found in answers.values()),
        next_cursor=tokens.pack("page", ranked[len(shown) - 1][0], _CURSOR_WIDTHS) if more else "",
        total_is_minimum=any(found.total_is_minimum for found in answers.values()),
        matched_by="server"
        if q.has_text(query) and any(found.by_server for found in answers.values())
        else "",
        incomplete=joined(
            [*incomplete, *(why for one in answers.values() for why in one.incomplete)]
        ),
    )


def _merged(answers: Mapping[OpenAccount, Page]) -> list[tuple[Position, OpenAccount, Hit]]:
    """Newest first, and only as far as every account has told: a page may come out short."""
    ranked = [
        (Position.of(opened.account.key, hit.envelope.arrival, hit.place), opened, hit)
        for opened, found in answers.items()
        for hit in found.hits
    ]
    ranked.sort(key=lambda entry: entry[0], reverse=True)
    for count, (_, opened, hit) in enumerate(ranked, 1):
        if answers[opened].more and hit is answers[opened].hits[-1]:
            return ranked[:count]
    return ranked


def _position(cursor: str) -> Position | None:
    return Position(*read_cursor("page", cursor, _CURSOR_WIDTHS)) if cursor else None


def read_cursor(purpose: str, cursor: str, widths: Sequence[int]) -> list[int]:
    values = tokens.unpack(purpose, cursor.strip(), widths)
    if values is None:
        raise InvalidInput("This cursor is not valid. Copy `next_cursor` exactly, or leave it out.")
    return values
