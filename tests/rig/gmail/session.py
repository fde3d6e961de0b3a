"""One IMAP connection: logging in, and the commands on mailboxes."""

import asyncio
import base64
import inspect
import re
from datetime import datetime

from tests.rig.gmail import wire
from tests.rig.gmail.selected import Selected
from tests.rig.gmail.store import Account, Mailbox
from tests.rig.gmail.wire import Bad, No

_APPEND_LIMIT = 35651584
_MOST_SESSIONS = 15
# Gmail's two lists, less what the model lacks.
_ALWAYS = "IMAP4rev1 UNSELECT IDLE NAMESPACE ID CHILDREN X-GM-EXT-1"
_BEFORE_LOGIN = f"{_ALWAYS} SASL-IR AUTH=XOAUTH2 AUTH=PLAIN"
_AFTER_LOGIN = (
    f"{_ALWAYS} UIDPLUS ENABLE MOVE CONDSTORE ESEARCH LIST-EXTENDED LIST-STATUS LITERAL- "
    f"SPECIAL-USE APPENDLIMIT={_APPEND_LIMIT}"
)
_OPEN_TO_ALL = {"capability", "id", "noop", "logout", "login", "authenticate"}
_FLAGS = "\\Answered \\Flagged \\Draft \\Deleted \\Seen $NotPhishing $Phishing"
_TOKEN_REFUSAL = b'{"status":"400","schemes":"Bearer","scope":"https://mail.google.com/"}'
_INVALID = "[AUTHENTICATIONFAILED] Invalid credentials"


