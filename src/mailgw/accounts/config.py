"""Loading accounts: MAILGW_* variables override config.toml, which overrides the profile."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from mailgw.accounts.account import Account
from mailgw.accounts.files import nearest, read_toml, validate
from mailgw.accounts.paths import absolute_path, config_file
from mailgw.accounts.settings import ALTERNATIVES, Settings, build_account
from mailgw.model.errors import ConfigError, NotFound

_PREFIX = "MAILGW_"
_ONE_ACCOUNT_ONLY = re.compile(
    r"email|username|password.*|profile|(imap|smtp|oauth)_.+|ca_file|pinned_cert|aliases"
)
# An empty variable counts as unset, so that a blank in a client's config lifts no limit.
# These grant something, so for them empty means none.
_MAY_BE_EMPTIED = ("trusted_recipients", "attach_from", "link_hosts")
_PATHS = ("password_file", "ca_file", "pinned_cert", "attachments_dir")

NAME_RULE = "An account's name is up to 64 letters, digits and . _ - @ +"


def is_account_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.@+-]{0,63}", name))


def load_accounts(selected: Sequence[str] = ()) -> tuple[Account, ...]:
    """The selected accounts, or all of them. Empty if nothing is configured."""
    return tuple(load() for load in account_loaders(selected).values())


def account_loaders(selected: Sequence[str] = ()) -> dict[str, Callable[[], Account]]:
    """By name, for a caller that goes on when one account's settings have an error."""
    tables, variables = stored_tables(), read_variables()
    identifying = [_variable(key) for key in variables if _ONE_ACCOUNT_ONLY.fullmatch(key)]
    if not tables and identifying:
        tables = {"default": {}}
    names = list(dict.fromkeys(find_name(name, tables) for name in selected)) or list(tables)
    if identifying and len(names) > 1:
        raise ConfigError(
            f"{', '.join(identifying)} can apply to only one account, but {len(names)} are in "
            f"use ({', '.join(names)}). Select one with --account NAME, or unset the variables."
        )
    return {name: partial(account_from, name, tables[name], variables) for name in names}


def find_name(wanted: str, tables: Mapping[str, object]) -> str:
    for name in tables:
        if name.casefold() == wanted.casefold():
            return name
    advice = f"Use one of: {', '.join(tables)}." if tables else "Run `mailgw add-account`."
    raise NotFound(f"No account is named {wanted!r} in {config_file()}. {advice}")


def stored_tables() -> dict[str, dict[str, Any]]:
    """Each account's keys as config.toml has them, not yet validated."""
    path = config_file()
    if not os.path.lexists(path):
        return {}
    data = read_toml(path, "the configuration")
    tables = data.pop("accounts", {})
    for key in data:
        raise ConfigError(
            f"{path}: {key}: unknown key. The top level holds `version` and [accounts.NAME] "
            "headings; an account's keys go under its heading."
        )
    if not isinstance(tables, dict) or not all(isinstance(one, dict) for one in tables.values()):
        raise ConfigError(f"{path}: accounts: give each account a heading like [accounts.work].")
    seen = set()
    for name in tables:
        if not is_account_name(name) or name.casefold() in seen:
            raise ConfigError(
                f"{path}: accounts.{name}: rename it. {NAME_RULE}, and differs from the others "
                "in more than letter case."
            )
        seen.add(name.casefold())
    return tables


def account_from(name: str, table: Mapping[str, Any], variables: Mapping[str, str]) -> Account:
    def locate(key: str) -> str:
        top = key.partition(".")[0]
        if top in variables or (variables and not table):
            return _variable(top)
        return f"{config_file()}: accounts.{name}.{key}"

    if "password" in table:
        raise ConfigError(
            f"{config_file()}: accounts.{name}.password: this file holds no secrets. Remove the "
            "key and use password_file, password_command or MAILGW_PASSWORD."
        )
    replaced = {key for keys in ALTERNATIVES if variables.keys() & keys for key in keys}
    kept = {key: value for key, value in table.items() if key not in replaced}
    return build_account(name, validate(Settings, {**kept, **variables}, locate), locate)


def _variable(key: str) -> str:
    return _PREFIX + key.upper()


def read_variables() -> dict[str, str]:
    """The settings that MAILGW_* variables give, by config key."""
    found = {}
    for variable, value in os.environ.items():
        if not variable.startswith(_PREFIX):
            continue
        key = variable.removeprefix(_PREFIX).lower()
        if key not in Settings.model_fields:
            # Only near misses: Kubernetes and Compose define MAILGW_* names of their own.
            if meant := nearest(key, Settings.model_fields, cutoff=0.8):
                raise ConfigError(f"{variable}: unknown variable. Did you mean {_variable(meant)}?")
        elif key == "attach_from":
            found[key] = ",".join(absolute_path(path) for path in value.split(",") if path.strip())
        elif value.strip(", \t\r\n") or key in _MAY_BE_EMPTIED:
            found[key] = absolute_path(value) if key in _PATHS else value
    return found
