"""One operation's hold on a connection: flights that visit mailboxes, kept consistent."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mailgw.accounts.account import Account
from mailgw.imap.commands import Argument, Command, Syntax, uid_sets
from mailgw.imap.connection import Connection, Selection
from mailgw.imap.replies import Replies
from mailgw.imap.responses import Response
from mailgw.mailstore.catalog import Catalog, Hidden, Known, Recent
from mailgw.mailstore.directory import Directory, outline_of
from mailgw.model.errors import ConnectionLost, LoginFailed, MailgwError, NotFound, ServerRefused
from mailgw.model.mailbox import Mailbox, Semantics

# What Dovecot tells a connection that knew the mailbox before it was rebuilt.
_REBUILT = re.compile("Internal error|deleted under us")

Visit = tuple[Mailbox, Sequence[Command]]


class MailboxesChanged(MailgwError):
    """What the operation has learned so far no longer holds, so it starts again."""

    def __init__(self) -> None:
        super().__init__("The account's mailboxes changed during the call. Try again.")


class Version(NamedTuple):
    """Differs whenever a mailbox has gained or lost a message."""

    uidvalidity: int
    uidnext: int
    messages: int


@dataclass(frozen=True)
class Opened:
    mailbox: Mailbox
    version: Version
    replies: Replies
    # Why the mailbox could not be opened. The replies are then empty.
    refusal: Response | None = None


@dataclass
class Memory:
    """What an account's sessions hand on to each other."""

    directory: Directory | None = None
    catalog: Catalog = field(default_factory=Catalog)
    # Of each excluded mailbox, its UIDs when it was last listed.
    excluded: dict[Mailbox, tuple[Version, list[int]]] = field(default_factory=dict)
    hidden: Hidden = field(default_factory=Hidden)
    recent: Recent = field(default_factory=Recent)
    # The UIDVALIDITY and mod-sequence at which a mailbox held nothing flagged \Deleted.
    without_deleted: dict[Mailbox, tuple[int, int]] = field(default_factory=dict)
    refuses_utf8: bool = False


