"""One HTTP process with many accounts and clients, on the rig's Dovecot, with default settings.

    python -m tests.bench.many_accounts [--accounts 200] [--clients 50] [--seconds 5]

Each client has a token for its share of the accounts, and calls without a pause. Every answer is
checked against its account. Rounds alternate between all being well and further clients calling
a dead account, whose server accepts connections and then says nothing.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import socket
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import psutil

from mailgw.gateway.setup.tokens import create_token
from tests.http_server import ERAS, HttpServer, write_config
from tests.rig.dovecot import Dovecot
from tests.rig.letters import letter

MEMORY_LIMIT_MB = 500
STUCK_CALLS = 10


class Tally:
    def __init__(self):
        self.seconds = defaultdict(list)
        self.round = "first use"
        self.errors, self.wrong = [], []
        self.megabytes = self.own_megabytes = self.open_files = self.threads = 0

    async def call(self, assistant, tool, **arguments):
        started = time.perf_counter()
        result = await assistant.call(tool, **arguments)
        self.seconds[self.round].append(time.perf_counter() - started)
        return result

    async def watch(self, process):
        """Workers count too. Pages that they share count once for each, which errs high."""
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes = [one.memory_info().rss / 1e6 for one in (process, *process.children(True))]
                self.megabytes = max(self.megabytes, sum(sizes))
                self.own_megabytes = max(self.own_megabytes, sizes[0])
                self.open_files = max(self.open_files, process.num_fds())
                self.threads = max(self.threads, process.num_threads())
            await asyncio.sleep(0.25)


def fill(name, user, messages):
    user.deliver_all(
        letter(f"Report {number} of {name}", f"Figures for {name} alone. " * 80, to=user.email)
        for number in range(messages)
    )


async def visit(assistant, name, messages, tally):
    """Lists, searches, reads and changes one account."""
    try:
        listed = await tally.call(assistant, "list_messages", account=name)
        found = await tally.call(assistant, "search_messages", account=name, query="figures")
        ref = found["messages"][0]["ref"]
        read = await tally.call(assistant, "get_message", ref=ref)
        star = not read.get("starred")
        change = await tally.call(
            assistant, "flag_messages", refs=[ref], flag="starred", value=star
        )
    except Exception as error:
        tally.errors.append(f"{name}: {error!r}")
        return
    summaries = [*listed["messages"], *found["messages"], read]
    if not (
        all(one["subject"].endswith(f" of {name}") for one in summaries)
        and f"for {name} alone" in read["text"]
        and (listed["total"], found["total"], change["changed"]) == (messages, messages, 1)
    ):
        tally.wrong.append(name)


async def measure(served, shares, dead_token, options):
    tally = Tally()

    async def first_use(assistant, names):
        for name in names:
            await visit(assistant, name, options.messages, tally)

    async def keep_busy(assistant, names, until):
        for name in itertools.takewhile(lambda _: time.monotonic() < until, itertools.cycle(names)):
            await visit(assistant, name, options.messages, tally)

    async def call_dead():
        async with served.assistant(dead_token) as assistant:
            while True:
                await assistant.error("list_messages")

    async with contextlib.AsyncExitStack() as stack:
        watching = asyncio.create_task(tally.watch(psutil.Process(served.process.pid)))
        clients = [
            (await stack.enter_async_context(served.assistant(token, era)), names)
            for (token, names), era in zip(shares.items(), itertools.cycle(ERAS))
        ]
        await asyncio.gather(*(first_use(*client) for client in clients))
        for tally.round in ("all well", "one dead", "one dead", "all well") * 3:
            count = STUCK_CALLS if tally.round == "one dead" else 0
            stuck = [asyncio.create_task(call_dead()) for _ in range(count)]
            until = time.monotonic() + options.seconds
            await asyncio.gather(*(keep_busy(*client, until) for client in clients))
            tally.errors += [f"dead: {task.exception()!r}" for task in stuck if not task.cancel()]
            await asyncio.gather(*stuck, return_exceptions=True)
        watching.cancel()
    return tally


def report(tally):
    for name, seconds in tally.seconds.items():
        median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
        print(
            f"{name}: {len(seconds)} calls, median {median * 1e3:.0f} ms, p95 {slow * 1e3:.0f} ms"
        )
    well, dead = (statistics.median(tally.seconds[name]) for name in ("all well", "one dead"))
    print(f"median with one dead account / with all well: {dead / well:.2f}")
    print(f"errors: {len(tally.errors)}; wrong answers: {len(tally.wrong)}", *tally.errors[:3])
    print(
        f"peak memory: {tally.megabytes:.0f} MB ({tally.own_megabytes:.0f} MB without workers); "
        f"{tally.open_files} open files, {tally.threads} threads"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"accounts": 200, "clients": 50, "messages": 50, "seconds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    # Dovecot's defaults are sized for fewer connections.
    room = "default_process_limit = 2000\ndefault_client_limit = 4000\n"
    with (
        Dovecot(extra_config=room) as dovecot,
        socket.create_server(("127.0.0.1", 0)) as silent,
        tempfile.TemporaryDirectory() as home,
    ):
        for name in [name for name in os.environ if name.startswith("MAILGW_")]:
            del os.environ[name]
        os.environ["MAILGW_HOME"] = home
        os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        users = {f"box{number}": dovecot.new_user() for number in range(options.accounts)}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, users, users.values(), itertools.repeat(options.messages)))
        dead = dovecot.new_user()
        dead.imap_port = silent.getsockname()[1]
        write_config(home, users | {"dead": dead})
        shares = {}
        for number in range(options.clients):
            names = list(users)[number :: options.clients]
            shares[create_token(f"client{number}", names, "organize")[0]] = names
        dead_token, _ = create_token("dead", ["dead"], "read")
        with HttpServer() as served:
            tally = asyncio.run(measure(served, shares, dead_token, options))
            report(tally)
            started = time.monotonic()
            served.process.terminate()
            status = served.process.wait(60)
            print(f"SIGTERM: exit status {status} after {time.monotonic() - started:.1f} s")
            print(served.log[-2000:])
    sys.exit(bool(tally.errors or tally.wrong or status or tally.megabytes > MEMORY_LIMIT_MB))


if __name__ == "__main__":
    main()
