"""Changes that wait for `mailgw approve`: from a stored payload to its question or its effect."""

import json
from typing import Any

from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.organizing import changing, mailboxes, organize, undo
from mailgw.gateway.organizing.changing import Changed
from mailgw.mailstore.changes.requests import Request
from mailgw.model.changes import MailboxEntry
from mailgw.model.ref import Ref


async def question_for(gateway: Gateway, opened: OpenAccount, payload: str) -> str:
    """The question as things stand now."""
    fields = json.loads(payload)
    if "refs" in fields:
        return await organize.question_about(gateway, opened, *_request(fields))
    if "undo_id" in fields:
        return await undo.question_about(opened, fields["undo_id"])
    return await mailboxes.question_about(opened, fields["name"])


async def carry_out(gateway: Gateway, opened: OpenAccount, payload: str) -> Changed:
    """Call only with the owner's consent."""
    fields = json.loads(payload)
    if "refs" in fields:
        result = await organize.change_refs(gateway, opened, *_request(fields), approved=True)
    elif "undo_id" in fields:
        result = await undo.undo_in(gateway, opened, fields["undo_id"], approved=True)
    else:
        result = await mailboxes.carry_out(gateway, opened, MailboxEntry(fields["name"], "", True))
    return changing.combined([result])


def _request(fields: dict[str, Any]) -> tuple[Request, list[Ref]]:
    (kind,) = (kind for kind, action in organize.ACTIONS.items() if action == fields["action"])
    return kind(**fields["request"]), [Ref.parse(ref) for ref in fields["refs"]]
