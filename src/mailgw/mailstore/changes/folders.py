"""Plain folders. Every copy is a message of its own, and a label is a copy in a folder."""

import functools
from collections.abc import Collection, Sequence

from mailgw.mailstore.changes import writing
from mailgw.mailstore.changes.organizer import (
    CannotDo,
    Organizer,
    Report,
    Task,
    changed_since,
    per_mailbox,
)
from mailgw.mailstore.changes.survey import (
    Copy,
    Whereabouts,
    drop_twins,
    same_bytes,
    subject_at,
    survey,
)
from mailgw.model.changes import Entry, Step, Subject, Verb
from mailgw.model.mailbox import Kind, Mailbox
from mailgw.model.query import SEEN
from mailgw.model.ref import StaleRef


class Folders(Organizer):
    def mailboxes_to_survey(self, steps: Collection[Step]) -> Collection[Mailbox]:
        # Taking a copy away, or bringing one back, needs another copy from anywhere.
        if any(step.verb is Verb.REMOVE_LABEL or step.flags is not None for step in steps):
            return self.mailboxes_behind_views()
        return self.named_by(steps)

    def mailboxes_behind_views(self) -> Collection[Mailbox]:
        return [one for one in self.directory.mailboxes if one.kind is Kind.FOLDER]

    def key(self, where: Whereabouts) -> object:
        return where.subject

    async def without_twins(
        self, surveyed: Sequence[Whereabouts], steps: Collection[Step]
    ) -> Sequence[Whereabouts]:
        labels = self.named_by([step for step in steps if step.verb is not Verb.MOVE])

        def doubted(where: Whereabouts) -> list[Copy]:
            real = [one for one in where.copies if one.is_live and one.mailbox.kind is Kind.FOLDER]
            must_choose = where.here not in real and (len(real) > 1 or where.subject.digest)
            return [one for one in real if must_choose or one.mailbox in labels]

        return await drop_twins(self.session, [(where, doubted(where)) for where in surveyed])

    def may_presume(self, steps: Collection[Step]) -> bool:
        # UIDVALIDITY vouches for the UIDs, and the server itself spares what is flagged \Deleted.
        return (
            all(step.verb in (Verb.MOVE, Verb.FLAG) for step in steps)
            and self.session.offers("SEARCHRES", "MOVE", "UIDPLUS")
            and not self.directory.excluded
        )

    def moving(self, where: Whereabouts, target: Mailbox) -> list[Task]:
        copy = self.acting_copy(where)
        if copy.mailbox == target:
            return []
        return [(where.at(copy), _move(target.name, copy.mailbox.name))]

    def purging(self, where: Whereabouts, trash: Mailbox | None) -> list[Task]:
        copy = self.acting_copy(where)
        return [(where.at(copy), Step(Verb.PURGE, source=copy.mailbox.name))]

    def unlabelling(self, where: Whereabouts, label: Mailbox) -> list[Task]:
        return [
            (
                where.at(copy),
                Step(Verb.REMOVE_LABEL, source=label.name, flags=tuple(sorted(copy.flags))),
            )
            for copy in where.live_in(label.name)
        ]

    def copied_flags(self, where: Whereabouts, step: Step) -> tuple[str, ...] | None:
        return (
            tuple(sorted(where.here.flags)) if where.here and step.verb is Verb.ADD_LABEL else None
        )

    def acting_copy(self, where: Whereabouts) -> Copy:
        if where.here and where.here.is_live and where.here.mailbox.kind is Kind.FOLDER:
            return where.here
        real = [one for one in where.copies if one.is_live and one.mailbox.kind is Kind.FOLDER]
        if not real:
            raise CannotDo("No folder holds this message now. Search for it again.")
        return real[0]

    def found_again(self, where: Whereabouts, step: Step) -> Whereabouts:
        subject = where.subject
        held = where.live_in(subject.mailbox)
        renumbered = [one for one in held if one.uidvalidity != subject.uidvalidity]
        if step.verb is Verb.ADD_LABEL:
            if renumbered or any(one.uid >= subject.uid for one in held):
                raise changed_since("it has been given that label again")
            return where.at(self.acting_copy(where))
        # Under any other UID it is a twin, or the user has moved it.
        copy = where.here if where.here in held else None
        if len(renumbered) == 1:
            copy = renumbered[0]
        if not copy:
            raise changed_since(f"it has left {subject.mailbox}")
        if step.verb is Verb.FLAG and (step.flag in copy.flags) == step.value:
            raise changed_since("that flag has been changed")
        if step.verb is Verb.REMOVE_LABEL and step.flags is not None:
            elsewhere = (one.flags for one in _others(where, step))
            if copy.flags.difference({SEEN}, step.flags, *elsewhere):
                raise changed_since(f"its copy in {subject.mailbox} has been flagged")
        return where.at(copy)

    async def obstacles(self, tasks: Sequence[Task]) -> dict[Subject, str]:
        reasons: dict[Subject, str] = {}
        pairs: dict[Subject, list[tuple[Copy, Copy]]] = {}
        for where, step in tasks:
            if step.verb in (Verb.MOVE, Verb.FLAG, Verb.PURGE, Verb.REMOVE_LABEL):
                if not (where.here and where.here.is_live):
                    reasons[where.subject] = str(StaleRef())
                elif step.verb is Verb.REMOVE_LABEL:
                    pairs[where.subject] = [(where.here, one) for one in _others(where, step)]
        same = iter(await same_bytes(self.session, [one for own in pairs.values() for one in own]))
        for subject, own in pairs.items():
            if True not in [next(same) for _ in own]:
                reasons[subject] = (
                    f"{subject.mailbox} holds the only copy outside Trash and Spam, so taking the "
                    "label off would delete it. Use move_messages."
                )
        return reasons

    async def carry_out(self, step: Step, messages: Sequence[Whereabouts], report: Report) -> None:
        for group in per_mailbox(messages, self.acting_copy):
            subjects = {self.acting_copy(one): one.subject for one in group}
            if step.verb is Verb.FLAG:
                await self.flag(step, subjects, report)
            elif step.target:
                await self._transfer(step, subjects, report)
            else:
                await self.remove(subjects, report)

    async def conclude(
        self, surveyed: Sequence[tuple[Entry, Whereabouts]], report: Report, *, interrupted: bool
    ) -> list[Subject | None]:
        arrivals = [_new_copy(entry, where) for entry, where in surveyed]
        await self._restore_flags(
            [
                (entry.step, copy)
                for (entry, _), copy in zip(surveyed, arrivals, strict=True)
                if copy
            ],
            is_last_try=interrupted,
        )
        if spare := await self._spare_sources(surveyed, arrivals, interrupted):
            await self.remove(spare, report)
            after = await survey(self.session, [entry.subject for entry, _ in surveyed], ())
            if report.refusal:  # A source that cannot go must not leave the message doubled.
                await self.remove(_needless_copies(after, arrivals, set(spare)), Report())
        else:
            after = [where for _, where in surveyed]
        return [
            _outcome(entry, where, arrived)
            for (entry, _), where, arrived in zip(surveyed, after, arrivals, strict=True)
        ]

    async def _transfer(self, step: Step, subjects: dict[Copy, Subject], report: Report) -> None:
        session, copies, target = self.session, list(subjects), self.mailbox(step.target)
        atomic = step.verb is Verb.MOVE and session.offers("MOVE")
        name = "UID MOVE" if atomic else "UID COPY"
        commands = writing.on_live(session, copies, name, target.wire_name)
        replies = report.note(await writing.send(session, copies, commands))
        uidvalidity, new_uids = replies.copied()
        copied = [copy for copy in copies if copy.uid in new_uids]
        if session.offers("UIDPLUS") and not (replies.failure or replies.codes("COPYUID")):
            report.untouched.update(subjects.values())  # Whatever is in the target is not ours.
        if replies.failure or not copied or step.flags is not None:
            return
        if step.verb is Verb.MOVE:
            if not atomic:
                replies = report.note(await writing.remove(session, copied))
            if replies.failure or len(replies.of("EXPUNGE")) < len(copied):
                return
        for copy in copied:
            arrived = Copy(target, uidvalidity, new_uids[copy.uid], copy.flags)
            report.done[subjects[copy]] = subject_at(subjects[copy], arrived)

    async def _restore_flags(
        self, arrived: Sequence[tuple[Step, Copy]], *, is_last_try: bool
    ) -> None:
        """Raising leaves the step open, so that the next change or undo comes here again."""
        for step, copy in arrived:
            if step.flags is not None and set(step.flags) != copy.flags:
                change = writing.flag_change(step.flags, "")
                commands = writing.on(self.session, [copy], "UID STORE", *change)
                replies = await writing.send(self.session, [copy], commands)
                if not is_last_try:
                    replies.check("restore the flags")

    async def _spare_sources(
        self,
        surveyed: Sequence[tuple[Entry, Whereabouts]],
        arrivals: Sequence[Copy | None],
        interrupted: bool,
    ) -> list[Copy]:
        """Sources whose copy has arrived, and those flagged \\Deleted but not yet expunged."""
        flagged, pairs = [], []
        for (entry, where), arrived in zip(surveyed, arrivals, strict=True):
            moving = entry.step.verb is Verb.MOVE
            if (
                not where.here
                or not entry.step.source
                or (moving and not (arrived and entry.floor))
            ):
                continue
            if not where.here.is_live:
                flagged += [where.here] if self.session.offers("UIDPLUS") else []
            elif arrived:
                pairs.append((where.here, arrived))
        # After an interruption, nothing but the bytes says that the new copy is ours.
        same = await same_bytes(self.session, pairs) if interrupted else [True] * len(pairs)
        return flagged + [source for (source, _), sure in zip(pairs, same, strict=True) if sure]


