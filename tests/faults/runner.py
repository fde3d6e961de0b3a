"""One run: a new mailbox, a call with one fault, a restart of mailgw, and a look at the server."""

import asyncio
import contextlib
import os
import random
import tempfile
from collections import Counter
from dataclasses import dataclass
from unittest import mock

from mailgw.gateway.sending import sent_copy
from mailgw.mailstore import store
from tests.faults import injection
from tests.faults.caller import call, start_mailgw, start_victim
from tests.faults.injection import WRITING, Injector
from tests.faults.scenarios import RECIPIENT, SCENARIOS, SUBJECTS, Call, fill
from tests.mail import DELETED, settle
from tests.rig.dovecot import Dovecot
from tests.rig.gluon import Gluon
from tests.rig.tap import Tap

SERVERS = ("dovecot", "dovecot-nomove", "dovecot-bare", "gluon")
_HANG_SECONDS = 60
_REUSE_PROCESSES = "service imap {\n  service_count = 100\n}"


@dataclass(frozen=True)
class Case:
    server: str
    scenario: str
    kind: str = "none"
    at: int | None = None

    def __str__(self):
        return f"{self.server}:{self.scenario}:{self.kind}:{self.at}"


@dataclass(frozen=True)
class State:
    mailboxes: frozenset[str]
    # By subject, each mailbox that shows the message, with its flags there.
    mail: dict[str, list[tuple[str, tuple[str, ...]]]]

    def of(self, subject):
        return self.mail.get(subject, [])

    def without_spares(self):
        mail = {subject: list(dict.fromkeys(places)) for subject, places in self.mail.items()}
        return State(self.mailboxes, mail)


@dataclass(frozen=True)
class Trace:
    steps: list[str]
    # At the start, before the call, and once mailgw has run again.
    start: State
    before: State
    after: State
    struck: bool


class Runner(contextlib.ExitStack):
    def __init__(self, seed: int):
        super().__init__()
        self._seed = seed
        self._taps, self._rehearsals = {}, {}

    async def cases(self, server: str, scenario: str, kill: bool = True) -> list[list[Case]]:
        """In tiers: every fault at each step that writes, one at each other step, and the rest."""
        chance = random.Random(f"{self._seed} {server} {scenario}")
        writing, reading, rest = tiers = [[], [], []]
        for at, step in enumerate((await self._rehearsal(Case(server, scenario))).steps):
            kinds = injection.kinds_for(step)
            chosen = chance.choice(kinds)
            for kind in kinds:
                tier = writing if _writes(step) else reading if kind == chosen else rest
                tier.append(Case(server, scenario, kind, at))
        if not kill:
            return tiers
        # A new process has more steps, as it must first log in.
        for at, step in enumerate((await self._rehearsal(Case(server, scenario, "kill"))).steps):
            (writing if _writes(step) else rest).append(Case(server, scenario, "kill", at))
        return tiers

    async def run(self, case: Case) -> Trace:
        """Raises if a promise is broken."""
        faultless = Case(case.server, case.scenario)
        rehearsal = None if case == faultless else await self._rehearsal(faultless)
        if case.server not in self._taps:
            server = Gluon() if case.server == "gluon" else Dovecot(case.server, _REUSE_PROCESSES)
            self._taps[case.server] = self.enter_context(
                Tap(self.enter_context(server), record=False)
            )
        tap = self._taps[case.server]
        user = tap.server.new_user()
        tap.server.smtp.reset()
        with (
            tempfile.TemporaryDirectory(prefix="mailgw-fault-") as home,
            mock.patch.dict(os.environ, _environment(user.via(tap), home, case)),
            mock.patch.object(store, "GRACE_SECONDS", injection.GRACE),
            mock.patch.object(sent_copy, "PAUSES", (0,)),
            user.imap() as oracle,
        ):
            fill(user, oracle)
            async with asyncio.timeout(_HANG_SECONDS):
                chance = random.Random(f"{self._seed} {case}")
                return await _Run(case, user, oracle, tap, chance).play(rehearsal)

    async def _rehearsal(self, case: Case) -> Trace:
        if case not in self._rehearsals:
            self._rehearsals[case] = await self.run(case)
        return self._rehearsals[case]


