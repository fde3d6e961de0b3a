"""Commands that manage accounts."""

import typer

app = typer.Typer()
