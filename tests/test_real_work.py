"""Whole jobs on a large mailbox of real mail, through a server process of its own.

REAL_WORK_MESSAGES sets the size of the mailbox that is indexed for the jobs.
"""

import asyncio
import io
import os
import re
from decimal import Decimal

import pytest
from reportlab.pdfgen.canvas import Canvas

from tests.assistant import run_mailgw
from tests.mail import ANSWERED, SEEN, put, set_flags
from tests.rig import corpus
from tests.rig.relay import Relay


@pytest.mark.thorough
async def test_fifty_thousand_messages_without_the_index(dovecot, connect):
    user = corpus.big_user(dovecot)
    with Relay(user.imap_port, delay=0.02) as relay:
        assistant = await connect(user.via(relay))
        await assistant.call("list_accounts")
        relay.reset()
        page = await assistant.call("list_messages")
        assert (page["total"], relay.round_trips) == (20_000, 2)
        assert len(assistant.last_text) < 4000
        ids = [
            (await assistant.call("get_message", ref=one["ref"]))["message_id"]
            for one in page["messages"]
        ]
        assert ids == [one.message_id for one in user.filed["INBOX"][:20]]

        (large,) = await assistant.search(f'subject:"{corpus.ATTACHMENT_SUBJECT}"', mailbox="inbox")
        relay.reset()
        assert (await assistant.call("get_message", ref=large["ref"]))[
            "text"
        ] == corpus.ATTACHMENT_TEXT
        assert (relay.round_trips, relay.bytes_down < 20_000) == (1, True)

        seed, *_ = await assistant.search(f'subject:"{corpus.THREAD_SUBJECT}"', mailbox="inbox")
        thread = await assistant.call("get_thread", ref=seed["ref"])
        assert tuple(one["message_id"] for one in thread["messages"]) == corpus.THREAD_MESSAGE_IDS


async def test_each_job_takes_at_most_five_calls(dovecot, connect):
    user = corpus.big_user(dovecot, int(os.environ.get("REAL_WORK_MESSAGES", "2000")))
    assert run_mailgw("sync", user=user).returncode == 0
    assistant = await connect(user, stdio=True, index="on")
    for job in (
        total_invoices,
        catch_up,
        file_a_sender,
        archive_newsletters,
        draft_a_reply,
        sign_up,
    ):
        calls = []

        async def call(tool, calls=calls, /, **arguments):
            calls.append(tool)
            return await assistant.call(tool, **arguments)

        await job(user, call)
        assert len(calls) <= 5 + 2 * calls.count("read_attachment"), job.__name__


def count_in(user, mailbox):
    with user.imap() as client:
        return client.folder_status(mailbox, ["MESSAGES"])[b"MESSAGES"]


async def total_invoices(user, call):
    for amount in ("120.50", "79.25", "1000.00"):
        pdf = io.BytesIO()
        canvas = Canvas(pdf)
        canvas.drawString(72, 700, f"Amount due: {amount} EUR")
        canvas.save()
        files = [("invoice.pdf", "application/octet-stream", pdf.getvalue())]
        put(user, "Your invoice", sender="billing@quarry.example", attachments=files)
    put(user, "Our new address", sender="billing@quarry.example")
    total = Decimal(0)
    for found in (await call("search_messages", query="from:quarry.example filename:pdf"))[
        "messages"
    ]:
        (file,) = (await call("get_message", ref=found["ref"]))["attachments"]
        text = (await call("read_attachment", ref=found["ref"], id=file["id"]))["text"]
        total += Decimal(re.search(r"due: ([\d.]+)", text)[1])
    assert total == Decimal("1199.75")


async def catch_up(user, call):
    await call("poll_mailbox")
    put(user, "Thursday?", text="Can you make Thursday at ten?")
    set_flags(user, "INBOX", put(user, "Lunch?"), SEEN, ANSWERED)
    arrived = (await call("poll_mailbox"))["messages"]
    assert [one["subject"] for one in arrived] == ["Thursday?", "Lunch?"]
    (waiting,) = (one for one in arrived if "answered" not in one)
    assert "Thursday at ten" in (await call("get_message", ref=waiting["ref"]))["text"]


async def file_a_sender(user, call):
    before = count_in(user, "INBOX")
    await call("manage_mailbox", action="create", name="Quarry")
    filing = {"query": "from:billing@quarry.example", "destination": "Quarry"}
    preview = await call("move_messages", **filing)
    assert (preview["count"], count_in(user, "Quarry")) == (4, 0)
    await call("move_messages", **filing, plan=preview["plan"])
    assert (count_in(user, "INBOX"), count_in(user, "Quarry")) == (before - 4, 4)
    await call("undo")
    assert (count_in(user, "INBOX"), count_in(user, "Quarry")) == (before, 0)


async def archive_newsletters(user, call):
    before = count_in(user, "Archive")
    groups = (await call("count_messages", mailbox="inbox", group_by="list"))["groups"]
    biggest = [one for one in groups if one["key"] != "(none)"][:2]
    query = " OR ".join(f"list:{one['key']}" for one in biggest)
    archiving = {"query": query, "mailbox": "inbox", "destination": "archive"}
    await call(
        "move_messages", **archiving, plan=(await call("move_messages", **archiving))["plan"]
    )
    assert count_in(user, "Archive") - before == sum(one["messages"] for one in biggest) > 0
    assert (await call("count_messages", query=query, mailbox="inbox"))["total"] == 0


async def draft_a_reply(user, call):
    found = (await call("search_messages", query="zephyrwood offsite", limit=1))["messages"]
    thread = (await call("get_thread", ref=found[0]["ref"]))["messages"]
    assert tuple(one["text"].splitlines()[0] for one in thread) == corpus.THREAD_TEXTS
    await call("create_draft", reply_to_ref=thread[-1]["ref"], text="Count me in.")
    (draft,) = user.messages("Drafts")
    assert all(one.encode() in draft.raw for one in corpus.THREAD_MESSAGE_IDS)


async def sign_up(user, call):
    link = "https://app.example.net/confirm?token=" + "k3" * 60
    waiting = asyncio.create_task(
        call("wait_for_message", query="from:app.example.net", lookback=0)
    )
    await asyncio.sleep(0.3)
    put(
        user,
        "Confirm your address",
        sender="hello@app.example.net",
        html=f'<a href="{link}">Confirm</a>',
    )
    (found,) = (await waiting)["messages"]
    assert link in (await call("get_message", ref=found["ref"]))["text"]