class Session:
    def __init__(self, account: Account, connection: Connection, memory: Memory) -> None:
        self.account = account
        self.connection = connection
        self.memory = memory
        self.directory: Directory
        self.directory_confirmed = False
        # Whether the next flight also lists the mailboxes. With exclusions it always must.
        self.confirms_directory = bool(account.exclude)
        self.versions: dict[Mailbox, Version] = {}

    async def start(self) -> None:
        if self.memory.directory:
            self.directory = self.memory.directory
        else:
            self._take_listing(await self.connection.run(self.list_command()))

    def offers(self, *capabilities: str) -> bool:
        return self.connection.capabilities.issuperset(capabilities)

    def known(self, mailbox: Mailbox) -> Known:
        return self.memory.catalog.of(mailbox, self.versions[mailbox].uidvalidity)

    def note_version(self, mailbox: Mailbox, version: Version) -> None:
        earlier = self.versions.get(mailbox, version)
        self.versions[mailbox] = version
        if earlier.uidvalidity != version.uidvalidity:
            raise MailboxesChanged

    def recheck_excluded(self) -> None:
        """Has the next flight look at the excluded mailboxes again, as it may see newer mail."""
        for mailbox in self.directory.excluded:
            self.versions.pop(mailbox, None)

    def uid_sets(self, uids: Iterable[int]) -> Iterable[Syntax]:
        return uid_sets(uids, self.account.profile.quirks.max_messages_per_command)

    def per_uid_set(self, name: str, uids: Iterable[int], *arguments: Argument) -> list[Command]:
        return [Command(name, uid_set, *arguments) for uid_set in self.uid_sets(uids)]

    async def confirm_directory(self) -> None:
        if not self.directory_confirmed:
            self.confirms_directory = True
            await self.fly()

    async def fly(
        self, visits: Sequence[Visit] = (), *, status: Sequence[Command] = (), stay: bool = False
    ) -> tuple[list[Opened], Replies]:
        """One flight: the LIST and STATUS commands, then each visit behind its own EXAMINE.

        Opening the mailbox anew costs no round trip, and is the only way to see all new mail: on
        Dovecot a pipelined NOOP takes effect after the commands that follow it.

        With `stay` the open mailbox stays open, and the listing ends with what a NOOP told of it.
        Its STATUS is from before that news.
        """
        confirming = self.confirms_directory and not self.directory_confirmed
        general = list(status)
        if confirming and not any(command.name == "LIST" for command in general):
            general.insert(0, self.list_command())
        if visits:
            # Last, so that mail which the visits saw is known to be excluded if it is.
            unseen = [one for one in self.directory.excluded if one not in self.versions]
        else:
            unseen = []
        everywhere = [*visits, *((mailbox, ()) for mailbox in unseen)]
        left, listing, *answers = await self.connection.fly(
            [Command("NOOP")] if stay else self._leave_mailbox() if status else [],
            general,
            *([Command("EXAMINE", box.wire_name), *commands] for box, commands in everywhere),
        )
        if stay:
            listing = Replies(
                [*listing.untagged, *left.untagged], [*listing.outcomes, *left.outcomes]
            )
        opened = [
            self._opened(mailbox, replies, writable=False)
            for (mailbox, _), replies in zip(everywhere, answers, strict=True)
        ]
        if confirming:
            self._take_listing(listing)
        for one in opened:
            self._take_version(one)
        return opened[: len(visits)], listing

    @property
    def worth_staying_in(self) -> Selection | None:
        """The open mailbox, on a server that reports every change to it at the next NOOP.

        Opening a large Maildir again takes Dovecot about as long as a round trip does.
        """
        selected, plain = self.connection.selected, self.directory.semantics is Semantics.FOLDERS
        return (
            selected
            if selected and selected.uidvalidity and plain and self.offers("CONDSTORE")
            else None
        )

    async def fetch_in_place(self, mailbox: Mailbox, commands: Sequence[Command]) -> Replies | None:
        """FETCH without EXAMINE. None if the mailbox is not open, or has gained or lost mail."""
        selected = self.worth_staying_in
        if not selected or selected.writable or selected.wire_name != mailbox.wire_name:
            return None
        if self.confirms_directory and not self.directory_confirmed:
            return None
        replies = await self.connection.run(*commands, Command("NOOP"))
        version = self.versions.setdefault(mailbox, Version(selected.uidvalidity, 0, 0))
        if (
            replies.failure
            or replies.of("EXISTS", "EXPUNGE", "NO")
            or version.uidvalidity != selected.uidvalidity
        ):
            if not version.uidnext:
                del self.versions[mailbox]
            return None
        return replies

    async def visit(self, visits: Sequence[Visit]) -> list[Opened]:
        """As `fly`, but every mailbox must open."""
        opened = (await self.fly(visits))[0] if visits else []
        for one in opened:
            self._require_open(one)
        return opened

    async def open_for_writing(self, mailbox: Mailbox, expected_uidvalidity: int) -> int:
        """Selects the mailbox unless it is selected as expected, and returns its UIDVALIDITY."""
        if self.connection.selected == Selection(mailbox.wire_name, expected_uidvalidity, True):
            return expected_uidvalidity
        replies = await self.connection.run(Command("SELECT", mailbox.wire_name))
        opened = self._opened(mailbox, replies, writable=True)
        self._require_open(opened)
        self._take_version(opened)
        return opened.version.uidvalidity

    def list_command(self, *options: Argument) -> Command:
        # RFC 6154 section 2: with the extended form, roles come only on request.
        if self.offers("SPECIAL-USE") and (options or self.offers("LIST-EXTENDED")):
            options = (Syntax("SPECIAL-USE"), *options)
        return Command("LIST", "", "*", *((Syntax("RETURN"), options) if options else ()))

    def _leave_mailbox(self) -> list[Command]:
        """STATUS of the selected mailbox may be out of date (RFC 3501 section 6.3.10)."""
        selected = self.connection.selected
        if selected is None:
            return []
        if self.offers("UNSELECT"):
            self.connection.selected = None
            return [Command("UNSELECT")]
        self.connection.selected = Selection(selected.wire_name, 0, writable=False)
        return [Command("EXAMINE", selected.wire_name)]

    def _take_listing(self, replies: Replies) -> None:
        listed = replies.listed()
        if not listed and (failure := replies.failure):
            if "authenticated but not connected" in failure.text:  # Microsoft 365
                raise LoginFailed(
                    f"{self.account.imap} took the login but opened no mailbox. Check that IMAP "
                    "is enabled for this account and that the username is its own address."
                )
            replies.check("list the mailboxes")
        self.directory_confirmed = True
        earlier: Directory | None = getattr(self, "directory", None)
        if earlier and earlier.outline == outline_of(listed):
            return
        self.memory.directory = None  # Stays so if the new one stops the account.
        self.memory.directory = self.directory = Directory(
            self.account, listed, self.connection.capabilities, self.connection.greeting
        )
        if earlier:
            raise MailboxesChanged

    def _opened(self, mailbox: Mailbox, replies: Replies, *, writable: bool) -> Opened:
        opening = replies.outcomes[0]
        if not opening.ok and self.connection.reused and _REBUILT.search(opening.text):
            self.connection.abort()
            raise ConnectionLost(f"The mail server failed: {opening.text[:200]} Try again.")
        if not opening.ok:
            # Some servers stay in the previous mailbox and answer from there.
            self.connection.selected = Selection(mailbox.wire_name, 0, writable=False)
            return Opened(mailbox, Version(0, 0, 0), Replies(), opening)
        counts = replies.of("EXISTS")
        version = Version(
            replies.number("UIDVALIDITY") % 2**32,
            replies.number("UIDNEXT"),
            counts[0].number if counts else 0,
        )
        self.connection.selected = Selection(mailbox.wire_name, version.uidvalidity, writable)
        return Opened(mailbox, version, replies)

    def _take_version(self, opened: Opened) -> None:
        if opened.refusal:
            if opened.mailbox in self.directory.excluded:
                raise ServerRefused(
                    "An excluded mailbox cannot be opened, so its mail cannot be kept out of "
                    "results. Try again later, or have the owner run `mailgw doctor`."
                )
            return
        self.note_version(opened.mailbox, opened.version)

    def _require_open(self, opened: Opened) -> None:
        if opened.refusal:
            raise NotFound(
                f"The mail server would not open {opened.mailbox.name}: "
                f"{opened.refusal.text[:200]}. list_mailboxes shows what is there."
            )
