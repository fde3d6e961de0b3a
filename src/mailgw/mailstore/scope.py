"""Ties a query to one account's mailboxes: where its matches may come from."""

from mailgw.accounts.account import Account
from mailgw.mailstore.directory import Directory, NoSuchMailbox
from mailgw.model import query as q
from mailgw.model.mailbox import Kind, Mailbox, Semantics
from mailgw.model.roles import Role
from mailgw.model.search import Search


def bind(
    query: q.Query,
    account: Account,
    directory: Directory,
    missing: dict[str, NoSuchMailbox] | None = None,
) -> Search:
    """A mailbox that the account lacks is an error, or is noted in `missing` and holds nothing."""

    def resolved(leaf: q.Leaf, _positive: bool) -> q.Query:
        match leaf:
            case q.Anywhere():
                return q.EVERYTHING
            case q.Text("from" | "to" | "cc", "me", False):
                own = (account.email, *account.aliases)
                return q.any_of(*(q.Text(leaf.field, one, phrase=True) for one in own))
            case q.In(text):
                try:
                    return _in(text, directory)
                except NoSuchMailbox as error:
                    if missing is None:
                        raise
                    missing[text] = error
                    return q.NOTHING
        return leaf

    anywhere = (q.Anywhere(), True) in q.leaves(query)
    query = q.rewrite(query, resolved)
    if query == q.NOTHING:
        return Search(query, ())
    terms = q.conjuncts(query)
    if limit := next((term for term in terms if _is_choice_of_mailboxes(term)), None):
        rest = q.all_of(*(term for term in terms if term is not limit))
        return Search(rest, _named(limit, directory), _named(rest, directory))
    asked_for = _named(query, directory, only_positive=True)
    scope = tuple(
        one for one in directory.mailboxes if anywhere or not one.discarded or one in asked_for
    )
    shows_discarded = directory.semantics is not Semantics.GMAIL and any(
        one.kind is not Kind.FOLDER for one in scope
    )
    vetoes = tuple(one for one in directory.mailboxes if shows_discarded and one not in scope)
    return Search(query, scope, _named(query, directory), vetoes, spans_account=True)


def _in(text: str, directory: Directory) -> q.Query:
    mailbox = directory.resolve(text)
    if text.lower() == Role.ARCHIVE and mailbox.role is Role.ALL:  # Gmail has no Archive.
        folders = map(directory.with_role, (Role.INBOX, Role.SENT, Role.DRAFTS))
        return q.all_of(q.In(mailbox.name), *(q.Not(q.In(one.name)) for one in folders if one))
    return q.In(mailbox.name)


def _is_choice_of_mailboxes(term: q.Query) -> bool:
    return all(isinstance(one, q.In) for one in (term.terms if isinstance(term, q.Or) else [term]))


def _named(
    query: q.Query, directory: Directory, only_positive: bool = False
) -> tuple[Mailbox, ...]:
    names = {
        leaf.mailbox
        for leaf, positive in q.leaves(query)
        if isinstance(leaf, q.In) and (positive or not only_positive)
    }
    return tuple(one for one in directory.mailboxes if one.name in names)
