"""Which parts make up the text and which are files, decided from the structure alone.

This follows RFC 8621 section 4.1.4. Needing no bodies, it gives the same answer for a whole
message and for an outline.
"""

from collections.abc import Iterator

from mailgw.message.parts import Part

TEXT_TYPES = frozenset({"text/plain", "text/html"})
REPORT_TYPES = frozenset(
    {
        "message/delivery-status",
        "message/global-delivery-status",
        "message/disposition-notification",
        "message/global-disposition-notification",
        "message/feedback-report",
    }
)
HEADER_TYPES = frozenset({"text/rfc822-headers", "message/global-headers"})
MAIL_TYPES = frozenset({"message/rfc822", "message/global"})
SMIME_TYPES = frozenset({"application/pkcs7-mime", "application/x-pkcs7-mime"})
_MARKUP_TYPES = frozenset({"text/enriched", "text/richtext", "text/markdown"})

# A part that is both a file and something to show is downloaded for the text up to this size.
MAX_SHOWN_FILE = 512 * 1024


def shown_children(part: Part) -> list[Part]:
    """The children that may add to the text. Of alternatives, that is all the readable ones."""
    if part.content_type == "multipart/encrypted":
        return []
    if part.content_type == "multipart/related":
        start = part.parameters.get("start")
        root = next((child for child in part.children if child.content_id == start), None)
        root = root or part.children[0]
        # Some mailers use related for mixed; a true resource has an id to be referred to by.
        return [
            child
            for child in part.children
            if (child is root or not child.content_id) and is_shown(child, child is root)
        ]
    is_choice = part.content_type == "multipart/alternative"
    return [
        child
        for position, child in enumerate(part.children)
        if is_shown(child, is_first=is_choice or position == 0)
    ]


def is_shown(part: Part, is_first: bool = True) -> bool:
    kind = part.content_type
    if part.children or part.is_multipart:
        return True
    is_small = part.size <= MAX_SHOWN_FILE
    is_file = part.disposition == "attachment" or bool(part.filename)
    if kind in TEXT_TYPES or kind in _MARKUP_TYPES:
        return not is_file or (is_first and is_small and part.disposition != "attachment")
    if kind == "text/calendar":
        # A method makes it an invitation (RFC 6047), which clients show however it is attached.
        return is_small and (not is_file or "method" in part.parameters)
    if kind in SMIME_TYPES:
        return is_small and is_opaque_signed(part)
    return is_small and (kind in REPORT_TYPES or kind in HEADER_TYPES or kind in MAIL_TYPES)


def is_opaque_signed(part: Part) -> bool:
    """Without `smime-type`, which is optional (RFC 8551 section 3.2.2), only its content tells."""
    kind = part.parameters.get("smime-type", "signed-data")
    return part.content_type in SMIME_TYPES and kind.lower() == "signed-data"


def shown_parts(root: Part) -> Iterator[Part]:
    """Every part that rendering may look at, containers included."""
    pending = [root] if is_shown(root) else []
    while pending:
        part = pending.pop()
        yield part
        if part.children:
            pending += reversed(shown_children(part))
