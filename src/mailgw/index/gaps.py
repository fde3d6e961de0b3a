"""Messages whose text is not all in the index."""

import time
from dataclasses import replace
from sqlite3 import Connection

from mailgw.index import mailboxes, messages, searching
from mailgw.index.sql import Compiled
from mailgw.model import query as q
from mailgw.model.mail import Hit
from mailgw.model.mailbox import Place
from mailgw.model.matching import needs_content
from mailgw.model.search import Search

_NAMED = 3


def has_due(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM gaps WHERE retry <= ?", [time.time()]).fetchone())


def reopen(db: Connection, *, only_due: bool) -> None:
    """Mail whose text the server failed to give waits to be downloaded again."""
    sql = "SELECT message FROM gaps WHERE retry IS NOT NULL AND (retry <= ? OR NOT ?)"
    messages.unindex(db, [number for (number,) in db.execute(sql, (time.time(), only_due))])


def in_doubt(db: Connection, search: Search) -> tuple[int, list[Hit]]:
    """How many may match, or may not, for what is missing of them, and the newest few."""
    surely = q.rewrite(search.query, lambda leaf, positive: _assuming(leaf, positive, holds=False))
    maybe = q.rewrite(search.query, lambda leaf, positive: _assuming(leaf, positive, holds=True))
    if surely == maybe:
        return 0, []
    numbers = [one for (one,) in db.execute("SELECT message FROM gaps")]
    if not numbers:
        return 0, []
    ids = mailboxes.ids(db)
    compiled = Compiled(replace(search, query=q.all_of(maybe, q.negation(surely))), ids, numbers)
    by_id = {ids.get(one.wire_name): one for one in search.scope}
    found = db.execute(
        f"SELECT p.mailbox, p.uid FROM {compiled.source} WHERE {compiled.condition} "
        "GROUP BY p.message ORDER BY p.message DESC",
        compiled.parameters,
    ).fetchall()
    newest = (searching.hit_at(db, Place(by_id[box], uid)) for box, uid in found[:_NAMED])
    return len(found), list(filter(None, newest))


def _assuming(leaf: q.Leaf, positive: bool, *, holds: bool) -> q.Query:
    """The missing part can add words and files, and take none away."""
    may_turn_true = needs_content(leaf) or isinstance(leaf, q.HasAttachment)
    return q.EVERYTHING if may_turn_true and positive == holds else leaf