class _Run:
    def __init__(self, case, user, oracle, tap, chance):
        self._case, self._user, self._oracle, self._tap = case, user, oracle, tap
        self._chance = chance
        self._scenario = SCENARIOS[case.scenario]
        self._tool = self._scenario.call.tool
        self._injector = Injector(case.kind, case.at, chance)
        self._subjects = {}

    async def play(self, rehearsal: Trace | None) -> Trace:
        start = rehearsal.start if rehearsal else self._state()
        async with start_mailgw() as gateway:
            if earlier := self._scenario.earlier:
                done = await call(gateway, earlier.tool, await self._arguments(gateway, earlier))
                assert "error" not in done, done
            before = rehearsal.before if rehearsal else self._state()
            arguments = await self._arguments(gateway, self._scenario.call)
            with self._injector.armed(self._tap, self._user.server.smtp):
                if self._case.kind == "kill":
                    result = await self._call_and_kill(arguments)
                else:
                    result = await call(gateway, self._tool, arguments)
        answered = None if result.keys() & {"error", "killed", "warning"} else self._state()
        if self._case.kind in ("none", "split"):
            assert not {"error", "failed", "warning"} & result.keys(), result
        async with start_mailgw() as gateway:
            assert "error" not in await call(gateway, "list_mailboxes", {})
            after = self._state()
            goal = rehearsal.after if rehearsal else after
            self._check_answer(result, before, answered, goal)
            self._check_mail(before, after, goal)
            if self._tool == "sync":
                await self._check_index(gateway)
            elif self._tool == "send_message":
                await self._check_delivery(gateway, arguments, result)
            else:
                await self._check_undo(gateway, start, before)
        return Trace(self._injector.steps, start, before, after, self._injector.struck.is_set())

    async def _arguments(self, gateway, planned: Call) -> dict:
        if not planned.about:
            return planned.arguments
        name, mailbox, *subjects = planned.about
        listed = (await call(gateway, "list_messages", {"mailbox": mailbox}))["messages"]
        self._subjects = {
            one["ref"]: one["subject"] for one in listed if one["subject"] in subjects
        }
        refs = list(self._subjects)
        return planned.arguments | {name: refs if name == "refs" else refs[0]}

    async def _call_and_kill(self, arguments) -> dict:
        victim = start_victim(self._tool, arguments)
        try:
            while victim.is_alive() and not self._injector.struck.is_set():
                await asyncio.sleep(0.001)
            await asyncio.sleep(self._chance.uniform(0, 0.004))
            assert not victim.exitcode
        finally:
            victim.kill()
            victim.join()
        await asyncio.sleep(injection.GRACE)  # What it had sent is still on its way.
        return {"killed": True}

    def _check_answer(self, result, before, answered, goal):
        """No result claims more than happened."""
        if answered is None or result.get("status") == "unknown":
            return
        failed = {one["ref"] for one in result.get("failed", ())}
        if not failed:
            if self._injector.overrun and self._injector.steps[self._case.at] == "APPEND":
                answered = answered.without_spares()  # Those go when mailgw next runs.
            assert answered == goal, f"False success: {result}, but {answered}"
        elif "undo" not in self._case.scenario:
            changed = [subject for ref, subject in self._subjects.items() if ref not in failed]
            assert result["changed"] == len(changed), result
            for subject in changed:
                assert answered.of(subject) == goal.of(subject), f"False success: {result}"
            for one in result["failed"]:
                subject = self._subjects[one["ref"]]
                if "unknown" not in one["reason"] and not self._injector.overrun:
                    assert answered.of(subject) == before.of(subject), f"False failure: {result}"

    def _check_mail(self, before, after, goal):
        """Each message is as it was, or as it was meant to be."""
        assert after.mailboxes in (before.mailboxes, goal.mailboxes), after
        for subject in {*before.mail, *after.mail}:
            ends, now = [before.of(subject), goal.of(subject)], after.of(subject)
            if self._case.scenario == "undo-delete":  # On Proton, labels and flags come back later.
                assert _folders(now) in map(_folders, ends), f"{subject} is in {now}"
            elif self._case.scenario == "send-draft" and subject == "old":
                # The draft goes, and its copy in Sent comes, only once the letter has left.
                now = [(name, tuple(f for f in flags if f != DELETED)) for name, flags in now]
                assert not Counter(now) - Counter(ends[0] + ends[1]), f"{subject} is in {now}"
                assert now == ends[0] or self._user.server.smtp.received, f"{subject} is in {now}"
            else:
                assert now in ends, f"{subject} is in {now}, and should be in one of {ends}"

    async def _check_undo(self, gateway, start, before):
        results = [await call(gateway, "undo", {}) for _ in range(2)]
        restored = self._state()
        if self._tool == "create_draft":  # A new draft stays.
            start = before
            restored.mail.pop("new", None)
        assert restored == start, f"Undo gave {results}, and left {restored} for {start}"

    async def _check_delivery(self, gateway, arguments, result):
        received = self._user.server.smtp.received
        if result.keys() & {"error", "status"} and result.get("status") != "unknown":
            assert len(received) == (result.get("status") == "sent"), result
        again = await call(gateway, "send_message", arguments)
        assert len(received) <= 1, f"Delivered twice: {result}, then {again}"
        if not received:
            was_invited = "SMTP 354" in self._injector.steps
            assert was_invited and "error" not in result, f"Held back: {result}, then {again}"
            assert "not known" in again.get("note", ""), f"False claim: {result}, then {again}"

    async def _check_index(self, gateway):
        state = await call(gateway, "sync", {})
        assert state.get("state") == "complete", state
        found = await call(gateway, "search_messages", {"query": "text"})
        assert not found.keys() & {"matched_by", "incomplete"}, found
        # On Proton, mail that is flagged \Deleted in its folder still shows in All Mail.
        subjects = [one["subject"] for one in found["messages"] if one["subject"] != "doomed"]
        assert sorted(subjects) == SUBJECTS, found

    def _state(self) -> State:
        settle(self._user)
        self._oracle.use_uid = False
        oracle, mail, names = self._oracle, {}, set()
        for attributes, _, name in sorted(oracle.list_folders(), key=lambda one: one[2]):
            if b"\\noselect" in map(bytes.lower, attributes):
                continue
            names.add(name)
            count = oracle.select_folder(name, readonly=True)[b"EXISTS"]
            for one in oracle.fetch(list(range(1, count + 1)), ["FLAGS", "ENVELOPE"]).values():
                subject = one[b"ENVELOPE"].subject.decode()
                flags = tuple(sorted({flag.decode() for flag in one[b"FLAGS"]} - {"\\Recent"}))
                # Without UIDPLUS, what mailgw has moved out stays behind with this flag.
                left_behind = self._case.server == "dovecot-bare" and DELETED in flags
                if subject == "doomed" or not left_behind:
                    mail.setdefault(subject, []).append((name, flags))
        oracle.select_folder("INBOX", readonly=True)  # The last one may be about to go.
        return State(frozenset(names), mail)


def _writes(step: str) -> bool:
    return step in WRITING or step.startswith("SMTP")


def _folders(places) -> list[str]:
    return [name for name, _ in places if name != "Starred" and not name.startswith("Labels/")]


def _environment(user, home: str, case: Case) -> dict[str, str]:
    return user.env() | {
        "MAILGW_HOME": home,
        "MAILGW_INDEX": "on" if case.scenario == "sync" else "off",
        "MAILGW_TRUSTED_RECIPIENTS": RECIPIENT,
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
    }
