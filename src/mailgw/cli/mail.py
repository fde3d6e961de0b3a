"""Commands that work on mail: `search`, `show` and `call`."""

import json
import sys
from typing import Annotated, Any

import typer

from mailgw.cli.output import JsonFlag, print_error, print_json, print_table, print_text
from mailgw.cli.running import AccountOption, run_paged, run_tool
from mailgw.model.errors import InvalidInput

app = typer.Typer()


# A query may begin with a dash, as in: mailgw search invoice -from:ada
@app.command(context_settings={"ignore_unknown_options": True})
def search(
    query: Annotated[list[str] | None, typer.Argument(help="In Gmail's syntax.")] = None,
    account: AccountOption = "",
    mailbox: Annotated[str, typer.Option(help="Search only this mailbox.")] = "",
    limit: Annotated[int, typer.Option(help="How many messages to show.")] = 20,
    cursor: Annotated[str, typer.Option(help="Go on from an earlier search.")] = "",
    snippets: Annotated[bool, typer.Option("--snippets", help="Show the matching text.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Search mail, newest first."""
    if mistyped := [word for word in query or () if word.startswith("--")]:
        raise InvalidInput(f"There is no option {mistyped[0]}. See `mailgw search --help`.")
    arguments = {"mailbox": mailbox, "limit": limit, "cursor": cursor, "snippets": snippets}
    page = run_tool("search_messages", {"query": " ".join(query or ()), **arguments}, account)
    if as_json:
        print_json(page)
        return
    messages = page.get("messages", [])
    if messages:
        print_table(["Ref", "Date", "", "From", "Subject", "In"], map(_row, messages))
    more = f" For more, add --cursor {page['next_cursor']}" if "next_cursor" in page else ""
    print_text(f"{len(messages)} of {page['total']:,} messages.{more}")
    if "incomplete" in page:
        print_error(page["incomplete"])


@app.command()
def show(
    ref: Annotated[str, typer.Argument(help="From a search, or `latest`.")],
    account: AccountOption = "",
    view: Annotated[str, typer.Option(help="text, html, headers or source.")] = "text",
    thread: Annotated[bool, typer.Option("--thread", help="The whole conversation.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show a message. It stays unread."""
    if thread and view != "text":
        raise InvalidInput("A thread is shown only as text. Give --thread or --view.")
    if thread and ref.lower() == "latest":
        ref = run_tool("get_message", {"latest": True}, account)["ref"]
    if thread:
        result = run_paged("get_thread", {"ref": ref}, account)
    else:
        result = run_paged("get_message", {"ref": ref, "view": view}, account)
    if as_json:
        print_json(result)
    elif view != "text":
        print_text(result.get("text", "").replace("\r\n", "\n"))
    else:
        print_text(f"\n\n{'─' * 72}\n".join(map(_letter, result.get("messages", [result]))))


@app.command()
def call(
    tool: Annotated[str, typer.Argument(help="A tool's name, such as list_mailboxes.")],
    arguments: Annotated[str, typer.Argument(help="A JSON object, or - for stdin.")] = "{}",
    account: AccountOption = "",
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Call a tool as an assistant would, and print its result as JSON."""
    try:
        parsed = json.loads(sys.stdin.buffer.read() if arguments == "-" else arguments)
    except (ValueError, RecursionError) as error:
        parsed = error
    if not isinstance(parsed, dict):
        cause = f" ({parsed})" if isinstance(parsed, Exception) else ""
        raise InvalidInput(
            f"The arguments are not a JSON object{cause}. Write them like '{{\"limit\": 5}}'."
        )
    print_json(run_tool(tool, parsed, account))


def _row(message: dict[str, Any]) -> list[str]:
    marks = {"unread": "●", "starred": "★", "attachments": "@"}
    return [
        message["ref"],
        message["date"][:16].replace("T", " "),
        "".join(mark for name, mark in marks.items() if name in message),
        message.get("from", ""),
        "\n".join(message[name] for name in ("subject", "snippet") if name in message),
        ": ".join(message[name] for name in ("account", "mailbox") if name in message),
    ]


def _letter(message: dict[str, Any]) -> str:
    lines = [
        f"{name.title()}: {value if isinstance(value, str) else ', '.join(value)}"
        for name in ("from", "to", "cc", "bcc", "date", "subject", "mailbox", "incomplete")
        if (value := message.get(name))
    ]
    lines += [
        f"Attachment {file['id']}: {file['name']} ({file['type']}, {file['size']:,} bytes)"
        for file in message.get("attachments", ())
    ]
    if message.get("hidden_text_dropped"):
        lines.append("Note: text that a person would not see was left out.")
    return "\n".join([*lines, "", message.get("text", "")])
