"""`mailgw install`."""

from typing import Annotated

import typer

from mailgw.cli.output import print_error, print_text
from mailgw.model.errors import InvalidInput

app = typer.Typer()


@app.command()
def install(
    client: Annotated[
        str, typer.Argument(help="claude-code, claude-desktop, codex, cursor, vscode or gemini.")
    ],
    account: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An entry for this account alone. May be repeated."),
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="An entry for the sample mailbox of `mailgw demo`.")
    ] = False,
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the entry, and change no file.")
    ] = False,
) -> None:
    """Add mailgw to an assistant's configuration. No secret is written there."""
    from mailgw.gateway.setup.clients import install as installing
    from mailgw.gateway.setup.clients.catalog import client_named
    from mailgw.gateway.setup.clients.launch import account_launch, demo_launch

    chosen = client_named(client)
    if demo and account:
        raise InvalidInput("The sample mailbox is no account of yours. Give --demo or --account.")
    if account and not all(account):
        raise InvalidInput("--account is empty. Name an account, or leave it out to serve all.")
    if demo:
        from mailgw.demo.extra import require_extra

        require_extra()
    launches = [demo_launch()] if demo else [account_launch(name) for name in account or [""]]

    if only_print:
        print_text(installing.snippet(chosen, launches).rstrip())
    else:
        results = installing.install(chosen, launches)
        for result in results:
            print_text(f"{result.name}: {result.outcome} in {chosen.file()}")
            if result.kept_variables:
                print_text(f"It still sets, from before: {', '.join(result.kept_variables)}")
        if variables := launches[0].variables:
            print_text(f"Passed on from this shell: {', '.join(variables)}")
        if any(result.outcome != "unchanged" for result in results):
            print_text(f"Restart {chosen.title} to use it.")
    for warning in launches[0].warnings:
        print_error(warning)
