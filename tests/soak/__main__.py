"""Mixed calls through a real `mailgw serve --http`, to show that nothing grows and nothing leaks.

python -m tests.soak [--minutes 15]
"""

import argparse
import asyncio
import contextlib
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, deque

import psutil

from mailgw.imap.pool import MAX_CONNECTIONS
from tests.http_server import HttpServer
from tests.rig import corpus
from tests.rig.dovecot import Dovecot
from tests.soak import calls
from tests.soak.planted import Planted

# How far the last quarter's median may lie above the second's. The first quarter warms up.
ALLOWED_GROWTH = {"memory MB": 10, "descriptors": 4, "connections": 1, "threads": 4, "children": 1}
RESTART_EVERY = 40  # Rounds.


def usage(process, imap_port):
    connections = [
        one
        for one in process.net_connections()
        if one.status == psutil.CONN_ESTABLISHED and one.raddr.port == imap_port
    ]
    return {
        "memory MB": round(process.memory_info().rss / 2**20),
        "descriptors": process.num_fds(),
        "connections": len(connections),
        "threads": process.num_threads(),
        "children": len(process.children()),
    }


async def cancel_some(call, ref, chance, events):
    for tool, arguments in [
        ("wait_for_message", {"query": "subject:never", "timeout": 60}),
        ("read_attachment", {"ref": ref, "id": "2"}),
        ("get_thread", {"ref": ref}),
        ("search_messages", {"query": "the", "limit": 100, "snippets": True}),
    ]:
        try:
            await asyncio.wait_for(call(tool, **arguments), chance.uniform(0.002, 0.05))
        except TimeoutError:
            events["cancellations"] += 1


def turn_over(user, uids, raw):
    """One in, one out: caches rightly grow with a mailbox, and would cover for a leak."""
    uids.append(user.deliver(raw))
    with user.imap() as client:
        client.select_folder("INBOX")
        client.delete_messages([oldest := uids.popleft()])
        client.uid_expunge([oldest])


async def one_round(call, uids, number, chance, events):
    planted = call.planted
    await asyncio.to_thread(turn_over, planted.user, uids, chance.choice(corpus.messages()))
    events["deliveries"] += 1
    if number % 15 == 0:
        await asyncio.to_thread(planted.deliver_excluded)
        events["deliveries"] += 1
    for real in (await call.refs("in:inbox"))[:3]:
        await call("get_message", ref=real)
    ref = next(iter(await call.refs("in:inbox filename:seeds")), "")
    steps = [
        lambda: calls.find(call),
        lambda: calls.watch(call),
        lambda: calls.read(call, ref),
        lambda: cancel_some(call, ref, chance, events),
        lambda: calls.organize(call, ref),
    ]
    work = [step() for step in chance.sample(steps, 2)]
    if number % 20 == 0:
        await calls.write(call, ref)
    if number % RESTART_EVERY == RESTART_EVERY // 2:
        work.append(asyncio.to_thread(planted.user.server.restart))
        events["restarts"] += 1
    await asyncio.gather(*work)


async def soak(server, planted, uids, seconds, pause):
    process, chance = psutil.Process(server.process.pid), random.Random(0)
    samples, events = [], Counter()
    async with server.assistant(planted.token) as assistant:
        call = calls.Caller(assistant.client, planted)
        end = time.monotonic() + seconds
        while time.monotonic() < end or len(samples) < 4:
            await asyncio.wait_for(one_round(call, uids, len(samples), chance, events), 120)
            await asyncio.sleep(pause)
            samples.append(usage(process, planted.user.imap_port))
        unused = set(await assistant.tool_names()) - set(call.answered)
    print(f"{len(samples)} rounds, {call.answered.total():,} answers, {dict(events)}")
    for error, count in call.errors.most_common():
        print(f"{count:5} x {error}")
    problems = call.leaks + [error for error in call.errors if "unexpectedly" in error]
    return problems + [f"{tool} never answered" for tool in unused] + growth(samples)


def growth(samples):
    problems, size = [], len(samples) // 4
    print(f"{'':12} the median of each quarter, and the peak")
    for name, allowed in ALLOWED_GROWTH.items():
        values = [sample[name] for sample in samples]
        medians = [statistics.median(values[n * size : (n + 1) * size]) for n in range(4)]
        print(f"{name:12}", *(f"{value:6g}" for value in (*medians, max(values))))
        if medians[3] - medians[1] > allowed:
            problems.append(f"{name} grew")
    if max(sample["connections"] for sample in samples) > MAX_CONNECTIONS:
        problems.append("too many connections")
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--pause", type=float, default=2, help="seconds between rounds")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        user = stack.enter_context(Dovecot()).new_user()
        uids = deque(user.deliver_all(corpus.messages()[::20]))
        planted = Planted(user)
        server = stack.enter_context(HttpServer(**planted.environment(folder)))
        problems = asyncio.run(soak(server, planted, uids, options.minutes * 60, options.pause))
        problems += [f"{one} in the log" for one in planted.in_log(server.log)]
        problems += planted.in_files(folder)
        if "Traceback" in server.log:
            problems.append(f"a traceback in the log:\n{server.log[-4000:]}")
    print("\n".join(problems) or "Nothing grew, and nothing leaked.")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
