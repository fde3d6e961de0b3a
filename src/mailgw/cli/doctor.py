"""`mailgw doctor`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from mailgw.cli.output import JsonFlag, print_json, print_text

if TYPE_CHECKING:
    from mailgw.gateway.setup.doctor.findings import Finding

app = typer.Typer()

_INDENT = " " * 25


@app.command()
def doctor(
    account: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Check only this one. Repeatable.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check each account and this computer, and say how to fix what fails. Sends no mail."""
    import asyncio
    from dataclasses import asdict

    from mailgw.gateway.setup.doctor.checkup import examine

    report = asyncio.run(examine(account or ()))
    failures = report.count("failed")
    if as_json:
        print_json({"ok": not failures, **asdict(report)})
    else:
        for one in report.accounts:
            _print_group(f"Account {one.name}", one.checks)
        _print_group("This computer", report.computer)
        print_text(f"Failures: {failures}. Warnings: {report.count('warning')}.")
    raise typer.Exit(1 if failures else 0)


def _print_group(title: str, findings: Sequence["Finding"]) -> None:
    print_text(title)
    for one in findings:
        status = "FAILED" if one.status == "failed" else one.status
        text = f"{one.detail}\nFix: {one.fix}" if one.fix else one.detail
        print_text(f"  {status:<9}{one.check:<14}" + text.replace("\n", f"\n{_INDENT}"))
    print_text("")
