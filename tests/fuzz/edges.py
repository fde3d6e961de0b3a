"""Each parser at its limit and just past it, under a cap on memory and CPU time. POSIX only.

python -m tests.fuzz.edges
"""

import io
import os
import resource
import sys
import zipfile

from PIL import Image

from mailgw.imap.replies import expand
from mailgw.imap.responses import Framer
from mailgw.message.html import html_to_text
from mailgw.message.parts import parse
from mailgw.model.errors import MailgwError
from mailgw.model.query_parser import parse_query
from tests.fuzz.test_limits import LIMITS
from tests.message.documents.files import convert, sample, saved
from tests.message.mail import multipart, plain

MEMORY_BYTES = 1536 * 2**20
CPU_SECONDS = 20
REFUSED, FAILED = 10, 11


def stream(start, size):
    framer = Framer()
    for piece in [start, *[b"x" * 2**16] * (size >> 16), b"x" * (size % 2**16)]:
        list(framer.feed(piece))


def literal(size):
    size -= len(b"* 1 FETCH (BODY[] {%d}" % size)
    stream(b"* 1 FETCH (BODY[] {%d}\r\n" % size, size)


def docx(depth):
    nested = (
        "<document><body>" + "<sdt>" * (depth - 2) + "</sdt>" * (depth - 2) + "</body></document>"
    )
    letter = zipfile.ZipFile(io.BytesIO(sample("letter.docx")))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as package:
        for name in letter.namelist():
            package.writestr(name, nested if name == "word/document.xml" else letter.read(name))
    convert(packed.getvalue())


def different_names(count):
    html_to_text("".join(f"<br a{number}>" for number in range(count - 1)))


# Each is given its limit, which it must accept, and one more, which it must refuse.
EDGES = [
    ("model.query_parser:MAX_QUERY_DEPTH", lambda n: parse_query("(" * n + "a" + ")" * n)),
    ("message.parts:MAX_PARTS", lambda n: parse(multipart("mixed", *[plain("x")] * (n - 1)))),
    ("message.parts:MAX_DEPTH", lambda n: parse(b"Content-Type: message/rfc822\r\n\r\n" * n)),
    ("message.html.limits:MAX_TAGS", lambda n: html_to_text("<p>x" * n)),
    ("message.html.limits:MAX_DEPTH", lambda n: html_to_text("<div>" * (n - 2))),
    (
        "message.html.limits:MAX_ATTRIBUTES",
        lambda n: html_to_text(f"<br {' '.join(f'a{i}' for i in range(n))}>" * 200),
    ),
    ("message.html.limits:MAX_NAMES", different_names),
    (
        "message.html.selectors:MAX_MATCHING",
        lambda n: html_to_text(
            f"<style>{'.a{color:red}' * -(-n // 10**4)}</style>" + "<br>" * 9998
        ),
    ),
    (
        "message.html.css:_MAX_APPLIED",
        lambda n: html_to_text(f"<style>p{{{'color:red;' * 100}}}</style>" + "<p>" * -(-n // 100)),
    ),
    ("message.documents.package:MAX_DEPTH", docx),
    ("message.documents.package:MAX_DEPTH", lambda n: convert(b"{\\rtf1 " + b"{" * (n - 1) + b"x")),
    (
        "message.documents.images:MAX_PIXELS",
        lambda n: convert(saved(Image.new("1", (10**4, -(-n // 10**4))), "PNG")),
    ),
    ("imap.responses:MAX_LINE_BYTES", lambda n: stream(b"", n)),
    ("imap.responses:MAX_RESPONSE_BYTES", literal),
    ("imap.replies:MAX_UIDS", lambda n: expand(f"1:{n}")),
]


def attempt(read, size):
    """The exit status of a capped child, and what it used."""
    if child := os.fork():
        _, status, usage = os.wait4(child, 0)
        used = f"{usage.ru_utime + usage.ru_stime:5.2f} s {usage.ru_maxrss >> 10:4} MiB"
        return os.waitstatus_to_exitcode(status), used
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    try:
        read(size)
    except MailgwError:
        os._exit(REFUSED)
    except Exception:
        os._exit(FAILED)
    os._exit(0)


def main():
    wrong = 0
    for name, read in EDGES:
        (at, used_at), (past, used_past) = (attempt(read, LIMITS[name] + more) for more in (0, 1))
        verdict = "" if (at, past) == (0, REFUSED) else f"WRONG: ended with {at} and {past}"
        wrong += bool(verdict)
        print(f"{name:40} at: {used_at}  past: {used_past}  {verdict}", flush=True)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
