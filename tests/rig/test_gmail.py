"""The Gmail model does what docs/stand-ins.md says, and reads MIME as Dovecot does."""

import contextlib
import re
import smtplib
import socket
from datetime import UTC, datetime

import pytest
from imapclient.exceptions import LoginError

from tests.rig.letters import letter
from tests.rig.tls import trusting

pytestmark = pytest.mark.servers("gmail")

ALL, TRASH, SPAM = "[Gmail]/All Mail", "[Gmail]/Trash", "[Gmail]/Spam"


class Wire:
    """Sends commands in one write, and returns the replies to all of them as text."""

    def __init__(self, stream):
        self.stream = stream

    def __call__(self, *commands):
        self.send(*(f"t{number} {command}" for number, command in enumerate(commands)))
        return self.until(f"t{len(commands) - 1} ")

    def send(self, *lines):
        self.stream.write("".join(f"{line}\r\n" for line in lines).encode())
        self.stream.flush()

    def until(self, start):
        lines = []
        while not lines or not lines[-1].startswith(start):
            lines.append(self.stream.readline().decode().rstrip("\r\n"))
        return "\n".join(lines)


@pytest.fixture
def wire(user):
    host = user.server.host
    plain = socket.create_connection((host, user.imap_port), timeout=20)
    with (
        trusting(user.server.ca_file).wrap_socket(plain, server_hostname=host) as connection,
        contextlib.closing(connection.makefile("rwb")) as stream,
    ):
        wire = Wire(stream)
        assert " X-GM-EXT-1 UIDPLUS " in wire(f"LOGIN {user.username} {user.password}")
        yield wire


def places(user):
    return {name for name, messages in user.snapshot().items() if messages}


DELETE = "UID STORE 1 +FLAGS (\\Deleted)"


@pytest.mark.parametrize(
    ("settings", "commands", "expected"),
    [
        ({}, ["SELECT INBOX", "UID COPY 1 y"], {"INBOX", "x", "y", ALL}),
        ({}, ["SELECT INBOX", "UID MOVE 1 y"], {"x", "y", ALL}),
        ({}, ["SELECT INBOX", f'UID MOVE 1 "{ALL}"'], {"x", ALL}),
        ({}, [f'SELECT "{ALL}"', "UID MOVE 1 y"], {"INBOX", "x", "y", ALL}),
        ({}, ["SELECT INBOX", f"UID COPY 1 {SPAM}"], {SPAM}),
        ({}, ["SELECT INBOX", f"UID MOVE 1 {TRASH}"], {TRASH}),
        ({}, ["SELECT x", f"COPY 1 {TRASH}", f"SELECT {TRASH}", "MOVE 1 y"], {"x", "y", ALL}),
        ({}, ["SELECT INBOX", f"MOVE 1 {TRASH}", f"SELECT {TRASH}", DELETE], set()),
        ({}, ["SELECT INBOX", DELETE], {"x", ALL}),
        ({}, [f'SELECT "{ALL}"', DELETE], {"INBOX", "x", ALL}),
        ({}, ["SELECT x", "STORE 1 -X-GM-LABELS (x \\Inbox)"], {"x", ALL}),
        ({}, ["SELECT x", "STORE 1 X-GM-LABELS (new)"], {"x", "new", ALL}),
        ({}, ["SELECT x", "STORE 1 +FLAGS \\Flagged"], {"INBOX", "x", "[Gmail]/Starred", ALL}),
        ({}, ["DELETE x"], {"INBOX", ALL}),
        ({}, ["RENAME x a/b"], {"INBOX", "a/b", ALL}),
        ({"auto_expunge": False}, ["SELECT x", DELETE], {"INBOX", "x", ALL}),
        ({"auto_expunge": False}, ["SELECT x", DELETE, "UID EXPUNGE 1"], {"INBOX", ALL}),
        ({"last_expunge": "delete"}, ["SELECT x", DELETE, "SELECT INBOX", DELETE], {ALL}),
        ({"last_expunge": "delete"}, [f'SELECT "{ALL}"', DELETE], set()),
        (
            {"last_expunge": "trash", "show_all_mail": False},
            ["SELECT x", DELETE, "SELECT INBOX", DELETE],
            {TRASH},
        ),
    ],
)
def test_mutations(user, wire, settings, commands, expected):
    user.deliver(letter())
    wire("CREATE x", "CREATE y", "SELECT INBOX", "UID COPY 1 x")
    user.configure(**settings)
    assert not re.search(r"^t\d+ (NO|BAD)", wire(*commands), re.MULTILINE)
    assert places(user) == expected


