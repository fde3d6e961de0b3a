"""The Bridge stand-in follows the rules of Bridge, and shows the quirks of Gluon."""

import email
import email.policy
import smtplib
import ssl
from datetime import UTC, datetime

import pytest
from cryptography import x509
from imapclient.exceptions import IMAPClientError

from tests.rig.gluon import Refused
from tests.rig.letters import letter
from tests.rig.process import wait_until
from tests.rig.tls import trusting

pytestmark = pytest.mark.servers("gluon")


def places(user):
    """The mailboxes, other than All Mail, that hold the account's one message. None if gone."""
    held = {name for name, messages in user.snapshot().items() if messages}
    return held - {"All Mail"} if held else None


def run(user, source, command, destination=None):
    with user.imap() as client:
        client.select_folder(source)
        uids = client.search()
        if command == "expunge":
            client.add_flags(uids, ["\\Deleted"])
            return client.uid_expunge(uids)
        return getattr(client, command)(uids, destination)


def parsed(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


@pytest.fixture
def held(user):
    """One starred message in INBOX and Labels/x, with polls held back."""
    user.label("y")
    user.deliver(letter(), flags=["\\Flagged"])
    run(user, "INBOX", "copy", user.label("x"))
    user.settle()
    user.delay_updates(None)
    return user


X, Y, STAR = "Labels/x", "Labels/y", "Starred"
START = {"INBOX", X, STAR}


@pytest.mark.parametrize(
    ("source", "command", "destination", "at_once", "after_poll"),
    [
        ("INBOX", "copy", Y, START | {Y}, START | {Y}),
        ("INBOX", "copy", "Archive", START | {"Archive"}, {"Archive", X, STAR}),
        ("All Mail", "copy", "Archive", START | {"Archive"}, {"Archive", X, STAR}),
        (X, "copy", "Archive", START | {"Archive"}, {"Archive", X, STAR}),
        ("INBOX", "copy", "Sent", START | {"Sent"}, START),
        ("INBOX", "move", "Archive", {"Archive", X, STAR}, {"Archive", X, STAR}),
        ("INBOX", "move", Y, START | {Y}, START | {Y}),
        (X, "move", Y, {"INBOX", Y, STAR}, {"INBOX", Y, STAR}),
        (X, "move", "Archive", {"INBOX", "Archive", STAR}, {"Archive", STAR}),
        (STAR, "move", "Archive", {"INBOX", "Archive", X}, {"Archive", X}),
        ("INBOX", "move", STAR, {X, STAR}, {X, STAR}),
        ("INBOX", "move", "Trash", {"Trash", X, STAR}, {"Trash"}),
        ("INBOX", "move", "Spam", {"Spam", X, STAR}, {"Spam"}),
        ("INBOX", "expunge", None, {X, STAR}, {X, STAR}),
        (X, "expunge", None, {"INBOX", STAR}, {"INBOX", STAR}),
        (STAR, "expunge", None, {"INBOX", X}, {"INBOX", X}),
    ],
)
def test_mutations(held, source, command, destination, at_once, after_poll):
    run(held, source, command, destination)
    assert places(held) == at_once
    held.settle()
    assert places(held) == after_poll
    [message] = held.messages("All Mail")
    assert ("\\Flagged" in message.flags) == (STAR in after_poll)
    assert ("\\Seen" in message.flags) == (destination == "Trash")


@pytest.mark.parametrize(
    ("source", "command", "destination"),
    [
        ("INBOX", "move", "Sent"),
        ("INBOX", "copy", "All Mail"),
        ("INBOX", "move", "Scheduled"),
        ("All Mail", "move", "Trash"),
        ("All Mail", "expunge", None),
    ],
)
def test_refusals(held, source, command, destination):
    with pytest.raises(IMAPClientError, match="operation not allowed"):
        run(held, source, command, destination)
    held.settle()
    assert places(held) == START


def test_a_second_copy_to_trash_succeeds_and_deletes_for_good(held):
    run(held, "INBOX", "copy", "Trash")
    run(held, "INBOX", "copy", "Trash")
    assert [message.uid for message in held.messages("Trash")] == [2]
    held.settle()
    assert places(held) is None


@pytest.mark.parametrize(
    ("mailbox", "flags", "left"),
    [
        ("Trash", [], None),
        ("Drafts", [], None),
        ("Trash", ["\\Flagged"], {STAR}),
        ("Spam", [], set()),
    ],
)
def test_expunge_is_permanent_only_from_trash_or_drafts(user, mailbox, flags, left):
    user.deliver(letter(), mailbox, flags)
    run(user, mailbox, "expunge")
    assert places(user) == left


def test_updates_arrive_unasked(user):
    user.delay_updates(0.05)
    user.deliver(letter())
    run(user, "INBOX", "copy", "Archive")
    wait_until(lambda: places(user) == {"Archive"}, "the poll")


def test_an_update_wipes_flags_that_proton_does_not_keep(held):
    with held.imap() as client:
        client.select_folder("INBOX")
        client.add_flags([1], ["\\Answered", "Work", "\\Seen"])
    assert "Work" in held.messages()[0].flags
    held.settle()
    assert held.messages()[0].flags == ("\\Flagged", "\\Seen")


def test_copyuid_misleads_when_a_message_has_left_or_the_set_is_unsorted(user):
    user.deliver_all([letter(subject=str(uid)) for uid in (1, 2, 3)])
    with user.imap() as stale, user.imap() as other:
        stale.select_folder("INBOX")
        other.select_folder("INBOX")
        other.move([2], "Spam")
        stale.move([3, 2, 1], "Archive")
        assert stale._imap.untagged_responses["COPYUID"][0].endswith(b" 1:3 1:2")
    assert [message.subject for message in user.messages("Archive")] == ["3", "1"]


def test_a_failed_select_leaves_the_last_mailbox_selected(user):
    user.deliver(letter())
    with user.imap() as client:
        client.select_folder("INBOX")
        assert client._imap._simple_command("SELECT", "Missing")[0] == "NO"
        client.move([1], "Archive")
    assert places(user) == {"Archive"}


def test_greeting_mailboxes_and_certificate(user):
    with user.imap() as client:
        assert b"Proton Mail Bridge 03.24.01 - gluon session ID" in client.welcome
        assert b"Proton Mail Bridge" in client.id_()[0]
        listed = {name: set(attributes) for attributes, _, name in client.list_folders()}
        for name in ("Elsewhere", "Labels/a/b"):
            with pytest.raises(IMAPClientError, match="operation not allowed"):
                client.create_folder(name)
    assert {b"\\Junk", b"\\Noinferiors"} <= listed["Spam"]
    assert b"\\Noselect" in listed["Folders"] & listed["Labels"]
    assert "Scheduled" not in listed
    user.show_all_mail(False)
    assert "All Mail" not in user.mailboxes()

    assert "MAILGW_PROFILE" not in user.env()
    assert user.env()["MAILGW_PINNED_CERT"] == str(user.server.pinned_cert)
    served = ssl.PEM_cert_to_DER_cert(user.server.pinned_cert.read_text())
    extensions = x509.load_der_x509_certificate(served).extensions
    assert extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [str(name.value) for name in names] == ["127.0.0.1"]


def test_delivery_keeps_the_date_and_stamps_proton_headers(user):
    arrived = datetime(2020, 5, 17, 8, 30, tzinfo=UTC)
    raw = b"X-Pm-Internal-Id: forged\r\nReferences: <a@b>\r\nSubject: \xff\r\n\r\nNo date\x00\r\n"
    uid = user.deliver(
        b"From a@b 2020\r\n" + raw, flags=["\\Deleted", "\\Answered"], arrived=arrived
    )
    with user.imap() as client:
        client.select_folder("INBOX")
        assert client.fetch([uid], ["INTERNALDATE"])[uid][b"INTERNALDATE"] == arrived
    [stored] = user.messages()
    assert stored.flags == ("\\Answered", "\\Deleted")
    assert stored.raw.endswith(b"Subject: \xff\r\n\r\nNo date\x00\r\n")
    [internal] = parsed(stored.raw).get_all("X-Pm-Internal-Id")
    assert len(internal) == 88
    assert stored.message_id == f"<{internal}@protonmail.internalid>"
    assert parsed(stored.raw)["References"] == f"<a@b> {stored.message_id}"
    with pytest.raises(Refused, match="header"):
        user.deliver(b"Bad\xff name: x\r\n\r\n")


def test_append(user):
    written = datetime(2019, 1, 2, tzinfo=UTC)
    with user.imap() as client:
        client.append("Archive", letter(date=written), msg_time=datetime.now(UTC))
        client.select_folder("Archive")
        assert client.fetch([1], ["INTERNALDATE"])[1][b"INTERNALDATE"] == written
        # With its X-Pm-Gluon-Id, a message is copied, not imported again.
        client.append(user.label("x"), user.messages("Archive")[0].raw)
        assert len(user.messages("All Mail")) == 1
        # Imported without a Received header, it counts as sent.
        client.move([1], "INBOX")
        assert places(user) == {"Sent", X}
        with pytest.raises(IMAPClientError, match="'Date' not found"):
            client.append("INBOX", letter(date=""))
        with pytest.raises(IMAPClientError, match="operation not allowed"):
            client.append("All Mail", letter())
    assert len(user.messages("Recovered Messages")) == 1


def test_a_draft_is_rebuilt(user):
    attachment = ("a.bin", "application/octet-stream", b"\x00\x01")
    raw = letter("Hi", "plain", "<p>rich é</p>", in_reply_to="<a@b>", references="<a@b>",
                 headers={"Bcc": "b@example.org"}, attachments=[attachment])  # fmt: skip
    with user.imap() as client:
        client.append("Drafts", raw)
    [stored] = user.messages("Drafts")
    draft = parsed(stored.raw)
    assert stored.flags == ("\\Draft", "\\Seen")
    assert (draft["Subject"], draft["Bcc"], draft["In-Reply-To"]) == ("Hi", "b@example.org", None)
    assert draft["Message-ID"] == parsed(raw)["Message-ID"]
    assert "<a@b>" not in draft["References"]
    assert [part.get_content() for part in draft.iter_parts()] == ["<p>rich é</p>\r\n", b"\x00\x01"]


def test_smtp_files_one_sent_copy(user):
    raw = letter(sender=user.email)
    user.delay_updates(None)
    with smtplib.SMTP(user.server.host, user.smtp_port) as smtp:
        smtp.starttls(context=trusting(user.server.pinned_cert))
        smtp.login(user.username, user.password)
        smtp.sendmail(user.email, ["owner@example.com"], raw)
    assert user.messages("Sent") == []
    user.settle()
    assert len(user.messages("Sent")) == 1
    with user.imap() as client:
        client.append("Sent", raw)
    assert len(user.messages("Sent")) == 1


def test_restart_keeps_mail_and_pending_updates(held):
    run(held, "INBOX", "copy", "Archive")
    before = held.uidvalidity(), held.messages()
    held.server.restart()
    assert (held.uidvalidity(), held.messages()) == before
    held.settle()
    assert places(held) == {"Archive", X, STAR}


def test_deleting_a_folder_keeps_its_mail(user):
    user.deliver(letter(), user.folder("a/b"))
    with user.imap() as client:
        client.rename_folder("Folders/a", "Folders/c")
        assert places(user) == {"Folders/c/b"}
        client.delete_folder("Folders/c")
    assert places(user) == set()
