"""The commands that change messages. Each acts on copies that lie in one mailbox."""

from collections.abc import Iterable, Sequence

from mailgw.imap.commands import Argument, Command, Syntax
from mailgw.imap.replies import Replies
from mailgw.mailstore.changes.survey import Copy
from mailgw.mailstore.session import Session
from mailgw.model.mailbox import Mailbox
from mailgw.model.ref import StaleRef


async def send(session: Session, copies: Sequence[Copy], commands: Sequence[Command]) -> Replies:
    """Never in the flight of the SELECT: after a failed one, Bridge stays in the old mailbox."""
    expected = copies[0].uidvalidity
    if await session.open_for_writing(copies[0].mailbox, expected) != expected:
        raise StaleRef
    return await session.connection.run(*commands)


def on(session: Session, copies: Sequence[Copy], name: str, *arguments: Argument) -> list[Command]:
    return session.per_uid_set(name, (one.uid for one in copies), *arguments)


def on_live(
    session: Session, copies: Sequence[Copy], name: str, *arguments: Argument, only: str = ""
) -> list[Command]:
    """As `on`, but spares what has been flagged \\Deleted since it was seen (RFC 5182).

    `only` is a search key that narrows them further. The replies then name those that matched.
    """
    if not session.offers("SEARCHRES"):
        return on(session, copies, name, *arguments)
    save = f"RETURN (SAVE ALL) {only}" if only else "RETURN (SAVE)"
    # A search that is answered with BAD leaves $ as it was, so nothing may be left in it.
    forget = Command("UID SEARCH", Syntax("RETURN (SAVE) NOT ALL"))
    # Dovecot learns of other clients' flags after a search, not before it, so one must go first.
    commands = [forget]
    for uids in session.uid_sets(one.uid for one in copies):
        commands += [
            Command("UID SEARCH", Syntax(f"{save} UNDELETED UID"), uids),
            Command(name, Syntax("$"), *arguments),
            forget,
        ]
    return commands


def flag_change(flags: Iterable[str], sign: str) -> tuple[Argument, Argument]:
    """`sign` is + to set, - to clear, or empty to replace."""
    spelled = [flag.title() if flag.startswith("\\") else flag for flag in flags]
    return Syntax(f"{sign}FLAGS.SILENT"), [Syntax(flag) for flag in spelled]


async def transfer(session: Session, name: str, copies: Sequence[Copy], target: Mailbox) -> Replies:
    return await send(session, copies, on(session, copies, f"UID {name}", target.wire_name))


async def remove(session: Session, copies: Sequence[Copy]) -> Replies:
    """Without UIDPLUS they stay, flagged: a bare EXPUNGE would take other flagged mail too."""
    commands = on(session, copies, "UID STORE", *flag_change(["\\Deleted"], "+"))
    if session.offers("UIDPLUS"):
        commands += on(session, copies, "UID EXPUNGE")
    return await send(session, copies, commands)
