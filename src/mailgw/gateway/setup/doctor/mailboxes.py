"""What the IMAP server shows after a login."""

from contextlib import AsyncExitStack

from mailgw.accounts.account import Access, Account
from mailgw.gateway.setup.doctor.findings import Findings
from mailgw.gateway.setup.trial import Trial, trial_login
from mailgw.imap.commands import Syntax
from mailgw.mailstore.criteria import search_command
from mailgw.mailstore.directory import Directory
from mailgw.mailstore.session import Session
from mailgw.model.mailbox import Mailbox, Semantics
from mailgw.model.roles import Role

_WITHOUT = {
    "MOVE": "mail is moved by copying",
    "UIDPLUS": "the original of a moved message can stay behind, flagged as deleted",
    "IDLE": "new mail is found by polling",
}
_SEMANTICS = {
    Semantics.FOLDERS: "each message is in one folder",
    Semantics.PROTON: "one folder and any labels for each message, as on Proton Mail Bridge",
    Semantics.GMAIL: "mailboxes are labels, as on Gmail",
}
_NEEDED_ROLES = (Role.SENT, Role.DRAFTS, Role.TRASH)


async def check_mailboxes(account: Account) -> Findings:
    found = Findings()
    async with AsyncExitStack() as stack:
        async with found.guard("login", _login_fix(account)):
            trial = await stack.enter_async_context(trial_login(account))
            way = "OAuth" if account.oauth else f"the password from the {account.password.kind}"
            found.add("login", "ok", f"Logged in as {account.username} with {way}.")
        if not found.passed("login"):
            return found
        _check_capabilities(found, trial.session)
        semantics = trial.session.directory.semantics
        found.add("semantics", "ok", f"{semantics}: {_SEMANTICS[semantics]}.")
        async with found.guard("roles", "Correct or remove that entry of `roles`."):
            _check_roles(found, account, trial.directory(roles=account.roles))
            _check_exclusions(found, trial)
        async with found.guard("search", "Try again later. If it stays so, tell the provider."):
            await _check_search(found, trial.session)
    return found


def _login_fix(account: Account) -> str:
    source = account.password
    if source.kind == "keyring":
        return f"Run `{account.login_command}`."
    origin = source.file or ("MAILGW_PASSWORD" if source.value else "password_command")
    return f"Check the username, and that {origin} gives the current password."


def _check_capabilities(found: Findings, session: Session) -> None:
    offered = f"{' '.join(sorted(session.connection.capabilities))[:1000]}."
    lacks = [f"Without {name}, {so}." for name, so in _WITHOUT.items() if not session.offers(name)]
    detail = "\n".join([offered, *lacks])
    if session.offers("MOVE") or session.offers("UIDPLUS") or session.offers("X-GM-EXT-1"):
        found.add("capabilities", "ok", detail)
    else:
        fix = "After moving mail, compact the folder in a mail app to remove the originals."
        found.add("capabilities", "warning", detail, fix)


def _check_roles(found: Findings, account: Account, directory: Directory) -> None:
    held = {role: mailbox.name for role in Role if (mailbox := directory.with_role(role))}
    detail = ", ".join(f"{role}: {name}" for role, name in held.items())
    missing = [role for role in _NEEDED_ROLES if role not in held]
    if missing and account.access > Access.READ:
        example = ", ".join(f'{role} = "NAME"' for role in missing)
        fix = f"Create them in a mail app, or name existing ones: roles = {{ {example} }}"
        found.add("roles", "warning", f"{detail}. None for: {', '.join(missing)}.", fix)
    else:
        found.add("roles", "ok", f"{detail}.")


def _check_exclusions(found: Findings, trial: Trial) -> None:
    account = trial.account
    if problems := trial.unmatched_exclusions():
        fix = "Correct `exclude` (MAILGW_EXCLUDE). Until then the account is stopped."
        found.add("exclude", "failed", " ".join(problems), fix)
    else:
        hidden = trial.directory(roles=account.roles, exclude=account.exclude).excluded
        found.add("exclude", "ok", f"Hidden mailboxes: {len(hidden)}.")


async def _check_search(found: Findings, session: Session) -> None:
    """Asks the server itself, never the index. Mail that arrives meanwhile gets a second try."""
    mailbox = await _some_mail(session)
    if mailbox is None:
        found.add("search", "skipped", "The usual mailboxes are empty, so a search shows nothing.")
        return
    for _ in range(2):
        count, everything, by_flag = await _count_three_ways(session, mailbox)
        if count == everything == by_flag:
            detail = f"The server's search finds {count} of {count} messages in {mailbox.name}."
            found.add("search", "ok", detail)
            return
    found.add(
        "search",
        "failed",
        f"Of {count} messages in {mailbox.name}, the server's search finds {everything}, and "
        f"{by_flag} as read or unread. Results may be incomplete.",
        "If the provider limits messages per command, set quirks.max_messages_per_command in a "
        "profile. Otherwise have it rebuild the mailbox's index.",
    )


async def _some_mail(session: Session) -> Mailbox | None:
    for role in (Role.INBOX, Role.ALL, Role.ARCHIVE, Role.SENT):
        if mailbox := session.directory.with_role(role):
            (opened,) = await session.visit([(mailbox, ())])
            if opened.version.messages:
                return mailbox
    return None


async def _count_three_ways(session: Session, mailbox: Mailbox) -> tuple[int, int, int]:
    count = session.versions[mailbox].messages
    most = session.account.profile.quirks.max_messages_per_command or count
    newest = [Syntax(f"{count - most + 1}:{count}")] if count > most else []
    searches = [
        search_command(session, [*newest, Syntax(key)]) for key in ("ALL", "SEEN", "UNSEEN")
    ]
    answers = await session.visit([(mailbox, [search]) for search in searches])
    everything, read, unread = (len(one.replies.check("search").found()) for one in answers)
    return most if newest else answers[0].version.messages, everything, read + unread
