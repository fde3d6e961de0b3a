"""How a client starts this installation of mailgw."""

import hashlib
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mailgw.accounts.config import load_accounts, read_variables
from mailgw.accounts.paths import absolute_path
from mailgw.accounts.settings import Settings

DEMO_ARGUMENTS = ("demo", "--serve")

_XDG_FOLDERS = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME")


@dataclass(frozen=True)
class Launch:
    name: str
    command: tuple[str, ...]
    variables: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def mailgw_command() -> tuple[str, ...]:
    """Absolute, since a desktop application does not have the shell's PATH."""
    script = Path(sys.executable).with_name("mailgw.exe" if sys.platform == "win32" else "mailgw")
    # Without -P, modules in the client's working folder would take the place of ours.
    return (str(script),) if script.is_file() else (sys.executable, "-P", "-m", "mailgw")


def demo_launch() -> Launch:
    return Launch("demo-mailgw", (*mailgw_command(), *DEMO_ARGUMENTS))


def account_launch(account: str = "") -> Launch:
    """Serves what `mailgw serve` would in this shell: one account, or without a name all."""
    accounts = load_accounts([account] if account else ())
    name, arguments = "mailgw", ["serve"]
    if account:
        name += f"-{_plain(accounts[0].name)}"
        arguments += ["--account", accounts[0].name]
    warnings = [] if accounts else ["No account is set up yet. Run `mailgw add-account`."]
    variables = _folders()
    for key, value in read_variables().items():
        variable = f"MAILGW_{key.upper()}"
        if Settings.model_fields[key].repr:  # Off for each setting that may hold a secret.
            variables[variable] = value
        else:
            warnings.append(
                f"{variable} is set in this shell, but mailgw writes no secret into a client's "
                "file. An account whose password is only in that variable will not be able to "
                "log in. Store the password with `mailgw add-account`, or set MAILGW_PASSWORD_FILE "
                f"in place of {variable}, then install again."
            )
    return Launch(name, (*mailgw_command(), *arguments), variables, tuple(warnings))


def _folders() -> dict[str, str]:
    names = ("MAILGW_HOME",) if os.environ.get("MAILGW_HOME", "").strip() else _XDG_FOLDERS
    return {name: absolute_path(path) for name in names if (path := os.getenv(name, "").strip())}


def _plain(name: str) -> str:
    """Clients build tool names from it, and allow few characters there."""
    plain = re.sub("[^A-Za-z0-9]+", "-", name)[:24].strip("-")
    digest = hashlib.sha256(name.encode()).hexdigest()[:4]
    return name if plain == name else f"{plain}-{digest}".lstrip("-")
