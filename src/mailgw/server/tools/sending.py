"""Tools that write and send mail."""

from typing import Annotated

from mailgw.accounts.account import Access
from mailgw.gateway.gateway import Gateway
from mailgw.server.tool import tool
from mailgw.server.tools.arguments import AccountName

Addresses = tuple[str, ...]


@tool(access=Access.ORGANIZE, read_only=False, idempotent=False)
async def create_draft(
    gateway: Gateway,
    to: Annotated[Addresses, "In a reply, the default is its sender"] = (),
    cc: Addresses = (),
    bcc: Addresses = (),
    subject: str = "",
    text: Annotated[str, "The signature and the quoted original are added"] = "",
    html: str = "",
    attachments: Annotated[tuple[str, ...], "Paths, as from save_attachment"] = (),
    reply_to_ref: str = "",
    reply_all: bool = False,
    forward_ref: Annotated[str, "Forwards it with its attachments"] = "",
    sender: Annotated[str, "One of the account's aliases"] = "",
    account: AccountName = "",
    replace_ref: Annotated[str, "A draft to replace whole; it goes to Trash"] = "",
) -> object:
    """Save a new letter, reply or forward in Drafts. Nothing is sent."""
    arguments = locals().copy()
    from mailgw.gateway.sending import drafting
    from mailgw.message.compose.composer import Letter

    return await drafting.create_draft(gateway, Letter.among(arguments), replace_ref)


@tool(access=Access.SEND, read_only=False, destructive=True, idempotent=False, open_world=True)
async def send_message(
    gateway: Gateway,
    to: Addresses = (),
    cc: Addresses = (),
    bcc: Addresses = (),
    subject: str = "",
    text: str = "",
    html: str = "",
    attachments: tuple[str, ...] = (),
    reply_to_ref: str = "",
    reply_all: bool = False,
    forward_ref: str = "",
    sender: str = "",
    account: AccountName = "",
    draft_ref: Annotated[str, "Instead of a letter: send this draft as it is"] = "",
) -> object:
    """Send a letter (arguments as in create_draft). mailgw itself asks the user to approve it.
    Only status `sent` means sent; `awaiting_approval` waits in Drafts for the user; never repeat
    an `unknown`."""
    arguments = locals().copy()
    from mailgw.gateway.sending import send
    from mailgw.message.compose.composer import Letter

    return await send.send_message(gateway, Letter.among(arguments), draft_ref)
