"""What each provider's semantics must answer, and the part that they share."""

import abc
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from mailgw.imap.replies import Replies
from mailgw.mailstore.changes import writing
from mailgw.mailstore.changes.flagging import set_flag
from mailgw.mailstore.changes.survey import Copy, Whereabouts
from mailgw.mailstore.session import Session
from mailgw.model.changes import Entry, Step, Subject, Verb
from mailgw.model.errors import MailgwError, NotFound
from mailgw.model.mailbox import Mailbox

T = TypeVar("T")

# A step, and the message at the copy that the step is about.
Task = tuple[Whereabouts, Step]


class CannotDo(MailgwError):
    """This step is not possible for this one message. The others go ahead."""


@dataclass
class Report:
    """What the commands' own replies proved. Everything else is checked afterwards."""

    done: dict[Subject, Subject] = field(default_factory=dict)
    needless: set[Subject] = field(default_factory=set)
    # Seen to need the step, whatever an earlier listing said.
    needed: set[Subject] = field(default_factory=set)
    # Not changed, as when they are gone.
    untouched: set[Subject] = field(default_factory=set)
    refusal: str = ""

    def note(self, replies: Replies) -> Replies:
        if failure := replies.failure:
            self.refusal = f"The server refused: {failure.text[:200]}"
        return replies


class Organizer(abc.ABC):
    def __init__(self, session: Session) -> None:
        self.session = session
        self.directory = session.directory

    @abc.abstractmethod
    def mailboxes_to_survey(self, steps: Collection[Step]) -> Collection[Mailbox]:
        """Where to look for a message's other copies, to take such steps or to undo others."""

    def mailboxes_to_plan(self, steps: Collection[Step]) -> Collection[Mailbox]:
        """The same, for a message that is known to be in a certain folder or label."""
        return self.mailboxes_to_survey(steps)

    def mailboxes_to_check(self, steps: Collection[Step]) -> Collection[Mailbox]:
        """Where the outcome of such steps shows."""
        return self.mailboxes_to_survey(steps)

    @abc.abstractmethod
    def mailboxes_behind_views(self) -> Collection[Mailbox]:
        """Where else to look for a message that was named through a view such as All Mail."""

    def key(self, where: Whereabouts) -> object:
        """Equal where two refs name the same thing."""
        return where.subject.identity

    async def without_twins(
        self, surveyed: Sequence[Whereabouts], steps: Collection[Step]
    ) -> Sequence[Whereabouts]:
        """Where identity is no proof, drops the copies that such steps would mistake for it."""
        return surveyed

    def may_presume(self, steps: Collection[Step]) -> bool:
        """Whether such steps are safe without first looking at the server."""
        return False

    @abc.abstractmethod
    def moving(self, where: Whereabouts, target: Mailbox) -> list[Task]:
        """No task if the message is already there."""

    @abc.abstractmethod
    def purging(self, where: Whereabouts, trash: Mailbox | None) -> list[Task]: ...

    def labelling(self, where: Whereabouts, label: Mailbox) -> list[Task]:
        if (home := self.acting_copy(where).mailbox).discarded:
            raise CannotDo(f"It is in {home.name}, where mail has no labels. Move it first.")
        return [] if where.live_in(label.name) else [(where, Step(Verb.ADD_LABEL, label.name))]

    @abc.abstractmethod
    def unlabelling(self, where: Whereabouts, label: Mailbox) -> list[Task]: ...

    def flagging(self, where: Whereabouts, step: Step) -> list[Task]:
        copy = self.acting_copy(where)
        if not where.presumed and (step.flag in copy.flags) == step.value:
            return []
        return [(where.at(copy), step)]

    def side_effects(self, where: Whereabouts, step: Step) -> tuple[Step, ...]:
        return ()

    def copied_flags(self, where: Whereabouts, step: Step) -> tuple[str, ...] | None:
        """Where the step makes a copy whose flags can then go their own way."""
        return None

    @abc.abstractmethod
    def acting_copy(self, where: Whereabouts) -> Copy:
        """The copy whose flags count, and from which a label is made."""

    @abc.abstractmethod
    def found_again(self, where: Whereabouts, step: Step) -> Whereabouts:
        """The message, ready for a step that undoes another. Raises if it has changed since."""

    async def obstacles(self, tasks: Sequence[Task]) -> dict[Subject, str]:
        """Why some of these tasks must not be carried out."""
        return {}

    @abc.abstractmethod
    async def carry_out(self, step: Step, messages: Sequence[Whereabouts], report: Report) -> None:
        """Sends the commands. The step is in the journal by now."""

    @abc.abstractmethod
    async def conclude(
        self, surveyed: Sequence[tuple[Entry, Whereabouts]], report: Report, *, interrupted: bool
    ) -> list[Subject | None]:
        """Finishes what is half done. For each step, where the message is if it took effect."""

    def mailbox(self, name: str) -> Mailbox:
        if mailbox := self.directory.named(name):
            return mailbox
        raise NotFound("A mailbox that this needs has been renamed, deleted or excluded.")

    def named_by(self, steps: Collection[Step]) -> set[Mailbox]:
        names = {name for step in steps for name in (step.source, step.target)}
        return {mailbox for name in names if (mailbox := self.directory.named(name))}

    async def flag(self, step: Step, subjects: Mapping[Copy, Subject], report: Report) -> None:
        """The copies lie in one mailbox."""
        flagging = await set_flag(self.session, list(subjects), step.flag, step.value)
        report.note(flagging.replies)
        proven = flagging.as_asked if flagging.is_proof else set()
        for copy, subject in subjects.items():
            if copy.uid not in flagging.needed:
                (report.needless if copy.uid in proven else report.untouched).add(subject)
            elif copy.uid in proven:
                report.done[subject] = subject
            else:
                report.needed.add(subject)

    async def remove(self, copies: Iterable[Copy], report: Report) -> None:
        for group in per_mailbox(copies, lambda copy: copy):
            report.note(await writing.remove(self.session, group))


def per_mailbox(items: Iterable[T], copy_of: Callable[[T], Copy]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        copy = copy_of(item)
        groups[copy.mailbox, copy.uidvalidity].append(item)
    return list(groups.values())


def changed_since(what: str) -> CannotDo:
    return CannotDo(f"Left alone: {what} since.")
