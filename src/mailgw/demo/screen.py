"""How the tour looks."""

import json
from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text


class Screen:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._console.width = min(self._console.width, 100)

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold cyan")

    def call(self, tool: str, arguments: Mapping[str, object]) -> None:
        shown = (
            f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items()
        )
        self.say(" ".join((">", tool, *shown)), "dim")

    def say(self, text: str, style: str = "") -> None:
        self._indented(Text(text, style))

    def command(self, line: str) -> None:
        """Never wrapped, so that it can be copied."""
        self._console.print(f"    {line}", style="bold", soft_wrap=True)

    def table(self, rows: Iterable[Sequence[object]]) -> None:
        table = Table.grid(padding=(0, 2))
        for row in rows:
            table.add_row(*(Text(str(cell)) for cell in row))
        self._indented(table)

    def question(self, text: str, answer: str) -> None:
        title, subtitle = "mailgw asks you (shortened)", f"The tour types: {answer}"
        self._indented(Panel.fit(Text(text), title=title, subtitle=subtitle, border_style="yellow"))

    def _indented(self, content: RenderableType) -> None:
        self._console.print(Padding(content, (0, 0, 0, 2), expand=False))
