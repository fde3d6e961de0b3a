"""A message as IMAP shows it: sections, ENVELOPE and BODYSTRUCTURE (RFC 3501 6.4.5, 7.4.2).

The standard library's parser does not keep a part's exact bytes, and pymap counts a part's
header in its size, so the parts are cut here.
"""

import email.errors
import email.message
import email.utils
import html
import re
from email.header import decode_header, make_header
from functools import cached_property

from tests.rig.gmail.wire import Bad, string

_HEADER_END = re.compile(r"(?:\A|\n)\r?\n")
_FIELD = re.compile(r"^([!-9;-~]+)[ \t]*:(.*(?:\n[ \t].*)*)\n?", re.MULTILINE)
_SECTION = re.compile(r"((?:\d+(?:\.|$))*)(|TEXT|MIME|HEADER|HEADER\.FIELDS(\.NOT)? \((.+)\))")
_PARAMETER = re.compile(r';\s*([^\s=;]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^;]*)')
_DEEPEST = 50


class Part:
    def __init__(self, raw: str, default_type: str = "TEXT/PLAIN", depth: int = 0):
        self.raw = raw
        end = _HEADER_END.search(raw)
        self.header = raw[: end.end()] if end else raw
        self._default_type = default_type
        self._depth = depth

    @property
    def body(self) -> str:
        return self.raw[len(self.header) :]

    @cached_property
    def fields(self) -> dict[str, list[str]]:
        found = {}
        for name, value in _FIELD.findall(self.header):
            found.setdefault(name.lower(), []).append(re.sub("[\r\n]", "", value).strip(" \t"))
        return found

    def get(self, name: str) -> str | None:
        return self.fields.get(name, [None])[0]

    def readable(self, name: str) -> str:
        """Every field of this name, decoded."""
        return " ".join(map(_decoded, self.fields.get(name, [])))

    @cached_property
    def type(self) -> str:
        named = re.match(r"[\w.+-]+/[\w.+-]+", self.get("content-type") or "", re.ASCII)
        return named[0].upper() if named else self._default_type

    def parameters(self, name: str) -> dict[str, str]:
        pairs = _PARAMETER.findall(self.get(name) or "")
        return {key.upper(): email.utils.unquote(value.strip(" \t")) for key, value in pairs}

    @cached_property
    def children(self) -> list["Part"]:
        boundary = self.parameters("content-type").get("BOUNDARY")
        if not (self.type.startswith("MULTIPART/") and boundary and self._depth < _DEEPEST):
            return []
        marker = rf"(?:\A|\r?\n)--{re.escape(boundary)}"
        content = re.split(marker + "--", self.body, maxsplit=1)[0]
        default = "MESSAGE/RFC822" if self.type == "MULTIPART/DIGEST" else "TEXT/PLAIN"
        pieces = re.split(marker + r"[ \t]*\r?\n", content)[1:]
        return [Part(piece, default, self._depth + 1) for piece in pieces]

    @cached_property
    def enclosed(self) -> "Part | None":
        if self.type == "MESSAGE/RFC822" and self._depth < _DEEPEST:
            return Part(self.body, depth=self._depth + 1)
        return None

    def leaves(self):
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    @property
    def filename(self) -> str:
        return _decoded(self._as_email().get_filename(""))

    @property
    def text(self) -> str:
        """What a reader sees of a text part."""
        if not self.type.startswith("TEXT/"):
            return ""
        part = self._as_email()
        part.set_payload(self.body.encode("latin-1").decode("ascii", "surrogateescape"))
        content = part.get_payload(decode=True)
        try:
            text = content.decode(part.get_content_charset("utf-8"), "replace")
        except (LookupError, ValueError):
            text = content.decode(errors="replace")
        return html.unescape(re.sub("<[^<>]*>", " ", text)) if self.type == "TEXT/HTML" else text

    def _as_email(self) -> email.message.Message:
        part = email.message.Message()
        for name in ("content-type", "content-disposition", "content-transfer-encoding"):
            if self.get(name):
                part[name] = self.get(name)
        return part

    def section(self, spec: str) -> str | None:
        """The content of BODY[spec], or None where the message has no such part."""
        parsed = _SECTION.fullmatch(spec)
        if not parsed:
            raise Bad
        path, kind, negated, names = parsed.groups()
        part = message = self
        for number in map(int, re.findall(r"\d+", path)):
            choices = (message.children or [message]) if message else part.children
            if not 1 <= number <= len(choices):
                return None
            part = choices[number - 1]
            message = part.enclosed
        if not kind:
            return part.body if path else self.raw
        if kind == "MIME":
            return part.header
        if message is None:
            return None
        if not names:
            return message.body if kind == "TEXT" else message.header
        wanted = names.replace('"', "").split()
        fields = _FIELD.finditer(message.header)
        return "".join(f[0] for f in fields if (f[1].upper() in wanted) != bool(negated)) + "\r\n"

    def envelope(self) -> str:
        author = self._addresses("from")
        people = [author, self._addresses("sender") or author]
        people += [
            self._addresses("reply-to") or author,
            *map(self._addresses, ("to", "cc", "bcc")),
        ]
        return _group(
            *self._strings("date", "subject"),
            *(f"({addresses})" if addresses else "NIL" for addresses in people),
            *self._strings("in-reply-to", "message-id"),
        )

    def structure(self, extended: bool) -> str:
        main, sub = self.type.split("/")
        parameters = _pairs(self.parameters("content-type"))
        if self.children:
            items = ["".join(child.structure(extended) for child in self.children), string(sub)]
            extension = parameters
        else:
            encoding = (self.get("content-transfer-encoding") or "7BIT").upper()
            items = [string(main), string(sub), parameters]
            items += self._strings("content-id", "content-description")
            items += [string(encoding), len(self.body)]
            if self.enclosed:
                items += [self.enclosed.envelope(), self.enclosed.structure(extended)]
            if self.enclosed or main == "TEXT":
                items.append(self.body.count("\n"))
            extension = "NIL"
        if extended:
            kind = (self.get("content-disposition") or "").partition(";")[0].strip().upper()
            disposition = _group(string(kind), _pairs(self.parameters("content-disposition")))
            items += [extension, disposition if kind else "NIL", "NIL"]
        return _group(*items)

    def _strings(self, *names: str) -> list[str]:
        return [string(self.get(name)) for name in names]

    def _addresses(self, name: str) -> str:
        found = []
        for display, address in email.utils.getaddresses(self.fields.get(name, [])):
            if address:
                local, _, domain = address.partition("@")
                found.append(_group(string(display or None), "NIL", string(local), string(domain)))
        return "".join(found)


def _group(*items) -> str:
    return f"({' '.join(map(str, items))})"


def _pairs(parameters: dict[str, str]) -> str:
    items = [string(text) for pair in parameters.items() for text in pair]
    return _group(*items) if items else "NIL"


def _decoded(value: str) -> str:
    try:
        value = value.encode("latin-1").decode()
    except UnicodeError:
        return value
    try:
        return str(make_header(decode_header(value)))
    except (LookupError, ValueError, email.errors.HeaderParseError):
        return value  # Tests store broken mail on purpose.
