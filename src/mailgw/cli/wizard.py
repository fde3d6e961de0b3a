"""The dialogue of `mailgw add-account`. It fills in the account's table of config.toml."""

import asyncio
import getpass
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mailgw.accounts import secrets
from mailgw.accounts.account import Account, Endpoint, Service, Trust
from mailgw.accounts.config import NAME_RULE, is_account_name, read_variables, stored_tables
from mailgw.accounts.files import validate
from mailgw.accounts.inspection import Inspection, certificates_to_pin, inspect
from mailgw.accounts.paths import absolute_path, config_file
from mailgw.accounts.profile import USUAL_SECURITY, Profile, profile_for_greeting
from mailgw.accounts.settings import Settings, build_account, choose_profile
from mailgw.cli.output import print_text
from mailgw.cli.prompts import Prompter, ask_to_pin, has_terminal
from mailgw.gateway import setup
from mailgw.model.errors import CertificateRejected, ConfigError, InvalidInput, LoginFailed

_NO_KEYRING = """\
No keyring is available to keep the password, and mailgw does not write one to disk. Use one of:
  --password-file PATH        a file that only you can read, with the password on its first line
  --password-command COMMAND  a command that prints it, such as "pass show mail"
  MAILGW_PASSWORD             a variable, set now and whenever mailgw runs"""
_PASSWORD_KEYS = ("password_file", "password_command")
# With --update, a flag also displaces the stored keys that went with its old value.
_DISPLACES = {
    "imap_port": ("imap_security",),
    "smtp_port": ("smtp_security", "smtp"),
    "smtp_host": ("smtp",),
    "ca_file": ("pinned_cert",),
    "password_file": _PASSWORD_KEYS,
    "password_command": _PASSWORD_KEYS,
}
_PASSWORD_TRIES = 3


