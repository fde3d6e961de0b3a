"""Compiles a search to SQL over the places that match."""

from collections.abc import Iterable, Mapping

from mailgw.index.rows import FLAG_BITS, SERIAL_BITS
from mailgw.model import query as q
from mailgw.model.mailbox import Kind, Mailbox
from mailgw.model.search import Search
from mailgw.model.words import is_prefix, words


def can_answer(query: q.Query) -> bool:
    """Text with no letter or digit in it, such as "€", has no word to look up."""
    return all(words(leaf.text) for leaf, _ in q.leaves(query) if isinstance(leaf, q.Text))


class Compiled:
    """`FROM {source} WHERE {condition}` gives matching places `p`, cheaply in order of `id`.

    Only numbers are written into the SQL. Text is bound through `parameters`.
    """

    def __init__(
        self, search: Search, mailbox_ids: Mapping[bytes, int], only: Iterable[int] | None = None
    ) -> None:
        self.parameters: list[str] = []
        self._ids = mailbox_ids
        self._named = {one.name: one for one in search.named}
        terms = q.conjuncts(search.query)
        wanted = [one for one in terms if _is_text(one)]
        unwanted = [
            one for one in terms if wanted and isinstance(one, q.Not) and _is_text(one.term)
        ]
        conditions = [
            self._among("p", search.scope),
            f"NOT p.flags & {FLAG_BITS[q.DELETED]}",
        ]
        self.has_words = bool(wanted)
        self.id = "words.rowid" if wanted else "p.message"
        if wanted:
            self.source = (
                "words CROSS JOIN places p INDEXED BY places_of_message ON p.message = words.rowid"
            )
            excepted = "".join(
                f" NOT {_words(one.term)}" for one in unwanted if isinstance(one, q.Not)
            )
            conditions.append(f"words MATCH {self._bound(_words(q.And(tuple(wanted))) + excepted)}")
        else:
            in_order = len(search.scope) == 1 and only is None
            self.source = (
                f"places p INDEXED BY {'places_in_order' if in_order else 'places_of_message'}"
            )
            conditions.append("p.message IS NOT NULL")
        if only is not None:
            conditions.append(f"p.message IN {_numbers(only)}")
        if search.vetoes:
            folders = self._among("p", (one for one in search.scope if one.kind is Kind.FOLDER))
            conditions.append(f"({folders} OR NOT {self._is_in(search.vetoes)})")
        conditions += (self._sql(one) for one in terms if one not in wanted and one not in unwanted)
        self.condition = " AND ".join(conditions)

    def _sql(self, query: q.Query) -> str:
        match query:
            case _ if _is_text(query):
                return f"+p.message IN (SELECT rowid FROM words({self._bound(_words(query))}))"
            case q.And(terms):
                return f"({' AND '.join(map(self._sql, terms)) or '1'})"
            case q.Or(terms):
                return f"({' OR '.join(map(self._sql, terms)) or '0'})"
            case q.Since(time):
                return f"{self.id} >= {time << SERIAL_BITS}"
            case q.Not(q.Since(time)):
                return f"{self.id} < {time << SERIAL_BITS}"
            case q.Not(term):
                return f"NOT ({self._sql(term)})"
            case q.HasFlag(flag):
                return f"p.flags & {FLAG_BITS[flag]}"
            case q.In(name):
                return self._is_in([self._named[name]])
            case q.Larger(size):
                return f"(SELECT size FROM messages WHERE id = p.message) > {size}"
            case q.HasAttachment():
                return "(SELECT attachments FROM messages WHERE id = p.message)"
            case q.Related():
                return "1"  # `only` holds its members.
        raise AssertionError(f"{query} has no SQL")

    def _is_in(self, mailboxes: Iterable[Mailbox]) -> str:
        return (
            "EXISTS (SELECT 1 FROM places o INDEXED BY places_of_message "
            f"WHERE o.message = p.message AND NOT o.flags & {FLAG_BITS[q.DELETED]} "
            f"AND {self._among('o', mailboxes)})"
        )

    def _among(self, place: str, mailboxes: Iterable[Mailbox]) -> str:
        """The plus keeps SQLite from seeking once for each mailbox, for every message."""
        wanted = {self._ids.get(one.wire_name, 0) for one in mailboxes}
        others = set(self._ids.values()) - wanted
        if len(wanted) == 1:
            return f"{place}.mailbox = {min(wanted)}"
        test, listed = ("NOT IN", others) if len(others) < len(wanted) else ("IN", wanted)
        return f"+{place}.mailbox {test} {_numbers(listed)}"

    def _bound(self, text: str) -> str:
        self.parameters.append(text)
        return f"?{len(self.parameters)}"


def _numbers(numbers: Iterable[int]) -> str:
    """Never empty: SQLite would drop the whole condition, and with it its partial index."""
    return f"({','.join(map(str, numbers)) or '-1'})"


def _is_text(query: q.Query) -> bool:
    if isinstance(query, q.And | q.Or):
        return bool(query.terms) and all(map(_is_text, query.terms))
    return isinstance(query, q.Text)


def _words(query: q.Query) -> str:
    """An FTS5 expression. `words` leaves no ASCII sign, so nothing needs escaping."""
    if isinstance(query, q.And | q.Or):
        operator = " AND " if isinstance(query, q.And) else " OR "
        return f"({operator.join(map(_words, query.terms))})"
    assert isinstance(query, q.Text)
    column = "" if query.field == "any" else f'"{query.field}": '
    return f'({column}"{" ".join(words(query.text))}"{"*" if is_prefix(query) else ""})'
