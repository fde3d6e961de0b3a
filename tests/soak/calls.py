"""One round of calls to every tool, which leaves the mailbox about as it found it."""

import json
import uuid
from collections import Counter
from pathlib import Path


class Caller:
    """Records which tools answered, and each result that shows a planted secret."""

    def __init__(self, client, planted):
        self.client, self.planted = client, planted
        self.answered, self.errors, self.leaks = Counter(), Counter(), []

    async def __call__(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        self.leaks += [f"{one} from {tool}" for one in self.planted.in_result(repr(result))]
        if result.is_error:
            self.errors[f"{tool}: {result.content[0].text[:70]}"] += 1
            return {}
        self.answered[tool] += 1
        return json.loads(result.content[0].text)

    async def refs(self, query):
        found = await self("search_messages", query=query, snippets=True)
        return [one["ref"] for one in found.get("messages", ())]


async def find(call):
    await call("list_accounts")
    for mailbox in (await call("list_mailboxes")).get("mailboxes", ()):
        await call("list_messages", mailbox=mailbox["name"], limit=5)
    for query in ("swordfish in:anywhere", "filename:swordfish", "label:Work", "the OR garden"):
        await call.refs(query)
    for group in ("sender", "domain", "list", "mailbox", "month"):
        await call("count_messages", query="in:anywhere", group_by=group)


async def watch(call):
    for mailbox in ("inbox", "Work"):
        await call("poll_mailbox", mailbox=mailbox)
    await call("wait_for_message", query="subject:secret", timeout=0)
    await call("wait_for_message", timeout=0)


async def read(call, ref):
    await call("get_message", latest=True)
    for view in ("text", "html", "headers", "source"):
        await call("get_message", ref=ref, view=view)
    await call("get_thread", ref=ref)
    await call("inspect_message", ref=ref)
    await call("check_links", ref=ref)  # The planted mail has no link that would be requested.
    await call("read_attachment", ref=ref, id="2")
    saved = await call("save_attachment", ref=ref, id="2")
    if saved and Path(saved["path"]).name.startswith("seeds"):
        Path(saved["path"]).unlink()


async def organize(call, ref):
    name = f"Made{uuid.uuid4().hex[:6]}"
    for tool, arguments in [
        ("flag_messages", {"flag": "starred", "refs": [ref]}),
        ("label_messages", {"add": ["Work"], "refs": [ref]}),
        ("manage_mailbox", {"action": "create", "name": name}),
        ("move_messages", {"destination": "Filed", "refs": [ref]}),
    ]:
        if undo_id := (await call(tool, **arguments)).get("undo_id"):
            await call("undo", undo_id=undo_id)
    await call("delete_messages", query="subject:secret OR subject:garden")


async def write(call, ref):
    text = uuid.uuid4().hex
    await call("create_draft", reply_to_ref=ref, reply_all=True, text=text)
    await call("send_message", forward_ref=ref, to=["bo@example.org"], text=text)


async def use_every_tool(call, ref):
    await find(call)
    await watch(call)
    await read(call, ref)
    await write(call, ref)
    await organize(call, ref)
