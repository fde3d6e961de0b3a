"""Tells mail that mailgw put into a mailbox from mail that arrived there."""

from mailgw.gateway.gateway import OpenAccount
from mailgw.mailstore.session import Session
from mailgw.model.mail import Identity
from mailgw.model.mailbox import Kind, Place
from mailgw.model.roles import Role
from mailgw.state import cursors, placements


def is_own_doing(opened: OpenAccount, session: Session, place: Place, identity: Identity) -> bool:
    if not opened.has_state:
        return False
    state, mailbox = opened.state, place.mailbox
    if mailbox.kind is not Kind.VIEW:
        uidvalidity = session.versions[mailbox].uidvalidity
        return placements.was_placed(state, mailbox.name, identity, uidvalidity, place.uid)
    # The server fills a view by itself: All Mail with drafts and with what leaves Trash or Spam,
    # Starred with what is flagged anywhere.
    return any(
        placements.was_placed(state, cause.name, identity)
        or cursors.was_changed_in(state, cause.name, identity)
        for cause in session.directory.mailboxes
        if mailbox.role is not Role.ALL or cause.discarded or cause.role is Role.DRAFTS
    )
