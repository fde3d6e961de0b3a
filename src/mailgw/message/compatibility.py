"""Which features of a message's HTML the main mail clients lack, by the data of caniemail.com."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files

from mailgw.message.body import html_source
from mailgw.message.parts import Message

_PROPERTY = re.compile(r"(?:^|[{;])\s*+([a-z-]++)\s*+:\s*+([a-z-]*+)(?=[^{};]*+(?:[;}]|$))")
_AT_RULE = re.compile(r"@[a-z-]+|!important")
_FUNCTION = re.compile(r"(?<![\w-])[a-z-]++\(")
_QUERY = re.compile(r"\([a-z-]++(?=\s*+[:)])")
_UNIT = re.compile(r"(?<=[\s:(,])-?[\d.]++([a-z]++)")
_PSEUDO = re.compile(r":[a-z-]+")
_NOT_CODE = re.compile(r"/\*.*?(?:\*/|\Z)|(?<=url\()[^)]*", re.DOTALL)
_PICTURE = re.compile(r"^data:image/(\w+)|\.(\w{3,4})(?:[?#]|$)")


@dataclass(frozen=True, slots=True)
class Gap:
    feature: str
    unsupported_in: tuple[str, ...]
    partial_in: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Compatibility:
    gaps: tuple[Gap, ...]  # The most widely unsupported first.
    source: str


def compatibility(message: Message) -> Compatibility | None:
    """None where the message has no HTML. Raises only LimitExceeded."""
    html = html_source(message)
    if html is None:
        return None
    data = json.loads(files(__package__).joinpath("caniemail.json").read_bytes())
    used = set(_triggers(html))

    def clients(marks: str, wanted: str) -> tuple[str, ...]:
        return tuple(name for name, m in zip(data["clients"], marks, strict=True) if m == wanted)

    gaps = [
        Gap(title, clients(marks, "n"), clients(marks, "a"))
        for title, triggers, marks in data["features"]
        if used.intersection(triggers.split())
    ]
    gaps.sort(key=lambda gap: -len(gap.unsupported_in))
    return Compatibility(tuple(gaps), f"caniemail.com (MIT licence), data of {data['date']}")


def _triggers(html: str) -> Iterator[str]:
    """What the HTML uses, in the notation of tools/extract_caniemail.py."""
    from mailgw.message.html.limits import parse_within_limits

    for node in parse_within_limits(html).css("*"):
        attributes = {name: (value or "").lower() for name, value in node.attributes.items()}
        if node.tag != "body" or attributes:  # The parser supplies a bare one.
            yield from (f"<{node.tag}", f"<{node.tag}={attributes.get('type')}")
        yield from (f"{name}=" for name in attributes)
        if picture := node.tag == "img" and _PICTURE.search(attributes.get("src", "")):
            yield from (".base64", f".{picture[1]}") if picture[1] else (f".{picture[2]}",)
        if css := node.text().lower() if node.tag == "style" else attributes.get("style"):
            yield from _css_triggers(_NOT_CODE.sub("", css))


def _css_triggers(css: str) -> Iterator[str]:
    for name, value in _PROPERTY.findall(css):
        yield from (name, f"{name}:{value}")
    yield from _AT_RULE.findall(css) + _FUNCTION.findall(css)
    yield from (f"1{unit}" for unit in _UNIT.findall(css))
    for block in css.split("{")[:-1]:
        prelude = re.split("[;}]", block)[-1]
        yield from (_QUERY if "@" in prelude else _PSEUDO).findall(prelude)
