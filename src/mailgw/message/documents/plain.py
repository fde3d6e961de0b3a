"""Files made of text: mail, HTML, calendars, contact cards, CSV and anything else."""

import re

from mailgw.message.charsets import decode_markup
from mailgw.message.documents.document import HIDDEN_NOTE, Attachment, Document, Unreadable
from mailgw.message.flowed import unix_lines

_HEADER_BLOCK = re.compile(rb"(?:From .*\n)?(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)++")
_MAIL_FIELD = re.compile(rb"^(mime-version|message-id|received|return-path):", re.I | re.M)
_HTML_START = re.compile(
    r"\s*+(?:<\?xml[^>]*+>\s*+|<!--.*?-->\s*+)*+"
    r"<(?:!doctype\s+html|html|head|body|table|div|p|meta|style|h[1-6])[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_TAG = re.compile(r"</\w+>|<br", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f\ufffd]")


def is_mail(attachment: Attachment) -> bool:
    block = _HEADER_BLOCK.match(attachment.data[:65536].removeprefix(b"\xef\xbb\xbf"))
    return bool(
        block
        and (
            _MAIL_FIELD.search(block[0])
            or attachment.declared_type.lower() in ("message/rfc822", "message/global")
            or attachment.name.lower().endswith(".eml")
        )
    )


def read(attachment: Attachment) -> Document:
    if is_mail(attachment):
        return _mail(attachment.data)
    text = unix_lines(decode_markup(attachment.data, attachment.charset))
    text = text.lstrip("\ufeff").rstrip("\0")
    start, name = text[:8192], attachment.name.lower()
    if len(_CONTROL.findall(start)) > len(start) / 20:
        raise Unreadable("its format is not one that mailgw reads")
    opening = start.lstrip().upper()
    if opening.startswith("BEGIN:VCALENDAR"):
        from mailgw.message.calendar import calendar_to_text

        return Document("ics", calendar_to_text(text))
    if opening.startswith("BEGIN:VCARD"):
        from mailgw.message.documents import vcard

        return Document("vcard", vcard.to_text(text))
    said_html = attachment.declared_type.lower() == "text/html" or name.endswith((".htm", ".html"))
    if _HTML_START.match(start) or (said_html and _TAG.search(text)):
        from mailgw.message.html import read_html

        page = read_html(text)
        return Document("html", page.text, note=HIDDEN_NOTE if page.hidden_text_dropped else "")
    # A CSV is given as written: with no guess at its delimiter, dates or numbers, none is wrong.
    is_csv = attachment.declared_type.lower() == "text/csv" or name.endswith((".csv", ".tsv"))
    return Document("csv" if is_csv else "text", text, note="" if text else "The file is empty.")


def _mail(data: bytes) -> Document:
    from mailgw.message import body, parts

    # Enclosing it gets its sender, date and subject shown, as for any forwarded mail.
    enclosure = parts.parse(b"Content-Type: message/rfc822\r\n\r\n" + data)
    shown = body.render(enclosure)
    text = shown.text.removeprefix(body.ENCLOSED_MARK).strip()
    return Document("mail", text, note=HIDDEN_NOTE if shown.hidden_text_dropped else "")
