"""Reading a conversation, wherever its messages are."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mailgw.gateway.finding import lookup
from mailgw.gateway.finding.find import joined
from mailgw.gateway.finding.overview import offset_cursor, read_offset
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.reading.read import Reading, reading
from mailgw.mailstore.download import download_ref, is_named_by
from mailgw.mailstore.search import with_content
from mailgw.mailstore.session import Session
from mailgw.message.quotes import QuoteTrimmer
from mailgw.model import query as q
from mailgw.model.mail import Content, Hit
from mailgw.model.mailbox import Place
from mailgw.model.ref import Ref
from mailgw.model.results import as_many_as_fit, page_of
from mailgw.model.roles import Role
from mailgw.model.search import Search

MAX_THREAD_MESSAGES = 500
_MAX_ROUNDS = 60
_IDS_PER_SEARCH = 25
_CHARACTERS_PER_MESSAGE = 6000


@dataclass(frozen=True)
class Thread:
    messages: Sequence[Reading]
    total: int
    next_cursor: str
    incomplete: str


async def get_thread(gateway: Gateway, ref: str, cursor: str) -> Thread:
    opened, parsed = gateway.of_ref(ref)
    start = read_offset(cursor)

    async def operation(session: Session) -> tuple[list[Hit], list[str]]:
        session.confirms_directory = True
        place = Place(session.directory.of_ref(parsed), parsed.uid)
        hits, incomplete = list[Hit](), list[str]()
        if guess := await lookup.last_indexed(opened, session, place):
            hits, incomplete = await _members(opened, session, guess, is_confirmed=False)
            hits = hits if any(_is_named(session, parsed, place, hit) for hit in hits) else []
        if not hits:
            found = await download_ref(session, parsed)
            seed = replace(found.hit, content=found.content())
            hits, incomplete = await _members(opened, session, seed, is_confirmed=True)
        return await with_content(session, hits), incomplete

    hits, incomplete = await opened.store.run(operation)
    shown = as_many_as_fit(_readings(gateway, opened, _oldest_first(hits), start))
    return Thread(
        shown, len(hits), offset_cursor(start + len(shown), len(hits)), joined(incomplete)
    )


def _is_named(session: Session, ref: Ref, place: Place, hit: Hit) -> bool:
    return place in hit.places and is_named_by(
        ref, replace(hit, uidvalidity=session.versions[place.mailbox].uidvalidity)
    )


async def _members(
    opened: OpenAccount, session: Session, seed: Hit, *, is_confirmed: bool
) -> tuple[list[Hit], list[str]]:
    """Follows references both ways until no new Message-ID turns up."""
    # Anyone can claim a place in a thread, so spam gets one only if the question was about it.
    scope = tuple(
        mailbox
        for mailbox in session.directory.mailboxes
        if mailbox.role is not Role.SPAM or mailbox == seed.place.mailbox
    )
    spam = tuple(set(session.directory.mailboxes) - set(scope))
    members = {seed.place: seed} if is_confirmed else {}
    incomplete: list[str] = []
    asked = {""}
    for rounds_done in itertools.count():
        ids = (
            one
            for hit in (seed, *members.values())
            for one in (*hit.envelope.references, hit.envelope.message_id)
        )
        fresh = [one for one in dict.fromkeys(ids) if one not in asked and one.isascii()]
        related = q.Related(tuple(fresh[:_IDS_PER_SEARCH]), seed.envelope.thread_id)
        if not (fresh or related.thread_id):
            break
        if rounds_done == _MAX_ROUNDS:
            incomplete.append("The thread's references go on further than they were followed.")
            break
        asked.update(related.message_ids)
        search = Search(related, scope, vetoes=spam)
        more = await lookup.newest(
            opened, session, search, MAX_THREAD_MESSAGES, with_content=not is_confirmed
        )
        if any(seed.place in hit.places for hit in more.hits):
            members.pop(seed.place, None)  # It may be found under another of its places.
        members |= {hit.place: hit for hit in more.hits}
        incomplete += more.incomplete
        if more.more or len(members) > MAX_THREAD_MESSAGES:
            incomplete.append(f"The thread has over {MAX_THREAD_MESSAGES} messages.")
            break
        if related.thread_id or not (more.by_server or fresh[_IDS_PER_SEARCH:]):
            break  # Gmail and the index give the whole thread at once.
    return list(members.values()), incomplete


def _oldest_first(hits: Sequence[Hit]) -> list[Hit]:
    """By arrival, except that a reply never comes before what it answers."""

    def turn(hit: Hit) -> tuple[int, int, int, str]:
        return hit.envelope.arrival, hit.envelope.date, hit.place.uid, hit.place.mailbox.name

    by_time = sorted(hits, key=turn)
    by_id = {hit.envelope.message_id: hit for hit in reversed(by_time)}
    ordered, seen = [], set()
    pending = [(hit, False) for hit in reversed(by_time)]
    while pending:
        hit, parents_done = pending.pop()
        if parents_done:
            ordered.append(hit)
        elif hit.place not in seen:
            seen.add(hit.place)
            parents = [by_id[one] for one in reversed(hit.envelope.references) if one in by_id]
            pending += [(hit, True), *((parent, False) for parent in parents)]
    return ordered


def _readings(
    gateway: Gateway, opened: OpenAccount, hits: Sequence[Hit], start: int
) -> Iterator[Reading]:
    trimmer = QuoteTrimmer()
    for number, hit in enumerate(hits):
        content = hit.content or Content("")
        text, trimmed = trimmer.trim(content.text, hit.envelope.subject)
        if number >= start:
            text, rest = page_of(text, 0, _CHARACTERS_PER_MESSAGE)
            result = reading(gateway, opened, hit, content)
            cut = "The text is cut short here; get_message gives all of it." if rest else ""
            yield replace(
                result,
                text=text,
                quotes_trimmed=trimmed,
                incomplete=result.incomplete or cut,
            )
