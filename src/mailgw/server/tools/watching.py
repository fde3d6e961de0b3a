"""Tools that watch for new mail."""

from typing import Annotated

from mailgw.gateway.gateway import Gateway
from mailgw.server.tool import AtLeast, tool
from mailgw.server.tools.arguments import Limit


# It changes no mail, but moves a cursor, so a repeated call has another result.
@tool(read_only=False, idempotent=False)
async def poll_mailbox(
    gateway: Gateway,
    account: str = "",
    mailbox: str = "inbox",
    name: Annotated[str, "Each name keeps its own place"] = "default",
    advance: Annotated[bool, "false repeats the batch until it is committed"] = True,
    commit: Annotated[str, "A handled batch's checkpoint. Implies advance=false"] = "",
    limit: Limit = 20,
) -> object:
    """List mail that came since the last poll, oldest first. The first poll only sets the
    starting point."""
    from mailgw.gateway.watching import polling

    return await polling.poll_mailbox(gateway, account, mailbox, name, advance, commit, limit)


@tool()
async def wait_for_message(
    gateway: Gateway,
    query: str = "",
    account: str = "",
    mailbox: Annotated[str, "Default: all incoming mail, with a query also Spam"] = "",
    timeout: Annotated[int, "Seconds, up to 900", AtLeast(0)] = 45,
    lookback: Annotated[int, "Seconds before the call that also count", AtLeast(0)] = 120,
) -> object:
    """Wait until matching mail arrives, such as a sign-up code."""
    from mailgw.gateway.watching import waiting

    return await waiting.wait_for_message(gateway, query, account, mailbox, timeout, lookback)
