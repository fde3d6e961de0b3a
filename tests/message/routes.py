"""Reads one stored message both ways: whole, and as an outline with only its text fetched."""

from mailgw.message.attachments import attachments
from mailgw.message.body import render
from mailgw.message.outline import fill, missing_sections, outline


def fetch(client, uid, sections):
    reply = client.fetch([uid], [f"BODY.PEEK[{section}]" for section in sections])[uid]
    return {section: reply[f"BODY[{section}]".encode()] or b"" for section in sections}


def outline_of(client, uid):
    structure = client.fetch([uid], ["BODYSTRUCTURE"])[uid][b"BODYSTRUCTURE"]
    # IMAPClient gathers the children of multiparts in a list, which is not what the server sent.
    return outline(fetch(client, uid, ["HEADER"])["HEADER"], _as_sent(structure))


def _as_sent(node):
    if not isinstance(node, tuple):
        return node
    if node and isinstance(node[0], list):
        node = (*node[0], *node[1:])
    return [_as_sent(item) for item in node]


def completed(client, uid, message):
    missing = missing_sections(message)
    return fill(message, fetch(client, uid, missing)) if missing else message


def reading(message):
    return render(message), [(a.id, a.name, a.type, a.inline) for a in attachments(message)]
