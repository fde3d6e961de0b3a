"""Judging a server before an account trusts it: its TLS mode and its certificate."""

import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mailgw.accounts.account import Endpoint, Trust
from mailgw.accounts.probe import Peer, probe, probe_either_mode
from mailgw.accounts.tls import (
    anchored_context,
    diagnose_certificate,
    explain_failure,
    fingerprint,
    read_certificates,
    ssl_context,
    wrong_mode,
)
from mailgw.model.errors import CertificateRejected, ConfigError


@dataclass(frozen=True)
class Inspection:
    peer: Peer
    # Why the certificate is not trusted, as the end of a sentence about it.
    problem: str | None

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.peer.certificate)

    def __str__(self) -> str:
        return (
            f"The certificate of {self.peer.endpoint} {self.problem}.\n"
            f"  presented: SHA-256 {self.fingerprint}"
        )


async def inspect(endpoint: Endpoint, trust: Trust, *, find_mode: bool) -> Inspection:
    """Sends no credential. Raises for a fault that pinning the certificate would not cure."""
    try:
        peer = await probe_either_mode(endpoint)
        if peer.endpoint != endpoint and not find_mode:
            raise wrong_mode(peer.endpoint)
        endpoint = peer.endpoint
        if trust.pinned_cert:
            problem = _differs_from_pin(peer, trust.pinned_cert)
        else:
            try:
                return Inspection(await probe(endpoint, ssl_context(trust)), None)
            except ssl.SSLCertVerificationError as error:
                problem, _ = diagnose_certificate(error, endpoint, trust)
        await probe(endpoint, anchored_context((peer.certificate,), pinned=True))
    except OSError as error:
        raise await explain_failure(error, endpoint, Trust()) from None
    return Inspection(peer, problem)


def _differs_from_pin(peer: Peer, pin_file: Path) -> str | None:
    try:
        pinned = read_certificates(pin_file)
    except ConfigError:
        return f"cannot be compared with its pin, since {pin_file} is lost or damaged"
    if peer.certificate in pinned:
        return None
    return f"has changed from the pinned SHA-256 {' or '.join(map(fingerprint, pinned))}"


def certificates_to_pin(
    seen: Sequence[Inspection], vouched: Sequence[str], ask: Callable[[Inspection], bool]
) -> tuple[bytes, ...]:
    """Nothing, or all that were seen: an account with a pin trusts no other certificate.

    `vouched` holds the fingerprints that the owner gave beforehand.
    """
    presented = {one.fingerprint: one for one in seen}
    for wanted in vouched:
        if wanted not in presented:
            lines = "".join(f"  presented: SHA-256 {one}\n" for one in presented)
            raise CertificateRejected(
                "The server's certificate is not the one that --pin names. No password was sent."
                f"\n  expected:  SHA-256 {wanted}\n{lines}Check the fingerprint and the host."
            )
    doubted = {one.fingerprint: one for one in reversed(seen) if one.problem}
    for one in reversed(doubted.values()):
        if one.fingerprint not in vouched and not ask(one):
            raise CertificateRejected(
                f"{one}\nIt was not pinned, and no password was sent. If that is the server's "
                f"own fingerprint, repeat the command with --pin {one.fingerprint}"
            )
    return tuple(one.peer.certificate for one in presented.values()) if doubted or vouched else ()
