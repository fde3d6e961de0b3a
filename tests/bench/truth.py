"""A benchmark mailbox with the facts that answers are checked against.

The facts come from the Maildir's files and the standard library's parser, not from mailgw.
"""

import base64
import email
import email.utils
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from tests.rig import corpus
from tests.rig.gluon import Refused

PAGE = 20
_WORD = re.compile(r"(?<!\S)[a-z]{7,14}(?= )")
_ADDRESS = re.compile(r"[a-z0-9.]+@[a-z0-9.]+")


@dataclass(frozen=True, eq=False)
class Source:
    """What all copies of one corpus message share."""

    sender: str
    # Long words of its body, if that is plain ASCII text: every kind of search finds these.
    words: tuple[str, ...]


@dataclass(eq=False)
class Mail:
    mailbox: str
    uid: int
    message_id: str
    arrived: datetime
    seen: bool
    source: Source


@dataclass
class Truth:
    # Newest first.
    mail: list[Mail]
    # Search terms for which a substring search and a word search have the same answer.
    words: list[str]
    senders: list[str]

    @property
    def mailboxes(self):
        return sorted({one.mailbox for one in self.mail})

    @property
    def inbox(self):
        return [one for one in self.mail if one.mailbox == "INBOX"]

    def with_id(self, message_id):
        return next(one for one in self.mail if one.message_id == message_id)


def fill_dovecot(dovecot, size, terms):
    user = corpus.big_user(dovecot, size)
    sources, texts, senders, mail = {}, {}, {}, []
    for mailbox, filed in user.filed.items():
        paths = _paths(user, mailbox)
        for one in filed:
            original = re.sub(r"^<c\d+\.", "<", one.message_id)
            if original not in sources:
                source, text, sender = _read(paths[one.uid].read_bytes())
                sources[original], texts[source], senders[source] = source, text, sender
            facts = one.uid, one.message_id, one.arrived, one.seen, sources[original]
            mail.append(Mail(mailbox, *facts))
    mail.sort(key=lambda one: (one.arrived, one.uid), reverse=True)
    inbox = [one.source for one in mail if one.mailbox == "INBOX"]
    words = _choose(inbox, lambda source: source.words, texts, terms)
    addresses = _choose(inbox, _plain_sender, senders, terms)
    return user, Truth(mail, words, addresses)


def fill_gluon(gluon, dovecot, size, terms):
    """The same mail, less the few messages that Gluon cannot parse."""
    original, truth = fill_dovecot(dovecot, size, terms)
    user, copies = gluon.new_user(), []
    for mailbox in truth.mailboxes:
        path = mailbox if mailbox in user.role_paths.values() else user.folder(mailbox)
        paths = _paths(original, mailbox)
        held = sorted((one for one in truth.mail if one.mailbox == mailbox), key=lambda m: m.uid)
        for one in held:
            try:
                gluon.request("deliver", user, mailbox=path, messages=[_arrival(one, paths)])
            except Refused:
                continue
            copies.append(replace(one, mailbox=path))
        renumber(user, path, [one for one in copies if one.mailbox == path])
    copies.sort(key=lambda one: (one.arrived, one.uid), reverse=True)
    return user, replace(truth, mail=copies)


def renumber(user, mailbox, mail):
    """Learns the UIDs of these messages, which are the last that the mailbox gained."""
    with user.imap() as client:
        client.select_folder(mailbox, readonly=True)
        uids = message_ids(client, sorted(client.search())[-len(mail) :])
    for one in mail:
        one.uid = uids[one.message_id]


def message_ids(client, uids):
    fetched = client.fetch(uids, ["BODY.PEEK[HEADER.FIELDS (MESSAGE-ID)]"])
    return {
        email.message_from_bytes(value)["Message-ID"].strip(): uid
        for uid, items in fetched.items()
        for name, value in items.items()
        if name.startswith(b"BODY[")
    }


def _arrival(mail, paths):
    return {
        "raw": base64.b64encode(paths[mail.uid].read_bytes()).decode(),
        "flags": ["\\Seen"] if mail.seen else [],
        "arrived": mail.arrived.isoformat(),
    }


def _paths(user, mailbox):
    files = (user.maildir(mailbox) / "cur").iterdir()
    return {int(path.name.split(".")[1].removeprefix("M")): path for path in files}


def _read(raw):
    """The source, all text in which a server might find a word, and the From header."""
    message = email.message_from_bytes(raw)
    parts = [part for part in message.walk() if part.get_content_maintype() == "text"]
    decoded = b"\n".join(part.get_payload(decode=True) or b"" for part in parts)
    header = str(message.get("From", "")).lower()
    is_plain = (
        message.get_content_type() == "text/plain"
        and str(message.get("Content-Transfer-Encoding", "7bit")).lower() in ("7bit", "8bit")
        and raw.isascii()
        and b"<html" not in raw.lower()
    )
    words = tuple(dict.fromkeys(_WORD.findall(decoded.decode()))) if is_plain else ()
    text = (raw[:200_000] + decoded).decode("latin-1").lower()
    return Source(email.utils.parseaddr(header)[1], words), text, header


def _plain_sender(source):
    return [source.sender] if _ADDRESS.fullmatch(source.sender) else []


def _choose(inbox, terms_of, haystacks, count):
    """Terms with a page or more of matches in INBOX, or else the commonest that there are."""
    holders = defaultdict(set)
    for source in haystacks:
        for term in terms_of(source):
            holders[term].add(source)
    matches = Counter(term for source in inbox for term in terms_of(source))
    candidates = sorted(matches)
    random.Random(0).shuffle(candidates)
    candidates.sort(key=lambda term: (matches[term] > 10 * PAGE, -min(matches[term], PAGE)))
    chosen = []
    for term in candidates:
        if all(source in holders[term] or term not in text for source, text in haystacks.items()):
            chosen.append(term)
            if len(chosen) == count:
                return chosen
    raise ValueError(f"This mailbox has too few search terms for {count} runs. Make it larger.")
