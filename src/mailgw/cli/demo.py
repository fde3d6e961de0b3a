"""`mailgw demo`."""

from typing import Annotated

import typer

from mailgw.cli.serve import serve

app = typer.Typer()


@app.command()
def demo(
    stdio: Annotated[
        bool, typer.Option("--serve", help="Serve the sample mailbox to an MCP client instead.")
    ] = False,
) -> None:
    """Take a short tour of a sample mailbox. It needs no account, and touches none of yours."""
    import asyncio

    from mailgw.demo.extra import require_extra

    require_extra()
    if stdio:
        from mailgw.demo.account import sample_account

        with sample_account():
            serve()
    else:
        from mailgw.demo.tour import take_tour

        asyncio.run(take_tour())
