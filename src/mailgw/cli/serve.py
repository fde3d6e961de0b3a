"""`mailgw serve`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def serve(
    account: Annotated[
        list[str] | None, typer.Option(help="Serve only this account. May be repeated.")
    ] = None,
) -> None:
    """Serve the accounts to an MCP client, over stdin and stdout."""
    import asyncio

    from mailgw.accounts.config import load_accounts
    from mailgw.gateway.gateway import Gateway

    accounts = load_accounts(account or ())

    async def run() -> None:
        from mailgw.server.app import MailServer

        async with Gateway.open(accounts) as gateway:
            await MailServer(gateway).run_stdio_async()

    asyncio.run(run())
