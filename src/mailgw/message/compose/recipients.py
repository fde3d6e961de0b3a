"""Addresses that mail is sent to: strict, so that every server reads them as the owner does."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import idna

from mailgw.message.addresses import Address, parse_addresses
from mailgw.message.compose.fields import require_one_line
from mailgw.message.invisible import one_line
from mailgw.model.errors import InvalidInput, LimitExceeded

# What RFC 5321 section 4.5.3.1.8 obliges a server to take.
MAX_RECIPIENTS = 100

_MAX_ENTRY = 20_000
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~\x80-\U0010ffff-]+"
_LOCAL_PART = re.compile(rf"{_ATOM}(?:\.{_ATOM})*")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')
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
        and "=?" not in local  # Some servers would decode it into another address.
    )
    if not is_plain or not domain or domain.endswith(".") or len(local + domain) > 253:
        raise InvalidInput(
            f"{(person.address or person.name)[:100]!r} is not an address that mail can be sent "
            "to. Write it as ann@example.com or Ann Lee <ann@example.com>."
        )
    return Address(one_line(person.name)[:200], f"{local}@{domain}")


def typed_addresses(entries: Iterable[str], field: str) -> list[Address]:
    """Each entry holds one address, or several with commas between them."""
    people = []
    for entry in entries:
        if len(entry) > _MAX_ENTRY:
            raise too_many()
        require_one_line(entry, field)
        found = [checked(one) for one in parse_addresses(entry)]
        # The parser forgives what it finds in received mail, and would take one for a name.
        named = sum(one.name == one.address for one in found)
        if not len(found) <= _QUOTED.sub("", entry).count("@") <= len(found) + named:
            raise InvalidInput(
                f"`{field}` has {entry[:100]!r}, in which it is not clear what the addresses are. "
                "Give each as an item of its own."
            )
        people += found
        if len(people) > MAX_RECIPIENTS:
            raise too_many()
    return people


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
