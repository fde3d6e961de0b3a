"""The links in a message's visible text. None is requested."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from mailgw.message.body import pieces
from mailgw.message.domains import has_public_suffix, registered_domain
from mailgw.message.parts import Message

_WRITTEN_URL = re.compile(r"""(?:https?://|(?<![\w./@-])www\.)[^\s<>"，。、）」]+""", re.IGNORECASE)
# As browsers read it: any number of slashes either way round, and a user name before the host.
_HOST = re.compile(r"(?:https?|ftp):[/\\]*+(?:[^/\\?#]*@)?(\[[^]]*\]|[^/\\?#:]*)", re.IGNORECASE)
_SHOWN_HOST = re.compile(r"(?<![\w.-])(https?://)?((?:[\w-]++\.)++[\w-]++)(?![@\w])", re.IGNORECASE)
# Top-level domains that are more often the ending of a file's name.
_FILE_ENDINGS = (".zip", ".mov", ".md", ".py", ".sh", ".rs", ".java")


@dataclass(frozen=True, slots=True)
class Link:
    url: str
    text: str = ""
    domain_mismatch: bool = False  # The text shows a domain, and the link leads to another.


def links(message: Message) -> list[Link]:
    """Whole, in order, and each pair of address and text once."""
    found: list[Link] = []
    for piece in pieces(message):
        found += (Link(a.url, a.text, _is_mismatch(a.url, a.text)) for a in piece.anchors)
        # An address that is only a link's text leads somewhere else.
        known = {url for a in piece.anchors for url in _written_urls(f"{a.url} {a.text}")}
        found += (Link(url) for url in _written_urls(piece.text) if url not in known)
    labelled = {link.url for link in found if link.text}
    return list(dict.fromkeys(link for link in found if link.text or link.url not in labelled))


def _written_urls(text: str) -> Iterator[str]:
    for url in _WRITTEN_URL.findall(text):
        url = url.rstrip(".,;:!?'*")
        for opening, closing in ("()", "[]"):
            if url.count(closing) > url.count(opening):
                url = url[: url.rindex(closing)].rstrip(".,;:!?")
        yield url if url[0] in "hH" else f"https://{url}"


def _is_mismatch(url: str, text: str) -> bool:
    if url.lower().startswith("mailto:"):
        host = url.partition("?")[0].rpartition("@")[2]
    elif match := _HOST.match(url):
        host = match[1]
    else:
        return False
    target = registered_domain(unquote(host))
    text = unicodedata.normalize("NFKC", text).lower()
    return any(
        registered_domain(shown) != target
        for scheme, shown in _SHOWN_HOST.findall(text)
        if scheme or _looks_like_host(shown)
    )


def _looks_like_host(word: str) -> bool:
    if word.startswith("www.") or word.endswith((".example", ".test")):
        return True
    return has_public_suffix(word) and not word.endswith(_FILE_ENDINGS)
