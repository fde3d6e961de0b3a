"""What must hold for any bytes. Each target has seeds, from which the fuzzer starts."""

from contextlib import suppress
from pathlib import Path

from mailgw.imap.replies import Replies, flags_of, section_of
from mailgw.imap.responses import Framer
from mailgw.message import outline
from mailgw.message.auth import authentication
from mailgw.message.content import content_of
from mailgw.message.links import links
from mailgw.message.parts import parse
from mailgw.model.errors import MailgwError
from mailgw.model.query_parser import parse_query
from mailgw.model.ref import Ref
from mailgw.model.results import to_json


def framing(data):
    """However the stream is cut, the responses are the same, and each can be read."""
    with suppress(MailgwError):
        responses, framer, step = list(Framer().feed(data)), Framer(), 1 + len(data) % 7
        pieces = (data[start : start + step] for start in range(0, len(data), step))
        assert [one for piece in pieces for one in framer.feed(piece)] == responses
        replies = Replies(responses)
        replies.capabilities(), replies.number("UIDNEXT"), replies.listed(), replies.statuses()
        replies.found(), replies.copied()
        for items in replies.fetched().values():
            flags_of(items)
            message = outline.outline(b"", items.get(b"BODYSTRUCTURE"))
            content_of(outline.fill_from_prefix(message, section_of(items, "") or b""))


def query(data):
    with suppress(MailgwError):
        parse_query(data.decode(errors="surrogateescape"))


def ref(data):
    """Only its own spelling is read as a ref, and every ref is read back as it was."""
    text = data.decode(errors="surrogateescape")
    with suppress(MailgwError):
        assert str(Ref.parse(text)) == text.strip()
    number = int.from_bytes(data[:16])
    fields = [number >> shift & (1 << bits) - 1 for shift, bits in _REF_FIELDS]
    made = Ref(*fields, small=len(data) % 2 == 0)
    assert Ref.parse(str(made)) == made


def message(data):
    with suppress(MailgwError):
        mail = parse(data)
        headers = mail.headers
        lines = [headers.subject, str(headers.sender), *map(str, headers.addresses("to"))]
        assert not any("\n" in line or "\x1b" in line for line in lines)
        headers.date, headers.references, authentication(headers, ("example.org",))
        content = content_of(mail)
        assert "\x1b" not in content.text
        assert len({file.id for file in content.attachments}) == len(content.attachments)
        to_json([content, links(mail)])


def page(data):
    message(b"Content-Type: text/html; charset=utf-8\r\n\r\n" + data)


_REF_FIELDS = [(0, 32), (32, 32), (64, 20), (84, 30), (114, 12)]
_MAIL = [path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("samples/*.eml"))]
SEEDS = {
    framing: [
        b'* 1 FETCH (UID 7 FLAGS (\\Seen) BODY[] {3}\r\nabc BODYSTRUCTURE (("text" "plain" '
        b'("charset" "utf-8") NIL NIL "7bit" 3 1 NIL ("inline" ("filename" "a"))) "mixed"))\r\n',
        b'* LIST (\\Sent) "/" {4}\r\nSent\r\n* STATUS a (MESSAGES 2)\r\n+ go\r\n',
        b"* SEARCH 1 2\r\n* ESEARCH ALL 1:3,9\r\n* OK [COPYUID 1 2:3 4:5]\r\n* OK [UIDNEXT 4]\r\n",
    ],
    query: [
        b'from:ada (a OR "b c") -{is:unread has:attachment} NOT in:inbox',
        b"larger:1.5M smaller:3 after:2025-01-31 before:2025-02-01T10:00+01:00 newer_than:7d",
    ],
    ref: [str(Ref(7, 1700000000, 5, 6, 7, True)).encode()],
    message: _MAIL,
    page: [
        b"<style>@media (min-width:9em){.a>b{font:0/0 a;--c:#fff;color:var(--c)}}</style>"
        b"<base href=http://a.example/><ol start=2><li class=a><b>x</b><a href=b><img alt=c></a>",
        b"<table bgcolor=red><tr><td>1<td><p style='opacity:calc(1 - .5);clip:rect(0,9,9,0);"
        b"transform:scale(2);color:hsl(1,2%,3%);margin:1em'>2<blockquote><pre> x<sup>2</table>",
    ],
}
TARGETS = {target.__name__: target for target in SEEDS}
