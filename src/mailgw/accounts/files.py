"""Reading the small files that an owner edits, with errors that say what to change."""

import difflib
import json
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mailgw.model.errors import ConfigError

FORMAT_VERSION = 1
MAX_FILE_BYTES = 4_000_000


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


T = TypeVar("T", bound=Table)


def read_text(path: Path, what: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"Cannot read {what} {path}: {error.strerror}. Check the path and its permissions."
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over 4 MB, too large for {what}. Check the path.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save {what} as UTF-8.") from None


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """The file's keys, less its format version, which is checked here."""
    try:
        data = tomllib.loads(read_text(path, what))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f"{path} is not valid TOML: {error}. Correct that line: text goes in straight "
            "quotes, a Windows path in single ones, and spaces and line ends must be plain ones."
        ) from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply. Remove the extra brackets.") from None
    if str(data.pop("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise ConfigError(
            f"{path}: version: this mailgw reads only `version = {FORMAT_VERSION}`. "
            "If a later release wrote the file, upgrade mailgw."
        )
    return data


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), list(known), 1, cutoff)), None)


def validate(model: type[T], data: Mapping[str, object], locate: Callable[[str], str]) -> T:
    """`locate` says where a key was written. Values are never repeated: one may be a secret."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = []
        for problem in error.errors()[:10]:
            keys = [str(part) for part in problem["loc"] if isinstance(part, str)]
            key = ".".join(part for part in keys if part != "[key]")
            items = [f" (item {part + 1})" for part in problem["loc"] if isinstance(part, int)]
            if problem["type"] == "extra_forbidden":
                meant = nearest(key, model.model_fields)
                fix = f"unknown key. Did you mean {meant}?" if meant else "unknown key. Remove it."
            else:
                fix = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
                fix += "."
            problems.append(f"{locate(key)}{''.join(items)}: {fix}")
        raise ConfigError("\n".join(problems)) from None
