"""Plain text as it is displayed: one kind of line ending, and format=flowed (RFC 3676) undone."""

from io import IncrementalNewlineDecoder


def unix_lines(text: str) -> str:
    return IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def unflow(text: str, delete_space: bool) -> str:
    paragraphs: list[tuple[int, list[str]]] = []
    is_open = False
    for line in text.split("\n"):
        content = line.lstrip(">")
        depth = len(line) - len(content)
        content = content.removeprefix(" ")  # Space-stuffing, section 4.4.
        is_signature = content == "-- "
        if not is_open or is_signature or depth != paragraphs[-1][0]:
            paragraphs.append((depth, []))
        is_open = content.endswith(" ") and not is_signature
        paragraphs[-1][1].append(content[:-1] if is_open and delete_space else content)
    return "\n".join(
        (">" * depth + " " if depth else "") + "".join(pieces) for depth, pieces in paragraphs
    )
