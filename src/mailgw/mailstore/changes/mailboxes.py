"""Creating, renaming and deleting mailboxes."""

import re
import unicodedata

from mailgw.imap.commands import Command, Syntax
from mailgw.mailstore.criteria import search_command
from mailgw.mailstore.directory import Directory, decoded_name, wire_name_of
from mailgw.mailstore.exclusion import without_hidden
from mailgw.mailstore.session import Session
from mailgw.model.changes import MailboxEntry
from mailgw.model.errors import ConfigError, InvalidInput, Refused
from mailgw.model.mailbox import Kind, Mailbox, Semantics
from mailgw.model.roles import Role

MAX_NAME_CHARACTERS = 200

# LIST's wildcards, and what servers that keep mailboxes as files read as a path or a namespace.
_UNUSABLE = re.compile(r"[*%\\]|^[~#]|^\.+$|^$")
_INVISIBLE = ("Cc", "Cs", "Zl", "Zp")


async def full_name(session: Session, text: str, kind: Kind) -> str:
    """The path for a new mailbox, given with / or the server's own delimiter between levels."""
    directory = session.directory
    delimiter = directory.delimiter or "/"
    path = unicodedata.normalize("NFC", text).strip().replace(delimiter, "/")
    levels = [level.strip() for level in path.split("/")]
    if (
        len(text) > MAX_NAME_CHARACTERS
        or any(_UNUSABLE.search(level) for level in levels)
        or any(unicodedata.category(letter) in _INVISIBLE for letter in text)
    ):
        raise InvalidInput(
            f"A mailbox name has 1 to {MAX_NAME_CHARACTERS} characters, with / between levels, "
            "and no control character, *, % or \\, nor a leading ~ or #. Choose another."
        )
    root = await _root(session, kind)
    if directory.semantics is Semantics.PROTON:
        named = {one.casefold(): one for one in (directory.folder_prefix, directory.label_prefix)}
        root = named.get(levels[0].casefold(), root)
    if root and levels[0].casefold() == root.casefold():
        levels = levels[1:]
    if not levels or (root == directory.label_prefix and len(levels) > 1):
        raise InvalidInput(
            "Give a name of its own: Proton's labels do not nest, and INBOX is taken."
        )
    return delimiter.join([root, *levels] if root else levels)


async def check(session: Session, entry: MailboxEntry, *, restoring: bool = False) -> None:
    """Refuses what would touch a system mailbox, or change what is excluded or has which role."""
    directory = session.directory
    if entry.old_name:
        _check_own(directory, entry)
    if entry.new_name:
        _check_free(directory, entry)
    if entry.new_name and not restoring:
        _check_parent(directory, entry, await _root(session, Kind.FOLDER))
    try:
        after = directory.after(entry.old_name, entry.new_name)
    except ConfigError:
        raise _protected() from None
    roles, roles_after = (
        {(one.role, one.name) for one in each.mailboxes if one.role} for each in (directory, after)
    )
    # A new mailbox may fill a vacant role. One that holds mail must not: that mail would be in
    # Trash or Drafts without having been moved there.
    gained = roles_after - roles if entry.old_name else set()
    kept = {one for one in directory.mailboxes if not one.discarded}
    swept = any(one.discarded and one in kept for one in after.mailboxes)
    if after.excluded != directory.excluded or roles - roles_after or gained or swept:
        raise _protected()


async def count_mail(session: Session, mailbox: Mailbox) -> int:
    # Without UIDPLUS, what is flagged \Deleted is what mailgw itself has moved out.
    key = Syntax("ALL" if session.offers("UIDPLUS") else "UNDELETED")
    (opened,) = await session.visit([(mailbox, [search_command(session, [key])])])
    uids = opened.replies.check(f"search {mailbox.name}").found()
    if len((await without_hidden(session, {mailbox: uids}))[mailbox]) < len(uids):
        raise _protected()
    return len(uids)


