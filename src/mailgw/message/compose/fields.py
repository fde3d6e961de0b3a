"""Header fields as bytes.

The standard library's header objects decode encoded words in the text that they are given, and
some versions then write out a line break found there. Here text always stays text.
"""

import re
from collections.abc import Sequence
from email.header import Header
from email.utils import quote

from mailgw.message.addresses import Address
from mailgw.model.errors import InvalidInput

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_NEEDS_ENCODING = re.compile(r"[^ -~]|=\?|[^ ]{900}| {70}")
_ATOMS = re.compile(r"\w+(?: \w+)*", re.ASCII)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_MAX_ANCESTORS = 1000


def require_one_line(text: str, field: str) -> None:
    if _CONTROL.search(text):
        raise InvalidInput(
            f"`{field}` holds a line break or another control character, which a mail header "
            "cannot. Remove it."
        )


def text_field(name: str, text: str) -> bytes:
    return f"{name}: {_folded(name, text)}\r\n".encode() if text else b""


def address_field(name: str, people: Sequence[Address]) -> bytes:
    listed = ",\r\n ".join(_mailbox(name, person) for person in people)
    return f"{name}: {listed}\r\n".encode() if people else b""


def is_message_id(text: str) -> bool:
    return bool(_MESSAGE_ID.fullmatch(text))


def thread_fields(ancestors: Sequence[str]) -> bytes:
    """RFC 5322 section 3.6.4. The last of `ancestors` is the message that is answered."""
    ids = list(filter(is_message_id, ancestors))
    del ids[1 : -_MAX_ANCESTORS + 1]
    chain = "\r\n ".join(ids)
    return f"In-Reply-To: {ids[-1]}\r\nReferences: {chain}\r\n".encode() if ids else b""


def _folded(name: str, text: str) -> str:
    charset = "utf-8" if _NEEDS_ENCODING.search(text) else "us-ascii"
    return Header(text, charset, header_name=name).encode(linesep="\r\n", splitchars=" ")


def _mailbox(field: str, person: Address) -> str:
    name = person.name
    if _NEEDS_ENCODING.search(name):
        name = _folded(field, name)
    elif name and not _ATOMS.fullmatch(name):
        name = f'"{quote(name)}"'
    return f"{name} <{person.address}>" if name else person.address
