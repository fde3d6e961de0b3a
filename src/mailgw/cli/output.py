"""Printing. Text from mail or a server stays text: no escape sequence reaches the terminal."""

import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def prepare_output() -> None:
    """On Windows a pipe or file would get a legacy code page, which cannot hold most mail."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)


def print_text(text: str) -> None:
    print(printable(text))


def print_error(text: str) -> None:
    print(f"mailgw: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None)
    print(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        # A ref is of no use once it is cut.
        table.add_column(heading, overflow="fold", no_wrap=heading == "Ref")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)
