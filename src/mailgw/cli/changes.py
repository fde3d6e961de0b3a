"""`mailgw undo` and `mailgw audit`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from mailgw.cli.output import JsonFlag, print_json, print_table, print_text
from mailgw.cli.running import AccountOption, run, run_tool
from mailgw.model.results import plain

if TYPE_CHECKING:
    from mailgw.gateway.gateway import Gateway

app = typer.Typer()


@app.command()
def undo(
    undo_id: Annotated[str, typer.Argument(help="From `mailgw audit`. Default: the latest.")] = "",
    account: AccountOption = "",
    as_json: JsonFlag = False,
) -> None:
    """Take back a change that was made through mailgw."""
    result = run_tool("undo", {"undo_id": undo_id}, account)
    if as_json:
        print_json(result)
        return
    count = result["changed"]
    restored = result.get("name") or f"{count:,} message{'' if count == 1 else 's'}"
    print_text(result.get("note") or f"Undone for {restored}.")
    for failure in result.get("failed", ()):
        print_text(f"{failure['ref']}: {failure['reason']}")
    if not count:
        raise typer.Exit(1)


@app.command()
def audit(
    account: AccountOption = "",
    limit: Annotated[int, typer.Option(min=1, help="How many events to show.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """Show the latest changes and refusals."""

    async def read(gateway: "Gateway") -> Any:
        from mailgw.gateway.history import audit_log

        return plain(audit_log(gateway, limit))

    events = run(read, account)
    if as_json:
        print_json({"events": events})
    elif events:
        print_table(["Time", "Account", "Action", "Outcome", "Details"], map(_row, events))
    else:
        print_text("Nothing has been changed or refused yet.")


def _row(event: dict[str, Any]) -> list[str]:
    details = (
        f"{name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in event.get("details", {}).items()
        if name != "refs"
    )
    time = event["time"][:19].replace("T", " ")
    return [time, event["account"], event["action"], event["outcome"], "; ".join(details)]
