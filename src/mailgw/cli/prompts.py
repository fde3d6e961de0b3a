"""Questions to the owner. Without a terminal, each takes its default or names its flag."""

import sys
from dataclasses import dataclass

import typer

from mailgw.accounts.inspection import Inspection
from mailgw.cli.output import print_text
from mailgw.model.errors import InvalidInput


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


@dataclass(frozen=True)
class Prompter:
    take_defaults: bool

    def ask(self, question: str, flag: str, default: str | None = None) -> str:
        if default is not None and (self.take_defaults or not has_terminal()):
            return default
        if not has_terminal():
            raise InvalidInput(f"There is no terminal to ask on. Give {flag}.")
        return str(typer.prompt(question, default=default, show_default=bool(default))).strip()


def ask_to_pin(seen: Inspection) -> bool:
    if not has_terminal():
        return False
    print_text(
        f"{seen}\nThat is normal for a local bridge or your own server, but not for a public "
        "provider.\nCompare the fingerprint with the server's own before you go on."
    )
    return typer.confirm("Pin this certificate?", default=False)
