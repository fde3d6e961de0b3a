"""`mailgw serve`."""

from typing import Annotated

import typer

from mailgw.model.errors import InvalidInput

app = typer.Typer()


@app.command()
def serve(
    account: Annotated[
        list[str] | None, typer.Option(help="Serve only this account. May be repeated.")
    ] = None,
    http: Annotated[bool, typer.Option("--http", help="Serve Streamable HTTP at /mcp.")] = False,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="0 picks a free one.", show_default="8765")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(help="A name by which clients or a proxy reach this server. May be repeated."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(help="An Origin header to accept. May be repeated.")
    ] = None,
    no_token: Annotated[
        bool,
        typer.Option(
            "--no-token", help="Let every program on this machine in. For a tunnel; loopback only."
        ),
    ] = False,
) -> None:
    """Serve the accounts to MCP clients, over stdin and stdout or over HTTP."""
    import asyncio

    from mailgw.accounts.config import load_accounts
    from mailgw.gateway.gateway import Gateway

    if not http and (host or port is not None or allow_host or allow_origin or no_token):
        raise InvalidInput("These options are for a server on the network. Add --http.")
    accounts = load_accounts(account or ())

    async def run() -> None:
        async with Gateway.open(accounts) as gateway:
            if http:
                from mailgw.server.http import serve_http
                from mailgw.server.http_options import http_options

                options = http_options(host, port, allow_host or (), allow_origin or (), no_token)
                await serve_http(gateway, options)
            else:
                from mailgw.server.prompts import PromptingServer

                await PromptingServer(gateway).run_stdio_async()

    asyncio.run(run())
