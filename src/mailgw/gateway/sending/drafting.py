"""Writing, replacing and reading back drafts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from mailgw.accounts.account import Access
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.organizing.organize import change_refs
from mailgw.gateway.sending import letters
from mailgw.gateway.sending.storing import remove_spares, store_letter
from mailgw.gateway.summaries import ref_at
from mailgw.mailstore.appending import own_mailbox
from mailgw.mailstore.changes.requests import Delete
from mailgw.mailstore.drafts import open_draft
from mailgw.mailstore.session import Session
from mailgw.message.compose.composer import Composed, Letter, require_own, usual_sender
from mailgw.message.compose.outgoing import from_draft
from mailgw.model.errors import MailgwError, Refused
from mailgw.model.mail import Hit
from mailgw.model.ref import Ref
from mailgw.model.results import as_many_as_fit
from mailgw.model.roles import Role
from mailgw.state import audit, drafts
from mailgw.state.drafts import DraftNote


@dataclass(frozen=True)
class Drafted:
    ref: str
    recipients: Sequence[str]
    warning: str
    # Brings the replaced draft back from Trash.
    undo_id: str


def ref_of(opened: OpenAccount, hit: Hit) -> str:
    return str(ref_at(opened.account, hit.place, hit.uidvalidity, hit.envelope))


def listed_recipients(composed: Composed) -> list[str]:
    return as_many_as_fit(composed.outgoing.recipients, 8000)


async def create_draft(gateway: Gateway, letter: Letter, replace_ref: str) -> Drafted:
    """The old draft goes to Trash only once the new one is stored."""
    opened = letters.account_for(gateway, letter, replace_ref)
    with letters.attempt(gateway, opened, "create_draft", Access.ORGANIZE):
        old = None
        if replace_ref:  # It may name a spare copy.
            old = (await opened.store.run(partial(open_draft, ref=Ref.parse(replace_ref)))).hit
        else:
            await remove_spares(opened)
        composed = await letters.write(gateway, opened, letter)
        warnings, undo_id = list(composed.warnings), ""
        if old is None:
            note = await store(opened, composed)
        else:
            earlier = note_about(opened, old)
            if not (letter.reply_to_ref or letter.forward_ref):
                ancestors = old.envelope.references or tuple(earlier.ancestors.split())
                outgoing = replace(composed.outgoing, ancestors=ancestors)
                composed = replace(composed, outgoing=outgoing, answers=earlier.answers)
            note = await store(opened, composed, waiting=earlier.waiting)
            drafts.forget(opened.state, earlier.ref)
            if old.envelope.attachment_count and not (letter.attachments or letter.forward_ref):
                warnings.append("The old draft had attachments, and the new one has none.")
            try:
                undo_id = await move_to_trash(gateway, opened, earlier.ref, approved=False)
            except MailgwError as error:
                warnings.append(f"The new draft is saved, but the old one is still there: {error}")
        return Drafted(note.ref, listed_recipients(composed), " ".join(warnings), undo_id)


async def store(
    opened: OpenAccount, composed: Composed, *, waiting: bool = False, stands_for: str = ""
) -> DraftNote:
    async def is_excluded(session: Session) -> bool:
        return own_mailbox(session, Role.DRAFTS) in session.directory.excluded

    if await opened.store.run(is_excluded):
        raise Refused(
            "Drafts is excluded, so a letter can be neither saved nor left to wait for approval. "
            "Nothing was sent. Only the owner can change `exclude`."
        )
    outgoing = composed.outgoing
    hit = await store_letter(opened, Role.DRAFTS, outgoing.as_bytes(with_bcc=True))
    note = DraftNote(
        ref=ref_of(opened, hit),
        message_id=hit.envelope.message_id,
        ancestors=" ".join(outgoing.ancestors),
        answers=composed.answers,
        stands_for=stands_for,
        waiting=waiting,
    )
    drafts.save(opened.state, note)
    audit.record(opened.state, "create_draft", "done", ref=note.ref, recipients=outgoing.recipients)
    return note


async def load(opened: OpenAccount, ref: str) -> tuple[Composed, DraftNote]:
    """The draft as the server holds it now, ready to be sent."""
    found = await opened.store.run(partial(open_draft, ref=Ref.parse(ref)))
    note = note_about(opened, found.hit)
    outgoing = from_draft(found.raw or b"", usual_sender(opened.account), note.ancestors.split())
    require_own(opened.account, outgoing.sender)
    return Composed(outgoing, answers=note.answers), note


def note_about(opened: OpenAccount, hit: Hit) -> DraftNote:
    ref, message_id = ref_of(opened, hit), hit.envelope.message_id
    note = drafts.about(opened.state, ref, message_id)
    if note and note.ref != ref:  # Saved again by a mail app, so it is now the owner's own work.
        drafts.forget(opened.state, note.ref)
        note = replace(note, ref=ref, stands_for="")
        drafts.save(opened.state, note)
    return note or DraftNote(ref=ref, message_id=message_id)


async def move_to_trash(gateway: Gateway, opened: OpenAccount, ref: str, *, approved: bool) -> str:
    """Returns the undo id. Nobody is asked, since the caller could not be run again."""
    unasked = replace(gateway, owner=None)
    moved = await change_refs(unasked, opened, Delete(), [Ref.parse(ref)], approved=approved)
    if moved.failed:
        raise MailgwError(moved.failed[0].reason)
    if moved.status:
        raise Refused("so much has gone to Trash this hour that it waits for `mailgw approve`.")
    return moved.undo_id
