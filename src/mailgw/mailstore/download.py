"""Downloads what is needed to read messages: small ones whole, and of large ones only the text."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mailgw.imap.replies import FetchItems, section_of
from mailgw.mailstore.envelopes import envelope_of, fact_items, fetch, hit_of
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.session import Session
from mailgw.message import outline, parts
from mailgw.message.attachments import count_files
from mailgw.message.content import content_of
from mailgw.message.headers import Headers, header_end
from mailgw.model.errors import LimitExceeded
from mailgw.model.mail import Content, Envelope, Hit
from mailgw.model.mailbox import Place, Semantics
from mailgw.model.query import DELETED
from mailgw.model.ref import Ref, StaleRef, stamp

# Usually holds the headers and the text, which then need no second flight.
_PREFIX_BYTES = 12 * 1024
MAX_TEXT_PART_BYTES = 8 * 2**20
NOT_GIVEN = "The server could not give all of this message's text. Try again later."


@dataclass(frozen=True)
class Assembled:
    envelope: Envelope
    header: bytes
    # None where the mail is past a limit; `problem` then says which.
    message: parts.Message | None
    # All of the message, if it was small.
    raw: bytes | None
    problem: str

    def content(self) -> Content:
        content = content_of(self.message) if self.message else Content("")
        return (
            replace(content, problem=content.problem or self.problem) if self.problem else content
        )


@dataclass(frozen=True)
class Download(Assembled):
    hit: Hit


async def fetch_for_reading(
    session: Session,
    is_small: Mapping[Place, bool],
    *,
    prefix_bytes: int = _PREFIX_BYTES,
    part_bytes: int = MAX_TEXT_PART_BYTES + 1,  # The extra byte shows that there is more.
) -> dict[Place, FetchItems]:
    facts = fact_items(session)
    whole = f"{facts} BODY.PEEK[]"
    start = f"BODY.PEEK[]<0.{prefix_bytes}>" if prefix_bytes else "BODY.PEEK[HEADER]"
    fetched = await fetch(
        session,
        {
            whole: [place for place, small in is_small.items() if small],
            f"{facts} BODYSTRUCTURE {start}": [
                place for place, small in is_small.items() if not small
            ],
        },
        fallback=whole,
        in_place=True,
    )
    wanted: dict[str, list[Place]] = {}
    for place, items in fetched.items():
        sections = _missing(items, prefix_bytes)
        names = " ".join(f"BODY.PEEK[{one}]<0.{part_bytes}>" for one in sections or ())
        if sections != []:
            wanted.setdefault(f"UID {names}" if sections else whole, []).append(place)
    # A server whose BODYSTRUCTURE names a part that it then cannot find still has the whole.
    for place, rest in (await fetch(session, wanted, fallback=whole, in_place=True)).items():
        fetched[place] = rest if section_of(rest, "") is not None else fetched[place] | rest
    return fetched


def assemble(semantics: Semantics, items: FetchItems) -> Assembled:
    header, structure = header_in(items), items.get(b"BODYSTRUCTURE")
    raw = section_of(items, "") if structure is None else None
    message, problem = None, ""
    try:
        if raw is not None:
            message = parts.parse(raw)
        elif structure is not None:
            message, problem = _from_parts(items, header)
        else:
            problem = NOT_GIVEN
    except LimitExceeded as error:
        problem = str(error)
    headers = message.headers if message else Headers.parse(header)
    envelope = envelope_of(semantics, items, headers, count_files(message.root) if message else 0)
    return Assembled(envelope, header, message, raw, problem)


async def download(session: Session, is_small: Mapping[Place, bool]) -> dict[Place, Download]:
    downloads = {}
    for place, items in (await fetch_for_reading(session, is_small)).items():
        mail = assemble(session.directory.semantics, items)
        downloads[place] = Download(**vars(mail), hit=hit_of(session, place, items, mail.envelope))
    return downloads


async def download_ref(session: Session, ref: Ref) -> Download:
    place = Place(session.directory.of_ref(ref), ref.uid)
    if (selected := session.worth_staying_in) and selected.uidvalidity != ref.uidvalidity:
        session.connection.selected = None  # Another mailbox may have taken its name.
    found = (await download(session, {place: ref.small})).get(place)
    if not found or not is_named_by(ref, found.hit):
        raise StaleRef
    if found.hit.envelope.identity in await hidden_mail(session):
        raise StaleRef
    return found


async def download_section(session: Session, hit: Hit, section: str, limit: str = "") -> bytes:
    """One section of a message that this session has already identified."""
    fetched = await fetch(session, {f"UID BODY.PEEK[{section}]{limit}": [hit.place]}, in_place=True)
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


def header_in(items: FetchItems) -> bytes:
    data = (
        section_of(items, "HEADER")
        or section_of(items, "")
        or section_of(items, "HEADER.FIELDS")
        or b""
    )
    return data[: header_end(data, 0, len(data))]


def _outline(items: FetchItems, header: bytes) -> parts.Message:
    message = outline.outline(header, items[b"BODYSTRUCTURE"])
    prefix = section_of(items, "")
    return outline.fill_from_prefix(message, prefix) if prefix else message


def _missing(items: FetchItems, prefix_bytes: int) -> list[str] | None:
    """The sections still to fetch, or None if only the whole message will do."""
    if items.get(b"BODYSTRUCTURE") is None:
        return []
    header = header_in(items)
    cut = ["HEADER"] if 0 < prefix_bytes <= len(header) else []
    try:
        message = _outline(items, header)
    except LimitExceeded:
        return cut
    # Bridge describes enclosed mail as a multipart, and leaves out its headers.
    if any(part.content_type == "multipart/rfc822" for part in message.root.walk()):
        return None
    return cut + outline.missing_sections(message)


def _from_parts(items: FetchItems, header: bytes) -> tuple[parts.Message, str]:
    message = _outline(items, header)
    missing = outline.missing_sections(message)
    sections = {name: data for name in missing if (data := section_of(items, name)) is not None}
    problem = ""
    if not sections.keys() >= set(missing):
        problem = NOT_GIVEN
    elif any(len(data) > MAX_TEXT_PART_BYTES for data in sections.values()):
        problem = f"Only the first {MAX_TEXT_PART_BYTES >> 20} MB of the text were read."
    return outline.fill(message, sections), problem
