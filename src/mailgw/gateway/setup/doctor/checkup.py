"""Runs every check. Accounts are checked side by side, so that a dead one holds up no other."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mailgw.accounts.account import Access, Account
from mailgw.accounts.config import account_loaders
from mailgw.gateway.gateway import Gateway, OpenAccount
from mailgw.gateway.setup.doctor.computer import check_keyring, check_permissions, check_sandbox
from mailgw.gateway.setup.doctor.findings import Finding, Findings
from mailgw.gateway.setup.doctor.mailboxes import check_mailboxes
from mailgw.gateway.setup.doctor.servers import check_reach, check_smtp
from mailgw.gateway.sync import index_state
from mailgw.model.errors import ConfigError

_ACCOUNTS_AT_ONCE = 32
_ACCOUNT_CHECKS = (
    *("keyring", "imap_dns", "imap_tls", "login", "capabilities", "semantics", "roles", "exclude"),
    *("search", "smtp_dns", "smtp_tls", "smtp_login", "index"),
)


@dataclass(frozen=True)
class AccountReport:
    name: str
    checks: Sequence[Finding]


@dataclass(frozen=True)
class Report:
    accounts: Sequence[AccountReport]
    computer: Sequence[Finding]

    def count(self, status: str) -> int:
        groups = [self.computer, *(account.checks for account in self.accounts)]
        return sum(one.status == status for group in groups for one in group)


async def examine(selected: Sequence[str]) -> Report:
    general, reports, accounts = Findings(), {}, []
    try:
        loaders = account_loaders(selected)
        if not loaders:
            general.add("config", "failed", "No account is set up.", "Run `mailgw add-account`.")
    except ConfigError as error:
        loaders = {}
        general.append(_wrong_setting(error))
    for name, load in loaders.items():
        try:
            accounts.append(load())
        except ConfigError as error:
            reports[name] = AccountReport(name, [_wrong_setting(error)])
    turns = asyncio.Semaphore(_ACCOUNTS_AT_ONCE)

    async def report_on(account: Account, opened: OpenAccount) -> None:
        async with turns:
            findings = await _examine_account(account, opened)
            reports[account.name] = AccountReport(account.name, findings)
            await opened.close()

    # With more access, an account's first use would finish a change that a crash interrupted.
    async with Gateway.open(
        [replace(one, access=Access.READ) for one in accounts], in_background=False
    ) as gateway:
        sandbox = asyncio.create_task(check_sandbox(gateway.shared))
        await asyncio.gather(*map(report_on, accounts, gateway.accounts))
        general += [*check_permissions(accounts), *await sandbox]
    return Report([reports[name] for name in loaders], general)


def _wrong_setting(error: ConfigError) -> Finding:
    fix = "Correct that setting. docs/configuration.md lists them all."
    return Finding("config", "failed", str(error), fix)


async def _examine_account(account: Account, opened: OpenAccount) -> list[Finding]:
    keyring, imap, smtp = await asyncio.gather(
        check_keyring(account), check_reach(account, account.imap), _reach_smtp(account)
    )
    has_secret = keyring.passed("keyring")
    found = Findings([*keyring, *imap])
    if has_secret and found.passed("imap_tls"):
        found += await check_mailboxes(account)
    # The same wrong password once more would bring a lockout nearer.
    refused = found.passed("imap_tls") and not found.passed("login")
    found += await check_smtp(account, smtp, try_login=has_secret and not refused)
    if not account.index:
        found.add("index", "ok", "It is off, so the server searches.")
    elif found.passed("exclude"):
        await _check_index(found, opened)
    ran = {one.check for one in found} | (set() if account.smtp else {"smtp_dns", "smtp_tls"})
    for check in _ACCOUNT_CHECKS:
        if check not in ran:
            found.add(check, "skipped", "An earlier check must pass first.")
    return sorted(found, key=lambda one: _ACCOUNT_CHECKS.index(one.check))


async def _reach_smtp(account: Account) -> Findings:
    return await check_reach(account, account.smtp) if account.smtp else Findings()


async def _check_index(found: Findings, opened: OpenAccount) -> None:
    fix = f"Run `mailgw sync --account {opened.account.name}`, or set index = false."
    async with found.guard("index", fix):
        index = await index_state(opened)
        if index.state == "unavailable":
            found.add("index", "failed", index.problem or "It cannot be opened.", fix)
        elif index.problem:
            found.add("index", "warning", index.problem, fix)
        elif index.state == "building":
            held = f"It holds {index.messages} messages so far"
            found.add("index", "ok", f"{held}. `mailgw serve` or `mailgw sync` completes it.")
        else:
            found.add("index", "ok", f"It is complete, with {index.messages} messages.")
