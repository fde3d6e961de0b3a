"""Tools that change mail."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from mailgw.accounts.account import Access
from mailgw.gateway.gateway import Gateway
from mailgw.model.errors import InvalidInput
from mailgw.model.query import FLAGGED, SEEN
from mailgw.server.tool import tool
from mailgw.server.tools.arguments import AccountName, MailboxName

if TYPE_CHECKING:
    from mailgw.mailstore.changes.requests import Request


@dataclass(frozen=True)
class Chosen:
    """Which messages to change."""

    refs: Annotated[tuple[str, ...], "Up to 500"] = ()
    query: Annotated[str, "Instead of refs. Only previews, and returns a plan"] = ""
    account: str = ""
    mailbox: Annotated[str, "Limits the query"] = ""
    preview: bool = False
    plan: Annotated[str, "From a preview: acts on exactly its messages"] = ""

    async def change(self, gateway: Gateway, request: "Request") -> object:
        from mailgw.gateway.organizing.organize import change_messages
        from mailgw.gateway.organizing.targets import Targets

        return await change_messages(gateway, request, Targets(**vars(self)))


# Each of these can be undone, but a client should still think twice.
removes = partial(tool, access=Access.ORGANIZE, read_only=False, idempotent=False, destructive=True)


@removes()
async def move_messages(gateway: Gateway, destination: MailboxName, chosen: Chosen) -> object:
    """Move messages to a folder; `archive` archives them. Labels stay. Moved mail gets new refs."""
    from mailgw.mailstore.changes.requests import Move

    return await chosen.change(gateway, Move(destination))


@tool(access=Access.ORGANIZE, read_only=False)
async def flag_messages(
    gateway: Gateway,
    flag: Literal["read", "starred"],
    value: Annotated[bool, "false clears the flag"] = True,
    *,
    chosen: Chosen,
) -> object:
    """Mark messages read or unread, or star or unstar them."""
    from mailgw.mailstore.changes.requests import Flag

    return await chosen.change(gateway, Flag(SEEN if flag == "read" else FLAGGED, value))


@removes()
async def label_messages(
    gateway: Gateway, add: tuple[str, ...] = (), remove: tuple[str, ...] = (), *, chosen: Chosen
) -> object:
    """Add or remove existing labels; the messages stay where they are. Where the provider has
    only folders, a label is a copy in a folder, and the last copy is never removed."""
    from mailgw.mailstore.changes.requests import Label

    if not (add or remove):
        raise InvalidInput("Name at least one label in `add` or `remove`.")
    return await chosen.change(gateway, Label(add, remove))


@removes()
async def delete_messages(
    gateway: Gateway,
    chosen: Chosen,
    permanent: Annotated[bool, "Only if the owner enabled it and approves"] = False,
) -> object:
    """Move messages to Trash. Over 100 an hour needs the owner's approval."""
    from mailgw.mailstore.changes.requests import Delete

    return await chosen.change(gateway, Delete(permanent))


@removes(shows_mail=False)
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


@removes(shows_mail=False)
async def undo(gateway: Gateway, undo_id: Annotated[str, "Default: the latest"] = "") -> object:
    """Take back a change. What has been changed again since is left alone, and reported."""
    from mailgw.gateway.organizing import undo

    return await undo.undo(gateway, undo_id)
