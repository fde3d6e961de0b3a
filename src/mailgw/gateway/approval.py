"""The owner's consent to one action."""

from dataclasses import dataclass
from typing import Literal

from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.model.errors import Refused

Decision = Literal["approved", "declined", "awaiting_approval"]


@dataclass(frozen=True)
class Request:
    action: str
    # Says exactly what is to be done, and may be stored: refs, hashes, names and addresses.
    payload: str
    # For the owner's eyes only, and never stored.
    question: str


async def obtain(gateway: Gateway, opened: OpenAccount, request: Request) -> Decision:
    raise Refused("This needs the owner's approval, which cannot be asked for. Use a mail app.")
