"""Proton Mail Bridge: a message lies in one folder, or none, and has any number of labels.

Only a few of Bridge's commands do what they say, and only those are used: MOVE from folder to
folder, COPY to a label, and EXPUNGE in a label. Their effects also show at once, where others wait
for Bridge's next poll. docs/stand-ins.md has the table.
"""

from collections.abc import Collection, Sequence

from mailgw.mailstore.changes import writing
from mailgw.mailstore.changes.labelled import Labelled
from mailgw.mailstore.changes.organizer import CannotDo, Report, Task, changed_since
from mailgw.mailstore.changes.survey import Copy, Whereabouts
from mailgw.model.changes import Step, Subject, Verb
from mailgw.model.mailbox import Kind, Mailbox
from mailgw.model.query import FLAGGED, SEEN
from mailgw.model.roles import Role


class Proton(Labelled):
    def mailboxes_to_survey(self, steps: Collection[Step]) -> Collection[Mailbox]:
        # No FETCH item lists a message's folder or labels.
        return [one for one in self.directory.mailboxes if one.role is not Role.STARRED]

    def labels_of(self, where: Whereabouts) -> list[str]:
        return [one.mailbox.name for one in where.copies if one.mailbox.kind is Kind.LABEL]

    def keeps_message(self, mailbox: Mailbox) -> bool:
        return mailbox.role is Role.ALL

    def moving(self, where: Whereabouts, target: Mailbox) -> list[Task]:
        folders = _folders(where)
        if len(folders) > 1:
            raise CannotDo("Bridge is still catching up with a move. Try again in half a minute.")
        source = folders[0] if folders else self.directory.with_role(Role.ALL)
        if source is None:
            raise CannotDo("It is in no folder. Turn on All Mail in Bridge's settings to move it.")
        return [] if source == target else [(where, Step(Verb.MOVE, target.name, source.name))]

    def purging(self, where: Whereabouts, trash: Mailbox | None) -> list[Task]:
        # Bridge deletes from Trash only what has no label or star.
        unlabelled = [Step(Verb.REMOVE_LABEL, source=name) for name in self.labels_of(where)]
        unstarred = self.flagging(where, Step(Verb.FLAG, flag=FLAGGED, value=False))
        return [*((where, step) for step in unlabelled), *unstarred, *super().purging(where, trash)]

    def side_effects(self, where: Whereabouts, step: Step) -> tuple[Step, ...]:
        # Undoing a move out of Trash has the same effects as a move into it.
        if step.verb is not Verb.MOVE or not any(one.discarded for one in self.named_by([step])):
            return ()
        flags = self.acting_copy(where).flags
        changes = ((FLAGGED, False), (SEEN, True))  # Proton unstars it and may mark it read.
        return super().side_effects(where, step) + tuple(
            Step(Verb.FLAG, flag=flag, value=value, implied=True)
            for flag, value in changes
            if (flag in flags) != value
        )

    def found_again(self, where: Whereabouts, step: Step) -> Whereabouts:
        if (
            step.verb is Verb.MOVE
            and self.keeps_message(self.mailbox(step.source))
            and _folders(where)
        ):
            raise changed_since("it has been put in a folder")
        return super().found_again(where, step)

    async def obstacles(self, tasks: Sequence[Task]) -> dict[Subject, str]:
        # Bridge first takes a message out of a mailbox that it is put into again, and out of Trash
        # or Drafts that deletes it for good.
        return await super().obstacles(tasks) | {
            where.subject: f"It is already in {step.target}."
            for where, step in tasks
            if step.verb is Verb.MOVE
            and step.target in (one.mailbox.name for one in where.copies)
            and not self.keeps_message(self.mailbox(step.target))
        }

    async def move(self, copies: Sequence[Copy], target: Mailbox, report: Report) -> None:
        if self.keeps_message(target):
            await self._leave_folder(copies, report)
        else:
            name = "COPY" if self.keeps_message(copies[0].mailbox) else "MOVE"
            report.note(await writing.transfer(self.session, name, copies, target))

    async def unlabel(
        self, messages: Sequence[Whereabouts], label: Mailbox, report: Report
    ) -> None:
        await self.remove((one.live_in(label.name)[0] for one in messages), report)

    def leftovers(self, step: Step, where: Whereabouts) -> list[Copy]:
        target = self.directory.named(step.target)
        if target and self.keeps_message(target) and not where.live_in(step.source):
            return [one for one in where.copies if one.mailbox.role is Role.ARCHIVE]
        return super().leftovers(step, where)

    async def _leave_folder(self, copies: Sequence[Copy], report: Report) -> None:
        """Undoes the move of a message that was in no folder.

        EXPUNGE does that in most folders. In Trash or Drafts it would delete, so from there the
        message first goes to Archive.
        """
        if copies[0].mailbox.discarded or copies[0].mailbox.role is Role.DRAFTS:
            if archive := self.directory.with_role(Role.ARCHIVE):
                report.note(await writing.transfer(self.session, "MOVE", copies, archive))
        else:
            await self.remove(copies, report)


def _folders(where: Whereabouts) -> list[Mailbox]:
    folders = [one.mailbox for one in where.copies if one.mailbox.kind is Kind.FOLDER]
    # Mail to oneself shows in Sent as well as in its folder.
    return [one for one in folders if one.role is not Role.SENT] or folders
