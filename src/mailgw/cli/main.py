"""The `mailgw` command.

Command modules import their operations inside each command, so that `serve` starts quickly.
"""

import gc
import sys
from typing import Annotated

import typer

from mailgw import __version__
from mailgw.cli import accounts, approve, changes, demo, doctor, install, mail, serve, sync, token
from mailgw.cli.output import prepare_output, print_error, print_text
from mailgw.model.errors import MailgwError

app = typer.Typer(
    help="Let an AI assistant use your mailbox, over MCP.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for commands in (accounts, doctor, install, serve, token, demo, mail, sync, approve, changes):
    app.add_typer(commands.app)


@app.callback(invoke_without_command=True)
def options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print_text(f"mailgw {__version__}")
        raise typer.Exit


def main() -> None:
    # Imports and large replies make many objects and few cycles, so collecting often is waste.
    gc.set_threshold(50_000)
    prepare_output()
    try:
        app()
    except MailgwError as error:
        print_error(str(error))
        sys.exit(1)
    finally:
        gc.freeze()  # Spares the exit its collections, which take longer than most calls.
