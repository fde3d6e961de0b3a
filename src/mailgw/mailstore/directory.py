"""An account's mailboxes as LIST gave them: their roles, which are excluded, and name lookup."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

from imapclient import imap_utf7

from mailgw.accounts.account import Account
from mailgw.imap.replies import Listed
from mailgw.mailstore.role_names import ROLE_ATTRIBUTES, ROLE_NAMES
from mailgw.model.errors import ConfigError, InvalidInput, NotFound
from mailgw.model.mailbox import Kind, Mailbox, Semantics
from mailgw.model.ref import Ref, StaleRef, mailbox_tag
from mailgw.model.roles import Role

_UNSELECTABLE = frozenset({"\\noselect", "\\nonexistent"})
_LASTING_ATTRIBUTES = _UNSELECTABLE | {"\\noinferiors", *ROLE_ATTRIBUTES}
_VIEWS = (Role.ALL, Role.STARRED, Role.IMPORTANT)
_ROLES_BY_WORD = {role.value: role for role in Role} | {"junk": Role.SPAM}


class NoSuchMailbox(NotFound):
    pass


def outline_of(listed: Iterable[Listed]) -> frozenset[tuple[bytes, frozenset[str]]]:
    """A LIST reply less what changes with every delivery, such as \\Marked."""
    return frozenset((one.wire_name, one.attributes & _LASTING_ATTRIBUTES) for one in listed)


def wire_name_of(name: str) -> bytes:
    encoded: bytes = imap_utf7.encode(name)
    return encoded


class Directory:
    def __init__(
        self,
        account: Account,
        listed: Sequence[Listed],
        capabilities: frozenset[str],
        greeting: str,
    ) -> None:
        self._account = account
        self._server = capabilities, greeting
        self._listed = {decoded_name(one.wire_name): one for one in listed}
        self.outline = outline_of(listed)
        self.delimiter = next((one.delimiter for one in listed if one.delimiter), "")
        self.folder_prefix = account.profile.folder_prefix or "Folders"
        self.label_prefix = account.profile.label_prefix or "Labels"
        self.semantics = self._detect_semantics(capabilities, greeting)
        selectable = [
            name for name, one in self._listed.items() if not one.attributes & _UNSELECTABLE
        ]
        self._role_names = self._find_roles(selectable)
        mailboxes = sorted((self._mailbox(name) for name in selectable), key=lambda one: one.rank)
        self._excluded_names = self._find_excluded()
        self.excluded = tuple(one for one in mailboxes if self.is_excluded(one.name))
        self.mailboxes = tuple(one for one in mailboxes if one not in self.excluded)
        self._by_name = {one.name: one for one in self.mailboxes}
        self._by_tag: dict[int, list[Mailbox]] = {}
        for mailbox in self.mailboxes:
            self._by_tag.setdefault(mailbox_tag(account.key, mailbox.wire_name), []).append(mailbox)

    def named(self, exact_name: str) -> Mailbox | None:
        return self._by_name.get(exact_name)

    def with_role(self, role: Role) -> Mailbox | None:
        return self.named(self._role_names.get(role, ""))

    def of_ref(self, ref: Ref) -> Mailbox:
        match self._by_tag.get(ref.mailbox_tag):
            case [mailbox]:
                return mailbox
        raise StaleRef

    def resolve(self, text: str, prefer: Kind | None = None) -> Mailbox:
        """The one mailbox that a role, an exact path or a short name means."""
        names = self._meant_by(text, self._by_name)
        names = [name for name in names if self._by_name[name].kind is prefer] or names
        if names and self._is_only_a_parent(text, names):
            raise InvalidInput(
                f"{text!r} only holds other mailboxes. Name one of those, or give the full path "
                f"if you mean {' or '.join(names)}."
            )
        if len(names) == 1:
            return self._by_name[names[0]]
        if names:
            raise InvalidInput(f"{text!r} could mean {' or '.join(names)}. Give the full path.")
        by_closeness = sorted(self._by_name, key=lambda name: -self._closeness(text, name))
        raise NoSuchMailbox(
            f"Account {self._account.name} has no mailbox {text[:100]!r}. The nearest names are: "
            f"{', '.join(by_closeness[:5])}. list_mailboxes shows them all."
        )

    def is_within(self, name: str, parent: str) -> bool:
        return name == parent or bool(self.delimiter and name.startswith(parent + self.delimiter))

    def renamed(self, name: str, old_name: str, new_name: str) -> str:
        """What `name` becomes when the mailbox `old_name` is renamed."""
        return new_name + name.removeprefix(old_name) if self.is_within(name, old_name) else name

    def is_excluded(self, name: str) -> bool:
        return any(self.is_within(name, excluded) for excluded in self._excluded_names)

    def exists(self, name: str) -> bool:
        """Whether the name is taken, also by a parent that holds no mail, in any letter case."""
        return self._folded(name) in map(self._folded, self._listed)

    def after(self, old_name: str, new_name: str) -> "Directory":
        """As it would be with that mailbox renamed, created (no old name) or deleted (no new)."""
        listed = [] if old_name else [Listed(wire_name_of(new_name), self.delimiter, frozenset())]
        for name, one in self._listed.items():
            if not (old_name and self.is_within(name, old_name)):
                listed.append(one)
            elif new_name:
                renamed = self.renamed(name, old_name, new_name)
                listed.append(replace(one, wire_name=wire_name_of(renamed)))
        return Directory(self._account, listed, *self._server)

    def _detect_semantics(self, capabilities: frozenset[str], greeting: str) -> Semantics:
        if "X-GM-EXT-1" in capabilities:
            return Semantics.GMAIL
        # A proxy may replace Bridge's greeting, but not the shape of its mailboxes.
        shape = {
            self.folder_prefix: "\\noselect",
            self.label_prefix: "\\noselect",
            "INBOX": "\\noinferiors",
        }
        shaped_like_bridge = all(
            name in self._listed and attribute in self._listed[name].attributes
            for name, attribute in shape.items()
        )
        if shaped_like_bridge or "proton mail bridge" in greeting.lower():
            return Semantics.PROTON
        return Semantics.FOLDERS

    def _find_roles(self, names: Sequence[str]) -> dict[Role, str]:
        roles = {Role.INBOX: next((name for name in names if name.upper() == "INBOX"), "INBOX")}
        top_level = {self._folded(name).removeprefix("inbox/"): name for name in names}
        for attribute, role in ROLE_ATTRIBUTES.items():
            known = [*self._account.profile.roles.get(role, ()), *ROLE_NAMES.get(role, ())]
            named = [top_level[name] for name in map(self._folded, known) if name in top_level]
            marked = [name for name in names if attribute in self._listed[name].attributes]
            candidates = [name for name in named if name in marked] + marked
            # Gmail and Bridge mark every system mailbox, so a "Trash" without the mark is a label.
            if self.semantics is Semantics.FOLDERS:
                candidates += named
            if candidates:
                roles[role] = candidates[0]
        for role, text in self._account.roles.items():
            meant = [text] if text in names else self._by_ending(text, names)
            if len(meant) != 1:
                raise ConfigError(
                    f"Account {self._account.name} sets roles.{role} to {text!r}, which names "
                    f"{len(meant)} mailboxes. Set it to the full path of one."
                )
            roles = {other: name for other, name in roles.items() if name != meant[0]}
            roles[role] = meant[0]
        return roles

    def _mailbox(self, name: str) -> Mailbox:
        listed = self._listed[name]
        role = next((role for role, holder in self._role_names.items() if holder == name), None)
        marked = {ROLE_ATTRIBUTES.get(attribute) for attribute in listed.attributes}
        if marked.intersection(_VIEWS):
            kind = Kind.VIEW
        elif role or self.semantics is Semantics.FOLDERS:
            kind = Kind.FOLDER
        elif self.semantics is Semantics.GMAIL or self.is_within(name, self.label_prefix):
            kind = Kind.LABEL
        else:
            kind = Kind.VIEW if name == "Scheduled" else Kind.FOLDER
        bins = [self._role_names.get(Role.TRASH), self._role_names.get(Role.SPAM)]
        discarded = bool(marked & {Role.TRASH, Role.SPAM}) or any(
            self.is_within(name, parent) for parent in bins if parent
        )
        return Mailbox(listed.wire_name, name, role, kind, discarded)

    def _find_excluded(self) -> set[str]:
        # Maildir servers list "a/b" without listing "a".
        paths = {parent for name in self._listed for parent in self._with_parents(name)}
        excluded: set[str] = set()
        for text in self._account.exclude:
            # A name that could mean several mailboxes excludes them all.
            meant = {*self._meant_by(text, paths), *self._by_ending(text, paths)}
            if not meant:
                raise ConfigError(
                    f"Account {self._account.name} is stopped: its `exclude` setting "
                    f"(MAILGW_EXCLUDE) names {text!r}, which matches no mailbox. The owner must "
                    "correct the name, so that nothing private is exposed."
                )
            excluded |= meant
        return excluded

    def _meant_by(self, text: str, names: Iterable[str]) -> list[str]:
        names = list(names)
        if text in names:
            return [text]
        folded = self._folded(text)
        role = _ROLES_BY_WORD.get(folded)
        if role is Role.ARCHIVE and self.semantics is Semantics.GMAIL:
            role = role if role in self._role_names else Role.ALL
        if role and self._role_names.get(role) in names:
            return [self._role_names[role]]
        whole = [name for name in names if self._folded(name) == folded]
        # Gmail writes label:my-trips for "My Trips".
        hyphenated = (name for name in names if self._last(name).replace(" ", "-") == folded)
        return whole or self._by_ending(text, names) or list(hyphenated)

    def _is_only_a_parent(self, text: str, meant: Sequence[str]) -> bool:
        """Whether it is the path of a level that holds no mail, and `meant` lie elsewhere."""
        folded = self._folded(text)
        if any(self._by_name[name].role or self._folded(name) == folded for name in meant):
            return False
        return any(self._folded(name).startswith(f"{folded}/") for name in self._by_name)

    def _by_ending(self, text: str, names: Iterable[str]) -> list[str]:
        ending = f"/{self._folded(text)}"
        return [name for name in names if f"/{self._folded(name)}".endswith(ending)]

    def _with_parents(self, name: str) -> list[str]:
        parts = name.split(self.delimiter) if self.delimiter else [name]
        return [self.delimiter.join(parts[:depth]) for depth in range(1, len(parts) + 1)]

    def _folded(self, name: str) -> str:
        name = name.replace(self.delimiter or "/", "/").strip().strip("/")
        return unicodedata.normalize("NFC", name).casefold()

    def _last(self, name: str) -> str:
        return self._folded(name).rpartition("/")[2]

    def _closeness(self, text: str, name: str) -> float:
        return difflib.SequenceMatcher(None, self._last(text[:100]), self._last(name)).ratio()


def decoded_name(wire_name: bytes) -> str:
    """Modified UTF-7 (RFC 3501 section 5.1.3), though some servers send plain UTF-8 or a bare &."""
    try:
        name: str = imap_utf7.decode(wire_name)
        if wire_name_of(name) == wire_name:
            return name
    except UnicodeError:
        pass
    return wire_name.decode(errors="replace")
