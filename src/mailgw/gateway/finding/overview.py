"""What there is: accounts and their mailboxes."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from mailgw.gateway.finding.find import read_cursor
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.sync import IndexState, index_state
from mailgw.mailstore.counts import count_mailboxes
from mailgw.mailstore.session import Session
from mailgw.model import tokens
from mailgw.model.errors import MailgwError
from mailgw.model.results import as_many_as_fit, shortened

_HEALTH_SECONDS = 10
_ACCOUNTS_PER_PAGE = 30


@dataclass(frozen=True)
class AccountState:
    name: str
    address: str
    provider: str
    semantics: str
    access: str
    connection: str
    smtp: str
    index: IndexState | None


@dataclass(frozen=True)
class Accounts:
    accounts: Sequence[AccountState]
    next_cursor: str


@dataclass(frozen=True)
class MailboxState:
    name: str
    role: str | None
    kind: str
    messages: int | None
    unread: int | None


@dataclass(frozen=True)
class Mailboxes:
    mailboxes: Sequence[MailboxState]
    next_cursor: str


async def list_accounts(gateway: Gateway, cursor: str) -> Accounts:
    start, accounts = read_offset(cursor), gateway.some("")
    page = accounts[start : start + _ACCOUNTS_PER_PAGE]
    shown = as_many_as_fit(await asyncio.gather(*(_state(gateway, one) for one in page)))
    return Accounts(shown, offset_cursor(start + len(shown), len(accounts)))


async def list_mailboxes(gateway: Gateway, account: str, cursor: str) -> Mailboxes:
    async def operation(session: Session) -> list[MailboxState]:
        counts = await count_mailboxes(session)
        return [
            MailboxState(one.name, one.role, one.kind, *counts.get(one, (None, None)))
            for one in session.directory.mailboxes
        ]

    start = read_offset(cursor)
    mailboxes = await gateway.one(account).store.run(operation)
    shown = as_many_as_fit(mailboxes[start:])
    return Mailboxes(shown, offset_cursor(start + len(shown), len(mailboxes)))


def read_offset(cursor: str) -> int:
    return read_cursor("offset", cursor, [32])[0] if cursor else 0


def offset_cursor(offset: int, length: int) -> str:
    return tokens.pack("offset", [offset], [32]) if offset < length else ""


async def _state(gateway: Gateway, opened: OpenAccount) -> AccountState:
    async def operation(session: Session) -> str:
        await session.confirm_directory()
        return session.directory.semantics

    account, semantics, connection, index = opened.account, "", "ok", None
    try:
        async with asyncio.timeout(_HEALTH_SECONDS):
            semantics = await opened.store.run(operation)
            index = await index_state(opened)
    except MailgwError as error:
        connection = shortened(str(error), 500)
    except TimeoutError:
        connection = f"{account.imap} did not answer within {_HEALTH_SECONDS} seconds."
    return AccountState(
        name=account.name,
        address=account.email,
        provider=account.profile.name,
        semantics=semantics,
        access=gateway.access(opened).name.lower(),
        connection=connection,
        smtp=str(account.smtp or ""),
        index=index,
    )
