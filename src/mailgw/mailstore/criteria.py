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
_SEARCHED_FOR_A_WORD: tuple[q.Field, ...] = ("subject", "from", "to", "cc")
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
    # Its FROM, TO and CC match only a whole address, and it misreads many a group.
    is_greenmail: bool = False

    def superset(self, query: q.Query) -> Criteria:
        """Criteria for at least the messages that match, less those flagged \\Deleted."""
        keys = [self._key(term) for term in q.conjuncts(q.all_of(*self._sent(query).values()))]
        return [Syntax("UNDELETED"), *(argument for key in keys for argument in key)]

    def undecided(self, query: q.Query) -> q.Query:
        """What a message of the superset must also satisfy."""
        sent = self._sent(query)
        return q.all_of(
            *(
                term
                for term in q.conjuncts(query)
                if term not in sent or not all(self.says_exactly(one) for one, _ in q.leaves(term))
            )
        )

    def _sent(self, query: q.Query) -> dict[q.Query, q.Query]:
        """The conjuncts that the server is trusted with, each as it is loosened.

        Dovecot 2.3 simplifies a search wrongly if a key recurs, as in `OR a NOT (a b)`.
        """
        sent, used = {}, set[object]()
        for term in q.conjuncts(query):
            loosened = q.rewrite(term, self._loosened)
            keys = [key for leaf, _ in q.leaves(loosened) for key in _comparisons(leaf)]
            if len(set(keys) - used) == len(keys) and not self._misreads(loosened):
                sent[term] = loosened
                used.update(keys)
        return sent

    def _misreads(self, term: q.Query) -> bool:
        """Dovecot 2.3 joins a group's dates, sizes or absent flags into one wrong key."""
        leaves = list(q.leaves(term))
        joined = [
            type(leaf)
            for leaf, positive in leaves
            if isinstance(leaf, q.Since | q.Larger)
            or (isinstance(leaf, q.HasFlag) and not positive)
        ]
        return len(set(joined)) < len(joined) or (self.is_greenmail and len(leaves) > 1)

    def says_exactly(self, leaf: q.Leaf) -> bool:
        match leaf:
            case q.HasAttachment() | q.Text(field="filename"):
                return self.semantics is Semantics.GMAIL
            case q.Text():
                return self.understands_utf8 or leaf.text.isascii()
        return isinstance(leaf, q.HasFlag | q.Larger | q.Related)

    def _loosened(self, leaf: q.Leaf, positive: bool) -> q.Query:
        match leaf:
            case _ if self.says_exactly(leaf):
                return leaf
            case q.Since(time):
                return q.Since(time - _DAY if positive else time + 2 * _DAY)
            case q.HasAttachment() | q.Text(field="filename") if positive:
                return q.HasAttachment()
        return q.EVERYTHING if positive else q.NOTHING

    def _key(self, query: q.Query) -> Criteria:
        """One search key, which OR and NOT can take as an operand."""
        match query:
            case q.And(terms):
                keys = [argument for term in terms for argument in self._key(term)]
                return [keys] if keys else [Syntax("ALL")]
            case q.Or(terms):
                return either([self._key(term) for term in terms])
            case q.Not(q.HasFlag(flag)):
                return [Syntax(f"UN{FLAG_KEYS[flag]}")]
            case q.Not(q.Since(time)):
                return [Syntax(f"BEFORE {_day(time)}")]
            case q.Not(q.Larger(size)):  # Dovecot 2.3 overlooks NOT as it joins two sizes.
                return [Syntax("SMALLER"), size + 1]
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
                headers = [self._key(q.Text(field, text)) for field in _SEARCHED_FOR_A_WORD]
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


def _comparisons(leaf: q.Leaf) -> list[object]:
    """One value for each key that the leaf becomes."""
    if isinstance(leaf, q.Text):
        fields = _SEARCHED_FOR_A_WORD if leaf.field == "any" else (leaf.field,)
        return [(field, leaf.text.casefold()) for field in fields]
    return [_day(leaf.time) if isinstance(leaf, q.Since) else leaf]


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
