"""The tasks. Each prepares, times one step with `async with clock`, and checks the outcome.

`run` counts the repetitions, so that each can ask for something else. A task may return a remark
on an answer that is good enough to count.
"""

import asyncio
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tests.bench.truth import PAGE, message_ids, renumber
from tests.rig import corpus

_LETTER = "Quillmark"


class Wrong(Exception):
    """The answer differs from the truth."""


@dataclass(frozen=True)
class Task:
    key: str
    title: str
    # How many times as fast as the fastest peer mailgw should be.
    target: float | None
    attempt: Callable
    # Puts the mailbox back as it was, after the last repetition.
    restore: Callable | None = None
    warm_ups: int = 1


def require(condition, fault):
    if not condition:
        raise Wrong(fault)


def check_page(who, places, matches):
    """A peer may take "newest" to mean the highest UIDs, and give them in any order."""
    arrivals = {(one.mailbox, one.uid): one.arrived for one in matches}
    require(arrivals.keys() >= set(places), "lists mail that does not match")
    require(len(set(places)) == len(places) == min(PAGE, len(matches)), "misses mail")
    if [arrivals[place] for place in places] == [one.arrived for one in matches[:PAGE]]:
        return None
    require(who.is_peer, "not the newest")
    return "not the newest by arrival"


async def folders(who, clock, _run):
    async with clock:
        counts = await who.folders()
    truth = who.site.truth
    total = Counter(one.mailbox for one in truth.mail)
    unread = Counter(one.mailbox for one in truth.mail if not one.seen)
    require(all(counts.get(box) == (total[box], unread[box]) for box in total), "wrong counts")


async def newest(who, clock, _run):
    async with clock:
        places = await who.newest()
    inbox = who.site.truth.inbox
    remark = check_page(who, places, inbox)
    highest = sorted(one.uid for one in inbox)[-PAGE:]
    by_arrival = {one.uid for one in inbox[:PAGE]}
    require({uid for _, uid in places} in (set(highest), by_arrival), "not the newest")
    return remark


async def sender(who, clock, run):
    address = who.site.truth.senders[run]
    async with clock:
        places = await who.from_sender(address)
    matches = [one for one in who.site.truth.inbox if one.source.sender == address]
    return check_page(who, places, matches)


async def body_inbox(who, clock, run):
    word = who.site.truth.words[run]
    async with clock:
        places = await who.search(word, "INBOX")
    matches = [one for one in who.site.truth.inbox if word in one.source.words]
    return check_page(who, places, matches)


async def body_everywhere(who, clock, run):
    word = who.site.truth.words[-1 - run]
    async with clock:
        pages = await who.search_everywhere(word)
    matches = [one for one in who.site.truth.mail if word in one.source.words]
    remarks = [
        check_page(who, places, [one for one in matches if mailbox in (None, one.mailbox)])
        for mailbox, places in pages.items()
    ]
    return next(filter(None, remarks), None)


async def read(who, clock, run):
    mail = [one for one in who.site.truth.inbox if 10 <= len(one.source.words) <= 100][run]
    handle = await who.locate(mail)
    async with clock:
        text = await who.read(handle)
    require(all(word in text for word in mail.source.words), "misses text")


async def read_beside_attachment(who, clock, _run):
    handle = await who.locate(who.site.truth.with_id(corpus.ATTACHMENT_MESSAGE_ID))
    async with clock:
        text = await who.read(handle)
    require(corpus.ATTACHMENT_TEXT in text, "misses text")


async def thread(who, clock, run):
    in_inbox = corpus.THREAD_MESSAGE_IDS[::3]
    handle = await who.locate(who.site.truth.with_id(in_inbox[run % len(in_inbox)]))
    async with clock:
        text = await who.thread(handle)
    require(all(note in text for note in corpus.THREAD_TEXTS), "misses messages")


async def count_by_sender(who, clock, _run):
    async with clock:
        total, counts = await who.count_by_sender()
    inbox = who.site.truth.inbox
    expected = Counter(one.source.sender for one in inbox if one.source.sender)
    commonest = expected.most_common(5)
    require(total == len(inbox), "wrong total")
    require(all(counts.get(address) == count for address, count in commonest), "wrong counts")


