"""The process that confines itself, reads one document and ends."""

import json
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import replace

from mailgw.message.documents import sandbox, wire
from mailgw.message.documents.document import Attachment, Document, Limits, Unreadable, join_notes
from mailgw.model.errors import MailgwError


def serve(convert: Callable[[Attachment], Document]) -> None:
    settings = json.loads(sys.argv[1])
    limits = Limits(**settings["limits"])
    # Whatever a library prints must not end up in the reply.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    replies.write(json.dumps(sandbox.confine(limits)).encode() + b"\n")
    replies.flush()
    if attachment := wire.read_request(sys.stdin.buffer):
        threading.Thread(target=_end_with, args=[settings["server"]], daemon=True).start()
        replies.write(wire.encode_reply(_outcome(convert, attachment, limits)))
        replies.flush()
    os._exit(0)


def _outcome(
    convert: Callable[[Attachment], Document], attachment: Attachment, limits: Limits
) -> Document | MailgwError:
    try:
        document = convert(attachment)
    except MailgwError as error:
        return error
    except MemoryError:
        return limits.out_of_memory()
    except Exception as error:
        # Parsers fail on broken files in every way. Their messages may quote the file.
        return Unreadable(f"it is damaged or cut short ({type(error).__name__})")
    if len(document.text) <= limits.text_characters:
        return document
    cut = f"Only the first {limits.text_characters:,} characters were read; "
    note = join_notes(cut + "save_attachment gives the whole file.", document.note)
    return replace(document, text=document.text[: limits.text_characters], note=note)


def _end_with(server: int) -> None:
    if sys.platform == "win32":
        # There, a pending read of standard input can block the loading of a DLL.
        import psutil

        psutil.Process(server).wait()
    else:
        os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    from mailgw.message.documents import formats

    serve(formats.convert)
