"""SPF, DKIM and DMARC as the user's own provider recorded them (RFC 8601). Nothing is looked up.

A sender can write any header, with the provider's name in it, and not every provider removes such
forgeries (section 5). But each server adds its headers on top. So a result counts only if it stands
above the Received line that the provider wrote on taking the mail in, or where a provider that
checks all mail is known to put its own.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mailgw.message.domains import is_within, registered_domain
from mailgw.message.headers import Headers
from mailgw.message.invisible import one_line

_RESULTS = "authentication-results"
_METHODS = ("spf", "dkim", "dmarc")
_TOKEN = re.compile(r'\\.|"(?:[^"\\]|\\.)*+"?|[();]|[^\\"();]+', re.DOTALL)
_RESULT = re.compile(r"\s*([\w-]+)(?:\s*/\s*\d+)?\s*=\s*(\w+)")
_PROPERTY = re.compile(r'"[^"]*"|\s((?:smtp|header)\.\w+)\s*=\s*((?:"[^"]*"|[^\s"])+)')
_DOMAIN_PROPERTIES = {
    "spf": ("smtp.mailfrom", "smtp.helo"),
    "dkim": ("header.d", "header.i"),
    "dmarc": ("header.from",),
}
_NO_RECORD = "Your provider recorded no checks, so the sender's address is not verified."
_NOT_PROVEN = (
    "The message holds authentication results, but the sender could have written them, so they "
    "are ignored and the sender's address is not verified."
)


@dataclass(frozen=True, slots=True)
class Check:
    result: str = "unknown"  # Otherwise the provider's word: pass, fail, softfail, none...
    domain: str = ""  # What the result is about, which need not be the sender's domain.


@dataclass(frozen=True, slots=True)
class Authentication:
    spf: Check
    dkim: Check
    dmarc: Check
    recorded_by: str = ""
    reply_to: str = ""  # Only where it differs from the sender.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Habits:
    """Patterns are matched at the start of a Received line that has lost its comments."""

    domains: tuple[str, ...]  # The first is its authserv-id.
    inner_hop: str = r"(?!)"  # A hop inside the provider, after the mail was taken in.
    writes_below: str = r"(?!)"  # The entry hop, if results always stand just under it.
    writes_several: bool = True


_BY = r"(?:from \S+ )?by "
_DELIVERY_HOP = _BY + r"\S+ with (?:utf8)?lmtp"
_MICROSOFT = _Habits(
    ("microsoft.com", "outlook.com", "office365.com", "hotmail.com"),
    inner_hop=_BY + r"(?!\S+\.mail\.protection\.)\S+\.(?:outlook|office365)\.com ",
    writes_several=False,
)
_PROVIDERS = (
    _MICROSOFT,
    _Habits(
        ("mx.google.com", "google.com", "gmail.com", "googlemail.com"),
        inner_hop=r"by [\da-f:.]+ with smtp ",
        writes_below=_BY + r"mx\.google\.com ",
        writes_several=False,
    ),
    _Habits(("protonmail.ch",), writes_below=_BY + r"mailin\d*\.protonmail\.ch "),
    _Habits(("icloud.com", "me.com", "mac.com")),
)


def derived_ids(imap_host: str, address: str) -> list[str]:
    """`trusted_ids` for an account whose profile names none."""
    return list(dict.fromkeys([registered_domain(imap_host), address.rpartition("@")[2].lower()]))


def authentication(headers: Headers, trusted_ids: Sequence[str]) -> Authentication:
    """`trusted_ids` are domain suffixes of the provider's authserv-id."""
    habits = next(
        (
            provider
            for provider in _PROVIDERS
            if any(is_within(name, domain) for name in trusted_ids for domain in provider.domains)
        ),
        _Habits(()),
    )
    trusted = [*trusted_ids, *habits.domains[:1]]
    sender = headers.sender.address.lower() if headers.sender else ""
    sender_domain = registered_domain(sender.rpartition("@")[2])
    checks: dict[str, Check] = {}
    recorded_by = ""
    for value in _provider_fields(headers, habits):
        clauses = _clauses(value)
        server = (clauses[0].split() or [""])[0].strip('"')
        if "=" in clauses[0]:  # Microsoft leaves the authserv-id out.
            server = habits.domains[0] if habits is _MICROSOFT else ""
        if any(is_within(server, domain) for domain in trusted):
            recorded_by = recorded_by or one_line(server)
            checks = _checks(clauses, sender_domain) | checks  # The topmost wins.
            if not habits.writes_several:
                break
    spf, dkim, dmarc = (checks.get(method, Check()) for method in _METHODS)
    notes = [] if checks else [_NOT_PROVEN if headers.raw(_RESULTS) else _NO_RECORD]
    passed = [check for check in checks.values() if check.result == "pass" and check.domain]
    if passed and all(registered_domain(check.domain) != sender_domain for check in passed):
        notes.append("The checks that passed are for another domain than the sender's.")
    if len(headers.addresses("from")) > 1:
        notes.append("The message names several senders; the checks may be for another of them.")
    others = [item for item in headers.addresses("reply-to") if item.address.lower() != sender]
    if others:
        notes.append("Reply-To differs from the sender, so replies go to another address.")
    reply_to = ", ".join(map(str, others))
    return Authentication(spf, dkim, dmarc, recorded_by, reply_to, tuple(notes))


def _provider_fields(headers: Headers, habits: _Habits) -> Iterator[str]:
    """The Authentication-Results that the sender cannot have written, from the top."""
    fields = ((name.lower(), value) for name, value in headers.raw_items())
    above: list[str] = []
    for name, value in fields:
        if name == _RESULTS:
            above.append(value)
        elif name == "received":
            yield from above
            hop = " ".join(_clauses(value)[0].lower().split()) + " "
            if not above and re.match(habits.writes_below, hop):
                for name, value in fields:
                    if name not in (_RESULTS, "received-spf"):
                        return
                    if name == _RESULTS:
                        yield value
            if not re.match(_DELIVERY_HOP, hop) and not re.match(habits.inner_hop, hop):
                return
            above = []


def _clauses(value: str) -> list[str]:
    """Split at semicolons and without comments. Both may quote what the sender chose."""
    clauses: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(value):
        if token in "()":
            depth = max(depth + (1 if token == "(" else -1), 0)
            clauses[-1].append(" ")
        elif depth == 0 and token == ";":
            clauses.append([])
        elif depth == 0:
            clauses[-1].append(token)
    return ["".join(clause) for clause in clauses]


def _checks(clauses: list[str], sender_domain: str) -> dict[str, Check]:
    found: dict[str, list[Check]] = {}
    for clause in map(str.lower, clauses):
        if (match := _RESULT.match(clause)) and match[1] in _METHODS:
            properties = dict(_PROPERTY.findall(clause))
            named = next(filter(None, map(properties.get, _DOMAIN_PROPERTIES[match[1]])), "")
            domain = one_line(named.rpartition("@")[2].strip('"<>'))
            found.setdefault(match[1], []).append(
                Check(match[2], "" if domain == "none" else domain)
            )
    checks = {method: results[0] for method, results in found.items()}
    if "dkim" in found:  # One good signature is enough, and the sender's own says most.
        checks["dkim"] = max(
            found["dkim"],
            key=lambda c: (c.result == "pass", registered_domain(c.domain) == sender_domain),
        )
    return checks
