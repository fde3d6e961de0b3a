"""Addresses that mail is sent to: strict, so that every server reads them as the owner does."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import idna

from mailgw.message.addresses import Address
from mailgw.message.compose.fields import require_one_line
from mailgw.message.invisible import one_line
from mailgw.model.errors import InvalidInput, LimitExceeded

# What RFC 5321 section 4.5.3.1.8 obliges a server to take.
MAX_RECIPIENTS = 100

_MAX_ENTRY = 20_000
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~\x80-\U0010ffff-]+"
_LOCAL_PART = re.compile(rf"{_ATOM}(?:\.{_ATOM})*")
_ITEM = re.compile(
    r"""(?:(?P<bare>[^\s"<>,;@]++@[^\s"<>,;]++)
    |(?:(?P<word>[^\s"<>,;]++)\s*+|(?P<name>(?:"(?:[^"\\]|\\.)*+"|[^"<>@])*+))
     <\s*+(?P<address>[^\s<>]++)\s*+>
    )\s*+(?:[,;]|$)""",
    re.VERBOSE,
)
_ESCAPED = re.compile(r'"|\\(.)')
# Comments, and the names of groups (RFC 5322 section 3.4), but not what only looks so in quotes.
_REMARKS = re.compile(
    r"""(?:^|(?<=[,;]))(?:"(?:[^"\\]|\\.)*+"|[^"<>@,;:(])*+:
    |("(?:[^"\\]|\\.)*+")
    |\((?:[^()]|\([^()]*+\))*+\)""",
    re.VERBOSE,
)
# user%host@relay and host!user@relay ask the relay to pass the letter on.
_ROUTED = re.compile("[%!]")


def checked(person: Address) -> Address:
    """With the domain in ASCII, which also unmasks a lookalike."""
    local, _, domain = person.address.rpartition("@")
    try:
        domain = idna.encode(domain, uts46=True).decode()
    except UnicodeError:
        domain = ""
    is_plain = (
        _LOCAL_PART.fullmatch(local)
        and not any(unicodedata.category(letter)[0] in "CZ" for letter in local)
        and one_line(local) == local  # Some letters are blank.
        and "=?" not in local  # Some servers would decode it into another address.
    )
    if not is_plain or not domain or domain.endswith(".") or len(local + domain) > 253:
        raise InvalidInput(
            f"{(person.address or person.name)[:100]!r} is not an address that mail can be sent "
            "to. Write it as ann@example.com or Ann Lee <ann@example.com>."
        )
    return Address(one_line(person.name)[:200], f"{local}@{domain}")


def typed_addresses(entries: Iterable[str], field: str) -> list[Address]:
    """Each entry holds one address, or several with commas between them.

    The reader of received mail guesses: for it, `bob smith@example.com` is smith@example.com.
    """
    people: list[Address] = []
    for entry in entries:
        if len(entry) > _MAX_ENTRY:
            raise LimitExceeded(
                f"An entry of `{field}` can have {_MAX_ENTRY:,} characters. Give one address each."
            )
        require_one_line(entry, field)
        rest = entry.strip(" ,;")
        while rest:
            item = _ITEM.match(rest)
            if item is None:
                raise InvalidInput(
                    f"`{field}` has {rest[:100]!r}, which is not clearly an address. Write each "
                    "as ann@example.com or Ann Lee <ann@example.com>."
                )
            name = _ESCAPED.sub(r"\1", item["name"] or item["word"] or "")
            address = (item["bare"] or item["address"]).removeprefix("mailto:")
            people.append(checked(Address(name, address)))
            if len(people) > MAX_RECIPIENTS:
                raise too_many()
            rest = rest[item.end() :].lstrip(" ,;")
    return people


def require_clear(header_value: str, field: str) -> None:
    """For a draft, which a mail app saves as it was typed, a forgotten comma included."""
    if len(header_value) <= _MAX_ENTRY:  # A longer one is refused as it is.
        header_value = " ".join(_REMARKS.sub(r"\1", header_value).split())
    typed_addresses([header_value], field)


def too_many() -> LimitExceeded:
    return LimitExceeded(f"A letter can have {MAX_RECIPIENTS} recipients. Name fewer.")


def key(address: str) -> str:
    """Equal for two spellings of one address.

    Only ASCII letters are folded before the @: `lower` would turn the Kelvin sign into a k.
    """
    local, _, domain = address.rpartition("@")
    try:
        domain = idna.encode(domain, uts46=True).decode()
    except UnicodeError:
        domain = domain.lower()
    return f"{local.encode(errors='replace').lower().decode()}@{domain}"


def distinct(people: Iterable[Address], without: Iterable[str] = ()) -> tuple[Address, ...]:
    seen, kept = set(map(key, without)), []
    for person in people:
        if (address := key(person.address)) not in seen:
            seen.add(address)
            kept.append(person)
    return tuple(kept)


def is_own(address: str, own: Iterable[str]) -> bool:
    """Also with a +tag (RFC 5233), which reaches the same mailbox."""
    local, _, domain = key(address).rpartition("@")
    return not {f"{local}@{domain}", f"{local.partition('+')[0]}@{domain}"}.isdisjoint(
        map(key, own)
    )


def is_trusted(address: str, trusted: Collection[str]) -> bool:
    """`trusted` holds addresses and `*@domain`, which does not cover subdomains."""
    patterns = set(map(key, trusted))
    local, _, domain = key(address).rpartition("@")
    return key(address) in patterns or (f"*@{domain}" in patterns and not _ROUTED.search(local))
