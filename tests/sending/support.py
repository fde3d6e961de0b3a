"""An owner who answers forms, and ways to look at what was sent."""

import email
import email.policy

import anyio
from mcp_types import ElicitResult

from tests.mail import DELETED, settle

LEGACY, MODERN = ERAS = ("legacy", "2026-07-28")
BOB, EVE = "bob@example.net", "eve@evil.example"


def typed(word):
    return ElicitResult(action="accept", content={"confirm": word})


YES, DECLINE = typed("yes"), ElicitResult(action="decline")


class Owner:
    """Gives `answers` in turn, and then repeats the last. None never answers."""

    def __init__(self, *answers, meanwhile=None):
        self.answers = list(answers)
        self.meanwhile = meanwhile
        self.forms = []

    @property
    def question(self):
        return self.forms[-1].message

    def client(self, era=MODERN):
        return {"mode": era, "elicitation_callback": self._answer}

    async def _answer(self, _context, form):
        self.forms.append(form)
        if self.meanwhile and len(self.forms) == 1:
            await self.meanwhile()
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return answer or await anyio.sleep_forever()


async def first_round(assistant, tool="send_message", **arguments):
    """In the newer era: the question, which the client is meant to answer in a second call."""
    return await assistant.client.session.call_tool(tool, arguments, allow_input_required=True)


async def second_round(assistant, state, answer=YES, tool="send_message", **arguments):
    return await assistant.client.session.call_tool(
        tool,
        arguments,
        input_responses={"approval": answer},
        request_state=state,
        allow_input_required=True,
    )


def parsed(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


def text_of(message, kind="plain"):
    return message.get_body((kind,)).get_content().replace("\r\n", "\n")


def files_of(message):
    return {one.get_filename(): one.get_payload(decode=True) for one in message.iter_attachments()}


def held(user, role):
    settle(user)
    return [one for one in user.messages(user.path(role)) if DELETED not in one.flags]


def delivered(user):
    """What the SMTP server took from this user. GreenMail delivers, so there write to `user`."""
    if user.server.smtp is None:
        return [parsed(one.raw) for one in user.messages() if one.raw.startswith(b"Return-Path")]
    return [parsed(one.raw) for one in user.server.smtp.received]


def margin_lines(question):
    """mailgw's own words."""
    return [line for line in question.splitlines() if line and not line.startswith("    |")]


def content_of(question):
    return "".join(line[6:] for line in question.splitlines() if line.startswith("    |"))


async def eventually(condition):
    with anyio.fail_after(20):
        while not (value := condition()):
            await anyio.sleep(0.05)
    return value
