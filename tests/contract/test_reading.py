import random
from pathlib import Path

import pytest

from tests.mail import add_label, move, put
from tests.rig.letters import letter
from tests.rig.relay import Relay

BULK = ("scan.bin", "application/octet-stream", random.Random(1).randbytes(300_000))


async def test_message_is_read_and_stays_unread(user, assistant):
    put(
        user,
        "Grüße",
        text="Line one.\nLine two.",
        cc=["Kim <kim@example.net>"],
        message_id="<one@example.org>",
        attachments=[("notes.txt", "text/plain", b"twelve bytes")],
    )
    before = user.snapshot()
    ref = await assistant.ref("Grüße")
    message = await assistant.call("get_message", ref=ref)
    assert message["text"] == "Line one.\nLine two."
    assert (message["ref"], message["message_id"]) == (ref, "<one@example.org>")
    assert (message["to"], message["cc"]) == (["owner@example.com"], ["Kim <kim@example.net>"])
    assert message["attachments"] == [
        {"id": "2", "name": "notes.txt", "type": "text/plain", "size": 12}
    ]
    assert (await assistant.call("read_attachment", ref=ref, id="2"))["text"] == "twelve bytes"
    await assistant.call("get_thread", ref=ref)
    assert user.snapshot() == before


async def test_large_mail_is_read_part_by_part(user, connect):
    long_text = "\n".join(f"Line {number} of a long letter." for number in range(600))
    put(user, "short", text="See the scan.", attachments=[BULK, ("a.csv", "text/csv", b"a,b")])
    put(user, "long", text=long_text, attachments=[BULK])
    with Relay(user.imap_port) as relay:
        assistant = await connect(user.via(relay))
        short, long = await assistant.ref("short"), await assistant.ref("long")
        relay.reset()
        message = await assistant.call("get_message", ref=short)
        assert message["text"] == "See the scan."
        assert relay.bytes_down < 20_000
        table = await assistant.call(
            "read_attachment", ref=short, id=message["attachments"][1]["id"]
        )
        assert "a" in table["text"]
        assert (await assistant.call("get_message", ref=long))["text"] == long_text
        assert relay.bytes_down < 100_000
        saved = await assistant.call("save_attachment", ref=short, id="2")
    with open(saved["path"], "rb") as file:
        assert file.read() == BULK[2]


async def test_views_page_by_offset(user, assistant):
    text = "\n".join(f'"Zeile" {number} für dich' for number in range(3500))
    user.deliver(letter("long", text=text))
    put(user, "rich", text="plain", html="<p>Rich <b>text</b></p>")

    async def whole(ref, view):
        parts, offset = [], 0
        while offset is not None:
            page = await assistant.call("get_message", ref=ref, view=view, offset=offset)
            parts.append(page["text"])
            offset = page.get("next_offset")
        return "".join(parts)

    long, rich = await assistant.ref("long"), await assistant.ref("rich")
    assert await whole(long, "text") == text
    stored = {one.subject: one.raw.decode() for one in user.messages()}
    assert await whole(long, "source") == stored["long"]
    assert await whole(rich, "source") == stored["rich"]
    assert "<b>text</b>" in await whole(rich, "html")
    assert "Subject: rich" in (await whole(rich, "headers")).splitlines()
    assert "no HTML" in await assistant.error("get_message", ref=long, view="html")


async def test_thread_is_whole_and_in_order_across_mailboxes(user, assistant):
    mailboxes = ["INBOX", user.path("sent"), user.folder("Filed")]
    ids = [f"<part{number}@example.org>" for number in range(12)]
    quoted = ""
    for number, message_id in enumerate(ids):
        own = f"This is what was said in step {number} of the plan."
        # Some mailers send only In-Reply-To.
        references = ids[:number] if number % 4 else None
        uid = put(
            user,
            "Re: Plan" if number else "Plan",
            mailboxes[number % 3],
            on=number + 1,
            text=f"{own}\n\n{quoted}",
            message_id=message_id,
            in_reply_to=ids[number - 1] if number else None,
            references=references,
        )
        quoted = f"> {own}"
        if number == 3:
            add_label(user, "INBOX", uid, user.label("Work"))
    put(user, "Plan", on=5, text="Another conversation.")
    put(user, "Re: Plan", user.path("spam"), on=20, in_reply_to=ids[0], references=ids[:1])
    seed = (await assistant.search("after:2025-03-07 before:2025-03-08"))[0]
    thread = await assistant.call("get_thread", ref=seed["ref"])
    assert [one["message_id"] for one in thread["messages"]] == ids
    assert [one["mailbox"] for one in thread["messages"]] == mailboxes * 4
    assert thread["messages"][5]["text"] == "This is what was said in step 5 of the plan."
    assert thread["messages"][5]["quotes_trimmed"] is True