def test_ids_and_labels(user, wire):
    arrived = datetime(2021, 3, 4, tzinfo=UTC)
    user.deliver(letter("Plan", message_id="<a@b>"), arrived=arrived)
    user.deliver_all([letter(subject, in_reply_to="<a@b>") for subject in ("Re: Plan", "Other")])
    reply = wire("SELECT INBOX", 'UID STORE 2 +X-GM-LABELS (&ANw-bung "a b" \\Starred)')
    assert '* 2 FETCH (X-GM-LABELS ("\\\\Starred" "a b" &ANw-bung) UID 2)' in reply
    assert "* 2 FETCH (UID 2 FLAGS (\\Flagged))" in reply
    assert " 1:3 2,1,3]" in wire("UID COPY 1:3 &ANw-bung")
    with user.imap() as client:
        client.select_folder(ALL)
        one, two, three = client.fetch([1, 2, 3], ["X-GM-MSGID", "X-GM-THRID"]).values()
        assert one[b"X-GM-MSGID"] == one[b"X-GM-THRID"] == two[b"X-GM-THRID"]
        assert one[b"X-GM-MSGID"] >> 20 == arrived.timestamp() * 1000
        assert three[b"X-GM-THRID"] == three[b"X-GM-MSGID"]
        assert client.search(["X-GM-THRID", one[b"X-GM-THRID"]]) == [1, 2]
        assert client.search(["X-GM-LABELS", "a b"]) == [2]
        assert client.search(["X-GM-LABELS", "Übung"], "UTF-8") == [1, 2, 3]
        assert set(client.get_gmail_labels([1])[1]) == {"\\Inbox", "Übung"}


def test_search(user, wire):
    pdf = ("report.pdf", "application/pdf", b"%PDF")
    old = datetime(2020, 1, 2, tzinfo=UTC)
    user.deliver(letter("Invoice 7", "Grüße", message_id="<m@x>", attachments=[pdf], date=old))
    news = letter("Invoices", html="<b>big</b> sale", sender="Shop <no@shop.example>",
                  headers={"List-Id": "<news.shop.example>"})  # fmt: skip
    user.deliver(news, flags=["\\Seen"], arrived=old)
    wire("EXAMINE INBOX")
    for keys, found in {
        "SUBJECT invoice": "1",
        "SUBJECT voice": "",
        "FROM shop.example": "2",
        'BODY "big sale"': "2",
        "CHARSET UTF-8 TEXT {7+}\r\ngrüße": "1",
        "OR UNSEEN (SEEN BEFORE 3-Jan-2020)": "1 2",
        "SENTON 2-Jan-2020 NOT DELETED": "1",
        'HEADER List-Id "" UID 9:*': "2",
        "1 SMALLER 10": "",
        'X-GM-RAW "has:attachment filename:pdf rfc822msgid:m@x"': "1",
        'X-GM-RAW "list:news.shop.example OR subject:\\"invoice 7\\""': "1 2",
        'X-GM-RAW "-(from:ada) sale"': "2",
    }.items():
        assert wire(f"UID SEARCH {keys}") == f"* SEARCH {found}".strip() + "\nt0 OK Success", keys
    assert '(TAG "t0") UID MAX 2 COUNT 2 ALL 1:2' in wire("UID SEARCH RETURN (MAX COUNT ALL) ALL")
    for unparsed in (
        'SEARCH SUBJECT "ü"',
        "SEARCH X-GM-RAW category:social",
        "SORT (DATE) UTF-8 ALL",
    ):
        assert wire(unparsed).startswith("t0 BAD")


def test_mime_agrees_with_dovecot(user, dovecot_user):
    inner = letter("Inner", "one", "<p>two</p>", cc=["c@example.org", "D <d@example.org>"])
    files = [("a b.pdf", "application/pdf", b"%PDF" * 99), ("m.eml", "message/rfc822", inner)]
    raws = [inner, letter("Grüße"), letter(text="é", html="<i>é</i>", attachments=files)]
    sections = ["", "HEADER", "TEXT", "1", "HEADER.FIELDS (SUBJECT TO)", "HEADER.FIELDS.NOT (TO)"]
    nested = ["1.1", "1.2.MIME", "2", "3", "3.HEADER", "3.TEXT", "3.2"]
    common = ["ENVELOPE", "RFC822.SIZE", "BODY", "BODY.PEEK[1]<2.5>"]

    def fetched(owner):
        owner.deliver_all(raws)
        with owner.imap() as client:
            client.select_folder("INBOX")
            answers = [
                *client.fetch([1, 2, 3], common + [f"BODY.PEEK[{s}]" for s in sections]).values(),
                *client.fetch([3], [f"BODY.PEEK[{s}]" for s in nested]).values(),
            ]
            disposition = client.fetch([3], ["BODYSTRUCTURE"])[3][b"BODYSTRUCTURE"][0][1][8]
        # Gmail writes types and parameter names in capitals.
        return [a | {b"BODY": repr(a.get(b"BODY")).lower()} for a in answers], repr(
            disposition
        ).lower()

    assert fetched(user) == fetched(dovecot_user)


