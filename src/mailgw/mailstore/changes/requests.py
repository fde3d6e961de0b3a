"""What a caller can ask of messages, and the mailboxes that each request may name."""

from collections.abc import Callable
from dataclasses import dataclass

from mailgw.mailstore.changes.organizer import Organizer, Task
from mailgw.mailstore.changes.survey import Whereabouts
from mailgw.mailstore.directory import Directory
from mailgw.model.changes import Step, Verb
from mailgw.model.errors import InvalidInput, NotFound, Refused
from mailgw.model.mailbox import Kind, Mailbox, Semantics
from mailgw.model.roles import Role


@dataclass(frozen=True)
class Intent:
    """A request with its mailboxes resolved."""

    # The kinds of step that it may take, which decide where to look for each message.
    outline: tuple[Step, ...]
    tasks: Callable[[Whereabouts], list[Task]]


@dataclass(frozen=True)
class Move:
    destination: str

    def intent(self, organizer: Organizer) -> Intent:
        return _moving(organizer, _destination(organizer.directory, self.destination))


@dataclass(frozen=True)
class Flag:
    flag: str
    value: bool

    def intent(self, organizer: Organizer) -> Intent:
        step = Step(Verb.FLAG, flag=self.flag, value=self.value)
        return Intent((step,), lambda one: organizer.flagging(one, step))


@dataclass(frozen=True)
class Label:
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()

    def intent(self, organizer: Organizer) -> Intent:
        add, remove = (
            dict.fromkeys(_label(organizer.directory, name) for name in names)
            for names in (self.add, self.remove)
        )
        if both := add.keys() & remove:
            raise InvalidInput(f"{both.pop().name} is in both `add` and `remove`. Choose one.")

        def tasks(where: Whereabouts) -> list[Task]:
            return [
                *(task for label in add for task in organizer.labelling(where, label)),
                *(task for label in remove for task in organizer.unlabelling(where, label)),
            ]

        outline = (
            *(Step(Verb.ADD_LABEL, label.name) for label in add),
            *(Step(Verb.REMOVE_LABEL, source=label.name) for label in remove),
        )
        return Intent(outline, tasks)


@dataclass(frozen=True)
class Delete:
    permanent: bool = False

    def intent(self, organizer: Organizer) -> Intent:
        trash = organizer.directory.with_role(Role.TRASH)
        if self.permanent:
            return Intent((Step(Verb.PURGE),), lambda one: organizer.purging(one, trash))
        if trash is None:
            raise NotFound(
                "This account shows no Trash mailbox, so nothing was deleted. Create one named "
                "Trash with manage_mailbox, or have the owner set `roles.trash`."
            )
        return _moving(organizer, trash)


Request = Move | Flag | Label | Delete


def _moving(organizer: Organizer, target: Mailbox) -> Intent:
    return Intent((Step(Verb.MOVE, target.name),), lambda one: organizer.moving(one, target))


def _destination(directory: Directory, text: str) -> Mailbox:
    gmail = directory.semantics is Semantics.GMAIL
    mailbox = directory.resolve(text, prefer=Kind.FOLDER)
    # Mail there would pass for the owner's own: ready to send, or proof of a known recipient.
    if mailbox.role in (Role.DRAFTS, Role.SENT):
        raise Refused(f"Nothing can be moved into {mailbox.name}. Choose another mailbox.")
    if mailbox.kind is Kind.VIEW and not (gmail and mailbox.role is Role.ALL):
        raise InvalidInput(
            f"{mailbox.name} only shows mail that lives elsewhere. Choose a folder, or use "
            "flag_messages to star mail."
        )
    if mailbox.kind is Kind.LABEL and not gmail:
        raise InvalidInput(f"{mailbox.name} is a label. Use label_messages, or choose a folder.")
    return mailbox


def _label(directory: Directory, text: str) -> Mailbox:
    kind = Kind.FOLDER if directory.semantics is Semantics.FOLDERS else Kind.LABEL
    mailbox = directory.resolve(text, prefer=kind)
    if mailbox.role or mailbox.discarded or mailbox.kind is not kind:
        raise Refused(
            f"{mailbox.name} is not a label. Use move_messages for folders, and flag_messages for "
            "the star."
        )
    return mailbox