@functools.lru_cache
def _move(target: str, source: str) -> Step:
    """One value for all the messages of a call, which is quicker to make and to compare."""
    return Step(Verb.MOVE, target, source)


def _new_copy(entry: Entry, where: Whereabouts) -> Copy | None:
    fresh = [one for one in where.live_in(entry.step.target) if one.uid >= entry.floor]
    return fresh[-1] if fresh else None


def _others(where: Whereabouts, step: Step) -> list[Copy]:
    return [
        one
        for one in where.copies
        if one.is_live
        and one.mailbox.name != step.source
        and one.mailbox.kind is Kind.FOLDER
        and not one.mailbox.discarded
    ]


def _needless_copies(
    after: Sequence[Whereabouts], arrivals: Sequence[Copy | None], sources: Collection[Copy]
) -> list[Copy]:
    return [
        arrived
        for where, arrived in zip(after, arrivals, strict=True)
        if arrived and where.here and where.here.is_live and where.here in sources
    ]


def _outcome(entry: Entry, where: Whereabouts, arrived: Copy | None) -> Subject | None:
    step, here = entry.step, where.here if where.here and where.here.is_live else None
    if step.verb is Verb.FLAG:
        return entry.subject if here and (step.flag in here.flags) == step.value else None
    if step.source and here:
        return None
    if step.target:
        return subject_at(entry.subject, arrived) if arrived else None
    return entry.subject
