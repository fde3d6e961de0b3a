"""Results as compact JSON, and how much of a list or a text fits into one."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from mailgw.model.errors import InvalidInput

T = TypeVar("T")

# Leaves room, within 20,000 characters, for the notice, a cursor and a few totals.
RESULT_CHARACTERS = 18_500

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def plain(value: Any) -> Any:
    """Dicts and lists without the empty fields. A field `from_` becomes `from`."""
    if dataclasses.is_dataclass(value):
        value = {name: getattr(value, name) for name in value.__dataclass_fields__}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif not isinstance(value, Mapping):
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value
    fields = {}
    for name, item in value.items():
        if item and type(item) is not str:
            item = plain(item)
        if item or type(item) is int:
            fields[str(name).removesuffix("_")] = item
    return fields


def to_json(value: object) -> str:
    text = _ENCODER.encode(plain(value))
    return text.encode(errors="replace").decode()  # A lone surrogate would break the transport.


def as_many_as_fit(items: Iterable[T], room: int = RESULT_CHARACTERS) -> list[T]:
    """The first items that fit, and always at least one."""
    kept: list[T] = []
    for item in items:
        room -= len(to_json(item)) + 1
        if room < 0 and kept:
            break
        kept.append(item)
    return kept


def page_of(text: str, offset: int, room: int = RESULT_CHARACTERS) -> tuple[str, int | None]:
    """The text from `offset` that fits once escaped, and the offset of the rest."""
    if offset > len(text):
        raise InvalidInput(f"The text ends at {len(text):,}, before this offset. Start from 0.")
    page = text[offset : offset + room]
    while (length := len(to_json(page)) - 2) > room:
        page = page[: len(page) * room // length]
    end = offset + len(page)
    return page, end if end < len(text) else None


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