class Session:
    """Runs commands one at a time. A `do_` method returns the text of its OK, if it has any."""

    def __init__(self, accounts: dict[str, Account], reader, writer):
        self._accounts = accounts
        self._reader = reader
        self._writer = writer
        self._account = None
        self._selected = None
        self._condstore = False
        self._idling = False
        self._open = True
        self._output = []

    async def run(self) -> None:
        self._send_now("* OK Gimap ready for requests from 127.0.0.1 model")
        try:
            while self._open:
                tag, _, line = (await wire.read_line(self._reader)).partition(" ")
                self._send_now(f"{tag} {await self._outcome(tag, line)}")
                if self._account:
                    wake(self._account)
                await self._writer.drain()
        except (OSError, asyncio.IncompleteReadError):
            pass
        finally:
            if self._account:
                self._account.sessions.discard(self)
            self._writer.close()

    def report_if_idling(self) -> None:
        if self._idling and self._selected:
            self._selected.report_membership(expunges=True)
            self._flush()

    def hang_up(self) -> None:
        self._writer.transport.abort()

    async def _outcome(self, tag: str, line: str) -> str:
        try:
            name, *arguments = await wire.read_arguments(line, self._reader, self._send_now)
            text = await self._dispatch(tag, name.lower(), arguments)
        except (Bad, No) as refusal:
            return str(refusal)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            # Arguments of the wrong number or shape. The cause shows, in case the fault is ours.
            return f"BAD Could not parse command: {error!a}"
        return f"OK {text} (Success)" if text else "OK Success"

    async def _dispatch(self, tag: str, name: str, arguments: list):
        by_uid = name == "uid"
        if by_uid:
            name = arguments.pop(0).lower()
        if not self._account and name not in _OPEN_TO_ALL:
            raise Bad("Unknown command")
        if hasattr(Selected, f"do_{name}"):
            selected = self._require_selected()
            selected.tag = tag
            text = getattr(selected, f"do_{name}")(by_uid, *arguments)
        elif hasattr(self, f"do_{name}") and not by_uid:
            text = getattr(self, f"do_{name}")(*arguments)
            if inspect.isawaitable(text):
                text = await text
        else:
            raise Bad("Unknown command")
        # News comes after the answer, so a command never sees mail that arrived just before it.
        if self._selected:
            numbers_in_use = name in ("fetch", "store", "search") and not by_uid  # RFC 3501 7.4.1
            self._selected.report_membership(expunges=not numbers_in_use)
            self._selected.report_flags()
        return text

    def _send(self, line: str) -> None:
        self._output.append(f"{line}\r\n")

    def _send_now(self, line: str) -> None:
        self._send(line)
        self._flush()

    def _flush(self) -> None:
        self._writer.write("".join(self._output).encode("latin-1"))
        self._output.clear()

    def _require_selected(self) -> Selected:
        if not self._selected:
            raise Bad("That command is not allowed now.")
        return self._selected

    def _mailbox(self, name: str, code: str = "NONEXISTENT") -> Mailbox:
        mailbox = self._account.find(wire.decode_name(name))
        if mailbox is None:
            raise No(f"[{code}] Unknown Mailbox: {name}")
        return mailbox

    def do_capability(self):
        self._send(f"* CAPABILITY {_AFTER_LOGIN if self._account else _BEFORE_LOGIN}")

    def do_id(self, _client):
        self._send('* ID ("name" "GImap" "vendor" "Google, Inc." "remote-host" "127.0.0.1")')

    def do_noop(self):
        pass

    def do_check(self):
        self._require_selected()

    def do_logout(self):
        self._send("* BYE LOGOUT Requested")
        self._open, self._selected = False, None

    def do_login(self, username, password):
        account = self._accounts.get(username.lower())
        if not account or password.encode("latin-1") != account.password.encode():
            raise No(_INVALID)
        return self._admit(account, username)

    async def do_authenticate(self, mechanism, response=None):
        if mechanism.upper() not in ("PLAIN", "XOAUTH2"):
            raise No("Unsupported authentication mechanism")
        payload = base64.b64decode(response or await self._challenge(b"")).decode("latin-1")
        if mechanism.upper() == "PLAIN":
            _, username, password = payload.split("\0")
            return self.do_login(username, password)
        username, token = re.fullmatch("user=(.*)\1auth=Bearer (.*)\1\1", payload).groups()
        account = self._accounts.get(username.lower())
        if not account or token != (account.settings.access_token or account.password):
            await self._challenge(_TOKEN_REFUSAL)
            raise No(_INVALID)
        return self._admit(account, username)

    async def _challenge(self, content: bytes) -> str:
        self._send_now(f"+ {base64.b64encode(content).decode()}")
        return await wire.read_line(self._reader)

    def _admit(self, account: Account, username: str) -> str:
        if self._account:
            raise Bad("Already authenticated.")
        if len(account.sessions) >= _MOST_SESSIONS:
            raise No("[ALERT] Too many simultaneous connections.")
        self._account = account
        account.sessions.add(self)
        self.do_capability()
        return f"{username} authenticated"

    def do_enable(self, *names):
        known = "CONDSTORE" in map(str.upper, names)
        self._condstore |= known
        self._send("* ENABLED CONDSTORE" if known else "* ENABLED")

    def do_namespace(self):
        self._send('* NAMESPACE (("" "/")) NIL NIL')

    async def do_idle(self):
        self._send_now("+ idling")
        self._idling = True
        self.report_if_idling()
        line = await wire.read_line(self._reader)
        self._idling = False
        if line.upper() != "DONE":
            raise Bad
        return "IDLE terminated"

    def do_select(self, name, options=(), *, writable=True):
        self._selected = None
        if [option.upper() for option in options] not in ([], ["CONDSTORE"]):
            raise Bad
        self._condstore |= bool(options)
        mailbox, account = self._mailbox(name), self._account
        permanent = f"{_FLAGS} \\*" if writable else ""
        self._send(f"* FLAGS ({_FLAGS})")
        self._send(f"* OK [PERMANENTFLAGS ({permanent})] Flags permitted.")
        self._send(f"* OK [UIDVALIDITY {mailbox.uidvalidity}] UIDs valid.")
        self._send(f"* {len(mailbox.messages)} EXISTS")
        self._send("* 0 RECENT")
        self._send(f"* OK [UIDNEXT {mailbox.uidnext}] Predicted next UID.")
        self._send(f"* OK [HIGHESTMODSEQ {account.modseq}]")
        self._selected = Selected(
            account, mailbox, self._send, writable=writable, condstore=self._condstore
        )
        return f"[{'READ-WRITE' if writable else 'READ-ONLY'}] {name} selected."

    def do_examine(self, name, options=()):
        return self.do_select(name, options, writable=False)

    def do_unselect(self):
        self._require_selected()
        self._selected = None

    def do_close(self):
        if self._require_selected().writable:
            self._selected.do_expunge(False)
        self._selected = None

    def do_create(self, name):
        self._account.create(wire.decode_name(name).removesuffix("/"))

    def do_rename(self, old, new):
        self._account.rename(self._mailbox(old), wire.decode_name(new))

    def do_delete(self, name):
        self._account.remove(self._mailbox(name))

    def do_subscribe(self, name):
        """Every mailbox counts as subscribed."""
        self._mailbox(name)

    do_unsubscribe = do_subscribe

    def do_append(self, name, *arguments):
        mailbox = self._mailbox(name, "TRYCREATE")
        *options, content = arguments
        flags = options.pop(0) if options and isinstance(options[0], list) else ()
        arrived = datetime.strptime(options[0].strip(), "%d-%b-%Y %H:%M:%S %z") if options else None
        if len(content) > _APPEND_LIMIT:
            raise No("[TOOBIG] Message too large.")
        uid = self._account.append(content.encode("latin-1"), mailbox, flags, arrived)
        return f"[APPENDUID {mailbox.uidvalidity} {uid}]"

    def do_status(self, name, items):
        mailbox = self._mailbox(name)
        values = {
            "MESSAGES": len(mailbox.messages),
            "RECENT": 0,
            "UIDNEXT": mailbox.uidnext,
            "UIDVALIDITY": mailbox.uidvalidity,
            "UNSEEN": sum("\\Seen" not in one.flags for one in mailbox.messages.values()),
            "HIGHESTMODSEQ": self._account.modseq,
            "APPENDLIMIT": _APPEND_LIMIT,
        }
        answers = " ".join(f"{item} {values[item]}" for item in sorted(map(str.upper, items)))
        self._send(f"* STATUS {wire.string(name)} ({answers})")

    def do_lsub(self, reference, pattern):
        self.do_list(reference, pattern, reply="LSUB")

    def do_list(self, *arguments, reply="LIST"):
        """With the options of RFC 5258, 5819 and 6154."""
        arguments = list(arguments)
        choose = arguments.pop(0) if isinstance(arguments[0], list) else []
        reference, patterns, *rest = arguments
        returns = rest[1] if rest else []
        choose, wants = ([str(one).upper() for one in options] for options in (choose, returns))
        if patterns == "":
            self._send(f'* {reply} (\\Noselect) "/" "/"')
            return
        wildcards = "|".join(re.escape(reference + one) for one in wire.as_list(patterns))
        matcher = re.compile(wildcards.replace("\\*", ".*").replace("%", "[^/]*"), re.IGNORECASE)
        boxes = {wire.encode_name(box.name): box for box in self._account.mailboxes()}
        parents = {name[: slash.start()] for name in boxes for slash in re.finditer("/", name)}
        for name in sorted(filter(matcher.fullmatch, boxes.keys() | parents)):
            box = boxes.get(name)
            if "SPECIAL-USE" in choose and not (box and box.attribute):
                continue
            absent = "\\NonExistent" if choose or rest else "\\Noselect"
            attributes = [
                "\\HasChildren" if name in parents else "\\HasNoChildren",
                box.attribute if box else absent,
                "\\Subscribed" if "SUBSCRIBED" in choose + wants else None,
            ]
            listed = " ".join(sorted(filter(None, attributes)))
            self._send(f'* {reply} ({listed}) "/" {wire.string(name)}')
            if box and "STATUS" in wants:
                self.do_status(name, returns[wants.index("STATUS") + 1])


def wake(account: Account) -> None:
    for session in account.sessions:
        session.report_if_idling()
