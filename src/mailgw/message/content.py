"""A message's text and list of files, as one value that can be shown or indexed."""

from mailgw.message.attachments import attachments
from mailgw.message.body import render
from mailgw.message.parts import Message
from mailgw.model.errors import LimitExceeded
from mailgw.model.mail import AttachmentInfo, Content


def content_of(message: Message) -> Content:
    files = tuple(
        AttachmentInfo(file.id, file.name, file.type, file.size) for file in attachments(message)
    )
    try:
        body = render(message)
    except LimitExceeded as error:
        return Content("", files, problem=str(error))
    return Content(body.text, files, body.hidden_text_dropped, body.encrypted)
