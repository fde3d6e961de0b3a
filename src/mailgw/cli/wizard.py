"""The dialogue of `mailgw add-account`. It fills in the account's table of config.toml."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mailgw.accounts.account import Account, Endpoint, Service, Trust
from mailgw.accounts.config import NAME_RULE, is_account_name, read_variables, stored_tables
from mailgw.accounts.files import validate
from mailgw.accounts.inspection import Inspection, certificates_to_pin, inspect
from mailgw.accounts.paths import config_file
from mailgw.accounts.profile import USUAL_SECURITY, Profile, Server, profile_for_greeting
from mailgw.accounts.settings import Settings, build_account, choose_profile
from mailgw.accounts.values import domain_of
from mailgw.cli.output import print_text
from mailgw.cli.prompts import Prompter, ask_to_pin
from mailgw.cli.wizard_discovery import find_servers
from mailgw.cli.wizard_login import LOGIN_KEYS, LoginDialogue
from mailgw.gateway.setup import account_changes
from mailgw.gateway.setup.discovery.search import Found
from mailgw.model.errors import CertificateRejected, InvalidInput

# With --update, a flag also displaces the stored keys that went with its old value.
_DISPLACES = {
    "imap_port": ("imap_security",),
    "smtp_port": ("smtp_security", "smtp"),
    "smtp_host": ("smtp",),
    "ca_file": ("pinned_cert",),
    "username": ("smtp_username",),
    **dict.fromkeys(LOGIN_KEYS, LOGIN_KEYS),
}
_SERVER_KEYS = {
    f"{service}_{key}" for service in ("imap", "smtp") for key in ("host", "port", "security")
}


class Wizard:
    def __init__(
        self,
        flags: Mapping[str, Any],
        *,
        name: str | None,
        pins: Sequence[str],
        password_stdin: bool,
        oauth_secret_stdin: bool,
        discovery: bool,
        update: bool,
        yes: bool,
    ) -> None:
        self._prompter = Prompter(take_defaults=yes)
        self._vouched = pins
        self._password_stdin = password_stdin
        self._flags = dict(flags)
        self._table = dict(flags)
        self._previous: Mapping[str, Any] | None = None
        self._discovery = discovery
        self._login = LoginDialogue(self._prompter, password_stdin, oauth_secret_stdin)
        if password_stdin + len(flags.keys() & LOGIN_KEYS) > 1:
            raise InvalidInput(
                "Give only one of --password-stdin, --password-file, --password-command and "
                "--oauth-client-id."
            )
        if pins and "ca_file" in flags:
            raise InvalidInput("--pin and --ca-file are alternatives. Give only one.")
        self._settings()
        if "email" not in flags:
            self._table["email"] = self._prompter.ask("Email address", "ADDRESS")
        self._name = self._choose_name(name, update)

    def run(self) -> None:
        self._take_trust_from_variables()
        discovered = self._discover()
        self._ask_for_imap()
        self._table |= self._login.choose_source(self._table, self._profile())
        self._login.require_source(self._settings())
        seen = [self._find_imap()]
        if self._wants_smtp():
            seen.append(self._inspect("smtp"))
        if not (self._previous or "username" in self._flags):
            self._choose_username(discovered)
        if self._profile().trust == "pin" and self._account().trust == Trust():
            seen = [replace(one, problem=one.problem or "needs a pin") for one in seen]
        pins = certificates_to_pin(seen, self._vouched, ask_to_pin)
        secret = self._login.log_in(self._account(), pins)
        # Stored, so that a profile added later cannot change where the password goes.
        self._table["profile"] = self._profile().name
        account_changes.save_account(
            self._name, self._table, previous=self._previous, pins=pins, keyring_secret=secret
        )
        services = "IMAP and SMTP" if self._account().smtp else "IMAP"
        print_text(f"Logged in to {services}. Account {self._name} is saved in {config_file()}.")
        if pins:
            print_text("Only the certificates seen now are trusted. `mailgw repin` renews them.")
        self._login.report(secret)
        print_text("Next, `mailgw install CLIENT` connects an assistant.")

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
            provider = domain_of(email).partition(".")[0]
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
        displaced.update(LOGIN_KEYS if self._password_stdin else ())
        kept = {key: value for key, value in self._previous.items() if key not in displaced}
        self._table = kept | self._table
        return name

    def _take_trust_from_variables(self) -> None:
        variables = read_variables()
        if not (self._vouched or self._table.keys() & {"ca_file", "pinned_cert"}):
            self._table |= {k: variables[k] for k in variables.keys() & {"ca_file", "pinned_cert"}}

    def _discover(self) -> Found | None:
        """Only for a new account whose servers the owner has not named."""
        if self._previous or self._table.keys() & _SERVER_KEYS:
            return None
        settings, profile = self._settings(), self._profile()
        found = find_servers(settings, profile, self._prompter, ask_network=self._discovery)
        if found is None:
            if profile.imap.host:
                self._table["profile"] = "generic"
            return None
        if found.profile.name != "generic":
            self._table["profile"] = found.profile.name
        for endpoint in (offer.endpoint for offer in found.offers):
            self._take(endpoint)
        return found

    def _choose_username(self, found: Found | None) -> None:
        email, profile = self._settings().email or "", self._profile()
        imap, smtp = profile.imap.login_name(email), profile.smtp.login_name(email)
        if found:
            imap, smtp = found.imap.username, (found.smtp or found.imap).username
        own_domain = domain_of(email) not in profile.domains
        # The local part of the owner's own domain is no name that iCloud, for one, knows.
        if own_domain and (profile.imap.username != "address" or not (found or profile.domains)):
            imap = smtp = self._prompter.ask("Username", "--username", email)
        if imap != email:
            self._table["username"] = imap
        if smtp != imap and self._account().smtp:
            self._table.setdefault("smtp_username", smtp)

    def _usual_host(self, server: Server) -> str | None:
        domain = domain_of(self._table["email"])
        return f"{server.subdomain}.{domain}" if server.subdomain else None

    def _ask_port(self, service: Service, default: int) -> None:
        key = f"{service}_port"
        while key not in self._table:
            answer = self._prompter.ask(f"{service.upper()} port", self._locate(key), str(default))
            if answer.isdecimal() and len(answer) < 6 and 0 < int(answer) < 65536:
                self._table[key] = int(answer)
            else:
                print_text("A port is a number from 1 to 65535.")

    def _ask_for_imap(self) -> None:
        if "imap_host" not in self._table and not self._profile().imap.host:
            self._table["imap_host"] = self._prompter.ask(
                "IMAP host", "--imap-host", self._usual_host(self._profile().imap)
            )
            self._ask_port("imap", self._account().imap.port)

    def _find_imap(self) -> Inspection:
        seen = self._inspect("imap")
        recognised = profile_for_greeting(seen.peer.greeting)
        if recognised and "profile" not in self._table:
            print_text(f"This is {recognised.title}.")
            self._table["profile"] = recognised.name
        return seen

    def _wants_smtp(self) -> bool:
        if self._settings().smtp and not self._account().smtp:
            host = self._prompter.ask(
                'SMTP host ("none" to go without sending)',
                "--smtp-host or --no-smtp",
                self._usual_host(self._profile().smtp),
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
        self._take(found)
        print_text(f"{service.upper()}: {found} ({found.security})")
        return seen

    def _take(self, endpoint: Endpoint) -> None:
        service = endpoint.service
        self._table |= {f"{service}_host": endpoint.host, f"{service}_port": endpoint.port}
        if USUAL_SECURITY.get(endpoint.port) != endpoint.security:
            self._table[f"{service}_security"] = endpoint.security
