"""The fault runs: `python -m tests.faults`. See docs/testing.md."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from tests.faults.campaign import TIERS, run_share
from tests.faults.injection import KINDS
from tests.faults.runner import SERVERS
from tests.faults.scenarios import SCENARIOS

parser = argparse.ArgumentParser(prog="python -m tests.faults")
parser.add_argument("--runs", type=int, default=2400)
parser.add_argument("--minutes", type=float, default=600, help="start no run after this long")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--jobs", type=int, default=4, help="processes, each with its own servers")
parser.add_argument("--server", nargs="+", default=SERVERS)
parser.add_argument("--scenario", nargs="+", default=list(SCENARIOS), choices=SCENARIOS)
parser.add_argument("--case", nargs="+", help="repeat runs, named as a failure names them")
options = parser.parse_args()

for name in [name for name in os.environ if name.startswith("MAILGW_")]:
    del os.environ[name]
with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
    tally = sum(pool.map(partial(run_share, options), range(options.jobs)), Counter())

columns = ("runs", "missed", "broken")
print(f"{'':14}" + "".join(f"{column:>8}" for column in columns))
for row in (*KINDS, *options.server, "all"):
    print(f"{row:14}" + "".join(f"{tally[row, column]:8}" for column in columns))
for tier in TIERS:
    print(f"{tier}: {tally[tier, 'runs']} of {tally[tier, 'cases']}")
sys.exit(bool(tally["all", "broken"]))