def test_list(user, wire):
    user.configure(language="de")
    user.deliver(letter(), user.path("drafts"))
    wire("CREATE a/b")
    assert '(\\HasChildren \\Noselect) "/" "a"\nt0' in wire('LIST "" %')
    reply = wire('LIST (SPECIAL-USE) "" * RETURN (STATUS (MESSAGES UNSEEN))')
    assert '(\\Drafts \\HasNoChildren) "/" "[Google Mail]/Entw&APw-rfe"' in reply
    assert '* STATUS "[Google Mail]/Entw&APw-rfe" (MESSAGES 1 UNSEEN 1)' in reply
    assert "INBOX" not in reply


def test_condstore_and_reading(user, wire):
    user.deliver_all([letter(), letter()])
    modseq = re.search(r"HIGHESTMODSEQ (\d+)", wire("EXAMINE INBOX", "FETCH 1 BODY[]"))[1]
    assert wire("STORE 1 +FLAGS (\\Seen)").startswith("t0 NO")
    wire("SELECT INBOX", "FETCH 2 BODY[]")
    changed = wire(f"UID FETCH 1:* FLAGS (CHANGEDSINCE {modseq})")
    assert re.fullmatch(r"\* 2 FETCH \(UID 2 MODSEQ \(\d+\) FLAGS \(\\Seen\)\)\nt0 OK.*", changed)
    assert "[MODIFIED 2]" in wire(f"UID STORE 1:2 (UNCHANGEDSINCE {modseq}) +FLAGS (\\Answered)")
    assert [message.flags for message in user.messages()] == [("\\Answered",), ("\\Seen",)]


def test_idle_and_news_from_other_sessions(user, wire):
    wire("SELECT INBOX")
    wire.send("i IDLE")
    wire.until("+")
    user.deliver(letter())
    assert wire.until("*") == "* 1 EXISTS"
    wire.send("DONE")
    wire.until("i OK")
    with user.imap() as other:
        other.select_folder("INBOX")
        other.move([1], TRASH)
    assert wire("FETCH 1 FLAGS", "NOOP") == "t0 OK Success\n* 1 EXPUNGE\n* 0 EXISTS\nt1 OK Success"


def test_oauth(user):
    user.configure(access_token="token")
    with user.imap() as client:
        fresh = type(client)(client.host, client.port, ssl_context=client.ssl_context)
    with fresh:
        with pytest.raises(LoginError):
            fresh.oauth2_login(user.username, "expired")
        fresh.oauth2_login(user.username, "token")
        assert fresh.folder_exists("INBOX")


def test_ten_thousand_messages_in_one_flight(user, wire):
    user.deliver_all(b"Subject: n%d\r\n\r\nText\r\n" % number for number in range(10_000))
    moves = [f"UID MOVE {first}:{first + 499} {TRASH}" for first in range(1, 10_000, 500)]
    reply = wire("SELECT INBOX", "UID SEARCH SUBJECT n9999", *moves, f"STATUS {TRASH} (MESSAGES)")
    assert "* SEARCH 10000\n" in reply
    assert reply.count(" EXPUNGE\n") == 10_000
    assert "(MESSAGES 10000)" in reply


def test_smtp_files_one_sent_copy(user):
    raw, server = letter(sender=user.email), user.server
    with smtplib.SMTP_SSL(server.host, user.smtp_port, context=trusting(server.ca_file)) as smtp:
        smtp.login(user.username, user.password)
        smtp.sendmail(user.email, ["owner@example.com"], raw)
    assert places(user) == {user.path("sent"), ALL}
    with user.imap() as client:
        client.append(user.path("sent"), raw)
    assert [message.raw for message in user.messages(user.path("sent"))] == [raw]
