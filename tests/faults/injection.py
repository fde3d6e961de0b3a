"""Aims one fault at one step: an IMAP command, or a reply of the SMTP server."""

import contextlib
import random
import threading
from unittest import mock

from mailgw.imap import connection
from mailgw.smtp import connection as smtp_connection
from mailgw.smtp import submission
from tests.rig.tap import Cut, Overrun, Split, Stall

GRACE = 0.1
_SILENCE = 0.2

# docs/testing.md says what each one does.
KINDS = (
    *("cut-before", "cut-after", "cut-during", "cut-late", "outage"),
    *("stall-before", "stall-after", "split", "torn", "kill"),
)
WRITING = {"STORE", "COPY", "MOVE", "EXPUNGE", "APPEND", "CREATE", "RENAME", "DELETE", "SUBSCRIBE"}


def kinds_for(step: str) -> list[str]:
    if step.startswith("SMTP"):
        return ["cut-before", "stall-before", "split", "torn"][: 2 if "message" in step else 4]
    kinds = [kind for kind in KINDS if kind != "kill"]
    if step not in WRITING:  # It makes no difference when a read finishes.
        return [kind for kind in kinds if kind not in ("cut-during", "cut-late")]
    return kinds


class Injector:
    """Counts the steps while it is armed, and strikes at step number `at`."""

    def __init__(self, kind: str, at: int | None, chance: random.Random):
        self.kind, self._at, self._chance = kind, at, chance
        self.steps: list[str] = []
        self.struck = threading.Event()
        self.overrun: Overrun | None = None

    @contextlib.contextmanager
    def armed(self, tap, smtp):
        with contextlib.ExitStack() as stack:
            if self.kind.startswith("stall"):
                for module, name in [
                    (connection, "SILENCE_LIMIT"),
                    (connection, "SLOW_COMMAND_SILENCE_LIMIT"),
                    (smtp_connection, "CONNECT_TIMEOUT"),
                    (smtp_connection, "COMMAND_TIMEOUT"),
                    (submission, "_DATA_TIMEOUT"),
                ]:
                    stack.enter_context(mock.patch.object(module, name, _SILENCE))
            stack.enter_context(mock.patch.object(tap, "command_hooks", [self._command]))
            stack.enter_context(mock.patch.object(smtp, "fault", self._reply))
            yield
        if self.overrun:
            self.overrun.finish()

    def _command(self, command):
        if command.name == "LOGOUT":
            return None
        if self.kind == "outage" and self.struck.is_set():
            return Cut()
        return self._step(command.name.removeprefix("UID "))

    def _reply(self, text):
        return self._step(f"SMTP {text.split()[0]}")

    def _step(self, name):
        self.steps.append(name)
        if len(self.steps) - 1 != self._at:
            return None
        self.struck.set()
        # The tap cannot finish a handshake on the side of the server alone.
        when = "before" if self.kind.endswith("before") or name == "STARTTLS" else "after"
        match self.kind:
            case "cut-during" | "cut-late" if name in WRITING:
                soon = self._chance.uniform(0, GRACE / 4)
                self.overrun = Overrun(soon if self.kind == "cut-during" else 30)
                return self.overrun
            case "stall-before" | "stall-after":
                return Stall(when)
            case "split" | "torn":
                return Split(self._chance, torn=self.kind == "torn")
            case "kill":
                return None
        return Cut(when)
