"""Changing config.toml while keeping the owner's comments and layout."""

import itertools
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress

import tomlkit
from filelock import FileLock
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from mailgw.accounts.config import stored_tables
from mailgw.accounts.files import FORMAT_VERSION, read_text
from mailgw.accounts.paths import config_dir, config_file, make_private_dir, write_private
from mailgw.model.errors import ConfigError


def config_lock() -> FileLock:
    """Held around each change, so that commands run side by side lose none."""
    return FileLock(make_private_dir(config_dir()) / ".lock", mode=0o600)


def save_table(name: str, table: Mapping[str, object]) -> None:
    def edit(text: str) -> str:
        document = tomlkit.parse(text)
        accounts = document.setdefault("accounts", tomlkit.table(is_super_table=True))
        stored = accounts.setdefault(name, {})
        for key in stored.keys() - table.keys():
            del stored[key]
        for key, value in table.items():
            if stored.get(key) != value:
                stored[key] = value
        return document.as_string()

    _rewrite(edit, stored_tables() | {name: table})


def delete_table(name: str) -> None:
    def edit(text: str) -> str:
        document = tomlkit.parse(text)
        table = document["accounts"].pop(name)
        body = table.as_string() if isinstance(table, Table) else ""
        # tomlkit counts the comments above the next heading as part of this table.
        lines = reversed(body.splitlines(keepends=True))
        comments = list(itertools.takewhile(lambda line: line.lstrip()[:1] in ("#", ""), lines))
        rest = document.as_string().splitlines(keepends=True)
        pairs = enumerate(zip(rest, text.splitlines(keepends=True), strict=False))
        gap = next((at for at, (new, old) in pairs if new != old), len(rest))
        rest.insert(gap, "".join(reversed(comments)).lstrip())
        return "".join(rest)

    _rewrite(edit, {other: table for other, table in stored_tables().items() if other != name})


def _rewrite(edit: Callable[[str], str], expected: Mapping[str, object]) -> None:
    path = config_file()
    original = read_text(path, "the configuration") if path.exists() else ""
    text = original.replace("\r\n", "\n")
    if "version" not in tomllib.loads(text):
        text = f"version = {FORMAT_VERSION}\n{text}"
    with suppress(TOMLKitError, tomllib.TOMLDecodeError):
        text = edit(text)
        # In a file of dotted keys, an added heading can capture another account's lines.
        if tomllib.loads(text).get("accounts", {}) == expected:
            write_private(path, text.replace("\n", "\r\n") if "\r\n" in original else text)
            return
    raise ConfigError(
        f"{path} is laid out in a way that mailgw cannot edit, and was left as it is. "
        "Give each account a heading like [accounts.work], then try again."
    )
