"""Address lists (RFC 5322 section 3.4), including the malformed ones that clients accept."""

import re
from typing import NamedTuple

from mailgw.message.budget import one_budget
from mailgw.message.invisible import one_line
from mailgw.message.words import ENCODED_WORD, decode_words

_TOKEN = re.compile(
    rf"""(?P<encoded>{ENCODED_WORD})
    |"(?P<quoted>(?:[^"\\]|\\.)*+)"
    |<(?P<angle>(?:"[^"]*+"|[^<>])*+)(?:>|$)
    |\((?P<comment>(?:[^()\\]|\\.|\((?:[^()\\]|\\.)*+\))*+)\)
    |(?P<mark>[,;:])
    |(?P<text>\[[^][]*+\]|\\.|[^"<(,;:=\[\\]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = r"[\w .'-]*+"
_SPEC = r"[\w.+=#-]++@[\w.-]++"
# Most lists hold only these forms, with nothing to decode. The last group takes any other.
_PLAIN = re.compile(
    rf"""(?:(?:"([ !#-<>-\[\]-~]*+)"\ *+|({_WORDS}))<({_SPEC})>|({_SPEC})(?:\ \(({_WORDS})\))?)
    (?:,[ \t]*+|\Z)|(.+)""",
    re.ASCII | re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(.)")
_COMMENT = re.compile(r"\([^()]*\)")
_ROUTE = re.compile(r"^(?:@[^:]*|mailto):")
_BARE_ADDRESS = re.compile(r'(?:"[^"]*"|[^\s"])+')
_NEEDS_QUOTES = re.compile(r'[@＠﹫,;:()\[\]"\\]')
_BRACKET = re.compile("[<>＜＞﹤﹥‹›〈〉⟨⟩]")
_ROUNDED = str.maketrans(_BRACKET.pattern[1:-1], "()" * 6)


class Address(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        """`Name <address>`, in which only the real address stands in angle brackets."""
        if not self.name:
            return self.address
        name = self.name.translate(_ROUNDED) if _BRACKET.search(self.name) else self.name
        if _NEEDS_QUOTES.search(name):
            name = '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return f"{name} <{self.address}>"


def parse_addresses(*values: str) -> list[Address]:
    """Structure is read before words are decoded, so an encoded name cannot add an address."""
    found = []
    for value in values:
        for quoted, words, bracketed, bare, comment, other in _PLAIN.findall(value):
            if other:
                return _parse_all(values)
            found.append(Address((quoted or words or comment).strip(" ,;"), bracketed or bare))
    return found


@one_budget
def _parse_all(values: tuple[str, ...]) -> list[Address]:
    return [address for value in values for address in _parse_any(value)]


def _parse_any(value: str) -> list[Address]:
    groups: list[list[re.Match[str]]] = [[]]
    has_address = False
    for token in _TOKEN.finditer(value):
        kind = token.lastgroup
        if kind != "mark":
            groups[-1].append(token)
            has_address |= kind == "angle" or (kind == "text" and "@" in token[0])
        elif token[0] == ":" and not has_address:
            groups[-1] = []  # The name of a group.
        elif has_address and token[0] != ":":
            groups.append([])
            has_address = False
        elif groups[-1]:
            groups[-1].append(token)  # An unquoted "Surname, Name".
    found = map(_mailbox, groups)
    return [address for address in found if address.name or address.address]


def _mailbox(tokens: list[re.Match[str]]) -> Address:
    angles = [token for token in tokens if token.lastgroup == "angle"]
    if angles:
        spec = _ROUTE.sub("", _COMMENT.sub("", angles[-1]["angle"]).strip())
        return Address(_phrase(tokens[: tokens.index(angles[-1])]), _tidy(spec))
    comments = " ".join(token["comment"] for token in tokens if token.lastgroup == "comment")
    tokens = [token for token in tokens if token.lastgroup != "comment"]
    words = _BARE_ADDRESS.findall("".join(token[0] for token in tokens))
    if any(token.lastgroup == "text" and "@" in token[0] for token in tokens):
        spec = next((word for word in reversed(words) if "@" in word), "")
        if spec.startswith("@") or spec.endswith("@"):
            spec, words = "".join(words), []
        name = " ".join(word.strip('"') for word in words if word != spec)
        return Address(decode_words(name or comments), _tidy(spec))
    if len(words) == 1 and all(token.lastgroup == "text" for token in tokens):
        return Address(decode_words(comments), _tidy(words[0]))  # A local user, such as root.
    return Address(_phrase(tokens), "")


def _phrase(tokens: list[re.Match[str]]) -> str:
    text = "".join(token[0] if token["quoted"] is None else token["quoted"] for token in tokens)
    return decode_words(_ESCAPE.sub(r"\1", text)).strip(" ,;")


def _tidy(spec: str) -> str:
    spec = one_line(spec).replace("<", "").replace(">", "")
    return spec if '"' in spec else "".join(spec.split())
