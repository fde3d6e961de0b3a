"""Tools that change mail."""

from typing import Annotated, Literal

from mailgw.accounts.account import Access
from mailgw.gateway.gateway import Gateway
from mailgw.model.errors import InvalidInput
from mailgw.model.query import FLAGGED, SEEN
from mailgw.server.tool import tool
from mailgw.server.tools.arguments import AccountName, MailboxName

Refs = Annotated[tuple[str, ...], "Up to 500"]
Query = Annotated[str, "Instead of refs. Only previews, and returns a plan"]
QueryMailbox = Annotated[str, "Limits the query"]
Plan = Annotated[str, "From a preview: acts on exactly its messages"]

# Each of these can be undone, but a client should still think twice.
removes = tool(access=Access.ORGANIZE, read_only=False, idempotent=False, destructive=True)


@removes
async def move_messages(
    gateway: Gateway,
    destination: MailboxName,
    refs: Refs = (),
    query: Query = "",
    account: str = "",
    mailbox: QueryMailbox = "",
    preview: bool = False,
    plan: Plan = "",
) -> object:
    """Move messages to a folder; `archive` archives them. Labels stay. Moved mail gets new refs."""
    from mailgw.gateway.organizing.organize import Move, Targets, change_messages

    targets = Targets(refs, query, account, mailbox, preview, plan)
    return await change_messages(gateway, Move(destination), targets)


@tool(access=Access.ORGANIZE, read_only=False)
async def flag_messages(
    gateway: Gateway,
    flag: Literal["read", "starred"],
    value: Annotated[bool, "false clears the flag"] = True,
    refs: Refs = (),
    query: Query = "",
    account: str = "",
    mailbox: QueryMailbox = "",
    preview: bool = False,
    plan: Plan = "",
) -> object:
    """Mark messages read or unread, or star or unstar them."""
    from mailgw.gateway.organizing.organize import Flag, Targets, change_messages

    targets = Targets(refs, query, account, mailbox, preview, plan)
    return await change_messages(gateway, Flag(SEEN if flag == "read" else FLAGGED, value), targets)


@removes
async def label_messages(
    gateway: Gateway,
    add: tuple[str, ...] = (),
    remove: tuple[str, ...] = (),
    refs: Refs = (),
    query: Query = "",
    account: str = "",
    mailbox: QueryMailbox = "",
    preview: bool = False,
    plan: Plan = "",
) -> object:
    """Add or remove existing labels; the messages stay where they are. Where the provider has
    only folders, a label is a copy in a folder, and the last copy is never removed."""
    from mailgw.gateway.organizing.organize import Label, Targets, change_messages

    if not (add or remove):
        raise InvalidInput("Name at least one label in `add` or `remove`.")
    targets = Targets(refs, query, account, mailbox, preview, plan)
    return await change_messages(gateway, Label(add, remove), targets)


@removes
async def delete_messages(
    gateway: Gateway,
    refs: Refs = (),
    query: Query = "",
    account: str = "",
    mailbox: QueryMailbox = "",
    preview: bool = False,
    plan: Plan = "",
    permanent: Annotated[bool, "Only if the owner enabled it and approves"] = False,
) -> object:
    """Move messages to Trash. Over 100 an hour needs the owner's approval."""
    from mailgw.gateway.organizing.organize import Delete, Targets, change_messages

    targets = Targets(refs, query, account, mailbox, preview, plan)
    return await change_messages(gateway, Delete(permanent), targets)


@tool(access=Access.ORGANIZE, read_only=False, idempotent=False, destructive=True, shows_mail=False)
async def manage_mailbox(
    gateway: Gateway,
    action: Literal["create", "rename", "delete"],
    name: Annotated[str, "Use / between levels"],
    new_name: Annotated[str, "For rename"] = "",
    kind: Annotated[Literal["", "folder", "label"], "Matters only on Proton"] = "",
    account: AccountName = "",
) -> object:
    """Create, rename or delete a folder or label. Deleting one that holds mail needs the owner."""
    from mailgw.gateway.organizing import mailboxes

    return await mailboxes.manage_mailbox(gateway, account, action, name, new_name, kind)


@tool(access=Access.ORGANIZE, read_only=False, idempotent=False, destructive=True, shows_mail=False)
async def undo(gateway: Gateway, undo_id: Annotated[str, "Default: the latest"] = "") -> object:
    """Take back a change. What has been changed again since is left alone, and reported."""
    from mailgw.gateway.organizing import undo

    return await undo.undo(gateway, undo_id)
