"""The calls that faults are aimed at, and the mailbox that each starts from."""

from dataclasses import dataclass, field

from tests.mail import DELETED, FLAGGED, SEEN, day, settle
from tests.rig.letters import letter

RECIPIENT = "bob@example.net"
LETTER = {"to": [RECIPIENT], "subject": "new", "text": "Hello."}


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict = field(default_factory=dict)
    # The argument that takes refs, the mailbox, and the subjects of the messages.
    about: tuple[str, ...] = ()


@dataclass(frozen=True)
class Scenario:
    call: Call
    # Carried out first, without a fault.
    earlier: Call | None = None


_BOTH = ("refs", "inbox", "one", "two")
_MOVE = Call("move_messages", {"destination": "Filed"}, _BOTH)
_DELETE = Call("delete_messages", {}, _BOTH)
_UNLABEL = Call("label_messages", {"remove": ["Home"]}, ("refs", "inbox", "one"))
_RENAME = Call("manage_mailbox", {"action": "rename", "name": "Filed", "new_name": "Kept"})
_DRAFT = Call("create_draft", LETTER | {"subject": "old"})

SCENARIOS = {
    "move": Scenario(_MOVE),
    "flag": Scenario(Call("flag_messages", {"flag": "read"}, _BOTH)),
    "label": Scenario(Call("label_messages", {"add": ["Work"]}, _BOTH)),
    "unlabel": Scenario(_UNLABEL),
    "delete": Scenario(_DELETE),
    "create-mailbox": Scenario(Call("manage_mailbox", {"action": "create", "name": "Kept"})),
    "rename-mailbox": Scenario(_RENAME),
    "delete-mailbox": Scenario(Call("manage_mailbox", {"action": "delete", "name": "Work"})),
    "undo-delete": Scenario(Call("undo"), _DELETE),
    "undo-unlabel": Scenario(Call("undo"), _UNLABEL),
    "draft": Scenario(Call("create_draft", LETTER)),
    "replace-draft": Scenario(
        Call("create_draft", LETTER, ("replace_ref", "drafts", "old")), _DRAFT
    ),
    "send": Scenario(Call("send_message", LETTER)),
    "send-draft": Scenario(Call("send_message", {}, ("draft_ref", "drafts", "old")), _DRAFT),
    "sync": Scenario(Call("sync")),
}

SUBJECTS = ["bystander", "filed", "one", "two"]


def fill(user, client) -> None:
    """`client` is the oracle's connection: a login costs more than all the rest."""
    proton = user.server.semantics == "proton"
    folders, labels = ("Folders/", "Labels/") if proton else ("", "")
    for name in (f"{folders}Filed", f"{labels}Home", f"{labels}Work"):
        client.create_folder(name)
    for number, (subject, mailbox, flags) in enumerate(
        [
            ("one", "INBOX", [FLAGGED]),
            ("two", "INBOX", []),
            ("bystander", "INBOX", []),
            ("doomed", "INBOX", []),
            ("filed", f"{folders}Filed", [SEEN]),
        ],
        1,
    ):
        if proton:
            user.arrive([letter(subject)], mailbox, flags, day(number))
        else:
            client.append(mailbox, letter(subject), flags, day(number))
    client.select_folder("INBOX")
    client.copy([1], f"{labels}Home")
    client.add_flags([4], [DELETED])  # Another mail app's, and not for mailgw to expunge.
    settle(user)
