"""The wizard's questions about the password or OAuth sign-in, and its trial login."""

import asyncio
import getpass
import os
import sys
import threading
import webbrowser
from collections.abc import Mapping, Sequence
from typing import Any

from mailgw.accounts import vault
from mailgw.accounts.account import Account
from mailgw.accounts.config import read_variables
from mailgw.accounts.oauth.client import Denied, Grant
from mailgw.accounts.oauth.sign_in import Invitation, sign_in
from mailgw.accounts.oauth.tokens import stored_client_secret
from mailgw.accounts.paths import absolute_path
from mailgw.accounts.profile import Profile
from mailgw.accounts.settings import Settings
from mailgw.cli.output import print_text
from mailgw.cli.prompts import Prompter, has_terminal
from mailgw.gateway.setup import account_changes
from mailgw.model.errors import ConfigError, InvalidInput, LoginFailed

LOGIN_KEYS = ("password_file", "password_command", "oauth_client_id")

_NO_KEYRING = """\
No keyring is available to keep the password, and mailgw does not write one to disk. Use one of:
  --password-file PATH        a file that only you can read, with the password on its first line
  --password-command COMMAND  a command that prints it, such as "pass show mail"
  MAILGW_PASSWORD             a variable, set now and whenever mailgw runs"""
_PASSWORD_TRIES = 3


class LoginDialogue:
    def __init__(self, prompter: Prompter, password_stdin: bool, oauth_secret_stdin: bool) -> None:
        self._prompter = prompter
        self._password_stdin = password_stdin
        self._oauth_secret_stdin = oauth_secret_stdin
        self._variable_secret: str | None = None

    def choose_source(self, table: Mapping[str, Any], profile: Profile) -> dict[str, str]:
        """The keys to add to the account's table. Variables supply what no flag gave."""
        variables = {} if self._password_stdin or table.keys() & LOGIN_KEYS else read_variables()
        chosen = {key: variables[key] for key in variables.keys() & LOGIN_KEYS}
        given = chosen.keys() | (table.keys() & LOGIN_KEYS)
        if profile.oauth and profile.oauth.required and "oauth_client_id" not in given:
            print_text(f"{profile.title} takes no password. {profile.oauth.client_hint}")
            if self._password_stdin or table.keys() & LOGIN_KEYS:
                raise InvalidInput("Give --oauth-client-id in place of the password.")
            return {"oauth_client_id": self._prompter.ask("OAuth client ID", "--oauth-client-id")}
        self._variable_secret = variables.get("password")
        if given or self._variable_secret or vault.works():
            return chosen
        if self._password_stdin or self._prompter.take_defaults or not has_terminal():
            raise ConfigError(_NO_KEYRING)
        print_text(_NO_KEYRING)
        if path := self._prompter.ask("Password file (empty for a command)", "", ""):
            return {"password_file": absolute_path(path)}
        return {"password_command": self._prompter.ask("Password command", "")}

    def require_source(self, settings: Settings) -> None:
        """Fails before any server is contacted."""
        file = settings.password_file
        if settings.oauth_client_id:
            if not vault.works():
                raise ConfigError(
                    "OAuth tokens are kept in the system's keyring alone, and none is available. "
                    "Unlock it, or start one such as gnome-keyring: docs/oauth.md shows how."
                )
        elif file:
            if not os.path.isfile(file):
                raise InvalidInput(
                    f"The password file {file} is missing or not a regular file. mailgw reads it "
                    "at every login, so create it first."
                )
        elif not (
            settings.password_command
            or self._variable_secret
            or self._password_stdin
            or has_terminal()
        ):
            raise InvalidInput(
                "There is no terminal to ask for the password on. "
                "Give --password-stdin, --password-file or --password-command."
            )

    def log_in(self, account: Account, pins: Sequence[bytes]) -> str | Grant | None:
        """Returns what belongs in the keyring."""

        def verify(secret: str | None) -> None:
            asyncio.run(account_changes.verify_login(account, pins, secret))

        if account.oauth:
            grant = self._sign_in(account)
            verify(grant.access_token)
            return grant
        if self._variable_secret or account.password.kind != "keyring":
            verify(self._variable_secret)
            return None
        if not has_terminal():
            verify(secret := _piped_line())
            return secret
        if account.profile.password_hint:
            print_text(account.profile.password_hint)
        for _ in range(_PASSWORD_TRIES - 1):
            try:
                verify(secret := _hidden("Password"))
                return secret
            except LoginFailed as error:
                print_text(str(error))
        verify(secret := _hidden("Password"))
        return secret

    def report(self, secret: str | Grant | None) -> None:
        if isinstance(secret, Grant):
            print_text("The tokens are in the system's keyring, and are renewed as needed.")
        elif secret:
            print_text("The password is in the system's keyring.")
        elif self._variable_secret:
            print_text("The password is not stored: set MAILGW_PASSWORD whenever mailgw runs.")

    def _sign_in(self, account: Account) -> Grant:
        assert account.oauth
        if self._oauth_secret_stdin and not has_terminal():
            return sign_in(account, _piped_line().strip(), _invite)
        if not account.oauth.provider.needs_secret:
            return sign_in(account, None, _invite)
        if stored := stored_client_secret(account):
            try:
                return sign_in(account, stored, _invite)
            except Denied as denial:
                if denial.code != "invalid_client":
                    raise
                print_text("The stored client secret is no longer valid.")
        if not has_terminal():
            raise InvalidInput(
                "There is no terminal to ask for the client secret on. Give --oauth-secret-stdin."
            )
        return sign_in(account, _hidden("OAuth client secret").strip(), _invite)


def _piped_line() -> str:
    return sys.stdin.buffer.readline(10_000).decode("utf-8-sig", "surrogateescape").rstrip("\r\n")


def _hidden(question: str) -> str:
    # typer shows its prompt before it turns echo off, which exposes a quick paste.
    while not (answer := getpass.getpass(f"{question}: ")):
        pass
    return answer


def _invite(invitation: Invitation) -> None:
    if invitation.code:
        print_text(f"On any device, open {invitation.url} and enter the code {invitation.code}")
    else:
        print_text(f"Sign in with a browser on this computer:\n  {invitation.url}")
        # Without a display, Python would start a text browser on this very terminal.
        if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
            threading.Thread(target=webbrowser.open, args=(invitation.url,), daemon=True).start()
    print_text("Waiting for the sign-in...")
    sys.stdout.flush()
