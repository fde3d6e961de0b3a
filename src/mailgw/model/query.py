"""A search as a tree. `query_parser` builds it; the server and the index each compile it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mailgw.model.mail import Envelope

SEEN = "\\seen"
FLAGGED = "\\flagged"
ANSWERED = "\\answered"
DELETED = "\\deleted"

Field = Literal["any", "from", "to", "cc", "subject", "filename", "list"]


@dataclass(frozen=True)
class And:
    terms: tuple["Query", ...] = ()


@dataclass(frozen=True)
class Or:
    terms: tuple["Query", ...] = ()


@dataclass(frozen=True)
class Not:
    term: "Query"


@dataclass(frozen=True)
class Text:
    field: Field
    text: str
    # A quoted phrase ends at the end of a word; anything else may be the start of one.
    phrase: bool = False


@dataclass(frozen=True)
class In:
    mailbox: str


@dataclass(frozen=True)
class Anywhere:
    """Holds for every message, and widens the search to Trash and Spam."""


@dataclass(frozen=True)
class HasFlag:
    flag: str


@dataclass(frozen=True)
class HasAttachment:
    pass


@dataclass(frozen=True)
class Larger:
    size: int


@dataclass(frozen=True)
class Since:
    """Arrived at or after this Unix time."""

    time: int


@dataclass(frozen=True)
class Related:
    """Has one of these Message-IDs or refers to one, or is in Gmail's thread of this id."""

    message_ids: tuple[str, ...]
    thread_id: int = 0

    @classmethod
    def to(cls, envelope: Envelope) -> "Related":
        return cls((envelope.message_id, *envelope.references), envelope.thread_id)


Leaf: TypeAlias = Text | In | Anywhere | HasFlag | HasAttachment | Larger | Since | Related
Query: TypeAlias = And | Or | Not | Leaf

EVERYTHING = And()
NOTHING = Or()


def all_of(*terms: Query) -> Query:
    flat = [part for term in terms for part in conjuncts(term)]
    if NOTHING in flat:
        return NOTHING
    return flat[0] if len(flat) == 1 else And(tuple(flat))


def any_of(*terms: Query) -> Query:
    flat = [part for term in terms for part in (term.terms if isinstance(term, Or) else (term,))]
    if EVERYTHING in flat:
        return EVERYTHING
    return flat[0] if len(flat) == 1 else Or(tuple(flat))


def negation(term: Query) -> Query:
    if isinstance(term, Not):
        return term.term
    return NOTHING if term == EVERYTHING else EVERYTHING if term == NOTHING else Not(term)


def conjuncts(query: Query) -> tuple[Query, ...]:
    return query.terms if isinstance(query, And) else (query,)


def leaves(query: Query, positive: bool = True) -> Iterator[tuple[Leaf, bool]]:
    """Each leaf, and whether it stands under an even number of negations."""
    if isinstance(query, And | Or):
        for term in query.terms:
            yield from leaves(term, positive)
    elif isinstance(query, Not):
        yield from leaves(query.term, not positive)
    else:
        yield query, positive


def rewrite(query: Query, replace: Callable[[Leaf, bool], Query], positive: bool = True) -> Query:
    """`query` with each leaf replaced, simplified."""
    if isinstance(query, And | Or):
        join = all_of if isinstance(query, And) else any_of
        return join(*dict.fromkeys(rewrite(term, replace, positive) for term in query.terms))
    if isinstance(query, Not):
        return negation(rewrite(query.term, replace, not positive))
    return replace(query, positive)


def has_text(query: Query) -> bool:
    return any(isinstance(leaf, Text) for leaf, _ in leaves(query))


def wanted_words(query: Query) -> list[str]:
    """The text that a match should show in its snippet."""
    return [
        leaf.text
        for leaf, positive in leaves(query)
        if positive and isinstance(leaf, Text) and leaf.field in ("any", "subject")
    ]


def evaluate(query: Query, verdict: Callable[[Leaf], bool | None]) -> bool | None:
    """Whether `query` holds, or None while that depends on a leaf without a verdict."""
    if isinstance(query, And | Or):
        decisive = isinstance(query, Or)
        verdicts = [evaluate(term, verdict) for term in query.terms]
        return decisive if decisive in verdicts else None if None in verdicts else not decisive
    if isinstance(query, Not):
        inner = evaluate(query.term, verdict)
        return None if inner is None else not inner
    return verdict(query)
