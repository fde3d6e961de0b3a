"""`mailgw sync`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import typer

from mailgw.cli.output import JsonFlag, print_error, print_json, print_text
from mailgw.cli.running import AccountOption, run
from mailgw.model.errors import MailgwError
from mailgw.model.results import plain

if TYPE_CHECKING:
    from mailgw.gateway.gateway import Gateway

app = typer.Typer()


@app.command()
def sync(account: AccountOption = "", as_json: JsonFlag = False) -> None:
    """Build or update the search index. `serve` also does this, in the background."""
    results = run(_sync_all, account)
    if as_json:
        print_json({"accounts": results})
    for one in results:
        if "problem" in one:
            print_error(f"{one['name']}: {one['problem']}")
        elif not as_json:
            count = f", with {one['messages']:,} messages" if "messages" in one else ""
            print_text(f"{one['name']}: the index is {one['state']}{count}.")
    if any("problem" in one for one in results):
        raise typer.Exit(1)


async def _sync_all(gateway: "Gateway") -> list[dict[str, Any]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from mailgw.gateway import sync

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    results = []
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Listing mail", total=None)

        async def show(done: float, total: float | None, name: str) -> None:
            bar.update(task, description=name, completed=done, total=total)

        for opened in gateway.some(""):
            bar.reset(task)
            try:
                state = await sync.sync(replace(gateway, progress=show), opened)
            except MailgwError as error:
                state = sync.IndexState("unavailable", problem=str(error))
            results.append({"name": opened.account.name, **plain(state)})
    return results
