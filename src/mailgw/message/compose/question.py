"""What the owner is shown before a letter is sent, drawn from the bytes that would leave.

mailgw's own lines start at the margin and hold nothing free-form. Whatever an assistant or a sender
wrote stands in a block: behind a bar, wrapped so that it never reaches the margin, and indented so
that a client which renders Markdown takes it for code and loads nothing from it.
"""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from email.errors import HeaderParseError
from email.header import decode_header, make_header

from mailgw.message.attachments import decoded
from mailgw.message.charsets import decode_text
from mailgw.message.compose.outgoing import Outgoing
from mailgw.message.html import read_html
from mailgw.message.invisible import strip_invisible
from mailgw.message.parts import Part, parse

_WIDTH = 72
_BAR = "    | "
_USUAL_HEADERS = frozenset({"subject", "mime-version", "content-type", "content-transfer-encoding"})
_PLAIN_TAG = re.compile(
    r"</?(?:p|br|div|span|b|i|u|em|strong|h[1-6]|hr|ul|ol|li|blockquote|pre|code|a|html|body"
    r'|table|thead|tbody|tr|td|th) ?/?>|<a href="([^"<>]*)">'
)
_HISTORY = {
    True: "you have written to this address before",
    False: "NEW: no earlier letter to this address",
    None: "could not check for earlier letters",
}


def question(
    account_name: str,
    outgoing: Outgoing,
    written_before: Mapping[str, bool | None],
    warnings: Sequence[str] = (),
) -> str:
    message = parse(outgoing.content)
    leaves = list(_leaves(message.root))
    texts = [part for part in leaves if _is_wording(part)]
    files = [part for part in leaves if not _is_wording(part)]
    people = {"To": outgoing.to, "Cc": outgoing.cc, "Bcc": outgoing.bcc}
    lines = [f"Account: {_visible(account_name)}", f"From: {outgoing.sender.address}"]
    for field, listed in people.items():
        for address in (person.address for person in listed):
            foreign = "" if address.isascii() else f"; not plain letters: {address!a}"
            lines.append(f"{field}: {address} ({_HISTORY[written_before.get(address)]}{foreign})")
    lines += [f"Attachments: {len(files) or 'none'}", *(f"Note: {one}" for one in warnings)]
    named = (outgoing.sender, *outgoing.to, *outgoing.cc, *outgoing.bcc)
    fields = [(name, _whole(value)) for name, value in message.headers.raw_items()]
    other = [item for item in fields if item[0].lower() not in _USUAL_HEADERS]
    count = len(outgoing.recipients)
    sections = [
        "Send this letter? Lines that start with | are its content, not mailgw's words.",
        "\n".join(lines),
        quoted_block(
            "Subject", [value for name, value in fields if name.lower() == "subject"] or ["(none)"]
        ),
        quoted_block("Names", [f"{one.address} is called {one.name}" for one in named if one.name]),
        quoted_block("Other headers", [f"{name}: {value}" for name, value in other]),
        quoted_block("Attached", map(_file_line, files)),
        *_wordings(texts),
        f"Type yes to send it to {count} recipient{'s' * (count != 1)}: "
        + ", ".join(outgoing.recipients),
    ]
    return "\n\n".join(filter(None, sections))


def _whole(value: str) -> str:
    """Decoded with its invisible characters, which the reader of mail would drop."""
    try:
        return str(make_header(decode_header(value)))
    except (LookupError, ValueError, HeaderParseError):
        return value


def _leaves(part: Part) -> Iterator[Part]:
    """Every part is either shown or listed. Enclosed mail counts as one file."""
    if part.is_multipart and part.children:
        for child in part.children:
            yield from _leaves(child)
    else:
        yield part


def _is_wording(part: Part) -> bool:
    is_file = part.filename or part.disposition == "attachment"
    return part.content_type in ("text/plain", "text/html") and not is_file


def _file_line(part: Part) -> str:
    return f"{len(decoded(part)):,} bytes, {part.content_type}: {part.filename or '(no name)'}"


def _wordings(parts: Sequence[Part]) -> Iterator[str]:
    shown: list[list[str]] = []
    for part in parts:
        text = decode_text(decoded(part), part.charset)
        if part.content_type == "text/plain":
            shown.append(text.split())
            yield quoted_block("Text", _lines(text))
            continue
        page, source = read_html(text), "\n".join(_lines(text))
        if page.text.split() in shown:
            yield "Its HTML version reads the same."
        else:
            title = "HTML version, which DIFFERS from the text" if shown else "Text, from HTML"
            yield quoted_block(title, _lines(page.text))
        targets = (html.unescape(url) for url in _PLAIN_TAG.findall(text) if url)
        yield quoted_block("Links", dict.fromkeys([*(one.url for one in page.anchors), *targets]))
        if page.hidden_text_dropped or strip_invisible(source)[0] != source:
            yield quoted_block("HTML source, which has HIDDEN text", _lines(text))
        elif "<" in _PLAIN_TAG.sub("", text):  # Attributes and comments can carry anything.
            yield quoted_block("HTML source", _lines(text))


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").rstrip("\n").split("\n")


def quoted_block(title: str, lines: Iterable[str]) -> str:
    rows = [f"{_BAR}{row}".rstrip() for line in lines for row in _wrapped(_visible(line))]
    return "\n".join([f"{title}:", "", *rows]) if rows else ""


def _visible(text: str) -> str:
    """Spells out whatever could hide, reorder or break a line."""
    text = text.replace("\t", "    ")
    if text.isprintable() and not strip_invisible(text)[1]:
        return text
    return "".join(
        letter if letter.isprintable() and strip_invisible(letter)[0] else f"[U+{ord(letter):04X}]"
        for letter in text.replace("\xa0", " ").replace("\u3000", " ")
    )


def _wrapped(line: str) -> Iterator[str]:
    """By columns, of which an East Asian character takes two."""
    start = 0
    while True:
        end, columns = start, 0
        while end < len(line) and columns < _WIDTH:
            columns += 2 if unicodedata.east_asian_width(line[end]) in "WF" else 1
            end += 1
        if end == len(line):
            yield line[start:]
            return
        end = line.rfind(" ", start + 1, end) + 1 or end
        yield line[start:end]
        start = end
