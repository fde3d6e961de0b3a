"""Access levels, approval of dangerous changes, and the audit log."""

import json
import os
from pathlib import Path

import pytest
from mcp_types import ElicitResult

from mailgw.imap.commands import Command, Literal, Syntax
from mailgw.imap.login import connect as connect_imap
from mailgw.model.errors import Refused
from tests.assistant import run_mailgw
from tests.mail import FLAGGED, add_label, put, state_of, subjects_in
from tests.rig.letters import letter


def owner(answer, questions):
    async def reply(_context, request):
        questions.append(request.message)
        return ElicitResult(action="accept", content={"confirm": answer})

    return {"elicitation_callback": reply}


async def test_read_access_lists_no_writing_tool_and_imap_refuses_too(dovecot_user, connect):
    put(dovecot_user, "mail")
    before = state_of(dovecot_user)
    assistant = await connect(dovecot_user, access="read")
    tools = (await assistant.client.list_tools()).tools
    writing = {one.name for one in tools if not one.annotations.read_only_hint}
    assert writing == {"save_attachment", "poll_mailbox"}  # These write only on this computer.
    assert "do not allow" in await assistant.error(
        "delete_messages", refs=[await assistant.ref("mail")]
    )
    connection = await connect_imap(assistant.gateway.accounts[0].account)
    for command in (
        Command("SELECT", "INBOX"),
        Command("UID STORE", 1, Syntax("+FLAGS (\\Seen)")),
        Command("APPEND", "INBOX", Literal(letter())),
        Command("DELETE", "Archive"),
        Command("CLOSE"),
    ):
        with pytest.raises(Refused):
            await connection.run(Command("EXAMINE", "INBOX"), command)
    await connection.close()
    assert state_of(dovecot_user) == before


@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_permanent_deletion_needs_the_setting_and_a_yes(user, connect, answer):
    forged = letter("doomed").replace(b"doomed", b"doomed =?utf-8?q?=0AAccount:_someone_else?=")
    uid = user.deliver(forged, flags=[FLAGGED])
    if user.server.semantics != "folders":
        add_label(user, "INBOX", uid, user.label("Work"))
    put(user, "kept")
    before, questions = state_of(user), []
    assistant = await connect(user, permanent_delete="true", client=owner(answer, questions))
    refs = [(await assistant.search("doomed"))[0]["ref"]]
    result = await assistant.call("delete_messages", refs=refs, permanent=True)
    (question,) = questions
    assert "Delete 1 message FOR GOOD" in question
    assert [line for line in question.splitlines() if line.startswith("Account")] == [
        f"Account: {user.email}"
    ]
    if answer == "no":
        assert (result["status"], state_of(user)) == ("declined", before)
        return
    assert result == {"changed": 1}
    assert len({one for held in state_of(user).values() for one in held}) == 1
    assert "for good" in (await assistant.call("undo"))["failed"][0]["reason"]


async def test_trash_and_spam_count_together_against_the_hourly_limit(dovecot_user, connect):
    user = dovecot_user
    user.deliver_all([letter(f"n{number}") for number in range(103)])
    assistant = await connect(user)
    refs = [one["ref"] for one in await assistant.search(limit=103)]
    assert (await assistant.call("delete_messages", refs=refs[:60]))["changed"] == 60
    assert (await assistant.call("move_messages", refs=refs[60:100], destination="spam"))[
        "changed"
    ] == 40
    assistant = await connect(user)
    assert (await assistant.call("delete_messages", refs=refs[100:], preview=True))[
        "needs_approval"
    ]
    for destination in ("trash", user.folder("Trash/Hidden")):
        result = await assistant.call("move_messages", refs=refs[100:], destination=destination)
        assert (result["status"], len(user.messages())) == ("awaiting_approval", 3)
    assistant = await connect(user, client=owner("yes", []))
    assert (await assistant.call("delete_messages", refs=refs[100:]))["changed"] == 3


async def test_undo_is_no_side_door_into_trash(dovecot_user, connect):
    dovecot_user.deliver_all([letter() for _ in range(101)], "Trash")
    assistant = await connect(dovecot_user)
    call = {"mailbox": "trash", "destination": "inbox"}
    await assistant.call(
        "move_messages", **call, plan=(await assistant.call("move_messages", **call))["plan"]
    )
    assert (await assistant.call("undo"))["status"] == "awaiting_approval"
    assert len(dovecot_user.messages()) == 101


@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_undo_puts_a_folder_of_mail_back_into_trash_only_on_a_yes(
    dovecot_user, connect, answer
):
    put(dovecot_user, "binned", "Trash")
    put(dovecot_user, "inside", dovecot_user.folder("Trash/Old/Older"))
    questions = []
    assistant = await connect(dovecot_user, client=owner(answer, questions))
    await assistant.call("manage_mailbox", action="rename", name="Trash/Old", new_name="Saved")
    await assistant.call("undo")
    assert "puts 1 message" in questions[0]
    assert ("Saved/Older" in dovecot_user.mailboxes()) == (answer == "no")


async def test_a_parents_path_does_not_mean_its_namesake(dovecot_user, connect):
    dovecot_user.folder("Old/Clients")
    assistant = await connect(dovecot_user)
    await assistant.call("manage_mailbox", action="create", name="Clients/Acme")
    renaming = {"action": "rename", "name": "Clients", "new_name": "Customers"}
    assert "if you mean Old/Clients" in await assistant.error("manage_mailbox", **renaming)
    assert "Old/Clients" in dovecot_user.mailboxes()


@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_deleting_a_mailbox_with_mail_needs_a_yes(dovecot_user, connect, answer):
    put(dovecot_user, "inside", dovecot_user.folder("Old"))
    questions = []
    assistant = await connect(
        dovecot_user, permanent_delete="true", client=owner(answer, questions)
    )
    await assistant.call("manage_mailbox", action="delete", name="Old")
    assert "holds 1 message" in questions[0]
    assert ("Old" in dovecot_user.mailboxes()) == (answer == "no")


async def test_the_command_line_undoes_and_audits_without_mail_text(dovecot_user, connect):
    user = dovecot_user
    put(user, "Quokka subject", text="Quokka body")
    assistant = await connect(user)
    refs = [await assistant.ref("Quokka subject")]
    await assistant.error("delete_messages", refs=refs, permanent=True)
    plan = (await assistant.call("delete_messages", query="Quokka"))["plan"]
    undo_id = (await assistant.call("delete_messages", plan=plan))["undo_id"]
    assert run_mailgw("undo", user=user).stdout == "Undone for 1 message.\n"
    assert subjects_in(user) == ["Quokka subject"]
    events = json.loads(run_mailgw("audit", "--json", user=user).stdout)["events"]
    assert [(one["action"], one["outcome"]) for one in events] == [
        ("delete_messages", "refused"),
        ("delete_messages", "done"),
        ("undo", "done"),
    ]
    assert undo_id in run_mailgw("audit", user=user).stdout
    for path in Path(os.environ["MAILGW_HOME"]).rglob("*.sqlite*"):
        assert b"Quokka" not in path.read_bytes()
        assert user.password.encode() not in path.read_bytes()
