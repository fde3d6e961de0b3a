"""A document worker whose parser takes the time or the memory that its document asks for."""

import time

from mailgw.message.documents.document import Document
from mailgw.message.documents.worker import serve


def convert(attachment):
    what, amount = attachment.data.split()
    held = b"x" * int(amount) if what == b"bytes" else b""
    time.sleep(1 if held else int(amount))
    return Document("text", "done")


serve(convert)
