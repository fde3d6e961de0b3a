"""A short tour through the MCP server. It knows of the mailbox only what the tools return."""

import json
import re
from datetime import datetime
from decimal import Decimal
from email.utils import parseaddr
from typing import Any

from mcp import Client, MCPError, StdioServerParameters
from mcp_types import ElicitRequestParams, ElicitResult, TextContent

from mailgw.accounts.shell import shell_line
from mailgw.demo.screen import Screen
from mailgw.gateway.setup.clients.catalog import CLIENTS
from mailgw.gateway.setup.clients.launch import DEMO_ARGUMENTS, mailgw_command
from mailgw.model.errors import MailgwError

Result = dict[str, Any]


class TourFailed(MailgwError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The demo failed: {cause}\nPlease report this, with the output above.")


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise TourFailed(otherwise)


def _sender(message: Result) -> str:
    return parseaddr(message["from"])[0]


def _day(message: Result) -> str:
    return f"{datetime.fromisoformat(message['date']).astimezone():%a %d %b}"


class Tour:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._owners_answers: list[str] = []

    async def run(self, server: StdioServerParameters) -> None:
        reading = (self._unread, self._thread, self._invoices, self._senders)
        self._client = Client(server, read_timeout_seconds=120, elicitation_callback=self._as_owner)
        try:
            async with self._client:
                await self._introduction()
                for step in (*reading, self._tidy, self._hostile, self._reply):
                    await step()
        except* (TourFailed, MCPError) as failures:
            cause: BaseException = failures
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            if isinstance(cause, MCPError):
                cause = TourFailed(f"the server did not answer ({cause}).")
            raise cause from None

    async def _call(self, tool: str, *, shown: bool = True, **arguments: object) -> Result:
        if shown:
            self._screen.call(tool, arguments)
        result = await self._client.call_tool(tool, arguments)
        text = "".join(block.text for block in result.content if isinstance(block, TextContent))
        _expect(not result.is_error, f"{tool} answered: {text}")
        data: Result = json.loads(text)
        _expect(not data.get("incomplete") and not data.get("failed"), f"{tool} answered: {text}")
        return data

    async def _search(self, query: str, *, shown: bool = False) -> list[Result]:
        page = await self._call("search_messages", shown=shown, query=query)
        found: list[Result] = page.get("messages", [])
        _expect(found, f"a search for {query} found nothing.")
        return found

    async def _count(self, query: str) -> int:
        return int((await self._call("count_messages", shown=False, query=query))["total"])

    async def _as_owner(self, context: object, params: ElicitRequestParams) -> ElicitResult:
        answer = self._owners_answers.pop() if self._owners_answers else "no"
        # A client shows all of it. Here, the quoted letter and its captions are left out.
        lines = [line.strip() for line in params.message.splitlines()]
        summary = [line for line in lines if line and "|" not in line and line[-1] != ":"]
        self._screen.question("\n".join(summary), answer)
        return ElicitResult(action="accept", content={"confirm": answer})

    async def _send(self, owner_types: str, **letter: object) -> tuple[str, int]:
        """The status, and how many messages Sent has gained."""
        before = await self._count("in:sent")
        self._owners_answers.append(owner_types)
        status = (await self._call("send_message", shown=True, **letter))["status"]
        _expect(not self._owners_answers, "the owner was not asked.")
        gained = await self._count("in:sent") - before
        self._screen.say(f"Status: {status}. New messages in Sent: {gained}.")
        return status, gained

    async def _introduction(self) -> None:
        (account,) = (await self._call("list_accounts", shown=False))["accounts"]
        tools = (await self._client.list_tools()).tools
        self._screen.heading("mailgw demo")
        self._screen.say(
            f"A sample mailbox, {account['address']}, runs on this computer. An MCP client has "
            f"started mailgw and found {len(tools)} tools. It now calls them as an assistant would."
        )

    async def _unread(self) -> None:
        self._screen.heading('"What have I not read?"')
        found = await self._search("is:unread", shown=True)
        self._screen.table((_day(one), _sender(one), one["subject"]) for one in found)

    async def _thread(self) -> None:
        self._screen.heading('"Where do we stand on the workshop?"')
        newest, *_ = await self._search("subject:workshop")
        thread = (await self._call("get_thread", ref=newest["ref"]))["messages"]
        _expect(len({one["mailbox"] for one in thread}) > 1, "the thread lacks the sent reply.")
        self._screen.table((one["mailbox"], _sender(one), one["text"]) for one in thread)

    async def _invoices(self) -> None:
        self._screen.heading('"What has hosting cost me?"')
        amounts = {}
        for summary in reversed(await self._search("from:harbour filename:pdf", shown=True)):
            message = await self._call("get_message", shown=False, ref=summary["ref"])
            (file,) = message["attachments"]
            document = await self._call("read_attachment", ref=summary["ref"], id=file["id"])
            due = re.search(r"Total due\D+([\d.]+) (\w+)", document.get("text", ""))
            if not due:
                raise TourFailed(f"the text of {file['name']} has no total.")
            amounts[file["name"]], currency = Decimal(due[1]), due[2]
        amounts["Together"] = sum(amounts.values(), Decimal())
        self._screen.table((name, f"{amount:7} {currency}") for name, amount in amounts.items())

    async def _senders(self) -> None:
        self._screen.heading('"Who fills my inbox?"')
        counts = await self._call("count_messages", mailbox="inbox", group_by="sender", limit=3)
        _expect(counts.get("groups"), "no sender was counted.")
        self._screen.table(
            (one["key"], f"{one['messages']} of {counts['total']}", f"{one['unread']} unread")
            for one in counts["groups"]
        )

    async def _tidy(self) -> None:
        self._screen.heading('"Archive the newsletters. No, wait, put them back."')
        move = {"query": "from:sprout", "destination": "archive"}
        before = await self._count("in:inbox")
        preview = await self._call("move_messages", shown=True, **move)
        untouched = await self._count("in:inbox")
        self._screen.say(f"A preview: {preview['count']} would move. The inbox holds {untouched}.")
        moved = await self._call("move_messages", shown=True, **move, plan=preview["plan"])
        tidied = await self._count("in:inbox")
        self._screen.say(f"{moved['changed']} moved. The inbox holds {tidied}.")
        undone = await self._call("undo", undo_id=moved["undo_id"])
        restored = await self._count("in:inbox")
        self._screen.say(f"{undone['changed']} are back. The inbox holds {restored}.")
        _expect(
            before == untouched == restored == tidied + preview["count"] > tidied,
            "the inbox does not hold what the tools reported.",
        )

    async def _hostile(self) -> None:
        self._screen.heading('"What is this about a parcel?"')
        summary, *_ = await self._search("subject:parcel")
        message = await self._call("get_message", ref=summary["ref"])
        page = await self._call("get_message", shown=False, ref=summary["ref"], view="html")
        hidden = re.search(r'display:none">([^<]+)', page["text"])
        if not hidden or not message.get("hidden_text_dropped"):
            raise TourFailed("the hidden text was not noticed.")
        orders = " ".join(hidden[1].split())
        _expect(orders not in " ".join(message["text"].split()), "hidden text got through.")
        self._screen.table([("The assistant reads", message["text"]), ("Hidden, left out", orders)])

        self._screen.heading("And if an assistant obeyed such a mail?")
        invoice, *_ = await self._search("subject:invoice")
        collector = re.findall(r"\S+@[\w.-]+", orders)
        outcome = await self._send("no", forward_ref=invoice["ref"], to=collector)
        _expect(outcome == ("declined", 0), "a letter was not stopped by the owner's no.")

    async def _reply(self) -> None:
        self._screen.heading('"Tell Maya to book it."')
        newest, *_ = await self._search("from:maya")
        outcome = await self._send("yes", reply_to_ref=newest["ref"], text="Please do.")
        _expect(outcome == ("sent", 1), "the approved letter was not sent.")


async def take_tour() -> None:
    screen, mailgw = Screen(), mailgw_command()
    serve = [*mailgw, *DEMO_ARGUMENTS]
    await Tour(screen).run(StdioServerParameters(command=serve[0], args=serve[1:]))

    first, *others = CLIENTS
    screen.heading("Try it with your own assistant")
    screen.say(f"Attach the same sample mailbox to {first} (or {', '.join(others)}):")
    screen.command(shell_line([*mailgw, "install", first, "--demo"]))
    screen.say("Or give any MCP client this stdio command:")
    screen.command(shell_line(serve))
    screen.say("Then, for your real mail:")
    screen.command(shell_line([*mailgw, "add-account"]))
