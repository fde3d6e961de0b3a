"""What Proton and Gmail share: one message, shown in several mailboxes, with one set of flags."""

import abc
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
from mailgw.mailstore.changes.survey import Copy, Whereabouts, subject_at, survey
from mailgw.model.changes import Entry, Step, Subject, Verb
from mailgw.model.mailbox import Mailbox
from mailgw.model.ref import StaleRef


class Labelled(Organizer):
    @abc.abstractmethod
    def labels_of(self, where: Whereabouts) -> list[str]: ...

    @abc.abstractmethod
    def keeps_message(self, mailbox: Mailbox) -> bool:
        """Whether the mailbox goes on showing a message that was moved out of it."""

    @abc.abstractmethod
    async def move(self, copies: Sequence[Copy], target: Mailbox, report: Report) -> None: ...

    @abc.abstractmethod
    async def unlabel(
        self, messages: Sequence[Whereabouts], label: Mailbox, report: Report
    ) -> None: ...

    def mailboxes_to_plan(self, steps: Collection[Step]) -> Collection[Mailbox]:
        # Any copy shows the message's flags, and can change them.
        flags_only = all(step.verb is Verb.FLAG for step in steps)
        return () if flags_only else self.mailboxes_to_survey(steps)

    def mailboxes_to_check(self, steps: Collection[Step]) -> Collection[Mailbox]:
        # A flag shows wherever the message is by now, and so does what is left of a move to a view.
        if any(step.verb is Verb.FLAG for step in steps) or any(
            self.keeps_message(mailbox) for mailbox in self.named_by(steps)
        ):
            return self.mailboxes_to_survey(steps)
        return self.named_by(steps)

    def mailboxes_behind_views(self) -> Collection[Mailbox]:
        return self.mailboxes_to_survey(())

    def unlabelling(self, where: Whereabouts, label: Mailbox) -> list[Task]:
        has_it = where.live_in(label.name)
        return [(where, Step(Verb.REMOVE_LABEL, source=label.name))] if has_it else []

    def purging(self, where: Whereabouts, trash: Mailbox | None) -> list[Task]:
        if trash is None:
            raise CannotDo("Mail is deleted through Trash, which this account does not show.")
        return [*self.moving(where, trash), (where, Step(Verb.PURGE, source=trash.name))]

    def side_effects(self, where: Whereabouts, step: Step) -> tuple[Step, ...]:
        if step.verb is not Verb.MOVE or not self.mailbox(step.target).discarded:
            return ()
        labels = (name for name in self.labels_of(where) if name != step.source)
        return tuple(Step(Verb.REMOVE_LABEL, source=name, implied=True) for name in labels)

    def acting_copy(self, where: Whereabouts) -> Copy:
        if live := [one for one in where.copies if one.is_live]:
            return live[0]
        raise StaleRef

    def found_again(self, where: Whereabouts, step: Step) -> Whereabouts:
        if not any(one.is_live for one in where.copies):
            raise changed_since("it has been deleted")
        bin_ = discarded_copy(where)
        if bin_ and step.target and bin_.mailbox.name != step.source:
            raise changed_since(f"it has been moved to {bin_.mailbox.name}")
        if step.source and not where.live_in(step.source):
            raise changed_since(f"it has left {step.source}")
        if step.implied:
            return where
        if step.verb is Verb.FLAG and (step.flag in self.acting_copy(where).flags) == step.value:
            raise changed_since("that flag has been changed")
        if where.live_in(step.target) and not self.keeps_message(self.mailbox(step.target)):
            raise changed_since(f"it has been put back in {step.target}")
        return where

    async def obstacles(self, tasks: Sequence[Task]) -> dict[Subject, str]:
        return {
            where.subject: f"It is no longer in {step.source}. Search for it again."
            for where, step in tasks
            if step.source and not where.live_in(step.source)
        }

    async def carry_out(self, step: Step, messages: Sequence[Whereabouts], report: Report) -> None:
        if step.verb is Verb.REMOVE_LABEL:
            await self.unlabel(messages, self.mailbox(step.source), report)
            return
        subjects = {
            (one.live_in(step.source)[0] if step.source else self.acting_copy(one)): one.subject
            for one in messages
        }
        for group in per_mailbox(subjects, lambda copy: copy):
            if step.verb is Verb.MOVE:
                await self.move(group, self.mailbox(step.target), report)
            elif step.verb is Verb.ADD_LABEL:
                report.note(
                    await writing.transfer(self.session, "COPY", group, self.mailbox(step.target))
                )
            elif step.verb is Verb.FLAG and step.implied:
                await self._force_flag(group, step, report)
            elif step.verb is Verb.FLAG:
                await self.flag(step, {copy: subjects[copy] for copy in group}, report)
            else:
                await self.remove(group, report)

    async def conclude(
        self, surveyed: Sequence[tuple[Entry, Whereabouts]], report: Report, *, interrupted: bool
    ) -> list[Subject | None]:
        after = [where for _, where in surveyed]
        unexpunged = [
            copy for entry, where in surveyed for copy in self.leftovers(entry.step, where)
        ]
        if unexpunged:
            await self.remove(unexpunged, report)
            steps = {entry.step for entry, _ in surveyed}
            subjects = [entry.subject for entry, _ in surveyed]
            after = await survey(self.session, subjects, self.mailboxes_to_check(steps))
        return [
            self._outcome(entry, where) for (entry, _), where in zip(surveyed, after, strict=True)
        ]

    def leftovers(self, step: Step, where: Whereabouts) -> list[Copy]:
        """The copies whose removal would complete a step that is half done."""
        if step.verb not in (Verb.REMOVE_LABEL, Verb.PURGE):
            return []
        return [one for one in where.copies if one.mailbox.name == step.source and not one.is_live]

    def _outcome(self, entry: Entry, where: Whereabouts) -> Subject | None:
        step, live = entry.step, [one for one in where.copies if one.is_live]
        if step.verb is Verb.FLAG:
            return entry.subject if live and (step.flag in live[0].flags) == step.value else None
        stays = [one.mailbox for one in where.copies if one.mailbox.name == step.source]
        if stays and not self.keeps_message(stays[0]):
            return None
        if not step.target:
            return entry.subject
        arrived = where.live_in(step.target)
        return subject_at(entry.subject, arrived[0]) if arrived else None

    async def _force_flag(self, copies: Sequence[Copy], step: Step, report: Report) -> None:
        # Bridge passes on only what it believes to be a change, and may not know of one yet.
        values = not step.value, step.value
        changes = (writing.flag_change([step.flag], "+" if value else "-") for value in values)
        commands = [
            command
            for change in changes
            for command in writing.on(self.session, copies, "UID STORE", *change)
        ]
        report.note(await writing.send(self.session, copies, commands))


def discarded_copy(where: Whereabouts) -> Copy | None:
    return next((one for one in where.copies if one.mailbox.discarded), None)
