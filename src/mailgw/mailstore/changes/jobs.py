"""What a change has yet to do, and has done, to each message."""

from collections import deque
from dataclasses import dataclass, field

from mailgw.model.changes import Entry, Step, Subject
from mailgw.model.ref import Ref


@dataclass(frozen=True)
class Planned:
    subject: Subject
    step: Step
    # The journal entry that this step reverses.
    undoes: int | None = None


@dataclass(eq=False)
class Job:
    """All that a change does to one message."""

    ref: Ref
    # None until they have been planned.
    steps: deque[Planned] | None = None
    done: list[Entry] = field(default_factory=list)
    failure: str = ""
    # Whether an undo gave up on it because the user has changed it since.
    left_alone: bool = False
    # Whether its last plan came from an earlier listing. If so, the next needs a look.
    presumed: bool = False

    @property
    def is_open(self) -> bool:
        return self.steps is None or bool(self.steps)

    def fail(self, reason: object) -> None:
        self.steps, self.failure = deque(), str(reason)

    def leave_alone(self, reason: object) -> None:
        self.left_alone = True
        self.fail(reason)

    def advance(self, outcome: Entry | None, failure: str) -> None:
        """Takes the outcome of its next step."""
        if outcome and self.steps:
            self.steps.popleft()
            self.done.append(outcome)
        elif self.presumed:
            self.steps = None  # What was presumed no longer holds.
        else:
            self.fail(failure)
