"""Downloads what is needed to read messages: small ones whole, and of large ones only the text."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mailgw.imap.replies import FetchItems, section_of
from mailgw.mailstore.envelopes import fact_items, fetch, hit_of
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.session import Session
from mailgw.message import outline, parts
from mailgw.message.attachments import count_files
from mailgw.message.content import content_of
from mailgw.message.headers import Headers, header_end
from mailgw.model.errors import LimitExceeded
from mailgw.model.mail import Content, Hit
from mailgw.model.mailbox import Place
from mailgw.model.query import DELETED
from mailgw.model.ref import Ref, StaleRef, stamp

# Usually holds the headers and the text, which then need no second flight.
_PREFIX_BYTES = 12 * 1024
MAX_TEXT_PART_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Download:
    hit: Hit
    header: bytes
    # None where the mail is past a limit; `problem` then says which.
    message: parts.Message | None
    # All of the message, if it was small.
    raw: bytes | None
    problem: str = ""

    def content(self) -> Content:
        content = content_of(self.message) if self.message else Content("")
        return replace(content, problem=content.problem or self.problem)


async def download(session: Session, is_small: Mapping[Place, bool]) -> dict[Place, Download]:
    facts = fact_items(session)
    fetched = await fetch(
        session,
        {
            f"{facts} BODY.PEEK[]": [place for place, small in is_small.items() if small],
            f"{facts} BODYSTRUCTURE BODY.PEEK[]<0.{_PREFIX_BYTES}>": [
                place for place, small in is_small.items() if not small
            ],
        },
        fallback=f"{facts} BODY.PEEK[]",
    )
    downloads = {place: _begin(session, place, items) for place, items in fetched.items()}
    wanted: dict[str, list[Place]] = {}
    for place, started in downloads.items():
        if sections := _missing(started):
            items = " ".join(f"BODY.PEEK[{one}]<0.{MAX_TEXT_PART_BYTES}>" for one in sections)
            wanted.setdefault(f"UID {items}", []).append(place)
    rest = await fetch(session, wanted)
    for places in wanted.values():
        for place in places:
            if place in rest:
                downloads[place] = _finish(session, downloads[place], fetched[place], rest[place])
            else:
                del downloads[place]
    return downloads


async def download_ref(session: Session, ref: Ref) -> Download:
    place = Place(session.directory.of_ref(ref), ref.uid)
    found = (await download(session, {place: ref.small})).get(place)
    if not found or not is_named_by(ref, found.hit):
        raise StaleRef
    if found.hit.envelope.identity in await hidden_mail(session):
        raise StaleRef
    return found


async def download_section(session: Session, hit: Hit, section: str, limit: str = "") -> bytes:
    """One section of a message that this session has already identified."""
    fetched = await fetch(session, {f"UID BODY.PEEK[{section}]{limit}": [hit.place]})
    data = section_of(fetched.get(hit.place, {}), section)
    if data is None:
        raise StaleRef
    return data


def is_named_by(ref: Ref, hit: Hit) -> bool:
    return (
        hit.uidvalidity == ref.uidvalidity
        and stamp(hit.envelope.message_id) == ref.stamp
        and DELETED not in hit.flags
    )


def _begin(session: Session, place: Place, items: FetchItems) -> Download:
    data = section_of(items, "") or b""
    structure = items.get(b"BODYSTRUCTURE")
    header = data[: header_end(data, 0, len(data))]
    message, problem = None, ""
    try:
        if structure is None:
            message = parts.parse(data)
        else:
            message = outline.fill_from_prefix(outline.outline(header, structure), data)
    except LimitExceeded as error:
        problem = str(error)
    headers = message.headers if message else Headers.parse(header)
    hit = hit_of(session, place, items, headers, count_files(message.root) if message else 0)
    return Download(hit, header, message, data if structure is None else None, problem)


def _missing(started: Download) -> list[str]:
    if started.raw is not None:
        return []
    sections = outline.missing_sections(started.message) if started.message else []
    return ["HEADER", *sections] if len(started.header) >= _PREFIX_BYTES else sections


def _finish(session: Session, started: Download, facts: FetchItems, rest: FetchItems) -> Download:
    sections = {name: section_of(rest, name) or b"" for name in _missing(started)}
    header = sections.pop("HEADER", started.header)
    headers = Headers.parse(header)
    hit = hit_of(session, started.hit.place, facts, headers, started.hit.envelope.attachment_count)
    message = started.message and replace(outline.fill(started.message, sections), headers=headers)
    problem = started.problem
    if any(len(data) >= MAX_TEXT_PART_BYTES for data in sections.values()):
        problem = f"Only the first {MAX_TEXT_PART_BYTES >> 20} MB of the text were read."
    return Download(hit, header, message, None, problem)
