"""Runs a task, a start or a first sync, and records what it cost."""

import asyncio
import contextlib
import json
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from statistics import median

import psutil
from mcp import MCPError
from mcp.client.stdio import get_default_environment

from tests.assistant import MAILGW
from tests.bench.contenders import Failed, NotOffered, settings
from tests.bench.tasks import Wrong


@dataclass(frozen=True)
class Outcome:
    seconds: float | None = None
    round_trips: int | None = None
    bytes_down: int | None = None
    # Resident, of the whole process tree.
    megabytes: float | None = None
    tool_list_bytes: int | None = None
    # Why this does not count as having done the task.
    fault: str = ""
    remark: str = ""
    # For the terminal only: it may hold paths and mail.
    detail: str = ""

    @property
    def counts(self):
        return self.seconds is not None and not self.fault


class Clock:
    """`async with` takes one sample."""

    def __init__(self, site):
        self._relays = site.imap, site.smtp
        self.samples = []

    async def __aenter__(self):
        for relay in self._relays:
            relay.reset()
        self._start = time.perf_counter()

    async def __aexit__(self, failure, *_):
        seconds = time.perf_counter() - self._start
        if failure is None:
            round_trips = sum(relay.round_trips for relay in self._relays)
            self.samples.append((seconds, round_trips, sum(r.bytes_down for r in self._relays)))


async def run_task(task, who, repetitions, patience):
    """In a new process, so that nothing is left over from another task."""
    clock, fault, remark = Clock(who.site), "", ""
    others = set(psutil.Process().children())
    async with who.running():
        for run in range(task.warm_ups + repetitions):
            try:
                async with asyncio.timeout(patience):
                    remark = await task.attempt(who, clock, run) or remark
            except Wrong as wrong:
                fault = str(wrong)
            except NotOffered as missing:
                return Outcome(fault=str(missing))
            except TimeoutError:
                return Outcome(fault=f"no answer in {patience:g} s")
            except (Failed, MCPError) as error:
                return Outcome(fault="error", detail=str(error)[:300])
            if run < task.warm_ups:
                await asyncio.sleep(0.5)  # Lets a start's background work end.
        megabytes = sum(map(_megabytes, set(psutil.Process().children()) - others))
    seconds, trips, down = map(median, zip(*clock.samples[task.warm_ups :], strict=True))
    return Outcome(seconds, round(trips), round(down), megabytes, fault=fault, remark=remark)


async def run_starts(contenders, repetitions):
    """In turns, because the difference that matters is smaller than the machine's drift."""
    times, outcomes = {who.key: [] for who in contenders}, {}
    for _ in range(1 + 2 * repetitions):
        for who in contenders:
            others, start = set(psutil.Process().children()), time.perf_counter()
            async with who.running():
                times[who.key].append(time.perf_counter() - start)
                outcomes[who.key] = Outcome(
                    megabytes=sum(map(_megabytes, set(psutil.Process().children()) - others)),
                    tool_list_bytes=len(
                        who.tools.model_dump_json(by_alias=True, exclude_none=True)
                    ),
                )
    return {key: replace(one, seconds=median(times[key][1:])) for key, one in outcomes.items()}


def first_sync(site):
    """Straight to the server, with no relay between."""
    with tempfile.TemporaryDirectory() as home:
        environment = get_default_environment() | settings(site.user, home, "on")
        outcome, output = _watched([*MAILGW, "sync", "--json"], environment)
    if outcome.counts and json.loads(output)["accounts"][0]["messages"] != len(site.truth.mail):
        return replace(outcome, fault="misses mail")
    return outcome


def mu_index(site):
    if not shutil.which("mu"):
        return Outcome(fault="not installed (Debian: maildir-utils)")
    with tempfile.TemporaryDirectory() as home:
        own = f"--muhome={home}"
        quietly = {"check": True, "capture_output": True}
        subprocess.run(["mu", "init", own, f"--maildir={site.user.maildir()}"], **quietly)
        outcome, _ = _watched(["mu", "index", "--quiet", own], None)
        found = subprocess.run(["mu", "find", own, "--fields=l", ""], **quietly).stdout
    missing = len(site.truth.mail) - found.count(b"\n")
    return replace(outcome, remark=f"left out {missing:,} messages") if missing else outcome


def _watched(command, environment):
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start, peak = time.perf_counter(), 0
        with psutil.Popen(command, env=environment, stdout=output, stderr=errors) as process:
            while process.poll() is None:
                peak = max(peak, _megabytes(process))
                time.sleep(0.1)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            return Outcome(fault="error", detail=errors.read().decode()[-300:]), b""
        return Outcome(seconds, megabytes=peak), output.read()


def _megabytes(process):
    resident = 0
    with contextlib.suppress(psutil.Error):
        for one in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                resident += one.memory_info().rss
    return resident / 1e6