async def test_a_thread_has_the_words_that_follow_more_than_the_index_keeps(user, assistant):
    log = [f"Line {number} of the log says that the pump is running." for number in range(1200)]
    put(user, "Log", on=5, text="\n".join(log), message_id="<log@example.org>")
    quoted = "".join(f"> {line}\n" for line in log)
    put(user, "Re: Log", on=6, text=f"{quoted}\nStop it.", in_reply_to="<log@example.org>")
    pasted = f'<p>Here:</p><img src="data:image/png;base64,{"A" * 2**20}"><p>It leaks.</p>'
    put(user, "Re: Log", on=7, html=pasted, in_reply_to="<log@example.org>")
    thread = await assistant.call("get_thread", ref=(await assistant.search("log"))[0]["ref"])
    _, answer, picture = (one.get("text", "") for one in thread["messages"])
    assert answer.endswith("Stop it.")
    assert picture.endswith("It leaks.")


async def test_refs_outlive_the_process_but_not_the_message(user, connect):
    folder = user.folder("Filed")
    uid = put(user, "moves")
    put(user, "first", folder)
    put(user, "second", folder)
    assistant = await connect(user)
    moves, first = await assistant.ref("moves"), await assistant.ref("first", folder)
    assistant = await connect(user)
    assert (await assistant.call("get_message", ref=first))["subject"] == "first"
    mistyped = first[:5] + ("a" if first[5] != "a" else "b") + first[6:]
    assert "not a valid ref" in await assistant.error("get_message", ref=mistyped)
    move(user, "INBOX", uid, user.path("trash"))
    user.reset_uidvalidity(folder)
    for tool in ("get_message", "get_thread", "inspect_message"):
        assert "stale" in await assistant.error(tool, ref=moves)
        assert "stale" in await assistant.error(tool, ref=first)
    assert sorted(await assistant.subjects(mailbox=folder)) == ["first", "second"]


async def test_a_dropped_connection_costs_only_a_reconnect(user, connect):
    put(user, "kept")
    with Relay(user.imap_port) as relay:
        assistant = await connect(user.via(relay))
        ref = await assistant.ref("kept")
        relay.drop_connections()
        assert (await assistant.call("get_message", ref=ref))["subject"] == "kept"


@pytest.mark.servers("dovecot", "dovecot-starttls", "dovecot-bare", "gluon", "gmail")
async def test_non_ascii_password(server, connect):
    user = server.new_user(password='pä"ß\\wörd 密码')
    assistant = await connect(user)
    assert (await assistant.call("list_messages"))["total"] == 0


async def test_wrong_password_is_named_and_not_repeated(user, connect):
    assistant = await connect(user, password="not-the-password")
    error = await assistant.error("list_messages")
    assert f"refused the login of {user.username}" in error
    assert "not-the-password" not in error


async def test_large_mail_that_encloses_mail(user, assistant):
    inner = letter(
        "Lease", text="The rent is due.", attachments=[BULK, ("a.txt", "text/plain", b"inside")]
    )
    put(user, "Fwd", text="See below.", attachments=[("lease.eml", "message/rfc822", inner)])
    ref = await assistant.ref("Fwd")
    message = await assistant.call("get_message", ref=ref)
    assert all(
        one in message["text"] for one in ("See below.", "Subject: Lease", "The rent is due.")
    )
    saved = {}
    for file in message["attachments"]:
        path = (await assistant.call("save_attachment", ref=ref, id=file["id"]))["path"]
        saved[file["name"]] = Path(path).read_bytes()
    assert (saved["a.txt"], saved["scan.bin"] == BULK[2]) == (b"inside", True)
    assert saved["lease.eml"].strip() == inner.strip()
