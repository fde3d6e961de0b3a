"""Sees to it that Sent holds exactly one copy of a letter."""

import asyncio

from mailgw.gateway.gateway import OpenAccount
from mailgw.gateway.sending.drafting import ref_of
from mailgw.gateway.sending.storing import store_letter
from mailgw.mailstore.appending import own_mailbox, with_message_id
from mailgw.mailstore.directory import Directory
from mailgw.message.compose.outgoing import Outgoing
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Semantics
from mailgw.model.roles import Role
from mailgw.state import sends
from mailgw.state.sends import Filing

# Seconds before each look for a copy that the provider may be filing.
PAUSES = (0.0, 0.25, 0.5, 1.0, 1.25)


async def file_copy(opened: OpenAccount, outgoing: Outgoing, directory: Directory) -> str:
    """Returns the ref of a copy that mailgw filed, where the assistant may see it."""
    files_copy = opened.account.profile.quirks.saves_sent
    if files_copy is None:
        # Gmail and Bridge file their own, and may be reached under the generic profile.
        is_known = directory.semantics is not Semantics.FOLDERS
        files_copy = is_known or await _provider_files_copy(opened, outgoing.message_id)
    if files_copy:
        return ""
    hit = await store_letter(opened, Role.SENT, outgoing.as_bytes(with_bcc=True))
    return "" if hit.place.mailbox in directory.excluded else ref_of(opened, hit)


async def _provider_files_copy(opened: OpenAccount, message_id: str) -> bool:
    """Learned from the first letter. The next one checks the lesson against the one before it."""
    state, server = opened.state, str(opened.account.smtp)
    known = sends.filing(state, server)
    if known and not known.last_letter:
        return known.files_copy
    copies = len(await _copies(opened, known.last_letter)) if known else 0
    if known is None or (known.files_copy and not copies):  # It may have stopped filing.
        learned = Filing(await _copy_appears(opened, message_id), message_id)
    elif known.files_copy or copies > 1:  # A second copy is one that came late.
        learned = Filing(True, message_id)
    else:
        learned = Filing(False)
    sends.learn_filing(state, server, learned)
    return learned.files_copy


async def _copy_appears(opened: OpenAccount, message_id: str) -> bool:
    for pause in PAUSES:
        await asyncio.sleep(pause)
        if await _copies(opened, message_id):
            return True
    return False


async def _copies(opened: OpenAccount, message_id: str) -> list[Hit]:
    return await opened.store.run(
        lambda session: with_message_id(session, own_mailbox(session, Role.SENT), message_id)
    )
