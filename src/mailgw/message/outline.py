"""A message known by its header and BODYSTRUCTURE, of which only the text is downloaded."""

import re
from collections.abc import Mapping, Sequence

from mailgw.message.budget import one_budget
from mailgw.message.charsets import decode_text
from mailgw.message.headers import Headers
from mailgw.message.layout import shown_parts
from mailgw.message.parts import (
    Message,
    Part,
    check_limits,
    child_section,
    encloses_mail,
    encoding_name,
    file_name,
    media_type,
    parse,
    top_section,
)
from mailgw.message.words import join_parameters

_WHOLE_NAME = re.compile(r" |\.[A-Za-z][A-Za-z0-9]{0,3}$")


@one_budget
def outline(header: bytes, bodystructure: object) -> Message:
    """`bodystructure` is nested lists of bytes, int and None. Raises only LimitExceeded."""
    root = structure(bodystructure)
    if root.is_multipart or root.children:
        return Message(Headers.parse(header), root)
    # The header describes a lone part better than the server's summary of it.
    headers, described = parse(header)
    if headers.raw("content-type") and not described.children:
        root = described._replace(size=root.size, source=None, offset=0)
    return Message(headers, root)


@one_budget
def structure(bodystructure: object) -> Part:
    return _Reader().top(bodystructure, "", 0)


def missing_sections(message: Message) -> list[str]:
    """What to fetch, as `BODY.PEEK[section]`, before the text can be rendered."""
    missing = []
    for part in shown_parts(message.root):
        if not part.children:
            if part.source is None:
                missing.append(part.section)
        elif not part.is_multipart and part.headers is None:
            missing.append(f"{part.section}.HEADER")
    return missing + [f"{p.section}.MIME" for p in message.root.walk() if p.filename_may_be_cut]


@one_budget
def fill(message: Message, sections: Mapping[str, bytes]) -> Message:
    return Message(message.headers, _filled(message.root, sections))


def _filled(part: Part, sections: Mapping[str, bytes]) -> Part:
    if (body := sections.get(part.section)) is not None:
        part = part._replace(source=body, offset=0, size=len(body))
    if (header := sections.get(f"{part.section}.HEADER")) is not None:
        part = part._replace(headers=Headers.parse(header))
    if (header := sections.get(f"{part.section}.MIME")) is not None:
        name = parse(header).root.filename or part.filename
        part = part._replace(filename=name, filename_may_be_cut=False)
    if part.children:
        part = part._replace(children=tuple(_filled(one, sections) for one in part.children))
    return part


def fill_from_prefix(message: Message, prefix: bytes) -> Message:
    """Takes every needed section that lies completely in the first bytes of the mail."""
    missing = set(missing_sections(message))
    expected = {part.section: part for part in message.root.walk()}
    sections = {}
    for part in parse(prefix).root.walk():
        known = expected.get(part.section)
        if known is None or known.content_type != part.content_type:
            continue
        body = part.body if part.section in missing else None
        # Exchange only estimates sizes, so a boundary after the part is the better proof of its
        # end.
        ends_early = part.offset + part.size < len(prefix)
        if body is not None and not part.children and (ends_early or part.size == known.size > 0):
            sections[part.section] = body
        if f"{part.section}.HEADER" in missing and part.children:
            end = part.children[0].offset
            if end < len(prefix):
                sections[f"{part.section}.HEADER"] = prefix[part.offset : end]
    return fill(message, sections)


class _Reader:
    """Reads the `body` rule of RFC 3501 section 9, in which servers omit and misplace fields."""

    def __init__(self) -> None:
        self.count = 0

    def top(self, node: object, prefix: str, depth: int) -> Part:
        fields = _list(node)
        return self.part(fields, top_section(prefix, _is_multipart(fields)), depth)

    def part(self, fields: Sequence[object], section: str, depth: int) -> Part:
        self.count += 1
        check_limits(depth, self.count)
        if _is_multipart(fields):
            return self.multipart(fields, section, depth)
        padded = [*fields, *[None] * 9]
        kind, subtype, pairs, content_id, _, declared, size, *rest = padded
        content_type = media_type(f"{_text(kind)}/{_text(subtype)}")
        encoding = encoding_name(_text(declared))
        children: tuple[Part, ...] = ()
        if content_type.startswith("message/") and _list(rest[0]) and _list(rest[1]):
            if encloses_mail(content_type, encoding):
                children = (self.top(rest[1], f"{section}.", depth + 1),)
            rest = rest[2:]
        parameters = _parameters(pairs)
        disposition, details = _disposition(rest)
        return Part(
            section=section,
            content_type=content_type,
            parameters=parameters,
            encoding=encoding,
            disposition=disposition,
            filename=file_name(details, parameters),
            content_id=_text(content_id),
            size=_number(size),
            children=children,
        )

    def multipart(self, fields: Sequence[object], section: str, depth: int) -> Part:
        children: list[Part] = []
        for node in fields:
            if not _list(node):
                break
            child = self.part(_list(node), child_section(section, len(children) + 1), depth + 1)
            # Dovecot cuts an unquoted name at its first space, which takes the ending with it.
            if child.filename and not _WHOLE_NAME.search(child.filename):
                child = child._replace(filename_may_be_cut=child.content_id == "")
            children.append(child)
        subtype, pairs, *_ = [*fields[len(children) :], None, None]
        only = children[0] if len(children) == 1 else None
        if only and only.content_type == "text/plain" and not only.size and not only.filename:
            children = []  # Dovecot invents an empty part where the boundary never appears.
        return Part(
            section=section,
            content_type=media_type(f"multipart/{_text(subtype) or 'mixed'}"),
            parameters=_parameters(pairs),
            size=sum(child.size for child in children),
            children=tuple(children),
        )


def _is_multipart(fields: Sequence[object]) -> bool:
    if not fields:
        return False
    # A multipart with no parts may be sent as its subtype and parameters alone.
    return bool(_list(fields[0])) or (len(fields) > 1 and bool(_list(fields[1])))


def _list(node: object) -> Sequence[object]:
    return node if isinstance(node, list | tuple) else ()


def _text(node: object) -> str:
    if isinstance(node, bytes):
        return decode_text(node, None).strip()
    return str(node) if isinstance(node, int) else ""


def _number(node: object) -> int:
    digits = _text(node)
    return int(digits) if digits.isdecimal() and len(digits) < 20 else 0


def _parameters(node: object) -> dict[str, str]:
    texts = [_text(item) for item in _list(node)]
    return join_parameters(list(zip(texts[::2], texts[1::2], strict=False)))


def _disposition(extensions: Sequence[object]) -> tuple[str, dict[str, str]]:
    """Found by its shape, because servers disagree about the line count and MD5 before it."""
    for node in extensions[:3]:
        if fields := _list(node):
            return _text(fields[0]).lower(), _parameters(fields[1] if len(fields) > 1 else None)
        if isinstance(node, bytes) and node.lower() in (b"attachment", b"inline"):
            return node.lower().decode(), {}
    return "", {}
