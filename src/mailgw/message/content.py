"""A message's text and list of files, as one value that can be shown or indexed."""

from mailgw.message.attachments import reachable_files
from mailgw.message.body import render
from mailgw.message.parts import Message
from mailgw.model.errors import LimitExceeded
from mailgw.model.mail import Content


def content_of(message: Message) -> Content:
    files = tuple(file.info for file in reachable_files(message))
    try:
        body = render(message)
    except LimitExceeded as error:
        return Content("", files, problem=str(error))
    return Content(body.text, files, body.hidden_text_dropped, body.encrypted, body.problem)
