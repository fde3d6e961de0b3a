"""Which messages a change is about: refs, the matches of a query, or an earlier preview's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from mailgw.gateway.finding import lookup
from mailgw.gateway.finding.find import in_each_account, scoped_query
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.organizing.changing import Failure
from mailgw.gateway.summaries import ref_at
from mailgw.mailstore.session import Session
from mailgw.model.errors import InvalidInput, LimitExceeded, MailgwError, NotFound
from mailgw.model.mailbox import Semantics
from mailgw.model.ref import Ref
from mailgw.model.search import Search
from mailgw.state import plans

MAX_REFS = 500
MAX_PLAN_MESSAGES = 50_000


@dataclass(frozen=True)
class Targets:
    refs: Sequence[str] = ()
    query: str = ""
    account: str = ""
    mailbox: str = ""
    preview: bool = False
    plan: str = ""


@dataclass
class Selection:
    refs: dict[OpenAccount, list[Ref]] = field(default_factory=lambda: defaultdict(list))
    failures: list[Failure] = field(default_factory=list)
    incomplete: list[str] = field(default_factory=list)


def of_refs(gateway: Gateway, targets: Targets) -> Selection:
    if targets.query:
        raise InvalidInput("Give either `refs` or `query`, not both.")
    if len(targets.refs) > MAX_REFS:
        raise LimitExceeded(f"At most {MAX_REFS} refs fit in one call. Use a query for more.")
    selection = Selection()
    for text in dict.fromkeys(one.strip() for one in targets.refs):
        try:
            opened, ref = gateway.of_ref(text)
            selection.refs[opened].append(ref)
        except MailgwError as error:
            selection.failures.append(Failure(text[:40], str(error)))
    return selection


async def of_query(gateway: Gateway, targets: Targets, *, every_copy: bool) -> Selection:
    """In plain folders each copy stands alone; without `every_copy`, label copies stay out."""
    if not (targets.query or targets.mailbox):
        raise InvalidInput("Say which messages: give `refs`, or a `query` or `mailbox`.")
    selection = Selection()

    async def work(opened: OpenAccount, session: Session, search: Search) -> list[Ref]:
        found = await lookup.newest(opened, session, search, MAX_PLAN_MESSAGES)
        if found.more:
            raise LimitExceeded(
                f"{found.total:,} messages match, and the limit is {MAX_PLAN_MESSAGES:,}. Narrow "
                "the query, for instance by date."
            )
        selection.incomplete += found.incomplete
        has_copies = session.directory.semantics is Semantics.FOLDERS
        return [
            ref_at(opened.account, place, session.versions[place.mailbox].uidvalidity, hit.envelope)
            for hit in found.hits
            for place in (hit.places if has_copies else hit.places[:1])
            if place.mailbox == hit.place.mailbox
            or (every_copy and place.mailbox.kind is hit.place.mailbox.kind)
        ]

    query = scoped_query(targets.query, targets.mailbox)
    answers, _ = await in_each_account([gateway.one(targets.account)], query, work)
    selection.refs.update(answers)
    return selection


def of_plan(gateway: Gateway, targets: Targets, request: str) -> Selection:
    selection = Selection()
    for opened in gateway.some(targets.account):
        plan = plans.load(opened.state, targets.plan.strip()) if opened.has_state else None
        if plan is None:
            continue
        if plan.request != request:
            raise InvalidInput(
                "This plan is for another change. Repeat the previewed call with it."
            )
        if plan.carried_out:
            raise InvalidInput("This plan has been carried out already. Preview again for more.")
        selection.refs[opened] = [Ref.parse(ref) for ref in plan.refs]
    if not selection.refs:
        raise NotFound(f"There is no such plan; one lasts {plans.PLAN_HOURS} hours. Preview again.")
    return selection
