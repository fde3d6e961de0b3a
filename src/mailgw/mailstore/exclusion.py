"""Recognises the mail of excluded mailboxes wherever else it shows, as in All Mail or a label."""

from collections.abc import Mapping

from mailgw.imap.commands import Syntax
from mailgw.mailstore.catalog import Hidden
from mailgw.mailstore.criteria import search_command
from mailgw.mailstore.envelopes import learn_identities, learn_stamps
from mailgw.mailstore.session import Session
from mailgw.model.errors import ServerRefused
from mailgw.model.mailbox import Mailbox


async def hidden_mail(session: Session) -> Hidden:
    """Costs no round trip while the excluded mailboxes are unchanged."""
    excluded, listings = session.directory.excluded, session.memory.excluded
    await session.visit([(one, ()) for one in excluded if one not in session.versions])
    changed = [
        mailbox
        for mailbox in excluded
        if mailbox not in listings
        or listings[mailbox][0] != session.versions[mailbox]
        or not session.versions[mailbox].uidnext
    ]
    everything = [search_command(session, [Syntax("ALL")])]
    for opened in await session.visit([(mailbox, everything) for mailbox in changed]):
        uids = opened.replies.found()
        await learn_identities(session, {opened.mailbox: uids})
        identities = session.known(opened.mailbox).identities
        if len(uids) < opened.version.messages or any(uid not in identities for uid in uids):
            raise ServerRefused(
                "An excluded mailbox could not be read in full, so its mail cannot be kept out of "
                "results. Try again."
            )
        listings[opened.mailbox] = opened.version, uids
    made_from = tuple(listings[mailbox] for mailbox in excluded)
    if made_from != session.memory.hidden.made_from:
        known = [(session.known(mailbox), listings[mailbox][1]) for mailbox in excluded]
        session.memory.hidden = Hidden(
            frozenset(one.identities[uid].content for one, uids in known for uid in uids),
            frozenset(one.stamps[uid].size for one, uids in known for uid in uids),
            made_from,
        )
    return session.memory.hidden


async def without_hidden(
    session: Session, uids: Mapping[Mailbox, list[int]]
) -> Mapping[Mailbox, list[int]]:
    hidden = await hidden_mail(session)
    if not hidden.contents:
        return uids
    await learn_stamps(session, uids)
    # Only a message of the same size can be a hidden one, and sizes are cheap to ask for.
    suspects = {}
    for mailbox, found in uids.items():
        stamps = session.known(mailbox).stamps
        suspects[mailbox] = {
            uid for uid in found if uid not in stamps or stamps[uid].size in hidden.sizes
        }
    await learn_identities(session, suspects)
    visible = {}
    for mailbox, found in uids.items():
        identities = session.known(mailbox).identities
        unsafe = {
            uid for uid in suspects[mailbox] if uid not in identities or identities[uid] in hidden
        }
        visible[mailbox] = [uid for uid in found if uid not in unsafe]
    return visible
