"""Tries each limit in a process with capped memory and CPU time. Linux only. See docs/limits.md."""

import argparse
import asyncio
import os
import resource
import signal
import sys
import tempfile
import traceback

import pytest

from tests.fuzz.edges import LIMITS, TRIALS
from tests.fuzz.edges.trial import Bench, Trial

HANG_SECONDS = 1800


def capped(trial: Trial, home: str) -> bool:
    """The caps are inherited, so they also hold for a mailgw that the trial starts."""
    for kind, most in [
        (resource.RLIMIT_DATA, trial.mebibytes << 20),
        (resource.RLIMIT_CPU, trial.cpu_seconds),
        (resource.RLIMIT_CORE, 0),
    ]:
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
    signal.alarm(HANG_SECONDS)
    for name in [name for name in os.environ if name.startswith("MAILGW_")]:
        del os.environ[name]
    os.environ["MAILGW_HOME"] = home
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"

    async def run():
        async with Bench() as bench:
            try:
                if (running := trial.function(bench, LIMITS[trial.limit])) is not None:
                    await running
            except (Exception, pytest.fail.Exception):  # The client would bury it in groups.
                print(traceback.format_exc()[-2000:], flush=True)
                return False
        return True

    return asyncio.run(run())


def start(trial: Trial, home: str) -> int:
    if child := os.fork():
        return child
    try:
        os._exit(not capped(trial, home))
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz.edges")
    parser.add_argument("words", nargs="*", help="only the limits whose name has one of these")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    waiting = [one for one in TRIALS if any(word in one.limit for word in options.words or [""])]
    if not waiting:
        parser.error("No limit has such a name.")
    total, failed, running = len(waiting), 0, {}
    with tempfile.TemporaryDirectory(prefix="mailgw-edges-") as homes:
        while waiting or running:
            while waiting and len(running) < options.jobs:
                trial = waiting.pop(0)
                running[start(trial, tempfile.mkdtemp(dir=homes))] = trial
            child, status, usage = os.wait4(-1, 0)
            trial, code = running.pop(child), os.waitstatus_to_exitcode(status)
            failed += bool(code)
            verdict = "FAILED" * (code > 0) or (signal.Signals(-code).name if code else "ok")
            used = f"{usage.ru_utime + usage.ru_stime:6.1f} s {usage.ru_maxrss >> 10:5} MiB"
            print(f"{verdict:7} {used}  {trial.limit} ({trial.function.__name__})", flush=True)
    print(f"{total} trials, {failed} failed")
    return bool(failed)


sys.exit(main())
