"""`mailgw token`."""

import sys
from typing import Annotated, Literal

import typer

from mailgw.cli.output import JsonFlag, print_json, print_table, print_text

app = typer.Typer()
token = typer.Typer(help="Manage the bearer tokens of `serve --http`.", no_args_is_help=True)
app.add_typer(token, name="token")


@token.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what will use it, such as `laptop`.")],
    account: Annotated[
        list[str] | None,
        typer.Option(help="An account that it reaches. May be repeated, or left out if only one."),
    ] = None,
    access: Annotated[
        Literal["read", "organize", "send"],
        typer.Option(help="The most it may do. An account's own level still applies."),
    ] = "read",
    as_json: JsonFlag = False,
) -> None:
    """Make a token and print it, this once."""
    from dataclasses import asdict

    from mailgw.gateway.setup.tokens import create_token

    secret, made = create_token(name, account or (), access)
    if as_json:
        print_json({"token": secret} | asdict(made))
        return
    print_text(secret)
    print(
        f"Token {made.name} has `{made.access}` access to {', '.join(made.accounts)}. "
        "Copy it now: only its hash is kept.",
        file=sys.stderr,
    )


@token.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """Show each token's accounts and access."""
    from dataclasses import asdict

    from mailgw.gateway.setup.tokens import list_tokens

    tokens = list_tokens()
    if as_json:
        print_json({"tokens": [asdict(one) for one in tokens]})
    elif not tokens:
        print_text("There is no token. Make one with `mailgw token create NAME`.")
    else:
        rows = (
            (
                one.name,
                ", ".join(name + " (lapsed)" * (name in one.lapsed) for name in one.accounts),
                one.access,
                one.created,
            )
            for one in tokens
        )
        print_table(("Name", "Accounts", "Access", "Created"), rows)


@token.command()
def revoke(name: Annotated[str, typer.Argument(help="Its name, or the token itself.")]) -> None:
    """End a token, in running servers too."""
    from mailgw.gateway.setup.tokens import revoke_token

    print_text(f"Revoked {revoke_token(name)}.")
