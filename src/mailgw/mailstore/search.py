"""Answers a search on the server: SEARCH narrows, and what IMAP cannot express is decided here."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mailgw.imap.commands import Command, Syntax
from mailgw.imap.replies import refusal
from mailgw.mailstore import envelopes
from mailgw.mailstore.catalog import Stamp
from mailgw.mailstore.criteria import Compiler, search_command, sort_command
from mailgw.mailstore.download import NOT_GIVEN, download
from mailgw.mailstore.exclusion import without_hidden
from mailgw.mailstore.session import MailboxesChanged, Opened, Session
from mailgw.model import query as q
from mailgw.model.mail import Content, Hit, Match
from mailgw.model.mailbox import Kind, Mailbox, Place, Semantics
from mailgw.model.matching import holds, needs_content
from mailgw.model.ref import SMALL_MESSAGE_BYTES
from mailgw.model.search import Search

# How many candidates, newest first, are fetched to decide what the server could not.
MAX_ENVELOPES_CHECKED = 5000
MAX_BODIES_CHECKED = 500


@dataclass
class _Candidate:
    stamp: Stamp
    places: list[Place] = field(default_factory=list)
    # The named and vetoing mailboxes that hold it.
    witnesses: set[Mailbox] = field(default_factory=set)


class ServerSearch:
    """One search. `incomplete` collects whatever it could not cover."""

    def __init__(self, session: Session, search: Search) -> None:
        self.incomplete: list[str] = []
        self._session = session
        self._search = search
        semantics = session.directory.semantics
        utf8 = semantics is not Semantics.PROTON and not session.memory.refuses_utf8
        self._compiler = Compiler(semantics, utf8, "GreenMail" in session.connection.greeting)
        self._undecided = self._compiler.undecided(search.query)

    async def sorted_uids(self) -> list[int] | None:
        """Newest first, if the server can do it all: then no fact about any match is fetched."""
        session, scope = self._session, self._search.scope
        if self._undecided != q.EVERYTHING or len(scope) != 1 or session.directory.excluded:
            return None
        if not session.offers("SORT"):
            return None
        command = sort_command(session, self._compiler.superset(self._search.query))
        (opened,) = await session.visit([(scope[0], [command])])
        self.incomplete += hidden_by_provider(session, scope)
        return None if opened.replies.failure else opened.replies.found()[::-1]

    async def matches(self) -> list[Match]:
        """Every matching message once, in no order."""
        found, witnessed, by_leaf = await self._ask_server()
        candidates = await self._merge(await without_hidden(self._session, found), witnessed)
        if vetoes := set(self._search.vetoes):
            candidates = [
                one
                for one in candidates
                if one.places[0].mailbox.kind is Kind.FOLDER or not one.witnesses & vetoes
            ]
        if self._undecided != q.EVERYTHING:
            candidates = await self._decide(candidates, by_leaf)
        return [Match(one.stamp.arrival, tuple(one.places)) for one in candidates]

    async def _ask_server(
        self,
    ) -> tuple[dict[Mailbox, list[int]], dict[Mailbox, list[int]], dict[q.Leaf, set[Place]]]:
        session, search = self._session, self._search
        side_leaves = {
            leaf for leaf, _ in q.leaves(self._undecided) if self._compiler.says_exactly(leaf)
        }
        # Copies in folders have flags of their own, so flags cannot help to find a copy.
        any_flags = q.rewrite(search.query, _ignoring_flags)
        witnesses = dict.fromkeys((*search.named, *search.vetoes))
        asks: list[tuple[Mailbox, q.Query]] = [
            *((mailbox, search.query) for mailbox in search.scope),
            *((mailbox, any_flags) for mailbox in witnesses),
            *((mailbox, leaf) for leaf in side_leaves for mailbox in search.scope),
        ]
        opened, _ = await session.fly([(box, self._commands(box, query)) for box, query in asks])
        answers = iter(opened)
        found = {}
        for one in (next(answers) for _ in search.scope):
            if (uids := await self._uids(one, tolerant=len(search.scope) > 1)) is not None:
                found[one.mailbox] = uids
        witnessed = {mailbox: await self._uids(next(answers)) or [] for mailbox in witnesses}
        by_leaf: dict[q.Leaf, set[Place]] = {leaf: set() for leaf in side_leaves}
        for leaf in side_leaves:
            for one in (next(answers) for _ in search.scope):
                uids = await self._uids(one) if one.mailbox in found else None
                by_leaf[leaf].update(Place(one.mailbox, uid) for uid in uids or ())
        return found, witnessed, by_leaf

    def _commands(self, mailbox: Mailbox, query: q.Query) -> list[Command]:
        session = self._session
        commands = [search_command(session, self._compiler.superset(query))]
        if query == q.EVERYTHING and not session.account.profile.quirks.max_messages_per_command:
            # Every arrival time will be needed, so asking now saves a flight.
            newer = Syntax(f"{session.memory.catalog.highest_stamped(mailbox) + 1}:*")
            commands.append(Command("UID FETCH", newer, [Syntax(f"UID {envelopes.STAMP_ITEMS}")]))
        return commands

    async def _uids(self, opened: Opened, tolerant: bool = False) -> list[int] | None:
        session, name = self._session, opened.mailbox.name
        outcome = opened.refusal or opened.replies.outcomes[1]
        if outcome.ok:
            envelopes.note_stamps(session, opened)
            self.incomplete += hidden_by_provider(session, [opened.mailbox])
            return opened.replies.found()
        if outcome.code[0] == "BADCHARSET" and not session.memory.refuses_utf8:
            session.memory.refuses_utf8 = True
            raise MailboxesChanged
        await session.confirm_directory()
        error = refusal(f"search {name}", outcome)
        if not tolerant:
            raise error
        self.incomplete.append(str(error))
        return None

    async def _merge(
        self, found: Mapping[Mailbox, list[int]], witnessed: Mapping[Mailbox, list[int]]
    ) -> list[_Candidate]:
        """Joins the places of each message. Identities are fetched only where stamps collide."""
        session = self._session
        everywhere = {
            box: {*found.get(box, ()), *witnessed.get(box, ())} for box in (*found, *witnessed)
        }
        await envelopes.learn_stamps(session, everywhere)
        by_stamp: dict[Stamp, list[Place]] = defaultdict(list)
        for mailbox in sorted(everywhere, key=lambda one: one.rank):
            stamps = session.known(mailbox).stamps
            for uid in sorted(everywhere[mailbox] & stamps.keys()):
                by_stamp[stamps[uid]].append(Place(mailbox, uid))
        colliding = [place for places in by_stamp.values() if len(places) > 1 for place in places]
        keys = await envelopes.tell_apart(session, colliding)

        in_scope = {mailbox: set(uids) for mailbox, uids in found.items()}
        candidates: list[_Candidate] = []
        for stamp, places in by_stamp.items():
            by_identity: dict[object, _Candidate] = {}
            for place in places:
                mailbox, uid = place
                key = keys.get(place)
                candidate = by_identity.get(key) or by_identity.setdefault(key, _Candidate(stamp))
                if uid in in_scope.get(mailbox, ()):
                    candidate.places.append(place)
                if mailbox in witnessed:
                    candidate.witnesses.add(mailbox)
            candidates += (one for one in by_identity.values() if one.places)
        return candidates

    async def _decide(
        self, candidates: list[_Candidate], by_leaf: Mapping[q.Leaf, set[Place]]
    ) -> list[_Candidate]:
        """Keeps those that match, fetching more about a candidate only while it is in doubt."""

        def verdict(candidate: _Candidate, place: Place, hit: Hit | None) -> bool | None:
            def leaf_verdict(leaf: q.Leaf) -> bool | None:
                if isinstance(leaf, q.Since):
                    return candidate.stamp.arrival >= leaf.time
                if isinstance(leaf, q.In):
                    return any(one.name == leaf.mailbox for one in candidate.witnesses)
                if leaf in by_leaf:
                    return place in by_leaf[leaf]
                return holds(leaf, hit) if hit else None

            return q.evaluate(self._undecided, leaf_verdict)

        kept: list[_Candidate] = []

        def sift(candidates: Iterable[_Candidate], hits: Mapping[Place, Hit]) -> list[_Candidate]:
            """Copy by copy, since each has flags of its own. Returns those still in doubt."""
            doubtful = []
            for one in candidates:
                verdicts = [verdict(one, place, hits.get(one.places[0])) for place in one.places]
                if None in verdicts:
                    doubtful.append(one)
                elif any(verdicts):
                    one.places = list(itertools.compress(one.places, verdicts))
                    kept.append(one)
            return doubtful

        doubtful = sorted(sift(candidates, {}), key=lambda one: one.stamp, reverse=True)
        doubtful = self._newest(doubtful, MAX_ENVELOPES_CHECKED)
        hits = await envelopes.fetch_hits(self._session, (one.places[0] for one in doubtful))
        doubtful = sift(doubtful, hits)
        if any(needs_content(leaf) for leaf, _ in q.leaves(self._undecided)):
            doubtful = self._newest(doubtful, MAX_BODIES_CHECKED)
            wanted = [hits[one.places[0]] for one in doubtful if one.places[0] in hits]
            read = await with_content(self._session, wanted)
            sift(doubtful, {hit.place: hit for hit in read})
            if partial := sum(bool(hit.content and hit.content.problem) for hit in read):
                self.incomplete.append(partly_searched(partial))
        return kept

    def _newest(self, doubtful: list[_Candidate], limit: int) -> list[_Candidate]:
        if len(doubtful) > limit:
            self.incomplete.append(
                f"The server cannot check all of this query, and of {len(doubtful):,} candidates "
                f"only the newest {limit:,} were checked here. Narrow it by mailbox, sender or "
                "date, or let the index finish (`mailgw sync`)."
            )
        return doubtful[:limit]


def hidden_by_provider(session: Session, mailboxes: Iterable[Mailbox]) -> list[str]:
    most = session.account.profile.quirks.visible_messages
    return [
        f"The provider shows only the newest {most:,} messages of {mailbox.name}."
        for mailbox in mailboxes
        if most and session.versions[mailbox].messages >= most
    ]


async def with_content(session: Session, hits: Sequence[Hit]) -> list[Hit]:
    lacking = {
        hit.place: hit.envelope.size <= SMALL_MESSAGE_BYTES
        for hit in hits
        if not hit.content or hit.content.is_abridged
    }
    contents = dict.fromkeys(lacking, Content("", problem=NOT_GIVEN))
    contents |= {place: one.content() for place, one in (await download(session, lacking)).items()}
    return [replace(hit, content=contents.get(hit.place, hit.content)) for hit in hits]


def partly_searched(count: int) -> str:
    return (
        f"Only a part of the text could be searched in {count:,} of the messages, so the answer "
        "may be wrong about those."
    )


def _ignoring_flags(leaf: q.Leaf, positive: bool) -> q.Query:
    if isinstance(leaf, q.HasFlag):
        return q.EVERYTHING if positive else q.NOTHING
    return leaf
