"""Puts a message into Drafts or Sent, once, and finds it again."""

import re
from collections.abc import Callable

from mailgw.imap.commands import Command, Literal, Syntax
from mailgw.imap.replies import refusal, section_of
from mailgw.mailstore.changes import writing
from mailgw.mailstore.changes.survey import Copy
from mailgw.mailstore.criteria import search_command
from mailgw.mailstore.directory import wire_name_of
from mailgw.mailstore.envelopes import envelope_of, fetch, fetch_hits
from mailgw.mailstore.session import Session
from mailgw.mailstore.store import MailStore, let_server_finish
from mailgw.message.headers import Headers, header_end
from mailgw.model.errors import NotFound
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Mailbox, Place, Semantics
from mailgw.model.query import DELETED, SEEN
from mailgw.model.roles import Role

_FLAGS = {Role.DRAFTS: "\\Draft \\Seen", Role.SENT: "\\Seen"}
_FLAGS_OF_A_NEW_COPY = {SEEN, "\\draft"}
# Bridge gives each copy ids and dates of its own, and adds one of the ids to References.
_BRIDGE_STAMP = re.compile(
    rb"^(?:x-pm-|date:).*\n(?:[ \t].*\n)*+|<[\w=-]++@protonmail\.internalid>", re.I | re.M
)


def own_mailbox(session: Session, role: Role) -> Mailbox | None:
    """Also an excluded one: the owner's Sent gets its copy even if the assistant cannot see it."""
    directory = session.directory
    excluded = (one for one in directory.excluded if one.role is role)
    return directory.with_role(role) or next(excluded, None)


async def with_message_id(session: Session, mailbox: Mailbox | None, message_id: str) -> list[Hit]:
    """Oldest first. SEARCH matches substrings, so each match is checked."""
    if mailbox is None or not message_id:
        return []
    search = search_command(session, [Syntax("HEADER Message-ID"), message_id])
    (opened,) = await session.visit([(mailbox, [search])])
    uids = sorted(opened.replies.check(f"search {mailbox.name}").found())
    hits = await fetch_hits(session, (Place(mailbox, uid) for uid in uids[-20:]))
    return [
        hit
        for hit in hits.values()
        if hit.envelope.message_id == message_id and DELETED not in hit.flags
    ]


async def append(
    store: MailStore, role: Role, raw: bytes, before_repeat: Callable[[str], None]
) -> Hit:
    """`raw` must have a Message-ID, by which a second attempt sees whether the first arrived.

    The first may arrive later still, so `before_repeat` is given that id for `remove_spare`.
    """
    headers = Headers.parse(raw)
    attempted = False

    async def operation(session: Session) -> Hit:
        nonlocal attempted
        mailbox = own_mailbox(session, role) or await _create(session, role)
        if is_repeat := attempted:
            await let_server_finish()
            if held := await with_message_id(session, mailbox, headers.message_id):
                return held[-1]
            before_repeat(headers.message_id)
        attempted = True
        command = Command("APPEND", mailbox.wire_name, [Syntax(_FLAGS[role])], Literal(raw))
        replies = await session.connection.run(command)
        if failure := replies.failure:
            await session.confirm_directory()  # Starts again if the mailbox has been renamed.
            raise refusal(f"store the letter in {mailbox.name}", failure)
        numbers = " ".join(replies.codes("APPENDUID")).split()  # RFC 4315
        if len(numbers) != 2 or not all(map(str.isdecimal, numbers)):
            held = await with_message_id(session, mailbox, headers.message_id)
        elif session.directory.semantics is Semantics.FOLDERS:
            envelope = envelope_of(Semantics.FOLDERS, {b"RFC822.SIZE": len(raw)}, headers, 0)
            place = Place(mailbox, int(numbers[1]))
            held = [Hit((place,), int(numbers[0]) % 2**32, frozenset(), envelope)]
        else:  # Bridge rebuilds the message, and both it and Gmail name it themselves.
            held = list((await fetch_hits(session, [Place(mailbox, int(numbers[1]))])).values())
        if not held:
            raise NotFound(f"The server took the letter, but {mailbox.name} does not show it yet.")
        if is_repeat:  # The first may have slipped in just ahead, and is then the one that stays.
            copies = await with_message_id(session, mailbox, headers.message_id)
            size = held[-1].envelope.size
            return next((one for one in copies if one.envelope.size == size), held[-1])
        return held[-1]

    return await store.run(operation)


async def remove_spare(role: Role, message_id: str, session: Session) -> bool:
    """Removes one copy of the letter, if an older one has the same bytes and all of its marks.

    The oldest always stays, so that even two processes at once cannot lose the letter.
    """
    held = await with_message_id(session, own_mailbox(session, role), message_id)
    if len(held) < 2:
        return False
    fetched = await fetch(session, {"UID BODY.PEEK[]": [one.place for one in held]})
    oldest: dict[bytes, Hit] = {}
    for hit in held:
        raw = section_of(fetched.get(hit.place, {}), "") or b""
        if session.directory.semantics is Semantics.PROTON:
            end = header_end(raw, 0, len(raw))
            raw = _BRIDGE_STAMP.sub(b"", raw[:end]) + raw[end:]
        kept = oldest.setdefault(raw, hit)
        if raw and kept is not hit and hit.flags <= kept.flags | _FLAGS_OF_A_NEW_COPY:
            spare = Copy(hit.place.mailbox, hit.uidvalidity, hit.place.uid, hit.flags)
            (await writing.remove(session, [spare])).check("remove a spare copy")
            return True
    return False


async def _create(session: Session, role: Role) -> Mailbox:
    """Never returns: with the new mailbox, the operation starts again."""
    await session.confirm_directory()
    name = role.value.title()
    if session.directory.semantics is Semantics.FOLDERS:
        # Courier and older Cyrus keep every folder under INBOX.
        for path in (name, f"INBOX{session.directory.delimiter}{name}"):
            if not (await session.connection.run(Command("CREATE", wire_name_of(path)))).failure:
                await session.connection.run(Command("SUBSCRIBE", wire_name_of(path)))
                break
        session.directory_confirmed = False
        await session.confirm_directory()
    raise NotFound(
        f"This account shows no {name} mailbox. The owner can make it visible to IMAP, or set "
        f"`roles.{role}`."
    )
