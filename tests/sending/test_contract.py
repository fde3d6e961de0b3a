"""Drafting and sending mean the same on every server."""

import pytest

from tests.mail import ANSWERED, add_label, put
from tests.rig.letters import letter
from tests.sending.support import (
    BOB,
    DECLINE,
    ERAS,
    YES,
    Owner,
    delivered,
    files_of,
    held,
    parsed,
    text_of,
)

PDF = b"%PDF-1.4\n" + bytes(range(256)) * 400


@pytest.fixture
def peer(user):
    return user.email if user.server.smtp is None else BOB


@pytest.mark.parametrize("era", ERAS)
async def test_an_approved_letter_goes_once_and_leaves_one_copy_in_sent(connect, user, peer, era):
    owner = Owner(YES)
    assistant = await connect(user, client=owner.client(era))
    for number in (1, 2, 3):
        result = await assistant.call("send_message", to=[peer], subject=f"No. {number}", text="Hi")
        assert result["status"] == "sent"
        assert "warning" not in result
        assert delivered(user)[-1]["Message-ID"] == result["message_id"]
    assert len(owner.forms) == len(delivered(user)) == 3
    assert sorted(one.subject for one in held(user, "sent")) == ["No. 1", "No. 2", "No. 3"]
    assert all("\\Seen" in one.flags for one in held(user, "sent"))
    assert held(user, "drafts") == held(user, "trash") == []


@pytest.mark.parametrize("era", ERAS)
async def test_a_declined_letter_leaves_no_trace(connect, user, peer, era):
    assistant = await connect(user, client=Owner(DECLINE).client(era))
    result = await assistant.call("send_message", to=[peer], subject="No", text="No")
    assert result["status"] == "declined"
    assert delivered(user) == held(user, "drafts") == held(user, "sent") == []


async def test_where_nobody_can_be_asked_the_letter_waits_once(assistant, user, peer):
    arguments = {"to": [peer], "bcc": ["cy@example.net"], "subject": "Wait", "text": "Later"}
    first = await assistant.call("send_message", **arguments)
    assert first["status"] == "awaiting_approval"
    assert await assistant.call("send_message", **arguments) == first
    (draft,) = held(user, "drafts")
    assert "\\Draft" in draft.flags
    assert "cy@example.net" in parsed(draft.raw)["Bcc"]
    assert (await assistant.call("get_message", ref=first["ref"]))["text"] == "Later"
    assert delivered(user) == []


async def test_a_letter_that_waited_and_was_sent_is_a_duplicate(connect, assistant, user, peer):
    arguments = {"to": [peer], "text": "Hi", "html": "<b>Hi</b>"}
    waiting = await assistant.call("send_message", **arguments)
    attended = await connect(user, client=Owner(YES).client())
    assert (await attended.call("send_message", draft_ref=waiting["ref"]))["status"] == "sent"
    assert (await attended.call("send_message", **arguments))["status"] == "duplicate"
    assert len(delivered(user)) == 1


async def test_a_reply_continues_the_thread(connect, user, peer):
    ids = {"message_id": "<c@x.example>", "references": "<a@x.example> <b@x.example>"}
    put(user, "Plan", sender=f"Bo <{peer}>", to=user.email, text="One\n\nTwo", **ids)
    assistant = await connect(user, trusted_recipients=peer)
    result = await assistant.call(
        "send_message", reply_to_ref=await assistant.ref("Plan"), text="Ok"
    )
    assert (result["status"], result.get("warning")) == ("sent", None)
    (reply,) = delivered(user)
    assert reply["Subject"] == "Re: Plan"
    assert reply["In-Reply-To"] == "<c@x.example>"
    assert reply["References"].split() == ["<a@x.example>", "<b@x.example>", "<c@x.example>"]
    assert "wrote:\n> One\n>\n> Two" in text_of(reply)
    assert ANSWERED in user.messages()[0].flags


