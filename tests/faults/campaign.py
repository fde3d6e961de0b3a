"""One process's share of the fault runs."""

import asyncio
import itertools
import logging
import random
import time
import traceback
from collections import Counter

from tests.faults.runner import Case, Runner

TIERS = ("writing steps", "other steps", "the rest")


def run_share(options, job: int) -> Counter:
    """Counts by (fault, server or tier; column). A run is missed if its step never came."""
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # It warns of each write after a cut.
    with Runner(options.seed) as runner:
        return asyncio.run(_run(runner, options, job))


async def _run(runner: Runner, options, job: int) -> Counter:
    deadline = time.monotonic() + options.minutes * 60
    cases = await _share(runner, options, job)
    tally = Counter((tier, "cases") for tier, _ in cases)
    for number, (tier, case) in enumerate(cases[: -(-options.runs // options.jobs)], 1):
        if time.monotonic() > deadline:
            break
        columns = ["runs"]
        try:
            columns += [] if (await runner.run(case)).struck else ["missed"]
        except Exception:
            columns += ["broken"]
            print(f"BROKEN {case}\n{traceback.format_exc(limit=-2)}", flush=True)
        tally.update(itertools.product((tier, case.kind, case.server, "all"), columns))
        if number % 50 == 0:
            print(f"Job {job}: {number} runs, {tally['all', 'broken']} broken", flush=True)
    return tally


async def _share(runner: Runner, options, job: int) -> list[tuple[str, Case]]:
    if options.case:
        named = (text.split(":") for text in options.case[job :: options.jobs])
        return [(TIERS[-1], Case(*words, int(at))) for *words, at in named]
    cases = []
    pairs = list(itertools.product(options.server, options.scenario))
    for server, scenario in pairs[job :: options.jobs]:
        for tier, some in zip(TIERS, await runner.cases(server, scenario), strict=True):
            cases += [(tier, case) for case in some]
    random.Random(options.seed).shuffle(cases)
    return sorted(cases, key=lambda one: TIERS.index(one[0]))
