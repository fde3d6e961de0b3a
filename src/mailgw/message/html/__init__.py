"""HTML as compact text. Nothing is fetched, and text that a person would not see is dropped."""

from typing import NamedTuple


class Anchor(NamedTuple):
    url: str
    text: str


class Page(NamedTuple):
    text: str
    hidden_text_dropped: bool
    anchors: tuple[Anchor, ...]


def html_to_text(html: str) -> str:
    """With every link whole. Raises only LimitExceeded."""
    return read_html(html).text


def read_html(html: str, *, shorten_links: bool = False) -> Page:
    """Shorten links only where the reader has another way to get them whole."""
    from mailgw.message.html.reader import read

    return read(html, shorten_links)