async def flag(who, clock, run):
    site, (hundred, so_far) = who.site, _hundreds(who.site, run)
    handles = await who.locate_in_inbox(hundred)
    async with clock:
        await who.flag(handles)
    with site.user.imap() as client:
        client.select_folder("INBOX", readonly=True)
        require(set(client.search("FLAGGED")) == {one.uid for one in so_far}, "wrong flags")


def unflag(site):
    with site.user.imap() as client:
        client.select_folder("INBOX")
        client.remove_flags(client.search("FLAGGED"), ["\\Flagged"])


async def move(who, clock, run):
    site, (hundred, so_far) = who.site, _hundreds(who.site, run)
    handles = await who.locate_in_inbox(hundred)
    async with clock:
        await who.move(handles, "Archive")
    with site.user.imap() as client:
        left = client.select_folder("INBOX", readonly=True)[b"EXISTS"]
        moved = _archived(site, client)
    require(left == len(site.truth.inbox) - len(so_far), "wrong mail left")
    require(moved.keys() == {one.message_id for one in so_far}, "wrong mail moved")


def move_back(site):
    with site.user.imap() as client:
        if moved := _archived(site, client):
            client.move(sorted(moved.values()), "INBOX")
    if moved:
        renumber(site.user, "INBOX", [one for one in site.truth.mail if one.message_id in moved])
    with site.user.imap() as client:
        held = client.select_folder("INBOX", readonly=True)[b"EXISTS"]
    require(held == len(site.truth.inbox), "Mail was lost or copied, so the run cannot go on.")


async def send(who, clock, _run):
    site, subject = who.site, f"{_LETTER} {uuid.uuid4().hex}"
    async with clock:
        await who.send(who.RECIPIENT, subject, "The figures follow tomorrow.")
    await asyncio.sleep(0.3)  # A copy may be filed just after the reply.
    with site.user.imap() as client:
        client.select_folder("Sent", readonly=True)
        copies = client.search(["SUBJECT", subject])
    delivered = [one for one in site.user.server.smtp.received if subject.encode() in one.raw]
    require([one.recipients for one in delivered] == [(who.RECIPIENT,)], "not sent once")
    require(copies, "no Sent copy")
    require(len(copies) == 1, "two Sent copies")


def remove_sent_copies(site):
    with site.user.imap() as client:
        client.select_folder("Sent")
        if copies := client.search(["SUBJECT", _LETTER]):
            client.delete_messages(copies)
            client.uid_expunge(copies)


def _hundreds(site, run):
    """The messages for this repetition, and for all up to it."""
    so_far = site.truth.inbox[: 100 * (run + 1)]
    if len(so_far) < 100 * (run + 1):
        raise ValueError("INBOX needs 100 messages for each repetition. Make the mailbox larger.")
    return so_far[-100:], so_far


def _archived(site, client):
    """The UIDs of what Archive has gained, by Message-ID."""
    last = max(one.uid for one in site.truth.mail if one.mailbox == "Archive")
    client.select_folder("Archive")
    return message_ids(client, [uid for uid in client.search() if uid > last])


TASKS = (
    Task("body-all", "Body search, all folders", 50, body_everywhere),
    Task("body-inbox", "Body search, INBOX", 15, body_inbox),
    Task("folders", "Folders with counts", 10, folders),
    Task("attachment", "Read beside a 15 MB attachment", 5, read_beside_attachment),
    Task("newest", "Newest 20", 3, newest),
    Task("sender", "Sender search", 2, sender),
    Task("read", "Read a message", 2, read),
    Task("thread", "Thread of 12 in three folders", None, thread),
    Task("count", "Count INBOX by sender", None, count_by_sender),
    # Its first two letters teach mailgw whether the provider files a copy.
    Task("send", "Send, with a Sent copy", 2, send, remove_sent_copies, warm_ups=2),
    Task("flag", "Flag 100", 1, flag, unflag),
    Task("move", "Move 100", 1.3, move, move_back),
)