async def test_a_drafted_reply_keeps_its_thread_and_files(connect, user, peer, folder):
    """Bridge drops the references from a draft, and mailgw puts them back."""
    (folder / "Übersicht 表.pdf").write_bytes(PDF)
    put(user, "Plan", sender=peer, to=user.email, message_id="<c@x.example>")
    writer = await connect(user, attach_from=folder)
    first = await writer.call("create_draft", reply_to_ref=await writer.ref("Plan"), text="Hm")
    second = await writer.call(
        "create_draft",
        replace_ref=first["ref"],
        to=[peer],
        subject="Re: Plan",
        text="Grüße",
        attachments=[str(folder / "Übersicht 表.pdf")],
    )
    assert "warning" not in second
    assert [text_of(parsed(one.raw))[:2] for one in held(user, "trash")] == ["Hm"]
    assert len(held(user, "drafts")) == 1
    assert ANSWERED not in user.messages()[0].flags

    sender = await connect(user, client=Owner(YES).client())
    result = await sender.call("send_message", draft_ref=second["ref"])
    assert (result["status"], result.get("warning")) == ("sent", None)
    (reply,) = delivered(user)
    assert (reply["In-Reply-To"], reply["References"].strip()) == ("<c@x.example>",) * 2
    assert text_of(reply).strip() == "Grüße"
    assert files_of(reply) == {"Übersicht 表.pdf": PDF}
    assert not [name for name in reply if name.lower().startswith("x-pm")]
    assert held(user, "drafts") == []
    assert len(held(user, "sent")) == 1
    assert ANSWERED in user.messages()[0].flags


async def test_a_forward_carries_the_attachments(connect, user, peer):
    enclosed = letter("Inner", attachments=[("inner.txt", "text/plain", b"inside")])
    files = [("a.pdf", "application/pdf", PDF), ("inner.eml", "message/rfc822", enclosed)]
    put(user, "Report", text="See these.", attachments=files)
    assistant = await connect(user, trusted_recipients=peer)
    ref = await assistant.ref("Report")
    await assistant.call("send_message", forward_ref=ref, to=[peer], text="FYI")
    (forward,) = delivered(user)
    assert (forward["Subject"], forward["In-Reply-To"]) == ("Fwd: Report", None)
    assert "From: Ada Sender <ada@example.org>" in text_of(forward)
    assert "See these." in text_of(forward)
    pdf, mail = forward.iter_attachments()
    assert pdf.get_content() == PDF
    assert files_of(mail.get_content()) == {"inner.txt": b"inside"}
    assert ANSWERED not in user.messages()[0].flags


async def test_a_draft_from_a_mail_app_is_found_by_search_and_sent(connect, user, peer):
    private = {"X-Mozilla-Draft-Info": "internal", "X-Priority": "1"}
    put(user, "Mine", user.path("drafts"), sender=user.email, to=peer, headers=private, on=1)
    put(user, "Other", user.path("drafts"), flags=["\\Deleted"] * (user.server.name != "gmail"))
    assistant = await connect(user, trusted_recipients=peer)
    (found,) = await assistant.search("subject:Mine")
    assert (await assistant.call("send_message", draft_ref=found["ref"]))["status"] == "sent"
    (sent,) = delivered(user)
    assert sent["Date"].datetime.year > 2025
    assert "X-Mozilla-Draft-Info" not in sent
    assert "Mine" not in [one.subject for one in held(user, "drafts")]
    assert "Other" in [one.subject for one in user.messages(user.path("drafts"))]


async def test_the_question_says_who_has_been_written_to(connect, user):
    to, cc = "Bob <jimbob@example.com>", "Cy <CY@example.com>"
    put(user, "Earlier", user.path("sent"), sender=user.email, to=to, cc=cc)
    owner = Owner(DECLINE)
    assistant = await connect(user, client=owner.client())
    people = ["jimbob@example.com", "cy@example.com", "bob@example.com", "jimbob@example.co"]
    await assistant.call("send_message", to=people, text="Hi")
    lines = [line for line in owner.question.splitlines() if line.startswith("To: ")]
    assert ["(you have written" in line for line in lines] == [True, True, False, False]
    assert ["(NEW" in line for line in lines] == [False, False, True, True]


