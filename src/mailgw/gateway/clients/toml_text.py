"""Setting one value in TOML, keeping comments and layout."""

import tomllib
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable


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
        return document.as_string()


def _with_table(text: str, keys: tuple[str, ...], table: dict[str, Any]) -> str:
    for key in reversed(keys):
        table = {key: table}
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + gap + tomlkit.dumps(table)


def _inline(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table: InlineTable = tomlkit.inline_table()
    table.update({key: _inline(inner) for key, inner in value.items()})
    return table