async def carry_out(session: Session, entry: MailboxEntry) -> None:
    existing = session.directory.named(entry.old_name)
    old, new = existing.wire_name if existing else b"", wire_name_of(entry.new_name)
    if inbox := session.directory.with_role(Role.INBOX):
        await session.visit([(inbox, ())])  # Some servers hang up when their open mailbox goes.
    names = [name for name in (old, new) if name]
    verb = "RENAME" if old and new else "CREATE" if new else "DELETE"
    subscribed = await subscribed_within(session, entry)  # Cyrus lists only those that exist.
    (await session.connection.run(Command(verb, *names))).check(f"{verb.lower()} the mailbox")
    await carry_over_subscriptions(session, entry, subscribed)


async def subscribed_within(session: Session, entry: MailboxEntry) -> set[str]:
    """The subscribed mailboxes that a rename takes along."""
    if not (entry.old_name and entry.new_name):
        return set()
    replies = await session.connection.run(Command("LSUB", "", "*"))
    names = (decoded_name(one.wire_name) for one in replies.listed("LSUB"))
    return {name for name in names if session.directory.is_within(name, entry.old_name)}


async def carry_over_subscriptions(
    session: Session, entry: MailboxEntry, subscribed: set[str]
) -> None:
    """Mail apps show only subscribed mailboxes, and RENAME leaves subscriptions as they are.

    A server without subscriptions may refuse all of this.
    """
    directory, old, new = session.directory, entry.old_name, entry.new_name
    gone = {old, *subscribed} if old else set()
    added = {new, *(directory.renamed(name, old, new) for name in gone)} if new else set()
    await session.connection.run(
        *(Command("SUBSCRIBE", wire_name_of(name)) for name in sorted(added)),
        *(Command("UNSUBSCRIBE", wire_name_of(name)) for name in sorted(gone)),
    )


async def _root(session: Session, kind: Kind) -> str:
    directory = session.directory
    if directory.semantics is Semantics.PROTON:
        return directory.label_prefix if kind is Kind.LABEL else directory.folder_prefix
    if session.offers("NAMESPACE"):  # Courier and cPanel keep every folder under INBOX.
        for response in (await session.connection.run(Command("NAMESPACE"))).of("NAMESPACE"):
            match response.values():
                case [[[bytes(prefix), *_], *_], *_]:
                    return decoded_name(prefix).removesuffix(directory.delimiter)
    return ""


def _check_own(directory: Directory, entry: MailboxEntry) -> None:
    inside = [one for one in directory.mailboxes if directory.is_within(one.name, entry.old_name)]
    if system := next((one for one in inside if one.role or one.kind is Kind.VIEW), None):
        raise Refused(f"{system.name} is a system mailbox, and cannot be renamed or deleted.")
    if not entry.new_name and len(inside) > 1:
        raise Refused(f"{entry.old_name} has mailboxes inside it. Delete those first.")
    if any(directory.is_within(one.name, entry.old_name) for one in directory.excluded):
        raise _protected()


def _check_free(directory: Directory, entry: MailboxEntry) -> None:
    name = entry.new_name
    if directory.is_excluded(name):
        raise _protected()
    if directory.exists(name) and name.casefold() != entry.old_name.casefold():
        raise InvalidInput(f"{name} exists already. Choose another name.")
    if entry.old_name and directory.is_within(name, entry.old_name):
        raise InvalidInput(f"{entry.old_name} cannot be put inside itself. Choose another name.")


def _check_parent(directory: Directory, entry: MailboxEntry, root: str) -> None:
    for mailbox in directory.mailboxes:
        system = mailbox.role or mailbox.discarded or mailbox.kind is Kind.VIEW
        may_nest = mailbox.name == root or not (entry.old_name or mailbox.discarded)
        if (
            system
            and not may_nest
            and directory.is_within(entry.new_name.casefold(), mailbox.name.casefold())
        ):
            raise Refused(
                f"Nothing can be put inside {mailbox.name} this way. Choose another name."
            )


def _protected() -> Refused:
    return Refused(
        "That would change which mailboxes the owner's settings protect, or which has a system "
        "role. Choose another name, or leave it to the owner."
    )


def took_effect(directory: Directory, entry: MailboxEntry) -> bool:
    if directory.named(entry.old_name):
        return False
    return not entry.new_name or directory.named(entry.new_name) is not None
