"""What mailgw needs of this computer: the keyring, private files and the parser sandbox."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from mailgw.accounts import paths, vault
from mailgw.accounts.account import Account
from mailgw.gateway.gateway import Shared
from mailgw.gateway.setup.doctor.findings import Finding, Findings

_OTHERS_WRITE, _OTHERS_ANY = 0o022, 0o077
_CONFINEMENTS = ("no user files", "no network")


async def check_keyring(account: Account) -> Findings:
    found, needed = Findings(), account.password.kind == "keyring"
    fix = "Unlock the keyring, or start one such as gnome-keyring."
    if not account.oauth:
        fix += " Or do without: use password_file, password_command or MAILGW_PASSWORD."
    async with found.guard("keyring", fix):
        if not await vault.in_thread(vault.works):
            if needed:
                found.add("keyring", "failed", "It is missing or locked.", fix)
            else:
                found.add("keyring", "ok", "There is none, and this account needs none.")
        elif needed and not await vault.in_thread(lambda: _has_login(account)):
            fix = f"Run `{account.login_command}`."
            found.add("keyring", "failed", "It holds no login for this account.", fix)
        else:
            use = "holds this account's login" if needed else "works; this account needs none"
            found.add("keyring", "ok", f"The keyring {use}.")
    return found if needed else Findings(one.as_warning() for one in found)


def _has_login(account: Account) -> bool:
    with vault.locked(account):
        return bool(vault.read(account, "oauth" if account.oauth else "password"))


async def check_sandbox(shared: Shared) -> Findings:
    found = Findings()
    async with found.guard("sandbox", "Reinstall mailgw."):
        in_force = await shared.documents.protections()
        detail = f"Attachments are read with: {', '.join(in_force)}."
        absent = [one for one in _CONFINEMENTS if not any(one in name for name in in_force)]
        if absent:
            found.add(
                "sandbox",
                "warning",
                f"{detail} Not in force: {', '.join(absent)}.",
                "On Linux, use a kernel with Landlock (5.13 or later) and install libseccomp. "
                "Elsewhere, run mailgw in a container.",
            )
        else:
            found.add("sandbox", "ok", detail)
    return found


def check_permissions(accounts: Sequence[Account]) -> list[Finding]:
    if sys.platform == "win32":
        return [Finding("permissions", "skipped", "Windows access lists are not checked.")]
    problems = []
    for path, forbidden in dict(_guarded_paths(accounts)).items():
        try:
            status = path.stat()
        except OSError:  # Not made yet. Where it is needed, another check reports it.
            continue
        if status.st_mode & forbidden:
            secret = forbidden == _OTHERS_ANY
            problem = Finding(
                "permissions",
                "failed",
                f"Other users can {'open' if secret else 'change'} {path} "
                f"(mode {status.st_mode & 0o777:o}).",
                f"chmod {'go-rwx' if secret else 'go-w'} {shlex.quote(str(path))}",
            )
            # A container's secrets are mounted so, and are not ours to change.
            ours = status.st_uid == os.geteuid() and not os.statvfs(path).f_flag & os.ST_RDONLY
            problems.append(problem if ours else problem.as_warning())
    return problems or [Finding("permissions", "ok", "Private files are closed to other users.")]


def _guarded_paths(accounts: Sequence[Account]) -> Iterator[tuple[Path, int]]:
    """Settings hold no secret, but whoever can change them decides where the password goes."""
    folder = paths.config_dir()
    settings = [folder, paths.config_file(), folder / "pins", folder / "profiles"]
    settings += folder.glob("profiles/*.toml")
    private = [paths.state_dir(), paths.index_dir(), paths.attachments_root()]
    for account in accounts:
        settings += filter(None, (account.trust.pinned_cert, account.trust.ca_file))
        private += filter(None, [account.password.file])
    yield from ((path, _OTHERS_WRITE) for path in settings)
    yield from ((path, _OTHERS_ANY) for path in private)
