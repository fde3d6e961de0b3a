"""Finds where messages are now, before a step and after it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from mailgw.imap.commands import Syntax
from mailgw.imap.replies import flags_of
from mailgw.imap.responses import as_bytes
from mailgw.mailstore import envelopes
from mailgw.mailstore.criteria import Criteria, arrived_between, either, search_command
from mailgw.mailstore.directory import decoded_name
from mailgw.mailstore.download import is_named_by
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.session import Session
from mailgw.model.changes import Subject
from mailgw.model.mail import Identity
from mailgw.model.mailbox import Mailbox, Place, Semantics
from mailgw.model.query import DELETED
from mailgw.model.ref import Ref, StaleRef

_GMAIL_IDS_PER_SEARCH = 150
_STRANGERS_WORTH_A_FLIGHT = 20


@dataclass(frozen=True, slots=True)
class Copy:
    """A message as one mailbox shows it."""

    mailbox: Mailbox
    uidvalidity: int
    uid: int
    flags: frozenset[str]
    gmail_labels: tuple[str, ...] = ()

    @property
    def place(self) -> Place:
        return Place(self.mailbox, self.uid)

    @property
    def is_live(self) -> bool:
        return DELETED not in self.flags


@dataclass(frozen=True, slots=True)
class Whereabouts:
    subject: Subject
    # The copy that the subject names, if it is still there.
    here: Copy | None
    # In the mailboxes that were surveyed, best first. Some may be flagged \Deleted.
    copies: tuple[Copy, ...] = ()
    # Taken from an earlier listing, without asking the server.
    presumed: bool = False

    def live_in(self, mailbox_name: str) -> list[Copy]:
        return [one for one in self.copies if one.mailbox.name == mailbox_name and one.is_live]

    def at(self, copy: Copy) -> "Whereabouts":
        if copy is self.here:
            return self
        return replace(self, subject=subject_at(self.subject, copy), here=copy)


def subject_at(subject: Subject, copy: Copy) -> Subject:
    facts = subject.identity, subject.arrival, subject.size, subject.stamp
    return Subject(*facts, copy.mailbox.name, copy.uidvalidity, copy.uid, subject.digest)


def presume(session: Session, ref: Ref) -> Whereabouts | None:
    """The message as this process last listed it."""
    try:
        mailbox = session.directory.of_ref(ref)
    except StaleRef:
        return None
    listed = session.memory.recent.get(mailbox.name, ref.uidvalidity, ref.uid)
    if not listed or listed[0].stamp != ref.stamp:
        return None
    here = Copy(mailbox, ref.uidvalidity, ref.uid, listed[1])
    return Whereabouts(listed[0], here, (here,), presumed=True)


async def identify(session: Session, refs: Iterable[Ref]) -> dict[Ref, Whereabouts]:
    """Leaves out the refs that are stale or name excluded mail."""
    places = {}
    for ref in refs:
        try:
            places[ref] = Place(session.directory.of_ref(ref), ref.uid)
        except StaleRef:
            await session.confirm_directory()
    fetched = await envelopes.fetch(session, {envelopes.identity_items(session): places.values()})
    hidden = await hidden_mail(session)
    found = {}
    for ref, place in places.items():
        if items := fetched.get(place):
            hit = envelopes.listed_hit(session, place, items)
            if is_named_by(ref, hit) and hit.envelope.identity not in hidden:
                here = Copy(place.mailbox, ref.uidvalidity, ref.uid, hit.flags)
                found[ref] = Whereabouts(Subject.of(hit), here, (here,))
    return found


async def survey(
    session: Session, subjects: Sequence[Subject], mailboxes: Collection[Mailbox]
) -> list[Whereabouts]:
    """Looks at each subject's last known place, and for its other copies in `mailboxes`."""
    origins = [
        Place(mailbox, one.uid) if (mailbox := session.directory.named(one.mailbox)) else None
        for one in subjects
    ]
    candidates = await _candidates(session, subjects, mailboxes)
    seen = await _sight(session, {*candidates, *filter(None, origins)})
    by_identity: dict[Identity, list[Copy]] = defaultdict(list)
    for identity, copy in sorted(seen.values(), key=lambda one: (one[1].mailbox.rank, one[1].uid)):
        by_identity[identity].append(copy)
    found = []
    for subject, origin in zip(subjects, origins, strict=True):
        here, copies = None, by_identity.get(subject.identity, [])
        if origin and origin in seen:
            identity, copy = seen[origin]
            # By content, because a few servers give a moved message a new arrival time.
            if (identity.content, copy.uidvalidity) == (
                subject.identity.content,
                subject.uidvalidity,
            ):
                here, copies = copy, copies if copy in copies else [*copies, copy]
        found.append(Whereabouts(subject, here, tuple(copies)))
    return found


