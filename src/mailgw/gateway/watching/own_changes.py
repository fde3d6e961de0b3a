"""Tells mail that mailgw put into a mailbox from mail that arrived there."""

from mailgw.gateway.gateway import OpenAccount
from mailgw.mailstore.directory import Directory
from mailgw.model.mail import Identity
from mailgw.model.mailbox import Kind, Mailbox
from mailgw.model.roles import Role
from mailgw.state import cursors, journal


def is_own_doing(
    opened: OpenAccount, directory: Directory, mailbox: Mailbox, identity: Identity
) -> bool:
    if not opened.has_state:
        return False
    state = opened.state
    if mailbox.kind is not Kind.VIEW:
        return journal.was_placed(state, mailbox.name, identity)
    # The server fills a view by itself: All Mail with drafts and with what leaves Trash or Spam,
    # Starred with what is flagged anywhere.
    return any(
        journal.was_placed(state, cause.name, identity)
        or cursors.was_changed_in(state, cause.name, identity)
        for cause in directory.mailboxes
        if mailbox.role is not Role.ALL or cause.discarded or cause.role is Role.DRAFTS
    )
