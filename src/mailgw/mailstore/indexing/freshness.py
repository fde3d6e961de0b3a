"""Compares the index with the server in one flight, and takes in whatever has changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from mailgw.imap.commands import Command, Syntax
from mailgw.imap.replies import FetchItems, flags_of, refusal
from mailgw.imap.responses import Response
from mailgw.index import mailboxes as stored
from mailgw.index.database import Index
from mailgw.index.mailboxes import Listing, NewPlace, Update
from mailgw.mailstore import envelopes
from mailgw.mailstore.counts import status_commands
from mailgw.mailstore.criteria import FLAG_KEYS, Criteria, search_command
from mailgw.mailstore.exclusion import hidden_mail
from mailgw.mailstore.session import Opened, Session, Version, Visit
from mailgw.model.mailbox import Mailbox, Place, Semantics
from mailgw.model.query import DELETED, SEEN
from mailgw.model.roles import Role

_NEW_PLACE = f"UID FLAGS {envelopes.STAMP_ITEMS}"
_UIDS_PER_STEP = 5000
_ANY_CHANGE = 2**63
_NOTHING = Listing(0, 0, 0, 0)


class Freshness:
    """One session's knowledge of how current the index is."""

    def __init__(self, session: Session, index: Index, known: Mapping[bytes, Listing]) -> None:
        self._session = session
        self._index = index
        self._known = dict(known)
        # The mailboxes for which the index now equals the server.
        self.current: dict[Mailbox, Listing] = {}
        # Without CONDSTORE: the places whose flags have been fetched.
        self.confirmed: set[Place] = set()
        self.tracks_flags = session.offers("CONDSTORE")
        # Whether messages may have gone, which the sync then erases.
        self.lost_places = False
        self.hidden: Collection[int] = frozenset()
        self.refused: dict[Mailbox, str] = {}

    async def check(
        self,
        mailboxes: Sequence[Mailbox],
        *,
        most_new: int | None,
        flags: Collection[str] = (),
        places: Iterable[Place] = (),
    ) -> bool:
        """False if there are more than `most_new` unknown messages.

        Where the server cannot tell which flags changed, it is asked which mail has `flags` or
        \\Deleted, and for all flags of `places`.
        """
        if self.tracks_flags:
            seen = await self._statuses(mailboxes)
        else:
            seen = await self._examine(mailboxes, {DELETED, *flags}, places)
        changed = {
            box: now
            for box, now in seen.items()
            if now != self._before(box, now) or not now.uidnext
        }
        self.current |= {box: now for box, now in seen.items() if box not in changed}
        growth = sum(
            max(now.messages - self._before(box, now).messages, 0) for box, now in changed.items()
        )
        if most_new is not None and growth > most_new:
            return False
        for asks_all in (False, True):
            if changed:
                changed = await self._catch_up(changed, asks_all)
        self.hidden = (await hidden_mail(self._session)).contents
        self._index.hide(self.hidden)
        return True

    async def confirm_flags(self, places: Iterable[Place]) -> None:
        if doubtful := [one for one in places if one not in self.confirmed]:
            await self._examine(list(envelopes.by_mailbox(doubtful)), (), doubtful)

    def _openable(self, opened: Sequence[Opened]) -> list[Opened]:
        for one in opened:
            if failure := one.refusal or one.replies.failure:
                self.refused[one.mailbox] = str(refusal(f"search {one.mailbox.name}", failure))
        return [one for one in opened if one.mailbox not in self.refused]

    def _before(self, mailbox: Mailbox, now: Listing) -> Listing:
        known = self._known.get(mailbox.wire_name, _NOTHING)
        return known if known.uidvalidity == now.uidvalidity else _NOTHING

    async def _statuses(self, mailboxes: Sequence[Mailbox]) -> dict[Mailbox, Listing]:
        session = self._session
        asked = [*mailboxes, *session.directory.excluded]
        items = "UIDVALIDITY UIDNEXT MESSAGES HIGHESTMODSEQ"
        stays_in, inbox = session.worth_staying_in, session.directory.with_role(Role.INBOX)
        # Dovecot opens INBOX for every STATUS, unless it is open.
        plain = session.directory.semantics is Semantics.FOLDERS
        visits = [(inbox, ())] if plain and inbox and inbox in asked and not stays_in else []
        commands = status_commands(session, asked, items)
        _, replies = await session.fly(visits, status=commands, stay=bool(stays_in))
        statuses, seen = replies.statuses(), {}
        for mailbox in asked:
            if status := statuses.get(mailbox.wire_name):
                now = Listing(*(status.get(item.encode()) or 0 for item in items.split()))
                seen[mailbox] = now = now._replace(uidvalidity=now.uidvalidity % 2**32)
                is_open = stays_in and stays_in.wire_name == mailbox.wire_name
                if is_open and (replies.of("NO") or replies.failure):
                    del seen[mailbox]
                elif is_open and (news := replies.of("EXISTS", "EXPUNGE", "FETCH")):
                    seen[mailbox] = _after(now, news)
                else:
                    session.note_version(mailbox, Version(*now[:3]))
        # Dovecot has no status for a mailbox that was rebuilt, until someone opens it.
        if missing := [(mailbox, ()) for mailbox in mailboxes if mailbox not in seen]:
            for one in self._openable((await session.fly(missing))[0]):
                seen[one.mailbox] = Listing(*one.version, one.replies.number("HIGHESTMODSEQ"))
        # RFC 7162 section 3.1.2.2: a mailbox may keep no mod-sequences after all.
        self.tracks_flags = all(now.modseq for now in seen.values())
        if not self.tracks_flags:
            return await self._examine(mailboxes, FLAG_KEYS, ())
        return {mailbox: seen[mailbox] for mailbox in mailboxes if mailbox in seen}

    async def _examine(
        self, mailboxes: Sequence[Mailbox], flags: Collection[str], places: Iterable[Place]
    ) -> dict[Mailbox, Listing]:
        session, uids = self._session, envelopes.by_mailbox(places)
        asks = [(mailbox, flag) for mailbox in mailboxes for flag in (flags or [""])]
        visits: list[Visit] = []
        for mailbox, flag in asks:
            commands = [search_command(session, [Syntax(_marked_key(flag))])] if flag else []
            wanted = uids.pop(mailbox, [])
            self.confirmed.update(Place(mailbox, uid) for uid in wanted)
            visits.append(
                (mailbox, commands + session.per_uid_set("UID FETCH", wanted, [Syntax("FLAGS")]))
            )
        opened, _ = await session.fly(visits)
        seen = {}
        marked: dict[Mailbox, dict[str, list[int]]] = defaultdict(dict)
        fetched: dict[Mailbox, dict[int, frozenset[str]]] = defaultdict(dict)
        self._openable(opened)
        for (mailbox, flag), one in zip(asks, opened, strict=True):
            if mailbox not in self.refused:
                seen[mailbox] = Listing(*one.version, 0)
                marked[mailbox] |= {flag: one.replies.found()} if flag else {}
                fetched[mailbox] |= _flags(one.replies.fetched())
        updates = [
            Update(mailbox, before, flags=fetched[mailbox], marked=marked[mailbox])
            for mailbox, now in seen.items()
            if (before := self._before(mailbox, now)) is not _NOTHING
        ]
        await self._index.write(lambda db: [stored.apply(db, update) for update in updates])
        return seen

    async def _catch_up(
        self, changed: Mapping[Mailbox, Listing], asks_all: bool
    ) -> dict[Mailbox, Listing]:
        """Returns the mailboxes whose count still disagrees with the server's."""
        session = self._session
        session.recheck_excluded()
        plans = {
            box: self._commands(self._before(box, now), now, asks_all)
            for box, now in changed.items()
        }
        opened, _ = await session.fly([(box, commands) for box, (commands, _) in plans.items()])
        unsettled = {}
        for one in self._openable(opened):
            listed = plans[one.mailbox][1]
            self.lost_places |= listed
            now = await self._take_in(one, changed[one.mailbox], listed)
            if listed or now.messages == one.version.messages:
                self.current[one.mailbox] = now
            else:
                unsettled[one.mailbox] = changed[one.mailbox]
        return unsettled

    def _commands(
        self, before: Listing, now: Listing, asks_all: bool
    ) -> tuple[list[Command], bool]:
        """What to ask, and whether that includes every UID."""
        session, arrived = self._session, now.uidnext - before.uidnext
        most = min(session.account.profile.quirks.max_messages_per_command or 1000, 1000)
        few = bool(now.uidnext) and 0 <= arrived <= most and (before.uidnext or not before.messages)
        # Each new message takes a UID, so if the count has grown by as many, none has gone.
        listed = asks_all or not few or now.messages != before.messages + arrived
        commands = [search_command(session, [Syntax("ALL")])] if listed else []
        if few and now.messages:
            commands.append(
                Command("UID FETCH", Syntax(f"{before.uidnext or 1}:*"), [Syntax(_NEW_PLACE)])
            )
        if before.messages and now.messages and now.modseq != before.modseq and self.tracks_flags:
            # A modseq that went back, as after a restore from backup, tells nothing.
            since = before.modseq if before.modseq < now.modseq else 0
            modifier: Criteria = [[Syntax("CHANGEDSINCE"), since]] if since else []
            commands.append(Command("UID FETCH", Syntax("1:*"), [Syntax("FLAGS")], *modifier))
        return commands, listed

    async def _take_in(self, opened: Opened, status: Listing, listed: bool) -> Listing:
        mailbox, fetched = opened.mailbox, opened.replies.fetched()
        modseq = opened.replies.number("HIGHESTMODSEQ") if status.modseq else 0
        update = Update(
            mailbox,
            Listing(*opened.version, modseq),
            since=self._before(mailbox, status).modseq,
            new=_new_places(fetched.items()),
            flags=_flags(fetched),
            present=opened.replies.found() if listed else None,
        )
        now, unknown = await self._index.write(stored.apply, update)
        for start in range(0, len(unknown), _UIDS_PER_STEP):
            places = [Place(mailbox, uid) for uid in unknown[start : start + _UIDS_PER_STEP]]
            more = await envelopes.fetch(self._session, {_NEW_PLACE: places}, in_place=True)
            listing = update.listing
            if start + _UIDS_PER_STEP < len(unknown):
                listing = listing._replace(uidnext=0)
            step = Update(
                mailbox, listing, new=_new_places((one.uid, items) for one, items in more.items())
            )
            now, _ = await self._index.write(stored.apply, replace(step, since=modseq))
        self._known[mailbox.wire_name] = now
        self.confirmed.update(Place(mailbox, one.uid) for one in update.new)
        return now


def _after(status: Listing, news: Sequence[Response]) -> Listing:
    """A guess that differs from any stored listing. Opening the mailbox then gives the truth."""
    count = status.messages
    for one in news:
        count = one.number if one.kind == "EXISTS" else count - (one.kind == "EXPUNGE")
    arrived = max(count - status.messages, 0)
    return Listing(
        status.uidvalidity, status.uidnext + arrived, max(count, 1), status.modseq and _ANY_CHANGE
    )


def _marked_key(flag: str) -> str:
    """Unread mail is the shorter list."""
    return "UNSEEN" if flag == SEEN else FLAG_KEYS[flag]


def _flags(fetched: Mapping[int, FetchItems]) -> dict[int, frozenset[str]]:
    return {uid: flags_of(items) for uid, items in fetched.items() if b"FLAGS" in items}


def _new_places(fetched: Iterable[tuple[int, FetchItems]]) -> list[NewPlace]:
    return [
        NewPlace(uid, *envelopes.stamp_of(items), flags_of(items))
        for uid, items in fetched
        if b"INTERNALDATE" in items
    ]
