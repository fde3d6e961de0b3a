"""Reads what a letter is made from, and tidies up once a letter has gone."""

from dataclasses import replace

from mailgw.mailstore.appending import with_message_id
from mailgw.mailstore.changes import writing
from mailgw.mailstore.changes.survey import Copy, identify
from mailgw.mailstore.download import Download, download_ref, is_named_by
from mailgw.mailstore.envelopes import fetch_hits
from mailgw.mailstore.session import Session
from mailgw.model.errors import LimitExceeded, Refused
from mailgw.model.mailbox import Kind, Place, Semantics
from mailgw.model.query import ANSWERED
from mailgw.model.ref import Ref, StaleRef
from mailgw.model.roles import Role

MAX_MESSAGE_BYTES = 80 * 2**20


async def download_whole(session: Session, ref: Ref) -> Download:
    """Every byte in one piece, as a draft or a message to forward is needed."""
    if not ref.small:
        where = (await identify(session, [ref])).get(ref)
        if where and where.subject.size > MAX_MESSAGE_BYTES:
            raise LimitExceeded(
                f"The message is over {MAX_MESSAGE_BYTES >> 20} MB. Use a mail app."
            )
    return await download_ref(session, replace(ref, small=True))


async def open_draft(session: Session, ref: Ref) -> Download:
    """The message as Drafts holds it, even if the ref came through a label or All Mail."""
    found = await download_whole(session, ref)
    mailbox, envelope = found.hit.place.mailbox, found.hit.envelope
    if mailbox.role is Role.DRAFTS:
        return found
    if mailbox.kind is not Kind.FOLDER:
        drafts = session.directory.with_role(Role.DRAFTS)
        for hit in await with_message_id(session, drafts, envelope.message_id):
            if hit.envelope.identity == envelope.identity:
                return replace(found, hit=hit)
    raise Refused(
        "This message is not in Drafts, so it is not a draft. To pass it on, use `forward_ref`."
    )


async def remove_draft(ref: Ref, session: Session) -> None:
    """For good, so only where the letter has been sent or mailgw itself put it there."""
    if (copy := await _copy(session, ref)) is None:
        return  # As after a first attempt whose answer was lost.
    if copy.mailbox.role is not Role.DRAFTS:
        raise StaleRef
    (await writing.remove(session, [copy])).check("remove the draft")


async def mark_answered(ref: Ref, session: Session) -> None:
    if (copy := await _copy(session, ref)) is None:
        raise StaleRef
    copies = [copy]
    commands = writing.on(session, copies, "UID STORE", *writing.flag_change([ANSWERED], "+"))
    (await writing.send(session, copies, commands)).check("set the flag")


async def _copy(session: Session, ref: Ref) -> Copy | None:
    """UIDVALIDITY vouches for the UID, except on Bridge, which has reused some."""
    mailbox = session.directory.of_ref(ref)
    if session.directory.semantics is Semantics.PROTON:
        hits = (await fetch_hits(session, [Place(mailbox, ref.uid)])).values()
        if not hits and session.versions[mailbox].uidvalidity == ref.uidvalidity:
            return None
        # An interrupted removal leaves it flagged \Deleted.
        if not any(is_named_by(ref, replace(hit, flags=frozenset())) for hit in hits):
            raise StaleRef
    session.connection.selected = None  # An older selection may not know of the message.
    return Copy(mailbox, ref.uidvalidity, ref.uid, frozenset())
