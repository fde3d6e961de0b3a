"""The ZIP of XML parts that Office Open XML and OpenDocument files share."""

import contextlib
import functools
import io
import posixpath
import zipfile
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mailgw.message.documents.document import Document, Unreadable, join_notes, locked
from mailgw.model.errors import LimitExceeded

MAX_UNPACKED_BYTES = 300 << 20
MAX_DEPTH = 200
# Real XML shrinks up to about 50 times; deflate's best, on one repeated byte, is 1,032.
_MAX_RATIO = 200
_ALWAYS_UNPACKED_BYTES = 10 << 20
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".bmp", ".webp")


class _Enough(Exception):
    """The only way to stop expat part of the way through."""


class Package:
    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        # Part names ignore case (ECMA-376 part 2), and some Windows tools write backslashes.
        self._parts = {i.filename.lower().replace("\\", "/"): i for i in self._zip.infolist()}
        if any(part.flag_bits & 1 for part in self._parts.values()):
            raise locked()
        self._allowance = min(MAX_UNPACKED_BYTES, _ALWAYS_UNPACKED_BYTES + _MAX_RATIO * len(data))

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._parts

    def read(self, name: str) -> bytes:
        part = self._parts[name.lower()]
        self._allowance -= part.file_size
        if self._allowance < 0:
            raise LimitExceeded("it unpacks to far more than a real document does (a ZIP bomb)")
        with self._zip.open(part) as stream:
            return stream.read(part.file_size)

    def xml(self, name: str, on_row: Callable[[Element], bool] | None = None) -> Element:
        """The part's tree, without namespaces.

        `on_row` takes each `row`, which is then emptied, and says whether to read on.
        """
        builder, open_tags = TreeBuilder(), list[str]()

        def start(tag: str, attributes: dict[str, str]) -> None:
            open_tags.append(_local(tag))
            if len(open_tags) > MAX_DEPTH:
                raise LimitExceeded(f"its XML is nested over {MAX_DEPTH} levels deep")
            builder.start(open_tags[-1], {_local(k, tag): v for k, v in attributes.items()})

        def end(_: str) -> None:
            element = builder.end(open_tags.pop())
            if on_row and element.tag == "row":
                if not on_row(element):
                    raise _Enough
                element.clear()

        def refuse_entity(*_: object) -> None:
            raise Unreadable("its XML declares entities, which no real document does")

        # Namespaces are not resolved: some of LibreOffice's own templates leave one undeclared.
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
        with contextlib.suppress(_Enough):
            parser.Parse(self.read(name), True)
        for tag in reversed(open_tags):
            builder.end(tag)
        return builder.close()

    def targets(self, part: str) -> dict[str, str]:
        """The part or URL that each of a part's relationship ids stands for."""
        return {identifier: target for identifier, _, target in self._relationships(part)}

    def related(self, part: str, kind: str) -> list[str]:
        return [t for _, k, t in self._relationships(part) if k == kind and t in self]

    def _relationships(self, part: str) -> list[tuple[str, str, str]]:
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", name + ".rels")
        found = []
        for entry in self.xml(listing) if listing in self else ():
            target = entry.get("Target", "")
            if entry.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join(folder, unquote(target))).lstrip("/")
            found.append((entry.get("Id", ""), entry.get("Type", "").rpartition("/")[2], target))
        return found

    def with_pictures(self, document: Document, first_page: int) -> Document:
        """Shows the pictures of a document that has next to no text, such as a pasted scan."""
        names = [
            name
            for name in self._parts
            if name.endswith(_PICTURES) and ("media/" in name or name.startswith("pictures/"))
        ]
        if not names:
            return document
        if len(document.text) > 100 * len(names):
            left_out = f"Pictures in the document ({len(names)}) are not shown."
            return replace(document, note=join_notes(document.note, left_out))
        from mailgw.message.documents import images

        names.sort(key=lambda name: (len(name), name))
        try:
            shown, next_page, which = images.show(
                range(len(names)), first_page, lambda i: images.load(self.read(names[i])), "picture"
            )
        except OSError:
            shown, next_page, which = (), None, "A damaged picture is not shown."
        text = "" if first_page else document.text
        return Document(document.kind, text, shown, next_page, join_notes(which, document.note))


def attribute(element: Element | None, path: str, name: str = "val") -> str | None:
    found = None if element is None else element.find(path)
    return None if found is None else found.get(name)


@functools.lru_cache(1024)
def _local(name: str, owner: str = "") -> str:
    """A tag's name, or that of an attribute of the tag `owner`, without its prefix."""
    prefix, _, local = name.rpartition(":")
    if prefix == "xmlns":
        return name
    # A slide has both id and r:id.
    return "r:id" if local == "id" and prefix not in ("", owner.rpartition(":")[0]) else local
