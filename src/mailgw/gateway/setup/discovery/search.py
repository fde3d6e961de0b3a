"""The sources of an address's settings, in the order in which they are asked."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

from mailgw.accounts.account import STANDARD_PORTS, Endpoint, Service
from mailgw.accounts.autoconfig import Offer, offer, read_autoconfig
from mailgw.accounts.bridge import find_bridge
from mailgw.accounts.profile import Profile, Server, detect_profile, profile_for_mx
from mailgw.accounts.values import Security, domain_of
from mailgw.gateway.setup.discovery import lookups
from mailgw.message.domains import is_within, registered_domain

ISPDB = "autoconfig.thunderbird.net"
_OFFERS_TRIED = 6
_SRV_NAMES: dict[str, tuple[Service, Security]] = {
    "_imaps": ("imap", "tls"),
    "_imap": ("imap", "starttls"),
    "_submissions": ("smtp", "tls"),
    "_submission": ("smtp", "starttls"),
}


@dataclass(frozen=True)
class Found:
    profile: Profile
    imap: Offer
    smtp: Offer | None
    source: str
    # Why only the owner in person can accept these servers.
    doubt: str = ""

    @property
    def offers(self) -> tuple[Offer, ...]:
        return (self.imap, self.smtp) if self.smtp else (self.imap,)


async def from_profile(profile: Profile, email: str, *, with_smtp: bool) -> Found | None:
    imap, smtp = _endpoint("imap", profile.imap), _endpoint("smtp", profile.smtp)
    if imap is None:
        return None
    if profile.loopback_only:
        imap, smtp = await find_bridge(profile, with_smtp=with_smtp)
    return Found(
        profile,
        Offer(imap, profile.imap.login_name(email)),
        Offer(smtp, profile.smtp.login_name(email)) if smtp and with_smtp else None,
        f"the profile {profile.name}",
    )


async def from_network(email: str, *, with_smtp: bool) -> Found | None:
    """Each source is asked only if those before it had no answer, so that few learn the domain."""
    try:
        search = _Search(email, with_smtp)
    except UnicodeError:
        return None
    found = (
        await search.at_provider(search.domain, own=True)
        or await search.in_ispdb(search.domain)
        or await search.by_mx()
        or await search.by_srv()
    )
    if found and not found.doubt:
        for host in search.foreign_hosts(found):
            if "xn--" in host:
                return replace(found, doubt=f"{host} has letters that can imitate another name.")
    return found


def _endpoint(service: Service, server: Server) -> Endpoint | None:
    if not server.host:
        return None
    port = server.port or STANDARD_PORTS[service]["tls"]
    return Endpoint(service, server.host, port, server.security(port))


class _Search:
    def __init__(self, email: str, with_smtp: bool) -> None:
        self._email = email
        self._with_smtp = with_smtp
        self.domain = domain_of(email).encode("idna").decode()

    async def at_provider(self, domain: str, *, own: bool) -> Found | None:
        # Without the optional `emailaddress` parameter, which would disclose the address.
        places = [
            (f"autoconfig.{domain}", "/mail/config-v1.1.xml"),
            *([(domain, "/.well-known/autoconfig/mail/config-v1.1.xml")] if own else []),
            (f"autoconfig.{domain}", "/.well-known/mail-v1.xml"),
        ]
        asked = [asyncio.create_task(self._read(*place)) for place in places]
        try:
            for answer in asked:
                if found := await answer:
                    return found
            return None
        finally:
            for answer in asked:
                answer.cancel()

    async def in_ispdb(self, domain: str) -> Found | None:
        return await self._read(ISPDB, f"/v1.1/{domain}")

    async def by_mx(self) -> Found | None:
        exchanges = await lookups.records(self.domain, "MX")
        best = min(exchanges, key=lambda one: (one.preference, one.exchange), default=None)
        # "." means that the domain takes no mail (RFC 7505).
        host = best.exchange.to_text().rstrip(".").lower() if best else ""
        found = await self._for_exchange(host) if host else None
        return found and replace(
            found,
            source=f"the MX record of {self.domain}, {host}, and {found.source}",
            doubt="An MX record can be forged on the network, and may name a mere spam filter.",
        )

    async def by_srv(self) -> Found | None:
        answers = await asyncio.gather(
            *(lookups.records(f"{name}._tcp.{self.domain}", "SRV") for name in _SRV_NAMES)
        )
        # RFC 8314 section 5.1: by priority across both modes, and on a tie TLS from the start.
        ranked = sorted(
            (
                record.priority,
                mode != "tls",
                -record.weight,
                service,
                mode,
                record.target,
                record.port,
            )
            for (service, mode), answer in zip(_SRV_NAMES.values(), answers, strict=True)
            for record in answer
        )
        # The target "." means that there is no such service (RFC 2782), and is no host name.
        offers = (
            offer(service, target.to_text(), port, mode, self._email)
            for *_, service, mode, target, port in ranked
        )
        found = await self._choose(filter(None, offers), f"the SRV records of {self.domain}")
        if found and (foreign := self.foreign_hosts(found)):
            doubt = f"An SRV record can be forged, and {foreign[0]} is outside {self.domain}."
            return replace(found, doubt=doubt)
        return found

    def foreign_hosts(self, found: Found) -> list[str]:
        hosts = (one.endpoint.host for one in found.offers)
        return [host for host in hosts if not is_within(host, self.domain)]

    async def _for_exchange(self, host: str) -> Found | None:
        if profile := profile_for_mx(host):
            return await from_profile(profile, self._email, with_smtp=self._with_smtp)
        registered = registered_domain(host)
        for domain in dict.fromkeys([host.partition(".")[2], registered]):
            unasked = domain != self.domain and is_within(domain, registered)
            if unasked and (
                found := await self.at_provider(domain, own=False) or await self.in_ispdb(domain)
            ):
                return found
        return None

    async def _read(self, host: str, path: str) -> Found | None:
        offers = read_autoconfig(await lookups.download(host, path), self._email)
        # RFC 8314 section 1 prefers TLS from the start.
        offers.sort(key=lambda one: one.endpoint.security != "tls")
        return await self._choose(offers, f"https://{host}{path}")

    async def _choose(self, offers: Iterable[Offer], source: str) -> Found | None:
        offers = list(offers)
        imap = await _first_public(offers, "imap")
        if imap is None:
            return None
        profile = detect_profile(self._email, imap.endpoint.host)
        # A known provider's password or token goes to that provider's own SMTP server alone.
        if profile.imap.host == imap.endpoint.host:
            known = await from_profile(profile, self._email, with_smtp=self._with_smtp)
            return known and replace(known, source=f"{source} and {known.source}")
        smtp = await _first_public(offers, "smtp") if self._with_smtp else None
        return Found(profile, imap, smtp, source)


async def _first_public(offers: Iterable[Offer], service: Service) -> Offer | None:
    for one in [one for one in offers if one.endpoint.service == service][:_OFFERS_TRIED]:
        if await lookups.public_addresses(one.endpoint.host):
            return one
    return None
