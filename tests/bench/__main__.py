"""Measures mailgw beside its peers. docs/performance.md has the method."""

import argparse
import asyncio
import contextlib
import os
import platform
import sys
from datetime import date

from tests.bench import contenders as own
from tests.bench import measure, peers, sites
from tests.bench.report import Report, describe
from tests.bench.tasks import TASKS
from tests.rig.process import Unavailable

CONTENDERS = {
    kind.key: kind
    for kind in (
        *(own.Mailgw, own.WithoutIndex, peers.Codefuturist, peers.EmailServer),
        *(own.OverHttp, own.CommandLine, own.EmptyServer, own.OnGluon, own.OnGluonWithoutIndex),
    )
}
TASK_KEYS = ["sync", "start", *(task.key for task in TASKS)]


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    add = parser.add_argument
    add("--tasks", nargs="+", choices=TASK_KEYS, default=TASK_KEYS)
    add("--contenders", nargs="+", choices=[*CONTENDERS, "mu"], default=[*CONTENDERS, "mu"])
    add("--size", type=int, default=50_000, help="messages on Dovecot (50,000)")
    add("--gluon-size", type=int, default=5_000, help="messages on Gluon (5,000)")
    add("--scale", type=int, default=0, metavar="SIZE", help="also a mailbox of, say, 500000")
    add("--repetitions", type=int, default=5, choices=range(1, sites.TERMS // 2), metavar="N")
    add("--delay", type=float, default=0.04, help="seconds for a round trip (0.04)")
    add("--patience", type=float, default=60, help="seconds until a call counts as hanging (60)")
    add("--keep", action="store_true", help="reuse the Dovecot mailbox and its index next time")
    add("--write", action="store_true", help="put the results into docs/performance.md")
    return parser.parse_args()


def say(text):
    print(text, file=sys.stderr, flush=True)


def set_up(stack, options):
    kinds = [kind for key, kind in CONTENDERS.items() if key in options.contenders]
    kinds += [own.Scaled] if options.scale else []
    builders = {
        "dovecot": (sites.kept_on_dovecot if options.keep else sites.on_dovecot, options.size),
        "gluon": (sites.on_gluon, options.gluon_size),
        "scaled": (sites.on_dovecot, options.scale),
    }
    built, contenders = {}, []
    for kind in kinds:
        kind.install()
        if kind.server not in built:
            build, size = builders[kind.server]
            say(f"Filling a mailbox with {size:,} messages ({kind.server})")
            built[kind.server] = build(stack, size, options.delay)
        contenders.append(kind(built[kind.server]))
    return contenders


async def measure_all(contenders, options):
    outcomes = {}

    def note(task, key, outcome):
        outcomes.setdefault(task, {})[key] = outcome
        say(f"{task:12}{key:18}{describe(outcome)} {outcome.detail}")

    def entrants(task):
        return [who for who in contenders if task in who.only or not who.only]

    if "sync" in options.tasks:  # First, while the server has nothing cached.
        for who in contenders:
            if who.key in ("mailgw", "scaled"):
                note("sync", who.key, measure.first_sync(who.site))
            if who.key == "mailgw" and "mu" in options.contenders:
                note("sync", "mu", measure.mu_index(who.site))
    if options.tasks != ["sync"]:
        say("Bringing the indexes up to date")
        for who in contenders:
            who.prepare()
    if "start" in options.tasks:
        starters = [who for who in entrants("start") if who.server == "dovecot"]
        for key, outcome in (await measure.run_starts(starters, options.repetitions)).items():
            note("start", key, outcome)
    for task in (task for task in TASKS if task.key in options.tasks):
        for who in entrants(task.key):
            who.site.is_intact = not task.restore
            outcome = await measure.run_task(task, who, options.repetitions, options.patience)
            note(task.key, who.key, outcome)
            if task.restore:
                task.restore(who.site)
                who.site.is_intact = True
    return outcomes


def conditions(contenders, options):
    sizes = {who.server: len(who.site.truth.mail) for who in contenders}
    held = [f"{sizes[s]:,} messages on {s.title()}" for s in ("dovecot", "gluon") if s in sizes]
    versions = [f"{who.name} {who.version}" for who in contenders if who.is_peer]
    return (
        f"Measured on {date.today()}: {os.cpu_count()} cores, {platform.system()} "
        f"{platform.machine()}, Python {platform.python_version()}; {' and '.join(held)}; "
        f"{1000 * options.delay:g} ms a round trip; median of {options.repetitions}. "
        f"Peers: {', '.join(versions) or 'none'}."
    )


def main():
    options = parse_options()
    with contextlib.ExitStack() as stack:
        try:
            contenders = set_up(stack, options)
        except Unavailable as missing:
            sys.exit(f"{missing}\nOr leave out what needs it, with --contenders.")
        outcomes = asyncio.run(measure_all(contenders, options))
        # Before the mailboxes are removed, which takes minutes for a large one.
        report, heading = Report(outcomes, contenders, options), conditions(contenders, options)
        print(f"{heading}\n\n{report.markdown()}\n\n{report.scaling()}", flush=True)
        if options.write:
            report.write(heading)
    ours = [who.key for who in contenders if not who.is_peer]
    if any(of_task[key].fault for of_task in outcomes.values() for key in ours if key in of_task):
        sys.exit("mailgw failed a task.")


if __name__ == "__main__":
    main()