class Wizard:
    def __init__(
        self,
        flags: Mapping[str, Any],
        *,
        name: str | None,
        pins: Sequence[str],
        password_stdin: bool,
        update: bool,
        yes: bool,
    ) -> None:
        self._prompter = Prompter(take_defaults=yes)
        self._vouched = pins
        self._password_stdin = password_stdin
        self._flags = dict(flags)
        self._table = dict(flags)
        self._previous: Mapping[str, Any] | None = None
        self._variable_secret: str | None = None
        if password_stdin + len(flags.keys() & _PASSWORD_KEYS) > 1:
            raise InvalidInput(
                "Give only one of --password-stdin, --password-file and --password-command."
            )
        if pins and "ca_file" in flags:
            raise InvalidInput("--pin and --ca-file are alternatives. Give only one.")
        self._settings()
        if "email" not in flags:
            self._table["email"] = self._prompter.ask("Email address", "ADDRESS")
        self._name = self._choose_name(name, update)

    def run(self) -> None:
        self._take_variables()
        self._choose_password_source()
        seen = [self._find_imap()]
        if self._wants_smtp():
            seen.append(self._inspect("smtp"))
        if "username" not in self._table and not (self._previous or self._profile().domains):
            username = self._prompter.ask("Username", "--username", self._table["email"])
            if username != self._table["email"]:
                self._table["username"] = username
        if self._profile().trust == "pin" and self._account().trust == Trust():
            seen = [replace(one, problem=one.problem or "needs a pin") for one in seen]
        pins = certificates_to_pin(seen, self._vouched, ask_to_pin)
        typed = self._log_in(pins)
        # Stored, so that a profile added later cannot change where the password goes.
        self._table["profile"] = self._profile().name
        setup.save_account(
            self._name, self._table, previous=self._previous, pins=pins, keyring_secret=typed
        )
        self._report(pinned=bool(pins), in_keyring=typed is not None)

    def _locate(self, key: str) -> str:
        if self._previous and key in self._previous and key not in self._flags:
            return f"{config_file()}: accounts.{self._name}.{key}"
        return "ADDRESS" if key == "email" else f"--{key.replace('_', '-')}"

    def _settings(self) -> Settings:
        return validate(Settings, self._table, self._locate)

    def _profile(self) -> Profile:
        return choose_profile(self._settings(), self._locate)

    def _account(self) -> Account:
        return build_account(self._name, self._settings(), self._locate)

    def _choose_name(self, name: str | None, update: bool) -> str:
        tables, email = stored_tables(), self._settings().email or ""
        taken = {other.casefold(): other for other in tables}
        if name is None:
            same = [one for one, keys in tables.items() if keys.get("email") == email]
            provider = email.rpartition("@")[2].partition(".")[0].lower()
            suggestion = same[0] if same else email if provider in taken else provider
            name = self._prompter.ask("Name for this account", "--name", suggestion)
        if not is_account_name(name):
            raise InvalidInput(f"{NAME_RULE}. Give another with --name.")
        if name.casefold() not in taken:
            return name
        name = taken[name.casefold()]
        if not update:
            raise InvalidInput(
                f"Account {name} exists. Add --update to change it, or give another --name."
            )
        self._previous = tables[name]
        displaced = {key for flag in self._flags for key in _DISPLACES.get(flag, ())}
        displaced.update(_PASSWORD_KEYS if self._password_stdin else ())
        kept = {key: value for key, value in self._previous.items() if key not in displaced}
        self._table = kept | self._table
        return name

    def _take_variables(self) -> None:
        """Variables supply a password or trust that no flag gave."""
        variables = read_variables()
        if not (self._vouched or self._table.keys() & {"ca_file", "pinned_cert"}):
            self._table |= {k: variables[k] for k in variables.keys() & {"ca_file", "pinned_cert"}}
        if not (self._password_stdin or self._table.keys() & _PASSWORD_KEYS):
            self._table |= {key: variables[key] for key in variables.keys() & _PASSWORD_KEYS}
            self._variable_secret = variables.get("password")

    def _needs_typed_password(self) -> bool:
        return not (self._variable_secret or self._table.keys() & _PASSWORD_KEYS)

    def _choose_password_source(self) -> None:
        if self._needs_typed_password() and not secrets.keyring_works():
            if self._password_stdin or self._prompter.take_defaults or not has_terminal():
                raise ConfigError(_NO_KEYRING)
            print_text(_NO_KEYRING)
            if path := self._prompter.ask("Password file (empty for a command)", "", ""):
                self._table["password_file"] = absolute_path(path)
            else:
                self._table["password_command"] = self._prompter.ask("Password command", "")
        if self._needs_typed_password() and not (self._password_stdin or has_terminal()):
            raise InvalidInput(
                "There is no terminal to ask for the password on. "
                "Give --password-stdin, --password-file or --password-command."
            )
        file = self._settings().password_file
        if file and not os.path.isfile(file):
            raise InvalidInput(
                f"The password file {file} is missing or not a regular file. mailgw reads it at "
                "every login, so create it first."
            )

    def _ask_port(self, service: Service, default: int) -> None:
        key = f"{service}_port"
        while key not in self._table:
            answer = self._prompter.ask(f"{service.upper()} port", self._locate(key), str(default))
            if answer.isdecimal() and len(answer) < 6 and 0 < int(answer) < 65536:
                self._table[key] = int(answer)
            else:
                print_text("A port is a number from 1 to 65535.")

    def _find_imap(self) -> Inspection:
        if "imap_host" not in self._table and not self._profile().imap.host:
            self._table["imap_host"] = self._prompter.ask("IMAP host", "--imap-host")
            self._ask_port("imap", self._account().imap.port)
        seen = self._inspect("imap")
        recognised = profile_for_greeting(seen.peer.greeting)
        if recognised and "profile" not in self._table:
            print_text(f"This is {recognised.title}.")
            self._table["profile"] = recognised.name
        return seen

    def _wants_smtp(self) -> bool:
        if self._settings().smtp and not self._account().smtp:
            host = self._prompter.ask(
                'SMTP host ("none" to go without sending)', "--smtp-host or --no-smtp"
            )
            self._table |= {"smtp": False} if host.lower() == "none" else {"smtp_host": host}
            if endpoint := self._account().smtp:
                self._ask_port("smtp", endpoint.port)
        return self._account().smtp is not None

    def _inspect(self, service: Service) -> Inspection:
        account, key = self._account(), f"{service}_security"
        endpoint: Endpoint = getattr(account, service)
        seen = asyncio.run(inspect(endpoint, account.trust, find_mode=key not in self._table))
        if seen.problem and account.trust.ca_file and not self._vouched:
            raise CertificateRejected(
                f"{seen}\nNo password was sent. Check the CA file and the host name, or use --pin."
            )
        found = seen.peer.endpoint
        self._table |= {f"{service}_host": found.host, f"{service}_port": found.port}
        if USUAL_SECURITY.get(found.port) != found.security:
            self._table[key] = found.security
        print_text(f"{service.upper()}: {found} ({found.security})")
        return seen

    def _log_in(self, pins: Sequence[bytes]) -> str | None:
        """Returns the password if it was typed or piped in, and so belongs in the keyring."""
        account = self._account()
        if not self._needs_typed_password():
            asyncio.run(setup.verify_login(account, pins, self._variable_secret))
            return None
        if not has_terminal():
            secret = sys.stdin.buffer.readline(10_000).decode("utf-8-sig", "surrogateescape")
            asyncio.run(setup.verify_login(account, pins, secret))
            return secret.rstrip("\r\n")
        if account.profile.password_hint:
            print_text(account.profile.password_hint)
        tries = 0
        while True:
            # typer shows its prompt before it turns echo off, which exposes a quick paste.
            if not (secret := getpass.getpass("Password: ")):
                continue
            try:
                asyncio.run(setup.verify_login(account, pins, secret))
                return secret
            except LoginFailed as error:
                if (tries := tries + 1) == _PASSWORD_TRIES:
                    raise
                print_text(str(error))

    def _report(self, *, pinned: bool, in_keyring: bool) -> None:
        services = "IMAP and SMTP" if self._account().smtp else "IMAP"
        print_text(f"Logged in to {services}. Account {self._name} is saved in {config_file()}.")
        if pinned:
            print_text("Only the certificates seen now are trusted. `mailgw repin` renews them.")
        if in_keyring:
            print_text("The password is in the system's keyring.")
        if self._variable_secret:
            print_text("The password is not stored: set MAILGW_PASSWORD whenever mailgw runs.")
