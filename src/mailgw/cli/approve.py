"""`mailgw approve`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from mailgw.cli.output import JsonFlag, print_error, print_json, print_table, print_text
from mailgw.cli.running import AccountOption, run
from mailgw.gateway.consent.owner import Decision
from mailgw.model.errors import MailgwError, Refused

if TYPE_CHECKING:
    from mailgw.gateway.consent.waiting import Waiting
    from mailgw.gateway.gateway import Gateway

app = typer.Typer()

_DECISIONS: dict[str, Decision] = {"yes": "approved", "discard": "declined"}


class _AtTheTerminal:
    earlier_answer = None

    async def ask(self, question: str, ticket: str) -> Decision:
        print_text(f"\n{question}\n")
        # Blocks, as nothing else is running; on a thread, Ctrl-C could not end it.
        typed = _prompt()
        return _DECISIONS.get(typed.strip().lower(), "awaiting_approval")


def _prompt() -> str:
    import signal

    # asyncio's own handler would hold Ctrl-C back until the next line is typed.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        text = "Type yes or discard, or press Enter to leave it waiting"
        return str(typer.prompt(text, default="", show_default=False))
    finally:
        signal.signal(signal.SIGINT, handler)


@app.command()
def approve(
    account: AccountOption = "",
    only_list: Annotated[bool, typer.Option("--list", help="Only list what waits.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show each letter or change that waits for you, and send, carry out or discard it."""
    from mailgw.cli.prompts import has_terminal

    asks = not (only_list or as_json)
    if asks and not (has_terminal() and sys.stdout.isatty()):
        raise Refused(
            "Approving needs a terminal, so that no program does it for you. Run `mailgw approve` "
            "yourself; `--list` shows what waits."
        )
    if not run(lambda gateway: _review(gateway, asks, as_json), account):
        raise typer.Exit(1)


async def _review(gateway: "Gateway", asks: bool, as_json: bool) -> bool:
    """Whether all went well. One failure does not keep the rest from the owner."""
    from dataclasses import replace

    from mailgw.gateway.consent.waiting import settle, waiting_in
    from mailgw.model.results import plain

    found, went_well = [], True
    for opened in gateway.some(""):
        try:
            found += await waiting_in(opened)
        except MailgwError as error:
            print_error(f"{opened.account.name}: {error}")
            went_well = False
    _list(found, as_json)
    for one in found if asks else ():
        try:
            result = plain(await settle(replace(gateway, owner=_AtTheTerminal()), one))
            print_text("\n".join(f"{name}: {_worded(value)}" for name, value in result.items()))
        except MailgwError as error:
            print_error(str(error))
            went_well = False
    return went_well


def _worded(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _list(found: "list[Waiting]", as_json: bool) -> None:
    from mailgw.gateway.summaries import iso_time
    from mailgw.model.results import plain, shortened

    rows = [
        {
            "account": one.account,
            "since": iso_time(int(one.time)),
            "action": one.action,
            "to": one.to,
            "subject": shortened(one.subject, 100),
        }
        for one in found
    ]
    if as_json:
        print_json({"waiting": plain(rows)})
    elif rows:
        headings = [name.title() for name in rows[0]]
        print_table(headings, ([_worded(plain(cell)) for cell in row.values()] for row in rows))
    else:
        print_text("Nothing waits for approval.")
