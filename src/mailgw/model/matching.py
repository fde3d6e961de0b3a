"""Decides a query's terms about one message in hand."""

from mailgw.model import query as q
from mailgw.model.mail import Content, Envelope, Hit
from mailgw.model.words import contains


def searchable_fields(envelope: Envelope, content: Content | None) -> dict[str, str]:
    """The text that each operator looks at. A bare word looks at all of it."""
    authors, to, cc, list_name = envelope.as_written
    fields = {
        "subject": envelope.subject,
        "from": authors or envelope.sender,
        "to": to or "\n".join(envelope.to),
        "cc": cc or "\n".join(envelope.cc),
        "list": list_name,
    }
    if content:
        fields["filename"] = "\n".join(one.name for one in content.attachments)
        fields["body"] = content.text
    return fields


def needs_content(leaf: q.Leaf) -> bool:
    return isinstance(leaf, q.Text) and leaf.field in ("any", "filename")


def holds(leaf: q.Leaf, hit: Hit) -> bool | None:
    """None where only the message's content can tell."""
    if isinstance(leaf, q.HasAttachment):
        return hit.envelope.attachment_count > 0
    assert isinstance(leaf, q.Text)
    fields = searchable_fields(hit.envelope, hit.content)
    texts = fields.values() if leaf.field == "any" else [fields.get(leaf.field, "")]
    if any(contains(text, leaf) for text in texts):
        return True
    return None if needs_content(leaf) and not hit.content else False
