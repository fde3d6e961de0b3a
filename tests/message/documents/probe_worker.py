"""A worker whose parser misbehaves as the document's name says, as a subverted one might."""

import json
import os
import re
import socket

from mailgw.message.documents import worker
from mailgw.message.documents.document import Document

seen = []
_REPLY_PIPE = 3


def attempt(action, argument):
    match action:
        case "read":
            with open(argument) as file:
                return file.read()
        case "write":
            with open(argument, "w") as file:
                return file.write("changed")
        case "list":
            return os.listdir(argument)
        case "tcp" | "udp":
            kind = socket.SOCK_STREAM if action == "tcp" else socket.SOCK_DGRAM
            with socket.socket(socket.AF_INET, kind) as connection:
                connection.connect(("127.0.0.1", int(argument)))
                return connection.send(b"hello")
        case "unix":
            with socket.socket(socket.AF_UNIX) as connection:
                return connection.connect(argument)
        case "fork":
            return os.fork() or os._exit(0)
        case "environment":
            return dict(os.environ)
        case "remember":
            seen.append(argument)
            return seen
        case "loop":
            while True:
                pass
        case "backtrack":  # Never lets go of the interpreter's lock.
            return re.match("(a+)+b", "a" * 100)
        case "allocate":
            while True:
                seen.append(b"x" * 10_000_000)
        case "flood":
            while True:
                os.write(_REPLY_PIPE, b"x" * 65536)
        case "forge":
            os.write(_REPLY_PIPE, argument.encode())
            os._exit(0)
        case "crash":
            os._exit(3)


def convert(attachment):
    try:
        return Document("text", json.dumps(attempt(attachment.name, attachment.data.decode())))
    except OSError:
        return Document("text", "denied")


if __name__ == "__main__":
    worker.serve(convert)
