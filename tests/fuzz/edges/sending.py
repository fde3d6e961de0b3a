"""The limits on drafting and sending."""

from tests.fuzz.edges.trial import lines, note, trial
from tests.message.mail import multipart, part, plain
from tests.sending.support import BOB, YES, Owner, files_of, held, parsed, text_of

_COMPOSE = "message.compose."


async def _trusting(bench, **settings):
    profile = bench.profile("saves_sent = false")
    return await bench.connect(trusted_recipients="*@example.net", profile=profile, **settings)


async def _sent_up_to(bench, n, reason, arguments, **settings):
    """Returns what the server received at the limit."""
    assistant = await _trusting(bench, **settings)
    assert reason in await assistant.error("send_message", **{"to": [BOB]} | arguments(n + 1))
    result = await assistant.call("send_message", **{"to": [BOB]} | arguments(n))
    assert (result["status"], result.get("warning")) == ("sent", None)
    (received,) = bench.server.smtp.received
    return received


async def _draft(bench, assistant, **arguments):
    await assistant.call("create_draft", **arguments)
    return parsed(held(bench.user, "drafts")[-1].raw)


def _age_sends(assistant, seconds):
    with assistant.gateway.one("").state.transaction() as db:
        db.execute("UPDATE sends SET time = time - ?", (seconds,))


@trial("accounts.account:Account.sends_per_hour")
async def letters(bench, n):
    assistant = await _trusting(bench)
    for number in range(n):
        await assistant.call("send_message", to=[BOB], subject=str(number))
    assert f"{n} letters an hour" in await assistant.error("send_message", to=[BOB])
    assert len(bench.server.smtp.received) == n
    _age_sends(assistant, 3600)
    assert (await assistant.call("send_message", to=[BOB]))["status"] == "sent"


@trial("gateway.sending.delivery:REPEAT_SECONDS")
async def a_repeat(bench, n):
    assistant = await _trusting(bench)
    for seconds, status in [(0, "sent"), (n - 10, "duplicate"), (10, "sent")]:
        _age_sends(assistant, seconds)
        assert (await assistant.call("send_message", to=[BOB]))["status"] == status
    assert len(bench.server.smtp.received) == 2


@trial(_COMPOSE + "recipients:MAX_RECIPIENTS")
async def recipients(bench, n):
    received = await _sent_up_to(
        bench, n, str(n), lambda n: {"bcc": [f"p{one}@example.net" for one in range(n - 1)]}
    )
    assert len(received.recipients) == n


@trial(_COMPOSE + "recipients:_MAX_ENTRY")
async def an_entry_of_recipients(bench, n):
    received = await _sent_up_to(bench, n, f"{n:,}", lambda n: {"to": [f"<{BOB}>".rjust(n, "a")]})
    assert received.recipients == (BOB,)


@trial(_COMPOSE + "composer:MAX_SUBJECT")
async def a_subject(bench, n):
    received = await _sent_up_to(bench, n, f"{n:,}", lambda n: {"subject": "😀" * n})
    assert parsed(received.raw)["Subject"] == "😀" * n


