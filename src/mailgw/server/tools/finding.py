"""Tools that find mail."""

from typing import Annotated, Literal

from mailgw.gateway.gateway import Gateway
from mailgw.server.tool import AtLeast, tool
from mailgw.server.tools.arguments import AccountName, Cursor, Limit, MailboxName, QueryText


@tool(shows_mail=False)
async def list_accounts(gateway: Gateway, cursor: Cursor = "") -> object:
    """List the mail accounts, with their access level and whether each is reachable."""
    from mailgw.gateway.finding import overview

    return await overview.list_accounts(gateway, cursor)


@tool(shows_mail=False)
async def list_mailboxes(
    gateway: Gateway, account: AccountName = "", cursor: Cursor = ""
) -> object:
    """List an account's folders and labels, with their roles and message and unread counts."""
    from mailgw.gateway.finding import overview

    return await overview.list_mailboxes(gateway, account, cursor)


@tool()
async def list_messages(
    gateway: Gateway,
    account: AccountName = "",
    mailbox: MailboxName = "inbox",
    limit: Limit = 20,
    cursor: Cursor = "",
) -> object:
    """List a mailbox's messages, newest first. Each has a ref for the other tools."""
    from mailgw.gateway.finding import find

    return await find.list_messages(gateway, account, mailbox, limit, cursor)


@tool()
async def search_messages(
    gateway: Gateway,
    query: Annotated[
        str,
        'Gmail syntax: words, "phrases", OR, -not, (groups), from: to: cc: subject: in: label: '
        "is:unread|read|starred|answered has:attachment filename: list: larger:5M smaller: "
        "newer_than:7d older_than: after:2025-01-31 (inclusive) before: (exclusive)",
    ] = "",
    account: Annotated[str, "Default: all"] = "",
    mailbox: MailboxName = "",
    limit: Limit = 20,
    cursor: Cursor = "",
    snippets: Annotated[bool, "Add the text around each match"] = False,
) -> object:
    """Search mail, newest first. Without a mailbox it covers all but Trash and Spam, which
    in:anywhere adds. A word matches the start of words."""
    from mailgw.gateway.finding import find

    return await find.search_messages(gateway, query, account, mailbox, limit, cursor, snippets)


@tool()
async def count_messages(
    gateway: Gateway,
    query: QueryText = "",
    group_by: Literal["", "sender", "domain", "list", "mailbox", "month"] = "",
    account: Annotated[str, "Default: all"] = "",
    mailbox: str = "",
    limit: Annotated[int, "Of groups", AtLeast(1)] = 30,
) -> object:
    """Count matching messages, in all or in groups with unread counts and bytes, largest first.
    Answers "who fills my inbox?" in one call."""
    from mailgw.gateway.finding import counting

    return await counting.count_messages(gateway, query, account, mailbox, group_by or None, limit)
