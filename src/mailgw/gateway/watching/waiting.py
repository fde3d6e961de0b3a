"""wait_for_message: waits in some accounts until one of them has matching mail."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from mailgw.gateway.finding.find import in_each_account, joined, scoped_query
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.summaries import Summary, summary
from mailgw.gateway.watching.waiter import Waiter, observe
from mailgw.mailstore.lookout import Seen
from mailgw.mailstore.session import Session
from mailgw.model import query as q
from mailgw.model.errors import ConnectionLost, LimitExceeded, MailgwError
from mailgw.model.results import as_many_as_fit
from mailgw.model.search import Search

MAX_TIMEOUT = 900
MAX_LOOKBACK = 7 * 86400
PROGRESS_SECONDS = 5.0
# For the last look. With the default timeout, this stays below the minute that clients allow.
GRACE_SECONDS = 10.0

_IN_SPAM = (
    "The provider filed some of this mail as spam, so it may be forged. Check it with "
    "inspect_message before using a link or code from it."
)


@dataclass(frozen=True)
class Arrived:
    messages: Sequence[Summary]
    timed_out: bool
    warning: str
    incomplete: str


async def wait_for_message(
    gateway: Gateway, query: str, account: str, mailbox: str, timeout: int, lookback: int
) -> Arrived:
    if timeout > MAX_TIMEOUT:
        raise LimitExceeded(f"`timeout` is at most {MAX_TIMEOUT} seconds. Call again to go on.")
    if lookback > MAX_LOOKBACK:
        raise LimitExceeded("`lookback` is at most a week. Find older mail with search_messages.")
    since, deadline = time.time() - lookback, asyncio.get_running_loop().time() + timeout
    asked = scoped_query(query, mailbox)
    # Sign-up mail often lands in Spam. Without a query, though, any spam would end the wait.
    wanted = asked if asked == q.EVERYTHING else q.all_of(asked, q.Anywhere())
    with_trash = (q.Anywhere(), True) in q.leaves(asked)
    accounts = gateway.some(account)
    waiters: list[Waiter] = []
    incomplete: list[str] = []

    async def begin(_: OpenAccount, session: Session, search: Search) -> Seen | None:
        seen = await observe(session, search)
        return seen if search.scope else None

    reporter = asyncio.create_task(_report_progress(gateway, timeout))
    try:
        async with asyncio.timeout_at(deadline + GRACE_SECONDS):
            starts, incomplete = await in_each_account(accounts, wanted, begin)
            waiters = [
                Waiter(opened, wanted, since, start, with_trash=with_trash)
                for opened, start in starts.items()
                if start
            ]
            await _first_with_hits(waiters, deadline)
    except TimeoutError:
        if not waiters:
            raise ConnectionLost("The mail server did not answer in time. Try again.") from None
    finally:
        reporter.cancel()
    return _result(waiters, incomplete, name_account=len(gateway.accounts) > 1)


async def _first_with_hits(waiters: list[Waiter], deadline: float) -> None:
    failures: dict[Waiter, MailgwError] = {}

    async def run(waiter: Waiter, first: bool) -> bool:
        try:
            await (waiter.look() if first else waiter.wait(deadline))
        except MailgwError as error:
            failures[waiter], waiter.incomplete = error, [str(error)]
            if len(failures) == len(waiters):
                raise
        return bool(waiter.hits)

    # Every account gets its first look, so that what is already there is reported in full.
    if any(await asyncio.gather(*(run(one, first=True) for one in waiters))):
        return
    tasks = [asyncio.create_task(run(one, first=False)) for one in waiters if one not in failures]
    try:
        for task in asyncio.as_completed(tasks):
            if await task:
                return
    finally:
        for task in tasks:
            task.cancel()


async def _report_progress(gateway: Gateway, timeout: int) -> None:
    waited = 0.0
    while waited < timeout:
        await gateway.progress(waited, timeout, "Waiting for mail")
        await asyncio.sleep(PROGRESS_SECONDS)
        waited += PROGRESS_SECONDS


def _result(waiters: list[Waiter], incomplete: list[str], *, name_account: bool) -> Arrived:
    arrived = [(hit, waiter.opened.account) for waiter in waiters for hit in waiter.hits]
    arrived.sort(key=lambda one: (one[0].envelope.arrival, one[0].place.uid), reverse=True)
    shown = as_many_as_fit(
        summary(account, hit, name_account=name_account, name_mailbox=True)
        for hit, account in arrived
    )
    reasons = [
        f"Account {waiter.opened.account.name}: {why}" if name_account else why
        for waiter in waiters
        if waiter.hits or not shown
        for why in waiter.incomplete
    ]
    if len(shown) < len(arrived) or any(waiter.more for waiter in waiters):
        reasons.append("More mail may match than is shown. search_messages lists it all.")
    warning = _IN_SPAM if any(waiter.in_spam for waiter in waiters) else ""
    return Arrived(shown, not shown, warning, joined([*incomplete, *reasons]))
