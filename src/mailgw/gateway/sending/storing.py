"""Stores a letter in Drafts or Sent so that, in the end, one copy is there."""

import contextlib
import time
from functools import partial

from mailgw.gateway.gateway import OpenAccount
from mailgw.mailstore.appending import append, remove_spare
from mailgw.model.errors import MailgwError
from mailgw.model.mail import Hit
from mailgw.model.roles import Role
from mailgw.state import appends, audit, placements

# How long a server may go on with an APPEND whose connection broke.
DOUBT_SECONDS = 3600


async def store_letter(opened: OpenAccount, role: Role, raw: bytes) -> Hit:
    hit = await append(opened.store, role, raw, partial(appends.note_repeat, opened.state, role))
    placements.note_stored(opened.state, hit.place.mailbox.name, hit.envelope.identity)
    return hit


async def remove_spares(opened: OpenAccount) -> None:
    """Never in the way: on failure, the next letter or the next start tries again."""
    for one in appends.repeated(opened.state):
        is_last_look = one.time < time.time() - DOUBT_SECONDS
        with contextlib.suppress(MailgwError):
            removing = partial(remove_spare, one.role, one.message_id)
            if removed := await opened.store.run(removing, writing=True):
                audit.record(opened.state, "remove_spare_copy", "done", message_id=one.message_id)
            if removed or is_last_look:
                appends.forget(opened.state, one)
