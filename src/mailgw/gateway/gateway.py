"""What a caller may reach: some accounts, at some level of access."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from mailgw.accounts.account import Access, Account
from mailgw.accounts.paths import state_dir
from mailgw.model.errors import InvalidInput, NotFound, Refused
from mailgw.model.ref import Ref, account_tag

if TYPE_CHECKING:
    from mailgw.gateway.consent.owner import Owner
    from mailgw.mailstore.store import MailStore
    from mailgw.message.documents.reader import DocumentReader
    from mailgw.state.database import State

Progress = Callable[[float, float | None, str], Awaitable[None]]


class Closable(Protocol):
    async def close(self) -> None: ...


R = TypeVar("R", bound=Closable)


class Resources:
    """Things opened on first use, so that the server starts quickly, and closed together."""

    def __init__(self) -> None:
        self._closers: list[Callable[[], Awaitable[None]]] = []
        self._kept: dict[object, Any] = {}

    def keep(self, make: Callable[[Self], R]) -> R:
        """The one `make(self)`: made on first use, and closed with the rest."""
        if make not in self._kept:
            self._kept[make] = make(self)
            self.on_close(self._kept[make].close)
        resource: R = self._kept[make]
        return resource

    def on_close(self, closer: Callable[[], Awaitable[None]]) -> None:
        self._closers.append(closer)

    async def close(self) -> None:
        while self._closers:
            await self._closers.pop()()


class Shared(Resources):
    """What all accounts of a process share."""

    def __init__(self, in_background: bool) -> None:
        super().__init__()
        # Whether the process lives long enough to build indexes between calls.
        self.in_background = in_background

    @cached_property
    def documents(self) -> "DocumentReader":
        from mailgw.message.documents.reader import DocumentReader

        reader = DocumentReader()
        self.on_close(reader.close)
        return reader


class OpenAccount(Resources):
    def __init__(self, account: Account, shared: Shared) -> None:
        super().__init__()
        self.account = account
        self.shared = shared
        self._state_file = state_dir() / f"{account.key}.sqlite"

    @cached_property
    def store(self) -> "MailStore":
        from mailgw.gateway.recovery import recover
        from mailgw.mailstore.store import MailStore

        store = MailStore(self.account, lambda: recover(self))
        self.on_close(store.close)
        return store

    @property
    def has_state(self) -> bool:
        """An account that is only ever read needs no state file."""
        return self._state_file.exists()

    @cached_property
    def state(self) -> "State":
        from mailgw.state.database import State

        state = State(self._state_file)
        self.on_close(state.close)
        return state


async def _no_progress(_done: float, _total: float | None, _message: str) -> None:
    pass


@dataclass(frozen=True)
class Gateway:
    accounts: tuple[OpenAccount, ...]
    shared: Shared
    access_limit: Access = Access.SEND
    progress: Progress = field(default=_no_progress)
    # How this door reaches the owner, if it can.
    owner: "Owner | None" = None

    @classmethod
    def open(cls, accounts: Sequence[Account], *, in_background: bool = True) -> "Gateway":
        shared = Shared(in_background)
        return cls(tuple(OpenAccount(account, shared) for account in accounts), shared)

    async def __aenter__(self) -> "Gateway":
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(one.close() for one in self.accounts))
        await self.shared.close()

    def narrowed(self, names: Collection[str], access_limit: Access) -> "Gateway":
        accounts = tuple(one for one in self.accounts if one.account.name in names)
        return replace(self, accounts=accounts, access_limit=min(access_limit, self.access_limit))

    def access(self, opened: OpenAccount) -> Access:
        return min(opened.account.access, self.access_limit)

    def require(self, opened: OpenAccount, access: Access) -> None:
        if self.access(opened) < access:
            raise Refused(
                f"Account {opened.account.name} has `{self.access(opened).name.lower()}` access, "
                f"and this needs `{access.name.lower()}`. Only its owner can change that."
            )

    def some(self, name: str) -> tuple[OpenAccount, ...]:
        """The account of that name or address, or without a name all of them."""
        if not self.accounts:
            raise NotFound("No account is set up. Its owner can run `mailgw add-account ADDRESS`.")
        if not name:
            return self.accounts
        for key in ("name", "email"):
            for one in self.accounts:
                if getattr(one.account, key).casefold() == name.strip().casefold():
                    return (one,)
        raise NotFound(f"There is no account {name[:100]!r}. Choose from: {self._names()}.")

    def one(self, name: str) -> OpenAccount:
        first, *others = self.some(name)
        if others:
            raise InvalidInput(f"There are several accounts. Set `account` to: {self._names()}.")
        return first

    def of_ref(self, text: str) -> tuple[OpenAccount, Ref]:
        ref = Ref.parse(text)
        for one in self.some(""):
            if account_tag(one.account.key) == ref.account_tag:
                return one, ref
        raise NotFound("This ref is from an account that is not served here. Search again.")

    def _names(self) -> str:
        return ", ".join(one.account.name for one in self.accounts[:50])