@trial(_COMPOSE + "composer:MAX_TEXT")
async def a_text(bench, n):
    def halves(size):
        return {"text": "ü" * (size - n // 2), "html": "<p>word ok" * (n // 20)}

    letter = parsed((await _sent_up_to(bench, n, f"{n:,}", halves)).raw)
    assert text_of(letter).strip() == "ü" * (n // 2)


@trial(_COMPOSE + "composer:MAX_TEXT")
async def a_text_of_one_line_for_approval(bench, n):
    assistant = await bench.connect()
    result = await assistant.call("send_message", to=[BOB], text="a" * n)
    assert result["status"] == "awaiting_approval"
    assert text_of(parsed(held(bench.user, "drafts")[0].raw)).strip() == "a" * n


@trial(_COMPOSE + "files:MAX_FILES")
async def files(bench, n):
    (folder := bench.home / "outbox").mkdir()
    paths = [folder / f"{number}.txt" for number in range(n + 1)]
    for path in paths:
        path.write_text(path.name)
    received = await _sent_up_to(
        bench, n, str(n), lambda n: {"attachments": list(map(str, paths[:n]))}, attach_from=folder
    )
    assert len(files_of(parsed(received.raw))) == n


@trial(_COMPOSE + "files:MAX_BYTES", cpu_seconds=60)
async def the_size_of_files(bench, n):
    """As a draft, since the rig's SMTP server takes 32 MiB."""
    (folder := bench.home / "outbox").mkdir()
    assistant, paths = await bench.connect(attach_from=folder), [folder / "a", folder / "b"]
    paths[0].write_bytes(bytes(n // 2))
    paths[1].write_bytes(bytes(n // 2 + 1))
    arguments = {"to": [BOB], "attachments": list(map(str, paths))}
    assert "Attach less" in await assistant.error("create_draft", **arguments)
    paths[1].write_bytes(bytes(n // 2))
    assert (await assistant.call("send_message", **arguments))["status"] == "awaiting_approval"
    (stored,) = held(bench.user, "drafts")
    assert sum(map(len, files_of(parsed(stored.raw)).values())) == n


@trial("mailstore.drafts:MAX_MESSAGE_BYTES", cpu_seconds=60)
async def a_draft_to_download(bench, n):
    assistant = await bench.connect()

    async def draft(size):
        def raw(room):
            named = part("text/plain; name=a", lines(room), "Content-Disposition: attachment")
            return f"To: {BOB}\r\n".encode() + multipart("mixed", plain("Hi"), named)

        return await bench.newest(assistant, raw(size - len(raw(0))), "Drafts")

    result = await assistant.call("send_message", draft_ref=await draft(n))
    assert result["status"] == "awaiting_approval"
    assert "is over" in await assistant.error("send_message", draft_ref=await draft(n + 1))


async def _quoted(bench, assistant, text):
    ref = await bench.newest(assistant, note(len(text), text=text))
    reply = text_of(await _draft(bench, assistant, reply_to_ref=ref))
    return [line[2:] for line in reply.splitlines() if line.startswith("> ")]


@trial(_COMPOSE + "original:_QUOTED_CHARACTERS")
async def a_quotation(bench, n):
    assistant = await bench.connect()
    assert await _quoted(bench, assistant, "a" * n) == ["a" * n]
    assert await _quoted(bench, assistant, "a" * (n + 1)) == ["a" * n, "[...]"]


@trial(_COMPOSE + "original:_QUOTED_LINES")
async def a_quotations_lines(bench, n):
    assistant = await bench.connect()
    assert await _quoted(bench, assistant, "a\r\n" * n) == ["a"] * n
    assert await _quoted(bench, assistant, "a\r\n" * (n + 1)) == ["a"] * n + ["[...]"]


@trial(_COMPOSE + "fields:_MAX_ANCESTORS")
async def references(bench, n):
    assistant = await bench.connect()
    for count in (n, n + 1):
        ids = [f"<{number}@x>" for number in range(count)]
        original = note(count - 1, "References: " + "\r\n ".join(ids[:-1]))
        reply = await _draft(bench, assistant, reply_to_ref=await bench.newest(assistant, original))
        assert reply["References"].split() == ids[:1] + ids[1 - n :]


async def _asked_up_to(bench, n, size_of, text_with):
    """`text_with(k)` makes the question longer by k, as `size_of` measures it."""
    owner = Owner(YES)
    assistant = await bench.connect(client=owner.client(), profile=bench.profile(""))

    async def status(number, more):
        to = [f"p{number}@example.net"]
        return (await assistant.call("send_message", to=to, text=text_with(more)))["status"]

    await status(0, 0)
    room = n - size_of(owner.question)
    assert (await status(1, room), size_of(owner.question)) == ("sent", n)
    assert (await status(2, room + 1), len(owner.forms)) == ("awaiting_approval", 2)
    assert len(bench.server.smtp.received) == 2


@trial("server.asking:MAX_CHARACTERS")
async def a_question(bench, n):
    def text(more):
        return "\n".join("a" * (40 + more // 170 + (row < more % 170)) for row in range(170))

    await _asked_up_to(bench, n, len, text)


@trial("server.asking:MAX_LINES")
async def a_questions_lines(bench, n):
    await _asked_up_to(bench, n, lambda text: text.count("\n") + 1, lambda more: "a\n" * (more + 1))