@pytest.mark.servers("gluon", "gmail")
async def test_a_draft_is_known_through_a_label(connect, user):
    uid = put(user, "Mine", user.path("drafts"), sender=user.email, to=BOB)
    add_label(user, user.path("drafts"), uid, label := user.label("Todo"))
    assistant = await connect(user, trusted_recipients=BOB)
    result = await assistant.call("send_message", draft_ref=await assistant.ref("Mine", label))
    assert result["status"] == "sent"
    assert held(user, "drafts") == []


@pytest.mark.servers("gluon", "gmail")
async def test_providers_that_file_their_own_copy_are_known_without_a_profile(connect, user):
    user.server.smtp.files_sent_copy = False  # As if it had yet to show.
    assistant = await connect(user, profile="generic", trusted_recipients=BOB)
    assert (await assistant.call("send_message", to=[BOB], text="Hi"))["status"] == "sent"
    assert held(user, "sent") == []


@pytest.mark.servers("greenmail")
async def test_a_letter_is_read_back_by_its_recipient(connect, server, user, folder):
    (folder / "résumé 履歴書.txt").write_text("Größe: 10 €\n.\nEnde", encoding="utf-8")
    recipient, hidden = server.new_user(), server.new_user()
    sender = await connect(user, client=Owner(YES).client(), attach_from=folder, display_name="Zoë")
    await sender.call(
        "send_message",
        to=[f'"Müller, Jörg" <{recipient.email}>'],
        bcc=[hidden.email],
        subject="Grüße aus 東京 🎉",
        text="First\n.\nFrom here on",
        attachments=[str(folder / "résumé 履歴書.txt")],
    )
    reader = await connect(recipient)
    message = await reader.call("get_message", latest=True)
    assert message["from"] == f"Zoë <{user.email}>"
    assert message["to"] == [f'"Müller, Jörg" <{recipient.email}>']
    assert (message["subject"], message["text"]) == ("Grüße aus 東京 🎉", "First\n.\nFrom here on")
    (file,) = message["attachments"]
    assert file["name"] == "résumé 履歴書.txt"
    read = await reader.call("read_attachment", ref=message["ref"], id=file["id"])
    assert read["text"] == "Größe: 10 €\n.\nEnde"
    assert hidden.email.encode() not in recipient.messages()[0].raw
    assert len(hidden.messages()) == 1


async def test_mailpit_reads_what_was_meant(connect, dovecot_user, mailpit, folder):
    name = "Ein sehr langer Dateiname mit Umlauten äöü und 漢字, " * 2 + ".pdf"
    (folder / name).write_bytes(PDF)
    assistant = await connect(
        dovecot_user,
        client=Owner(YES).client(),
        smtp_port=mailpit.port,
        smtp_security=mailpit.security,
        attach_from=folder,
        aliases="sales@example.com",
        signature="Ann\nSales",
    )
    await assistant.call(
        "send_message",
        sender="sales@example.com",
        to=["山田 太郎 <taro@bücher.example>"],
        cc=["jörg@example.net"],
        bcc=[BOB],
        subject="Angebot für Sie: " + "größer " * 20 + "Ende",
        html="<p>Hallo <b>Welt</b></p>",
        attachments=[str(folder / name)],
    )
    (message,) = mailpit.messages()
    assert message["From"]["Address"] == message["ReturnPath"] == "sales@example.com"
    assert message["To"] == [{"Name": "山田 太郎", "Address": "taro@xn--bcher-kva.example"}]
    assert [one["Address"] for one in message["Cc"] + message["Bcc"]] == ["jörg@example.net", BOB]
    assert message["Subject"] == "Angebot für Sie: " + "größer " * 20 + "Ende"
    assert message["Text"].split() == ["Hallo", "Welt", "--", "Ann", "Sales"]
    assert "<b>Welt</b>" in message["HTML"]
    assert mailpit.attachments(message) == {name: PDF}