async def same_bytes(session: Session, pairs: Sequence[tuple[Copy, Copy]]) -> list[bool]:
    """A sender can forge all of an identity, so only the bytes prove that one copy is spare."""
    digests = await envelopes.fetch_digests(session, {one.place for pair in pairs for one in pair})
    return [
        first.place in digests and digests[first.place] == digests.get(second.place)
        for first, second in pairs
    ]


async def drop_twins(
    session: Session, doubted: Sequence[tuple[Whereabouts, Collection[Copy]]]
) -> list[Whereabouts]:
    """Each message without those of the doubted copies that hold other bytes than it does."""
    places = {one.place for _, copies in doubted for one in copies}
    places |= {where.here.place for where, copies in doubted if copies and where.here}
    digests = {
        place: digest.hex()
        for place, digest in (await envelopes.fetch_digests(session, places)).items()
    }
    sifted = []
    for where, copies in doubted:
        own = where.subject.digest or (digests.get(where.here.place, "") if where.here else "")
        kept = (one for one in where.copies if one not in copies or digests.get(one.place) == own)
        sifted.append(
            replace(where, subject=replace(where.subject, digest=own), copies=tuple(kept))
        )
    return sifted


async def _candidates(
    session: Session, subjects: Sequence[Subject], mailboxes: Collection[Mailbox]
) -> list[Place]:
    if not (subjects and mailboxes):
        return []
    gmail = session.directory.semantics is Semantics.GMAIL
    searches: list[Criteria]
    if gmail:
        keys: list[Criteria] = [[Syntax("X-GM-MSGID"), one.identity.message] for one in subjects]
        step = _GMAIL_IDS_PER_SEARCH
        searches = [either(keys[start : start + step]) for start in range(0, len(keys), step)]
    elif session.directory.semantics is Semantics.PROTON:
        searches = [[Syntax("ALL")]]  # Bridge looks up each message's date, in every search anew.
    else:
        arrivals = [one.arrival for one in subjects]
        searches = [arrived_between(min(arrivals), max(arrivals))]
    visits = [(box, [search_command(session, one)]) for box in mailboxes for one in searches]
    uids: dict[Mailbox, list[int]] = defaultdict(list)
    for opened in await session.visit(visits):
        uids[opened.mailbox] += opened.replies.check(f"search {opened.mailbox.name}").found()
    if gmail:
        return [Place(mailbox, uid) for mailbox, found in uids.items() for uid in found]
    known = {mailbox: session.known(mailbox).stamps for mailbox in uids}
    # Stamps cost a flight of their own, which pays only if they rule out many messages.
    unstamped = sum(uid not in known[mailbox] for mailbox, found in uids.items() for uid in found)
    sifting = unstamped > len(subjects) + _STRANGERS_WORTH_A_FLIGHT
    if sifting:
        await envelopes.learn_stamps(session, uids)
    wanted = {(one.arrival, one.size) for one in subjects}
    return [
        Place(mailbox, uid)
        for mailbox, found in uids.items()
        for uid in found
        if known[mailbox].get(uid) in wanted or not (sifting or uid in known[mailbox])
    ]


async def _sight(
    session: Session, places: Iterable[Place]
) -> Mapping[Place, tuple[Identity, Copy]]:
    semantics = session.directory.semantics
    labels = " X-GM-LABELS" if semantics is Semantics.GMAIL else ""
    fetched = await envelopes.fetch(session, {envelopes.identity_items(session) + labels: places})
    for place, items in fetched.items():
        session.known(place.mailbox).stamps[place.uid] = envelopes.stamp_of(items)
    return {
        place: (
            envelopes.identity_of(semantics, items, envelopes.headers_of(items)),
            Copy(
                place.mailbox,
                session.versions[place.mailbox].uidvalidity,
                place.uid,
                flags_of(items),
                tuple(decoded_name(as_bytes(one)) for one in items.get(b"X-GM-LABELS") or ()),
            ),
        )
        for place, items in fetched.items()
    }
