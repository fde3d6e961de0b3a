"""Tools that write and send mail."""

from dataclasses import dataclass
from typing import Annotated

from mailgw.accounts.account import Access
from mailgw.gateway.gateway import Gateway
from mailgw.server.tool import tool
from mailgw.server.tools.arguments import AccountName


@dataclass(frozen=True)
class Written:
    """The letter, as the assistant gives it."""

    to: tuple[str, ...] = ()
    cc: tuple[str, ...] = ()
    bcc: tuple[str, ...] = ()
    subject: str = ""
    text: str = ""
    html: str = ""
    attachments: tuple[str, ...] = ()
    reply_to_ref: str = ""
    reply_all: bool = False
    forward_ref: str = ""
    sender: str = ""
    account: AccountName = ""


# Only create_draft carries these, to keep the tool list short.
_DESCRIPTIONS = {
    "to": "In a reply, the default is its sender",
    "text": "The signature and the quoted original are added",
    "attachments": "Paths, as from save_attachment",
    "forward_ref": "Forwards it with its attachments",
    "sender": "One of the account's aliases",
}


@tool(access=Access.ORGANIZE, read_only=False, idempotent=False)
async def create_draft(
    gateway: Gateway,
    written: Annotated[Written, _DESCRIPTIONS],
    replace_ref: Annotated[str, "A draft to replace whole; it goes to Trash"] = "",
) -> object:
    """Save a new letter, reply or forward in Drafts. Nothing is sent."""
    from mailgw.gateway.sending import drafting
    from mailgw.message.compose.composer import Letter

    return await drafting.create_draft(gateway, Letter(**vars(written)), replace_ref)


@tool(access=Access.SEND, read_only=False, destructive=True, idempotent=False, open_world=True)
async def send_message(
    gateway: Gateway,
    written: Written,
    draft_ref: Annotated[str, "Instead of a letter: send this draft as it is"] = "",
) -> object:
    """Send a letter (arguments as in create_draft). mailgw itself asks the user to approve it.
    Only status `sent` means sent; `awaiting_approval` waits in Drafts for the user; never repeat
    an `unknown`."""
    from mailgw.gateway.sending import send
    from mailgw.message.compose.composer import Letter

    return await send.send_message(gateway, Letter(**vars(written)), draft_ref)
