"""How every format's tables and links are written as text."""

from collections.abc import Container, Iterable, Mapping


def row(cells: Iterable[str]) -> str:
    """One line. Empty cells keep their place, so that values stay under their headings."""
    texts = [" ".join(cell.split()).replace("|", "\\|") for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return " | ".join(texts).lstrip()


def lines(texts: Iterable[str]) -> str:
    return "\n".join(text.rstrip() for text in texts if text.strip())


def link(text: str, target: str) -> str:
    external = target.startswith(("http:", "https:", "mailto:"))
    repeats = target.removeprefix("mailto:").rstrip("/") == text.strip().rstrip("/")
    return f"{text} <{target}>" if external and text.strip() and not repeats else text


def sparse_row(cells: Mapping[int, str], hidden: Container[int]) -> str:
    return row(cells.get(n, "") for n in range(max(cells, default=-1) + 1) if n not in hidden)
