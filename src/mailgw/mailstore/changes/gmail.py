"""Gmail: every mailbox is a label, and a message that has none is still in All Mail.

EXPUNGE is used only to purge from Trash, because the user's settings can make it delete anywhere.
"""

from collections.abc import Collection, Sequence

from mailgw.imap.commands import Argument, Syntax
from mailgw.mailstore.changes import writing
from mailgw.mailstore.changes.labelled import Labelled, discarded_copy
from mailgw.mailstore.changes.organizer import Report, Task, per_mailbox
from mailgw.mailstore.changes.survey import Copy, Whereabouts
from mailgw.model.changes import Step, Subject, Verb
from mailgw.model.mailbox import Kind, Mailbox
from mailgw.model.roles import Role

_SURVEYED = (Role.INBOX, Role.ALL, Role.TRASH, Role.SPAM)


class Gmail(Labelled):
    def mailboxes_to_survey(self, steps: Collection[Step]) -> Collection[Mailbox]:
        if not self.directory.with_role(Role.ALL):
            return self.directory.mailboxes
        return self.named_by(steps) | {
            one for one in self.directory.mailboxes if one.role in _SURVEYED
        }

    def labels_of(self, where: Whereabouts) -> list[str]:
        # X-GM-LABELS leaves out the label of the mailbox that it is fetched from.
        names = {name for one in where.copies for name in (one.mailbox.name, *one.gmail_labels)}
        return [
            one.name
            for one in self.directory.mailboxes
            if one.kind is Kind.LABEL and one.name in names
        ]

    def keeps_message(self, mailbox: Mailbox) -> bool:
        return mailbox.role in (Role.ALL, Role.SENT, Role.DRAFTS)

    def moving(self, where: Whereabouts, target: Mailbox) -> list[Task]:
        source = self._folder(where, target)
        if source == target:
            return []
        if discarded_copy(where) or target.role is Role.ALL or not where.live_in(target.name):
            return [(where, Step(Verb.MOVE, target.name, source.name))]
        # It has the target's label already, and undo must not take that away.
        return [] if self.keeps_message(source) else self.unlabelling(where, source)

    async def obstacles(self, tasks: Sequence[Task]) -> dict[Subject, str]:
        return await super().obstacles(tasks) | {
            where.subject: "No other mailbox shows it. Show All Mail in Gmail's IMAP settings."
            for where, step in tasks
            if step.verb is Verb.REMOVE_LABEL and not _seen_elsewhere(where, step.source)
        }

    async def move(self, copies: Sequence[Copy], target: Mailbox, report: Report) -> None:
        only_adds = self.keeps_message(copies[0].mailbox) and not target.discarded
        name = "COPY" if only_adds else "MOVE"
        report.note(await writing.transfer(self.session, name, copies, target))

    async def unlabel(
        self, messages: Sequence[Whereabouts], label: Mailbox, report: Report
    ) -> None:
        name: Argument = Syntax("\\Inbox") if label.role is Role.INBOX else label.wire_name
        copies = [_seen_elsewhere(one, label.name)[-1] for one in messages]
        for group in per_mailbox(copies, lambda copy: copy):
            commands = writing.on(self.session, group, "UID STORE", Syntax("-X-GM-LABELS"), [name])
            report.note(await writing.send(self.session, group, commands))

    def _folder(self, where: Whereabouts, target: Mailbox) -> Mailbox:
        """What a move takes the message out of. Its other labels stay."""
        first = (discarded_copy(where) or self.acting_copy(where)).mailbox
        if first.discarded or first.role is Role.INBOX:
            return first
        # Only from one label to another does a move take a label off: archiving never does.
        if where.here and where.here.mailbox.kind is target.kind is Kind.LABEL:
            return where.here.mailbox
        return self.directory.with_role(Role.ALL) or first


def _seen_elsewhere(where: Whereabouts, label: str) -> list[Copy]:
    """A label cannot be removed from within its own mailbox."""
    return [one for one in where.copies if one.mailbox.name != label]
