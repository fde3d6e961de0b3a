"""The relay counts right, the tap interferes as told, and the filters reject."""

import contextlib
import socket
import time

import pytest

from tests.rig.letters import letter
from tests.rig.relay import Relay
from tests.rig.tap import Tap
from tests.rig.tls import trusting


class Wire:
    """IMAP as bytes, logged in at the port that mailgw would use, with INBOX selected."""

    def __init__(self, user):
        server = user.server
        self.socket = socket.create_connection((server.host, user.imap_port), timeout=20)
        if server.imap_security == "starttls":
            self.socket.recv(4096)
            self.socket.sendall(b"s STARTTLS\r\n")
            self.socket.recv(4096)
        context = trusting(server.pinned_cert or server.ca_file)
        self.socket = context.wrap_socket(self.socket, server_hostname=server.host)
        self._lines = self.socket.makefile("rb")
        self.opening = self.ask(f'LOGIN "{user.username}" "{user.password}"')
        self.opening += self.ask("SELECT INBOX")

    def send(self, *commands):
        self.socket.sendall("".join(f"t {command}\r\n" for command in commands).encode())

    def reply(self):
        """Up to the tagged line, or to the end of the connection."""
        lines = []
        with contextlib.suppress(ConnectionError):
            for line in self._lines:
                lines.append(line.decode())
                if line.startswith(b"t "):
                    break
        return "".join(lines)

    def ask(self, command):
        self.send(command)
        return self.reply()

    def status(self, command):
        return self.ask(command).splitlines()[-1].split()[1]


EXTENSIONS = [
    "UID MOVE 9 Trash",
    "UID EXPUNGE 1",
    "UID SORT (ARRIVAL) UTF-8 ALL",
    "THREAD REFERENCES UTF-8 ALL",
    "ENABLE CONDSTORE",
    "ID NIL",
    "NAMESPACE",
    "GETQUOTAROOT INBOX",
    "UID SEARCH SUBJECT {1+}\r\nx",
    "UID SEARCH RETURN (COUNT) ALL",
    "UID SEARCH MODSEQ 1",
    "UID SEARCH OR SEEN YOUNGER 60",
    'UID SEARCH CHARSET UTF-8 SUBJECT "Grüße"',
    'LIST "" * RETURN (STATUS (MESSAGES))',
    'LIST (SPECIAL-USE) "" *',
    "STATUS Sent (MESSAGES HIGHESTMODSEQ)",
    "UID FETCH 1 (FLAGS) (CHANGEDSINCE 1)",
    "UID FETCH 1 (UID BINARY.PEEK[1])",
    "UID FETCH 1 (PREVIEW)",
    "UID STORE 1 (UNCHANGEDSINCE 99) +FLAGS (\\Seen)",
    "EXAMINE INBOX (CONDSTORE)",
    "UNSELECT",
]
RFC_3501 = [
    'LIST "" "*"',
    "STATUS Sent (MESSAGES UNSEEN UIDNEXT UIDVALIDITY)",
    'UID SEARCH CHARSET UTF-8 OR (FROM "RETURN (x)" UNSEEN) NOT HEADER To MODSEQ UID 1:*',
    "UID SEARCH SINCE 1-Jan-2020 LARGER 5 (OR (SEEN) (DELETED))",
    "UID FETCH 1:* (UID RFC822.SIZE BODYSTRUCTURE BODY.PEEK[HEADER.FIELDS (To Cc)] BODY[1]<0.9>)",
    "UID STORE 1 +FLAGS.SILENT (\\Flagged $Done)",
    "UID COPY 1 Trash",
    "APPEND Sent (\\Seen) {4}\r\na: b",
    "examine inbox",
]


@pytest.mark.parametrize(("name", "status"), [("dovecot", "OK"), ("dovecot-bare", "BAD")])
def test_only_the_bare_server_rejects_extensions(rig, name, status):
    user = rig.get(name).new_user()
    user.deliver(letter())
    wire = Wire(user)
    assert {one: wire.status(one) for one in EXTENSIONS} == dict.fromkeys(EXTENSIONS, status)


