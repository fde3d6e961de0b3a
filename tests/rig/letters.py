"""Well-formed messages for tests, each different from the last unless told otherwise."""

import email.policy
import email.utils
import uuid
from datetime import UTC, datetime
from email.message import EmailMessage


def letter(
    subject=None,
    text=None,
    html=None,
    sender="Ada Sender <ada@example.org>",
    to="owner@example.com",
    cc=None,
    message_id=None,
    date=None,
    in_reply_to=None,
    references=None,
    headers=None,
    attachments=(),
) -> bytes:
    """Build a message with CRLF line ends.

    `to`, `cc` and `references` are a string or a list, `date` a datetime or a header value,
    `headers` a dict or pairs, and `attachments` holds (name, MIME type, bytes). With `html` and
    no `text`, there is no plain part. An empty string leaves that header out.
    """
    token = uuid.uuid4().hex[:12]
    date = datetime.now(UTC) if date is None else date
    fields = [
        ("From", sender),
        ("To", _joined(to, ", ")),
        ("Cc", _joined(cc, ", ")),
        ("Subject", f"Letter {token}" if subject is None else subject),
        ("Date", email.utils.format_datetime(date) if isinstance(date, datetime) else date),
        ("Message-ID", f"<{token}@example.org>" if message_id is None else message_id),
        ("In-Reply-To", in_reply_to),
        ("References", _joined(references, " ")),
        *(headers.items() if isinstance(headers, dict) else headers or ()),
    ]
    message = EmailMessage(policy=email.policy.SMTP)
    for name, value in fields:
        if value:
            message[name] = value

    if text is None and html is not None:
        message.set_content(html, subtype="html")
    else:
        message.set_content(f"Text {token}." if text is None else text)
        if html is not None:
            message.add_alternative(html, subtype="html")

    for name, content_type, content in attachments:
        maintype, subtype = content_type.split("/")
        if content_type == "message/rfc822":
            enclosed = email.message_from_bytes(content, policy=email.policy.SMTP)
            message.add_attachment(enclosed, filename=name)
        else:
            message.add_attachment(content, maintype=maintype, subtype=subtype, filename=name)
    return message.as_bytes()


def _joined(value, separator):
    return value if value is None or isinstance(value, str) else separator.join(value)
