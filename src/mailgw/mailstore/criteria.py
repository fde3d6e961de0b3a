"""Compiles a query to IMAP SEARCH: exactly where IMAP can say it, and otherwise to a superset."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from mailgw.imap.commands import Argument, Command, Syntax
from mailgw.mailstore.session import Session
from mailgw.message.dates import MONTHS
from mailgw.model import query as q
from mailgw.model.mailbox import Semantics

FLAG_KEYS = {q.SEEN: "SEEN", q.FLAGGED: "FLAGGED", q.ANSWERED: "ANSWERED", q.DELETED: "DELETED"}
_TEXT_KEYS = {
    "from": "FROM",
    "to": "TO",
    "cc": "CC",
    "subject": "SUBJECT",
    "list": "HEADER List-Id",
}
# SEARCH compares whole days in a zone that it does not name.
_DAY = 86400
# Any mail but a lone, nameless text part.
_MAY_HAVE_ATTACHMENT = Syntax(
    '(OR OR NOT HEADER Content-Type "text/" HEADER Content-Disposition "attachment" '
    'OR HEADER Content-Type "multipart" OR HEADER Content-Type "name" '
    'HEADER Content-Disposition "name")'
)

Criteria = list[Argument]


@dataclass(frozen=True)
class Compiler:
    semantics: Semantics
    # False where the server refuses UTF-8 (Exchange) or compares it with undecoded mail (Bridge).
    understands_utf8: bool
    # Its FROM, TO and CC match only a whole address, and it cannot parse OR (a b) (c d).
    is_greenmail: bool = False

    def is_exact(self, query: q.Query) -> bool:
        return all(self._says_exactly(leaf) for leaf, _ in q.leaves(query))

    def superset(self, query: q.Query) -> Criteria:
        """Criteria for at least the messages that match, less those flagged \\Deleted."""
        loosened = q.rewrite(query, self._loosened)
        keys = [self._key(term) for term in q.conjuncts(loosened)]
        return [Syntax("UNDELETED"), *(argument for key in keys for argument in key)]

    def _says_exactly(self, leaf: q.Leaf) -> bool:
        match leaf:
            case q.HasAttachment() | q.Text(field="filename"):
                return self.semantics is Semantics.GMAIL
            case q.Text():
                return self.understands_utf8 or leaf.text.isascii()
        return isinstance(leaf, q.HasFlag | q.Larger | q.Related)

    def _loosened(self, leaf: q.Leaf, positive: bool) -> q.Query:
        match leaf:
            case _ if self._says_exactly(leaf):
                return leaf
            case q.Since(time):
                return q.Since(time - _DAY if positive else time + 2 * _DAY)
            case q.HasAttachment() | q.Text(field="filename") if positive:
                return q.HasAttachment()
        return q.EVERYTHING if positive else q.NOTHING

    def _key(self, query: q.Query) -> Criteria:
        """One search key, which OR and NOT can take as an operand."""
        match query:
            case q.And(terms) if terms and self.is_greenmail:
                return [Syntax("NOT"), *self._key(q.Or(tuple(map(q.negation, terms))))]
            case q.And(terms):
                keys = [argument for term in terms for argument in self._key(term)]
                return [keys] if keys else [Syntax("ALL")]
            case q.Or(terms):
                return either([self._key(term) for term in terms])
            case q.Not(q.HasFlag(flag)):
                return [Syntax(f"UN{FLAG_KEYS[flag]}")]
            case q.Not(q.Since(time)):
                return [Syntax(f"BEFORE {_day(time)}")]
            case q.Not(term):
                return [Syntax("NOT"), *self._key(term)]
            case q.HasFlag(flag):
                return [Syntax(FLAG_KEYS[flag])]
            case q.Larger(size):
                return [Syntax("LARGER"), size]
            case q.Since(time):
                return [Syntax(f"SINCE {_day(time)}")]
            case q.HasAttachment() if self.semantics is Semantics.GMAIL:
                return [Syntax("X-GM-RAW"), "has:attachment"]
            case q.HasAttachment():
                return [_MAY_HAVE_ATTACHMENT]
            case q.Text("filename", text):
                return [Syntax("X-GM-RAW"), f'filename:"{text}"']
            case q.Text("any", text):
                # TEXT would also match routing headers, where every message has "mail" and "com".
                fields: list[q.Field] = ["subject", "from", "to", "cc"]
                headers = [self._key(q.Text(field, text)) for field in fields]
                return either([*headers, [Syntax("BODY"), text]])
            case q.Text("from" | "to" | "cc" as field, text) if self.is_greenmail:
                return [Syntax(f"HEADER {field}"), text]
            case q.Text(field, text):
                return [Syntax(_TEXT_KEYS[field]), text]
            case q.Related(_, thread_id) if thread_id:
                return [Syntax("X-GM-THRID"), thread_id]
            case q.Related(message_ids):
                names = ("Message-ID", "In-Reply-To", "References")
                return either(
                    [[Syntax(f"HEADER {name}"), one] for one in message_ids for name in names]
                )
        raise AssertionError(f"{query} has no search key")


def search_command(session: Session, criteria: Criteria) -> Command:
    # Exchange refuses any CHARSET, and Coremail finds nothing in Chinese without one.
    charset = [] if _is_ascii(criteria) else [Syntax("CHARSET UTF-8")]
    return Command("UID SEARCH", *_as_ranges(session, "ESEARCH"), *charset, *criteria)


def sort_command(session: Session, criteria: Criteria) -> Command:
    """Oldest first: REVERSE would not turn round mail of the same second (RFC 5256 section 3)."""
    order = Syntax(f"(ARRIVAL) {'US-ASCII' if _is_ascii(criteria) else 'UTF-8'}")
    return Command("UID SORT", *_as_ranges(session, "ESORT"), order, *criteria)


def arrived_between(first: int, last: int) -> Criteria:
    """At least the mail that arrived from `first` to `last`."""
    return [Syntax(f"SINCE {_day(first - _DAY)} BEFORE {_day(last + 2 * _DAY)}")]


def _as_ranges(session: Session, extension: str) -> Criteria:
    return [Syntax("RETURN (ALL)")] if session.offers(extension) else []


def either(keys: Sequence[Criteria]) -> Criteria:
    """A balanced tree, because servers limit how deep a search nests."""
    if len(keys) <= 1:
        return keys[0] if keys else [Syntax("NOT ALL")]
    middle = len(keys) // 2
    return [[Syntax("OR"), *either(keys[:middle]), *either(keys[middle:])]]


def _day(time: int) -> str:
    day = datetime.fromtimestamp(max(time, 0), UTC)
    return f"{day.day:02}-{MONTHS[day.month - 1]}-{day.year}"


def _is_ascii(argument: Argument) -> bool:
    if isinstance(argument, str):
        return argument.isascii()
    return all(map(_is_ascii, argument)) if isinstance(argument, list) else True
