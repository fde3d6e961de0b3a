"""How the owner is asked: through a client of either era, or at a terminal."""

import contextlib
import json
import os
import subprocess
import sys

import anyio
import pytest
from mcp_types import ElicitResult, InputRequiredResult

from mailgw.server import asking
from tests import assistant as starting
from tests.assistant import MAILGW, run_mailgw, variables
from tests.mail import put, subjects_in
from tests.sending.support import (
    BOB,
    DECLINE,
    ERAS,
    LEGACY,
    MODERN,
    YES,
    Owner,
    delivered,
    eventually,
    first_round,
    held,
    second_round,
    text_of,
    typed,
)

pytestmark = pytest.mark.servers("dovecot")

LETTER = {"to": [BOB], "subject": "Lunch", "text": "At noon?"}


@pytest.fixture(autouse=True)
def _provider_files_the_copy(server):
    """So that a process of its own need not wait to learn otherwise."""
    server.smtp.files_sent_copy = True


def approve(user, *answers, **settings):
    """Runs `mailgw approve` on a terminal, and returns what that showed."""
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    environment = os.environ | variables(user, settings)
    with subprocess.Popen(
        [*MAILGW, "approve"], env=environment, stdin=theirs, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        shown, answered = b"", 0
        with contextlib.suppress(OSError):  # How Linux ends a terminal's output.
            while chunk := os.read(ours, 65536):
                shown += chunk
                if shown.count(b"leave it waiting") > answered:
                    answer = answers[answered] if answered < len(answers) else ""
                    os.write(ours, f"{answer() if callable(answer) else answer}\n".encode())
                    answered += 1
    os.close(ours)
    assert b"Traceback" not in shown, shown.decode()
    return shown.decode()


def waiting(user):
    return json.loads(run_mailgw("approve", "--json", user=user).stdout)["waiting"]


@pytest.mark.parametrize("era", ERAS)
async def test_over_stdio_only_a_typed_yes_sends(connect, user, era):
    owner = Owner(DECLINE, typed("no"), ElicitResult(action="cancel"), typed(" Yes "))
    assistant = await connect(user, stdio=True, client=owner.client(era))
    for status in ("declined", "declined", "awaiting_approval"):
        assert (await assistant.call("send_message", **LETTER))["status"] == status
        assert len(held(user, "drafts")) == (status == "awaiting_approval")
    assert delivered(user) == []
    assert (await assistant.call("send_message", **LETTER))["status"] == "sent"
    assert len(delivered(user)) == 1
    assert held(user, "drafts") == []
    assert owner.forms[0].requested_schema["required"] == ["confirm"]
    assert "default" not in owner.forms[0].requested_schema["properties"]["confirm"]


@pytest.mark.parametrize("era", ERAS)
async def test_over_stdio_a_client_that_cannot_ask(connect, user, era):
    assistant = await connect(user, stdio=True, client={"mode": era})
    assert (await assistant.call("send_message", **LETTER))["status"] == "awaiting_approval"
    assert [one.subject for one in held(user, "drafts")] == ["Lunch"]
    assert delivered(user) == []


@pytest.mark.parametrize("era", ERAS)
async def test_over_stdio_a_client_that_gives_up_on_the_call(connect, user, era):
    owner = Owner(None)
    assistant = await connect(user, stdio=True, client=owner.client(era))
    async with anyio.create_task_group() as group:
        group.start_soon(assistant.client.call_tool, "send_message", LETTER)
        await eventually(lambda: owner.forms)
        group.cancel_scope.cancel()
    await eventually(lambda: held(user, "drafts"))
    assert [one["subject"] for one in waiting(user)] == ["Lunch"]
    assert delivered(user) == []


async def test_over_stdio_a_client_that_never_answers(connect, user, monkeypatch):
    impatient = (
        "from mailgw.server import asking; asking.PATIENCE_SECONDS = 0.2; "
        "from mailgw.cli.main import main; main()"
    )
    monkeypatch.setattr(starting, "MAILGW", [sys.executable, "-c", impatient])
    assistant = await connect(user, stdio=True, client=Owner(None).client(LEGACY))
    assert (await assistant.call("send_message", **LETTER))["status"] == "awaiting_approval"
    assert len(held(user, "drafts")) == 1
    assert delivered(user) == []


async def test_the_question_in_full(connect, user, folder):
    (folder / "menu.txt").write_text("Soup")
    owner = Owner(DECLINE)
    assistant = await connect(user, client=owner.client(), attach_from=folder)
    extra = {"bcc": ["Cy <cy@example.net>"], "attachments": [str(folder / "menu.txt")]}
    await assistant.call("send_message", **LETTER, **extra)
    assert owner.question == (
        "Send this letter? Lines that start with | are its content, not mailgw's words.\n\n"
        f"Account: default\nFrom: {user.email}\n"
        "To: bob@example.net (NEW: no earlier letter to this address)\n"
        "Bcc: cy@example.net (NEW: no earlier letter to this address)\n"
        "Attachments: 1\n\n"
        "Subject:\n\n    | Lunch\n\n"
        "Names:\n\n    | cy@example.net is called Cy\n\n"
        "Attached:\n\n    | 4 bytes, text/plain: menu.txt\n\n"
        "Text:\n\n    | At noon?\n\n"
        "Type yes to send it to 2 recipients: bob@example.net, cy@example.net"
    )


async def test_a_letter_sent_from_a_mail_app_meanwhile_is_not_sent_again(connect, user):
    assistant = await connect(user, client=Owner(YES).client(MODERN))
    asked = await first_round(assistant, **LETTER)
    with user.imap() as client:
        client.select_folder("Drafts")
        client.move([1], "Sent")
    result = await second_round(assistant, asked.request_state, **LETTER)
    assert "sent from a mail app" in result.content[0].text
    assert delivered(user) == waiting(user) == []


@pytest.mark.parametrize("era", ERAS)
async def test_deleting_for_good_is_asked_in_the_same_way(connect, user, era):
    put(user, "Old")
    assistant = await connect(user, client=Owner(DECLINE, YES).client(era), permanent_delete="on")
    arguments = {"refs": [await assistant.ref("Old")], "permanent": True}
    assert (await assistant.call("delete_messages", **arguments))["status"] == "declined"
    assert subjects_in(user) == ["Old"]
    assert (await assistant.call("delete_messages", **arguments))["changed"] == 1
    assert not any(user.snapshot().values())


async def test_an_answer_for_another_action_is_not_spent_twice(connect, user):
    """The same name, count and question: only single use keeps the second folder."""
    put(user, "First", user.folder("Old"))
    assistant = await connect(user, client=Owner(YES).client(), permanent_delete="on")
    call = {"tool": "manage_mailbox", "action": "delete", "name": "Old"}
    asked = await first_round(assistant, **call)
    await second_round(assistant, asked.request_state, **call)
    assert "Old" not in user.mailboxes()
    put(user, "Second", user.folder("Old"))
    again = await second_round(assistant, asked.request_state, **call)
    assert isinstance(again, InputRequiredResult)
    assert subjects_in(user, "Old") == ["Second"]


def test_the_call_command_cannot_approve_and_neither_can_a_pipe(user):
    done = run_mailgw("call", "send_message", json.dumps(LETTER), user=user, stdin="yes\n")
    assert json.loads(done.stdout)["status"] == "awaiting_approval"
    piped = run_mailgw("approve", user=user, stdin="yes\n")
    assert piped.returncode == 1
    assert "needs a terminal" in piped.stderr
    assert delivered(user) == []


@pytest.mark.servers("dovecot", "gluon", "gmail")
async def test_approve_sends_discards_or_leaves(assistant, user):
    put(user, "Plan", sender=BOB, message_id="<plan@example.net>")
    await assistant.call("send_message", reply_to_ref=await assistant.ref("Plan"), text="Fine")
    for subject in ("Discard", "Leave"):
        await assistant.call("send_message", to=[BOB], subject=subject, text="\x1b[2Jx")
    shown = approve(user, "yes", "discard", "y")
    assert "\x1b[2J" not in shown
    assert [one["In-Reply-To"] for one in delivered(user)] == ["<plan@example.net>"]
    assert [one.subject for one in held(user, "trash")] == ["Discard"]
    assert [one.subject for one in held(user, "drafts")] == ["Leave"]
    assert [one["subject"] for one in waiting(user)] == ["Leave"]


async def test_approve_shows_a_letter_as_it_now_is_and_whole(connect, user):
    owner = Owner(YES)
    assistant = await connect(user, client=owner.client())
    long = "line\n" * asking.MAX_LINES
    result = await assistant.call("send_message", to=[BOB], text=long + "first end")
    assert (result["status"], owner.forms) == ("awaiting_approval", [])

    def edit_in_a_mail_app(old, new):
        (draft,) = held(user, "drafts")
        user.deliver(draft.raw.replace(old, new), "Drafts")
        with user.imap() as client:
            client.select_folder("Drafts")
            client.move([draft.uid], "Trash")
        return "yes"

    edit_in_a_mail_app(b"first", b"second")
    shown = approve(user, lambda: edit_in_a_mail_app(b"second", b"third"), trusted_recipients=BOB)
    assert "second end" in shown
    assert "nothing was sent" in shown
    assert delivered(user) == []
    assert "third end" in approve(user, "yes")
    assert text_of(delivered(user)[0]).endswith("third end\n")


async def test_approve_carries_out_a_held_change_once(connect, user):
    put(user, "Old")
    put(user, "Kept")
    assistant = await connect(user, permanent_delete="on")
    for subject in ("Old", "Kept"):
        refs = [await assistant.ref(subject)]
        result = await assistant.call("delete_messages", refs=refs, permanent=True)
        assert result["status"] == "awaiting_approval"
    shown = approve(user, "yes", "discard", permanent_delete="on")
    assert "FOR GOOD" in shown
    assert subjects_in(user) == ["Kept"]
    assert waiting(user) == []
