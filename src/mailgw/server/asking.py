"""Puts a question to the owner through the client, in either era of MCP."""

from typing import Any

import anyio
from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp_types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult
from mcp_types.version import is_version_at_least
from pydantic import ValidationError

from mailgw.gateway.consent.owner import Answer, AnswerComesLater, Decision

PATIENCE_SECONDS = 120.0
# A dialog may cut a longer question short, and nobody can approve what they were not shown.
MAX_CHARACTERS = 10_000
MAX_LINES = 200

# From this revision on, a server cannot call the client: it returns, and is called again.
_RETRYING_ERA = "2026-07-28"
_KEY = "approval"
# Some clients accept a form by themselves, so consent is a typed word with no default.
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "string", "title": "Type yes to approve"}},
    "required": ["confirm"],
}


class ClientOwner:
    def __init__(self, context: Context[None, Any]) -> None:
        self._context = context

    @property
    def earlier_answer(self) -> Answer | None:
        # The SDK seals the state, and ties it to the tool, its arguments and the caller.
        ticket = self._context.request_state
        if ticket is None:
            return None
        return Answer(ticket, _decision((self._context.input_responses or {}).get(_KEY)))

    async def ask(self, question: str, ticket: str) -> Decision:
        context = self._context
        fits = len(question) <= MAX_CHARACTERS and question.count("\n") < MAX_LINES
        if not fits or not self._shows_forms():
            return "awaiting_approval"
        if is_version_at_least(context.protocol_version or "", _RETRYING_ERA):
            raise AnswerComesLater(question, ticket)
        try:
            with anyio.fail_after(PATIENCE_SECONDS):
                result = await context.session.elicit_form(question, _FORM, context.request_id)
        except (TimeoutError, MCPError, ValidationError):
            return "awaiting_approval"
        return _decision(result)

    def _shows_forms(self) -> bool:
        capabilities = self._context.client_capabilities
        modes = capabilities.elicitation if capabilities else None
        # Before there were modes, an empty object meant forms.
        return modes is not None and (modes.form is not None or modes.url is None)


def input_required(asked: AnswerComesLater) -> InputRequiredResult:
    form = ElicitRequestFormParams(message=asked.question, requested_schema=_FORM)
    return InputRequiredResult(
        input_requests={_KEY: ElicitRequest(params=form)}, request_state=asked.ticket
    )


def _decision(result: object) -> Decision:
    if not isinstance(result, ElicitResult) or result.action == "cancel":
        return "awaiting_approval"
    if result.action == "decline":
        return "declined"
    typed = (result.content or {}).get("confirm")
    if not isinstance(typed, str) or not typed.strip():
        return "awaiting_approval"  # No person filled this in.
    return "approved" if typed.strip().lower() == "yes" else "declined"
