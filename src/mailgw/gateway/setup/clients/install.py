"""Writing a server entry into a client's file. Whatever else is there stays as it is."""

import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal

from mailgw.accounts.paths import write_private
from mailgw.gateway.setup.clients.catalog import Client
from mailgw.gateway.setup.clients.launch import Launch
from mailgw.model.errors import ConfigError

# Generous, because Claude Code keeps its per-project state in the same file.
MAX_FILE_BYTES = 256_000_000
_BOM = "\ufeff"

Outcome = Literal["added", "updated", "unchanged"]


@dataclass(frozen=True)
class Installed:
    name: str
    outcome: Outcome
    # Names of variables that the entry had before and this shell does not set.
    kept_variables: tuple[str, ...]


def snippet(client: Client, launches: Sequence[Launch]) -> str:
    """What a file with only these entries would hold."""
    return _edited(client, "", launches)[0]


def install(client: Client, launches: Sequence[Launch]) -> list[Installed]:
    path = client.file()
    try:
        original = _read(path)
        text = original.decode()
        bom = _BOM if text.startswith(_BOM) else ""
        edited, results = _edited(client, text.removeprefix(_BOM), launches)
        if bom + edited != text:
            _replace(path, original, bom + edited)
        return results
    except UnicodeDecodeError:
        cause, fix = "it is not UTF-8 text", "Save it as UTF-8"
    except ValueError as error:
        cause, fix = str(error), "Correct that"
    except RecursionError:
        cause, fix = "it is nested too deeply", "Correct that"
    except OSError as error:
        cause, fix = error.strerror or str(error), "Check the path and its permissions"
    raise ConfigError(
        f"{path} was left as it is: {cause}. {fix} and try again, or use --print and add the "
        "entry yourself."
    )


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 1_000_000} MB")
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _replace(path: Path, original: bytes, text: str) -> None:
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    if not mode & stat.S_IWUSR:
        raise PermissionError("it is read-only")
    if _read(path) != original:
        raise ConfigError(f"Another program just changed {path}. Nothing was written: try again.")
    write_private(path, text)
    path.chmod(mode)


def _edited(client: Client, text: str, launches: Sequence[Launch]) -> tuple[str, list[Installed]]:
    data = client.format.parse(text)
    results = []
    for launch in launches:
        old = _table(_table(data, client.section), launch.name)
        if old.keys() & {"url", "httpUrl"}:
            raise ValueError(f"its entry {launch.name} names a server by URL")
        kept = tuple(name for name in _table(old, "env") if name not in launch.variables)
        known: Outcome = "updated" if old else "added"
        changes = list(_changes(data, {client.section: {launch.name: _entry(client, launch, old)}}))
        for keys, value in changes:
            text = client.format.put(text, keys, value)
            reduce(getitem, keys[:-1], data)[keys[-1]] = value
        results.append(Installed(launch.name, known if changes else "unchanged", kept))
    # In TOML with dotted keys, an added line can land in another table.
    if client.format.parse(text) != data:
        raise ValueError("its layout cannot be edited")
    return text, results


def _table(parent: Mapping[str, Any], key: str) -> dict[str, Any]:
    table = parent.get(key)
    if table is not None and not isinstance(table, dict):
        raise ValueError(f"{key} must hold names and values")
    return table or {}


def _entry(client: Client, launch: Launch, old: Mapping[str, Any]) -> dict[str, object]:
    for value in (*launch.command, *launch.variables.values()):
        if client.placeholder and client.placeholder.search(value):
            raise ConfigError(
                f"{client.title} would take the $ in {value} for a variable. Use a path without "
                "it, or move the setting into config.toml."
            )
    # Where the owner has set one of the client's extra keys, their value stands.
    extra = {key: value for key, value in client.extra.items() if key not in old}
    entry = {"command": launch.command[0], "args": list(launch.command[1:]), **extra}
    return entry | ({"env": dict(launch.variables)} if launch.variables else {})


def _changes(
    old: Mapping[str, Any], wanted: Mapping[str, Any]
) -> Iterator[tuple[tuple[str, ...], object]]:
    """The smallest edits that bring the wanted values in."""
    for key, value in wanted.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            for keys, inner in _changes(old[key], value):
                yield (key, *keys), inner
        elif old.get(key) != value:
            yield (key,), value
