"""What the server said to a group of commands, read by type."""

import re
from dataclasses import dataclass, field
from typing import Any

from mailgw.imap.responses import Response, as_bytes
from mailgw.model.errors import LimitExceeded, ServerRefused

MAX_UIDS = 20_000_000

FetchItems = dict[bytes, Any]

_RESULT_SET = re.compile(rb"\bALL ([\d:,]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Listed:
    wire_name: bytes
    delimiter: str
    attributes: frozenset[str]


@dataclass
class Replies:
    untagged: list[Response] = field(default_factory=list)
    # One for each command, in the order of the commands.
    outcomes: list[Response] = field(default_factory=list)

    @property
    def failure(self) -> Response | None:
        return next((outcome for outcome in self.outcomes if not outcome.ok), None)

    def check(self, action: str) -> "Replies":
        if failure := self.failure:
            raise refusal(action, failure)
        return self

    def of(self, *kinds: str) -> list[Response]:
        return [response for response in self.untagged if response.kind in kinds]

    def codes(self, name: str) -> list[str]:
        """The argument of each response code of that name."""
        codes = (response.code for response in (*self.of("OK"), *self.outcomes))
        return [argument for code, argument in codes if code == name]

    def number(self, code: str) -> int:
        return next((int(value) for value in self.codes(code) if _is_number(value)), 0)

    def capabilities(self) -> frozenset[str]:
        lines = [response.text for response in self.of("CAPABILITY")] + self.codes("CAPABILITY")
        return frozenset(" ".join(lines).upper().split())

    def listed(self, kind: str = "LIST") -> list[Listed]:
        mailboxes = []
        for response in self.of(kind):
            match response.values():
                case [list(attributes), bytes() | None as delimiter, name, *_] if not isinstance(
                    name, list
                ):
                    mailboxes.append(
                        Listed(
                            as_bytes(name),
                            (delimiter or b"").decode(errors="replace"),
                            _lowered(attributes),
                        )
                    )
        return mailboxes

    def statuses(self) -> dict[bytes, dict[bytes, int]]:
        """STATUS items by the mailbox's name on the wire."""
        statuses = {}
        for response in self.of("STATUS"):
            match response.values():
                case [bytes() | int() | None as name, list(items)]:
                    statuses[as_bytes(name)] = _paired(items)
        return statuses

    def found(self) -> list[int]:
        """The UIDs that the group's one SEARCH or SORT gave, in the server's order."""
        uids: list[int] = []
        for response in self.of("SEARCH", "SORT"):
            # iCloud pads the reply with spaces, and CONDSTORE appends "(MODSEQ n)".
            words = response.data.partition(b"(")[0].split()
            uids += [int(word) for word in words if word.isdigit() and len(word) <= 10]
        results = (_RESULT_SET.search(response.data) for response in self.of("ESEARCH"))
        return uids + expand(",".join(result[1].decode() for result in results if result))

    def fetched(self) -> dict[int, FetchItems]:
        """FETCH items by UID. A server may spread one message over several responses."""
        by_uid: dict[int, FetchItems] = {}
        by_position: dict[int, FetchItems] = {}
        for response in self.untagged:
            if response.kind == "EXPUNGE":
                by_position.clear()
            elif response.kind == "FETCH":
                values = response.values()
                if not values or not isinstance(values[0], list):
                    continue
                items = by_position.setdefault(response.number, {})
                items.update(_paired(values[0]))
                if isinstance(uid := items.get(b"UID"), int):
                    known = by_uid.setdefault(uid, items)
                    if known is not items:
                        known.update(items)
        return by_uid

    def copied(self) -> tuple[int, dict[int, int]]:
        """The target's UIDVALIDITY, and each source UID with that of its copy (RFC 4315)."""
        uidvalidity, pairs = 0, dict[int, int]()
        for code in self.codes("COPYUID"):
            if len(words := code.split()) == 3 and _is_number(words[0]):
                sources, copies = expand(words[1]), expand(words[2])
                if len(sources) == len(copies):
                    uidvalidity = int(words[0]) % 2**32
                    pairs.update(zip(sources, copies, strict=True))
        return uidvalidity, pairs


def refusal(action: str, outcome: Response) -> ServerRefused:
    return ServerRefused(
        f"The mail server refused to {action}: {outcome.text[:300]}", outcome.code[0]
    )


def flags_of(items: FetchItems) -> frozenset[str]:
    flags = items.get(b"FLAGS")
    return _lowered(flags if isinstance(flags, list) else ()) - {"\\recent"}


def section_of(items: FetchItems, section: str) -> bytes | None:
    """A fetched body section. Servers respell the field list and may add or omit the origin."""
    start = b"BODY[" + section.encode() + (b"" if section == "HEADER.FIELDS" else b"]")
    for name, value in items.items():
        if name.startswith(start):
            return value if isinstance(value, bytes) else b""
    return None


def expand(sequence_set: str) -> list[int]:
    ranges = [
        sorted((int(low), int(high or low)))
        for low, high in re.findall(r"(\d{1,10})(?::(\d{1,10}))?", sequence_set)
    ]
    if sum(last - first + 1 for first, last in ranges) > MAX_UIDS:
        raise LimitExceeded(f"The server named over {MAX_UIDS:,} messages. Narrow the search.")
    return [uid for first, last in ranges for uid in range(first, last + 1)]


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= 20


def _paired(items: list[Any]) -> FetchItems:
    return {
        name.upper(): value
        for name, value in zip(items[::2], items[1::2], strict=False)
        if isinstance(name, bytes)
    }


def _lowered(atoms: Any) -> frozenset[str]:
    return frozenset(
        atom.decode(errors="replace").lower() for atom in atoms if isinstance(atom, bytes)
    )
