"""Setting one value in TOML, keeping comments and layout."""

import tomllib
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError


class Toml:
    def parse(self, text: str) -> dict[str, Any]:
        return tomllib.loads(text)

    def put(self, text: str, keys: tuple[str, ...], value: object) -> str:
        if text.count("\r\n") == text.count("\n") > 0:
            return self.put(text.replace("\r\n", "\n"), keys, value).replace("\n", "\r\n")
        if isinstance(value, dict):
            # At the end, a table comes between no comment and the heading that it describes.
            appended = _with_table(text, keys, value)
            with suppress(tomllib.TOMLDecodeError):  # Its parent is an inline table.
                tomllib.loads(appended)
                return appended
        try:
            document = tomlkit.parse(text)
            parent: Any = document
            for key in keys[:-1]:
                parent = parent[key]
            parent[keys[-1]] = _inline(value)
        except TOMLKitError:
            raise ValueError("its layout cannot be edited") from None
        return _above_comments(text, document.as_string())


def _with_table(text: str, keys: tuple[str, ...], table: dict[str, Any]) -> str:
    for key in reversed(keys):
        table = {key: table}
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + gap + tomlkit.dumps(table)


def _above_comments(text: str, edited: str) -> str:
    """tomlkit adds a key below the comments that belong to the next heading."""
    old, new = text.splitlines(keepends=True), edited.splitlines(keepends=True)
    at = next((at for at, line in enumerate(old) if new[at : at + 1] != [line]), None)
    if at is None or new[:at] + new[at + 1 :] != old:
        return edited
    added = new.pop(at)
    while at and new[at - 1].lstrip()[:1] in ("#", ""):
        at -= 1
    return "".join([*new[:at], added, *new[at:]])


def _inline(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(inner) for key, inner in value.items()})
    return table
