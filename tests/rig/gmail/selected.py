"""The commands that need a selected mailbox, and one session's view of it."""

import re

from tests.rig.gmail import wire
from tests.rig.gmail.search import Search
from tests.rig.gmail.store import Account, Mailbox, Message, canonical
from tests.rig.gmail.wire import Bad, No

_MACROS = {"FAST": ["FLAGS", "INTERNALDATE", "RFC822.SIZE"]}
_MACROS["ALL"] = [*_MACROS["FAST"], "ENVELOPE"]
_MACROS["FULL"] = [*_MACROS["ALL"], "BODY"]
_OLD_SECTIONS = {"RFC822": "", "RFC822.HEADER": "HEADER", "RFC822.TEXT": "TEXT"}
_BODY = re.compile(r"BODY(?:\.PEEK)?\[(.*)\](?:<(\d+)\.(\d+)>)?")
# Gmail answers in its own order, whatever the request's: UID is not first.
_FIRST = ["X-GM-THRID", "X-GM-MSGID", "X-GM-LABELS", "UID", "RFC822.SIZE", "MODSEQ"]


class Selected:
    """Each `do_` method takes whether the command began with UID, and then its arguments."""

    def __init__(self, account: Account, mailbox: Mailbox, send, *, writable, condstore):
        self.mailbox = mailbox
        self.writable = writable
        self.condstore = condstore
        self.tag = ""  # of the command being run
        self._account = account
        self._send = send
        self._view = list(mailbox.messages)
        self._view_modseq = self._flags_modseq = account.modseq
        self._uidnext = mailbox.uidnext

    def report_membership(self, *, expunges: bool) -> None:
        if self._view_modseq == self._account.modseq:
            return
        held, before = self.mailbox.messages, len(self._view)
        if expunges:
            self._view_modseq = self._account.modseq
            kept = []
            for uid in self._view:
                if uid in held:
                    kept.append(uid)
                else:
                    self._send(f"* {len(kept) + 1} EXPUNGE")
            self._view = kept
        new = [uid for uid in range(self._uidnext, self.mailbox.uidnext) if uid in held]
        self._view += new
        self._uidnext = self.mailbox.uidnext
        if new or len(self._view) != before:
            self._send(f"* {len(self._view)} EXISTS")

    def report_flags(self) -> None:
        if self._flags_modseq != self._account.modseq:
            for number, message in self._named(True, "1:*"):
                if message.flags_modseq > self._flags_modseq:
                    self._answer(number, message, ["UID", "FLAGS"])
            self._flags_modseq = self._account.modseq

    def do_fetch(self, by_uid, spec, items, modifiers=None):
        items = [item.upper() for item in wire.as_list(items)]
        items = _MACROS.get(" ".join(items), items) + ["UID"] * by_uid
        since = self._modifier(modifiers, "CHANGEDSINCE") or 0
        self.condstore |= "MODSEQ" in items
        reads = any(item.startswith("BODY[") or item in ("RFC822", "RFC822.TEXT") for item in items)
        for number, message in self._named(by_uid, spec):
            if message.modseq > since:
                marks = reads and self.writable and "\\Seen" not in message.flags
                if marks:
                    flags = self._account.flags(message, self.mailbox) | {"\\Seen"}
                    self._account.set_flags(message, self.mailbox, flags)
                self._answer(number, message, items + ["FLAGS"] * marks)

    def do_search(self, by_uid, *keys):
        returns = None
        if str(keys[0]).upper() == "RETURN":
            returns, keys = [option.upper() for option in keys[1]] or ["ALL"], keys[2:]
        search = Search(self._account, self.mailbox, self._view)
        test = search.compile(keys)
        hits = [(number, message) for number, message in self._named(True, "1:*") if test(message)]
        found = [message.uids[self.mailbox] if by_uid else number for number, message in hits]
        modseq = search.uses_modseq and max((message.modseq for _, message in hits), default=0)
        if returns is None:
            self._send(
                " ".join(["* SEARCH", *map(str, found), *[f"(MODSEQ {modseq})"] * (modseq > 0)])
            )
            return
        if not {"MIN", "MAX", "ALL", "COUNT"}.issuperset(returns):
            raise Bad
        values = {"COUNT": len(found)}
        if found:
            values |= {"MIN": found[0], "MAX": found[-1], "ALL": wire.sequence_set(found)}
        items = [f"{name} {values[name]}" for name in returns if name in values]
        items += [f"MODSEQ {modseq}"] * (modseq > 0)
        self._send(" ".join([f'* ESEARCH (TAG "{self.tag}")', *["UID"] * by_uid, *items]))

    def do_store(self, by_uid, spec, *arguments):
        self._require_writable()
        modifiers = arguments[0] if isinstance(arguments[0], list) else None
        limit = self._modifier(modifiers, "UNCHANGEDSINCE")
        action, *values = arguments[bool(modifiers) :]
        parsed = re.fullmatch(r"([+-]?)(FLAGS|X-GM-LABELS)(\.SILENT)?", action.upper())
        if not parsed:
            raise Bad
        sign, item, silent = parsed.groups()
        values = values[0] if isinstance(values[0], list) else values
        store = self._store_flags if item == "FLAGS" else self._store_labels
        self.report_flags()
        modified, targets = [], self._named(by_uid, spec)
        for number, message in targets:
            uid = message.uids[self.mailbox]
            if limit is not None and message.modseq > limit:
                modified.append(uid if by_uid else number)
                continue
            store(message, sign, values)
            if not silent:
                self._answer(number, message, [item] + ["UID"] * by_uid, uid)
        if item == "FLAGS":
            self._flags_modseq = self._account.modseq
            if self._account.settings.auto_expunge:
                self._expunge(targets)
        return f"[MODIFIED {wire.sequence_set(modified)}] Conditional Store Failed" * bool(modified)

    def _store_flags(self, message: Message, sign: str, values: list) -> None:
        old, given = self._account.flags(message, self.mailbox), canonical(values)
        new = {"+": old | given, "-": old - given, "": given}[sign]
        self._account.set_flags(message, self.mailbox, new)

    def _store_labels(self, message: Message, sign: str, values: list) -> None:
        account, names = self._account, map(wire.decode_name, values)
        # Gmail creates an unknown label, and ignores a request to remove the selected one.
        if sign == "-":
            account.relabel(message, remove=set(map(account.find_label, names)) - {self.mailbox})
        else:
            given = {account.find_label(n) or account.find(n) or account.create(n) for n in names}
            account.relabel(message, given, set() if sign else message.labels - {self.mailbox})

    def do_copy(self, by_uid, spec, name):
        return self._transfer(by_uid, spec, name, leaving=None)

    def do_move(self, by_uid, spec, name):
        """Unlike RFC 6851's advice, Gmail puts COPYUID in the tagged reply."""
        self._require_writable()
        return self._transfer(by_uid, spec, name, leaving=self.mailbox)

    def _transfer(self, by_uid, spec, name, leaving):
        to = self._account.find(wire.decode_name(name))
        if to is None:
            raise No(f"[TRYCREATE] No folder {name}")
        messages = [message for _, message in self._named(by_uid, spec)]
        if not messages:
            return None
        old = wire.sequence_set(message.uids[self.mailbox] for message in messages)
        for message in messages:
            self._account.copy(message, to, leaving)
        new = wire.sequence_set(message.uids[to] for message in messages)
        return f"[COPYUID {to.uidvalidity} {old} {new}]"

    def do_expunge(self, by_uid, spec=None):
        self._require_writable()
        if by_uid != (spec is not None):
            raise Bad
        self._expunge(self._named(True, spec or "1:*"))

    def _expunge(self, targets) -> None:
        for _, message in targets:
            if message in self.mailbox.deleted:
                self._account.expunge(message, self.mailbox)

    def _require_writable(self) -> None:
        if not self.writable:
            raise No("Attempt to change a READ-ONLY folder")

    def _modifier(self, modifiers: list | None, expected: str) -> int | None:
        if modifiers is None:
            return None
        name, value = modifiers
        if name.upper() != expected:
            raise Bad
        self.condstore = True
        return int(value)

    def _named(self, by_uid: bool, spec: str) -> list[tuple[int, Message]]:
        """The sequence number and message of each member of the set that is still here."""
        view, held = self._view, self.mailbox.messages
        places = wire.positions(spec, view if by_uid else range(1, len(view) + 1))
        return [(place + 1, held[view[place]]) for place in places if view[place] in held]

    def _answer(self, number: int, message: Message, items: list, uid: int | None = None) -> None:
        items = dict.fromkeys(items + ["MODSEQ"] * self.condstore)
        ordered = [item for item in _FIRST if item in items]
        ordered += [item for item in items if item not in _FIRST]
        uid = uid or message.uids[self.mailbox]
        answers = " ".join(self._item(message, uid, item) for item in ordered)
        self._send(f"* {number} FETCH ({answers})")

    def _item(self, message: Message, uid: int, item: str) -> str:
        root = message.root
        match item:
            case "UID":
                value = uid
            case "FLAGS":
                value = f"({' '.join(sorted(self._account.flags(message, self.mailbox)))})"
            case "INTERNALDATE":
                value = f'"{message.arrived:%d-%b-%Y %H:%M:%S} +0000"'
            case "RFC822.SIZE":
                value = len(root.raw)
            case "MODSEQ":
                value = f"({message.modseq})"
            case "X-GM-MSGID":
                value = message.id
            case "X-GM-THRID":
                value = message.thread
            case "X-GM-LABELS":
                value = f"({' '.join(sorted(map(_label, message.labels - {self.mailbox})))})"
            case "ENVELOPE":
                value = root.envelope()
            case "BODY" | "BODYSTRUCTURE":
                value = root.structure(extended=item == "BODYSTRUCTURE")
            case _ if item in _OLD_SECTIONS:
                value = wire.literal(root.section(_OLD_SECTIONS[item]))
            case _ if body := _BODY.fullmatch(item):
                spec, start, size = body.groups()
                item = f"BODY[{spec}]<{start}>" if start else f"BODY[{spec}]"
                window = slice(int(start), int(start) + int(size)) if start else slice(None)
                content = root.section(spec)
                value = "NIL" if content is None else wire.literal(content[window])
            case _:
                raise Bad
        return f"{item} {value}"


def _label(mailbox: Mailbox) -> str:
    """An atom where it can be one. System labels come quoted, as "\\\\Inbox"."""
    name = wire.encode_name(mailbox.label)
    return name if re.fullmatch(r"[\w&/.,+-]+", name) else wire.string(name)