@pytest.mark.servers("dovecot-bare")
def test_the_bare_server_speaks_all_of_imap4rev1_and_no_more(user):
    user.deliver(letter())
    wire = Wire(user)
    replies = {command: wire.ask(command) for command in RFC_3501}
    assert [command for command, reply in replies.items() if "t OK" not in reply] == []
    heard = wire.opening + "".join(replies.values())
    for word in ("COPYUID", "APPENDUID", "\\Sent", "LITERAL+", "UIDPLUS", "MODSEQ", "CLOSED"):
        assert word not in heard
    assert wire.ask("CAPABILITY").startswith("* CAPABILITY IMAP4rev1\r\n")
    assert wire.status("IDLE") == wire.status("AUTHENTICATE PLAIN AGEAYg==") == "BAD"
    assert [one.raw for one in user.messages("Sent")] == [b"a: b"]


@pytest.mark.servers("dovecot-nomove")
def test_nomove_keeps_uidplus(user):
    user.deliver(letter())
    wire = Wire(user)
    assert " MOVE" not in wire.opening + wire.ask("CAPABILITY")
    assert wire.status("UID MOVE 1 Trash") == "BAD"
    assert "COPYUID" in wire.ask("UID COPY 1 Trash")
    assert len(user.messages()) == 1


@pytest.mark.servers("dovecot", "dovecot-starttls", "gluon")
@pytest.mark.parametrize(("when", "moved"), [("before", 0), ("after", 1)])
def test_the_tap_cuts_on_either_side_of_a_command(server, user, when, moved):
    user.deliver(letter())
    with Tap(server) as tap:
        tap.cut("^UID MOVE", when)
        assert Wire(user.via(tap)).ask("UID MOVE 1 Trash") == ""
        assert tap.names[-3:] == ["LOGIN", "SELECT", "UID MOVE"]
        assert tap.commands[-3].encrypted
    assert len(user.messages("Trash")) == moved


def test_the_tap_answers_rewrites_and_stalls(dovecot, dovecot_user):
    with Tap(dovecot) as tap:
        tap.answer("^CREATE", "NO [LIMIT] Too many")
        tap.on("^NOOP", lambda command: f"{command.tag} CREATE {{3}}\r\nNew\r\n".encode())
        tap.rewrite_responses(rb"Create completed", b"Made")
        tap.stall("^CHECK")
        wire = Wire(dovecot_user.via(tap))
        assert wire.ask("CREATE Refused") == "t NO [LIMIT] Too many\r\n"
        assert wire.ask("NOOP").startswith("t OK Made")
        wire.socket.settimeout(0.1)
        with pytest.raises(TimeoutError):
            wire.ask("CHECK")
    assert {"New", "Refused"} & set(dovecot_user.mailboxes()) == {"New"}


def test_the_relay_counts_flights_and_round_trips(dovecot_user):
    dovecot_user.deliver(letter(text="word " * 10_000))
    with Relay(dovecot_user.imap_port, delay=0.1) as relay:
        first, second = Wire(dovecot_user.via(relay)), Wire(dovecot_user.via(relay))
        assert relay.connections == 2

        relay.reset()
        began = time.monotonic()
        first.send("NOOP", "NOOP")
        second.send("NOOP")
        assert all([first.reply(), first.reply(), second.reply()])
        assert time.monotonic() - began >= relay.delay
        assert (relay.flights, relay.round_trips) == (2, 1)

        relay.reset()
        first.ask("NOOP")
        second.ask("FETCH 1 BODY.PEEK[]")
        assert (relay.flights, relay.round_trips, relay.connections) == (2, 2, 0)
        assert 0 < relay.bytes_up < 200
        assert 50_000 < relay.bytes_down < 60_000

        relay.drop_connections()
        assert first.reply() == ""
