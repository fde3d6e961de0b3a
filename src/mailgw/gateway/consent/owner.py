"""How a door reaches the owner. Kept apart from approval.py so that start-up loads no storage."""

from typing import Literal, NamedTuple, Protocol

Decision = Literal["approved", "declined", "awaiting_approval"]


class Answer(NamedTuple):
    ticket: str
    decision: Decision


class Owner(Protocol):
    """Only a door makes one: nothing in a tool's arguments can stand in for it."""

    @property
    def earlier_answer(self) -> Answer | None:
        """What came with this call, where it repeats one that ended in `AnswerComesLater`."""

    async def ask(self, question: str, ticket: str) -> Decision:
        """`awaiting_approval` where the question could not be shown or got no answer."""


class AnswerComesLater(Exception):
    """Ends a call, so that the door can put the question. The call may then be made again."""

    def __init__(self, question: str, ticket: str) -> None:
        super().__init__()
        self.question = question
        self.ticket = ticket
