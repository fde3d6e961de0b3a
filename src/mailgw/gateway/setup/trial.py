"""A login on the owner's behalf, to try an account's settings against its mailboxes."""

import difflib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from mailgw.accounts.account import Access, Account
from mailgw.imap.login import connect
from mailgw.imap.replies import Listed
from mailgw.mailstore.directory import Directory
from mailgw.mailstore.session import Memory, Session
from mailgw.model.errors import ConfigError


@dataclass(frozen=True)
class Trial:
    account: Account
    # Without `roles` and `exclude`, since one wrong name in them stops an account.
    session: Session
    listed: Sequence[Listed]

    def directory(self, **settings: Any) -> Directory:
        """With only these of `roles` and `exclude`. Raises ConfigError if they do not fit."""
        connection = self.session.connection
        account = replace(self.session.account, **settings)
        return Directory(account, self.listed, connection.capabilities, connection.greeting)

    def unmatched_exclusions(self) -> list[str]:
        """A sentence for each name in `exclude` that matches no mailbox. `roles` must be right."""
        names = [mailbox.name for mailbox in self.session.directory.mailboxes]
        problems = []
        for text in self.account.exclude:
            try:
                self.directory(exclude=(text,), roles=self.account.roles)
            except ConfigError:
                close = difflib.get_close_matches(text, names, 1, 0.5)
                guess = f" Did you mean {close[0]!r}?" if close else ""
                problems.append(f"{text!r} matches no mailbox.{guess}")
        return problems


@asynccontextmanager
async def trial_login(account: Account) -> AsyncIterator[Trial]:
    """One attempt, on a connection that refuses every command that writes."""
    plain = replace(account, roles={}, exclude=(), access=Access.READ)
    connection = await connect(plain)
    try:
        session = Session(plain, connection, Memory())
        await session.start()
        yield Trial(account, session, (await connection.run(session.list_command())).listed())
    finally:
        await connection.close()
