"""Which certificates IMAP and SMTP trust, and what to say when a connection fails."""

import errno
import hashlib
import re
import socket
import ssl
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mailgw.accounts.account import Endpoint, Trust
from mailgw.accounts.files import read_text
from mailgw.accounts.probe import Peer, probe
from mailgw.accounts.values import is_loopback
from mailgw.model.errors import CertificateRejected, ConfigError, ConnectionFailed, InvalidInput

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
# X509_V_ERR_* in OpenSSL's x509_vfy.h.
_NOT_YET_VALID, _EXPIRED, _WRONG_HOST, _WRONG_IP = 9, 10, 62, 64


def fingerprint(certificate: bytes) -> str:
    return hashlib.sha256(certificate).digest().hex(":").upper()


def parse_fingerprint(text: str) -> str:
    """Accepts what OpenSSL, browsers and mailgw print, and returns mailgw's spelling."""
    digits = re.sub(r"^sha256(fingerprint)?=?", "", re.sub(r"[\s:-]", "", text.lower()))
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise InvalidInput(
            "--pin takes a certificate's SHA-256 fingerprint: 64 hexadecimal digits, with or "
            "without colons. Run the command without it to see the server's."
        )
    return bytes.fromhex(digits).hex(":").upper()


def read_certificates(path: Path) -> tuple[bytes, ...]:
    """Read on every use, so that a running server follows `mailgw repin`."""
    blocks = _PEM.findall(read_text(path, "the certificate file"))
    with suppress(ValueError):
        if blocks:
            return tuple(ssl.PEM_cert_to_DER_cert(block) for block in blocks)
    raise _not_certificates(path)


def _not_certificates(path: Path) -> ConfigError:
    return ConfigError(
        f"{path} holds no usable certificate. It must be a PEM file, with a complete "
        "-----BEGIN CERTIFICATE----- block."
    )


def ssl_context(trust: Trust) -> ssl.SSLContext:
    """With a pin, the caller must also call `check_peer` before any credential."""
    path = trust.pinned_cert or trust.ca_file
    if path is None:
        return _system_context()
    try:
        return anchored_context(read_certificates(path), pinned=trust.pinned_cert is not None)
    except (ssl.SSLError, ValueError):
        raise _not_certificates(path) from None


@lru_cache(maxsize=1)
def _system_context() -> ssl.SSLContext:
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@lru_cache(maxsize=256)
def anchored_context(anchors: tuple[bytes, ...], *, pinned: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=b"".join(anchors))
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # A pin names the certificate itself. Bridge's is valid only for 127.0.0.1, not localhost.
    context.check_hostname = not pinned
    return context


def check_peer(
    trust: Trust, endpoint: Endpoint, ssl_object: ssl.SSLObject | ssl.SSLSocket | None
) -> None:
    """The handshake is not enough: Bridge's certificate is a CA, so it could vouch for others."""
    presented = ssl_object.getpeercert(binary_form=True) if ssl_object else None
    if not presented:
        raise CertificateRejected(
            f"The connection to {endpoint} closed before its certificate was checked. "
            "No password was sent. Try again."
        )
    if trust.pinned_cert and presented not in (pinned := read_certificates(trust.pinned_cert)):
        raise _changed(endpoint, pinned, fingerprint(presented))


def _changed(endpoint: Endpoint, pinned: Iterable[bytes], presented: str) -> CertificateRejected:
    expected = "".join(f"  pinned:    SHA-256 {fingerprint(one)}\n" for one in pinned)
    return CertificateRejected(
        f"The certificate of {endpoint} has changed: it is not the pinned one. No password was "
        f"sent.\n{expected}  presented: SHA-256 {presented}\n"
        "If you know why it changed, run `mailgw repin`, or update the file that "
        "MAILGW_PINNED_CERT names. Otherwise someone may be intercepting the connection."
    )


async def explain_failure(error: Exception, endpoint: Endpoint, trust: Trust) -> ConnectionFailed:
    """Name the cause of whatever connecting or the handshake raised, and the next step."""
    if isinstance(error, ConnectionFailed):
        return error
    # aiosmtplib wraps the socket's error in its own.
    cause: BaseException = error
    while isinstance(cause.__cause__, OSError):
        cause = cause.__cause__
    service = endpoint.service.upper()
    if isinstance(cause, ssl.SSLCertVerificationError):
        return await _explain_certificate(cause, endpoint, trust)
    if isinstance(cause, socket.gaierror):
        return ConnectionFailed(
            f"Cannot find the host {endpoint.host}. Check the spelling of the {service} host, "
            "and that this computer is online."
        )
    if _was_refused(cause):
        running = " (Proton Mail Bridge, for example)" if is_loopback(endpoint.host) else ""
        return ConnectionFailed(
            f"{endpoint} refused the connection. Check the {service} port, and that the "
            f"server{running} is running."
        )
    other_mode = replace(endpoint, security="starttls" if endpoint.security == "tls" else "tls")
    # After a silent TLS port there is nothing to learn: a STARTTLS port would have answered.
    silent = isinstance(cause, TimeoutError)
    if not (silent and endpoint.security == "tls") and await _look_at(other_mode):
        return wrong_mode(other_mode)
    if silent:
        return ConnectionFailed(
            f"{endpoint} did not answer in time. Check the {service} host and port, and any "
            "firewall or VPN on the way."
        )
    if isinstance(cause, ssl.SSLError):
        return ConnectionFailed(
            f"The TLS handshake with {endpoint} failed ({cause.reason or cause}). Check that this "
            f"is the {service} port, and that the server offers TLS 1.2 or later."
        )
    return ConnectionFailed(
        f"Cannot connect to {endpoint}: {str(cause) or 'it closed the connection'}. "
        f"Check the network and the {service} host and port, then try again."
    )


def wrong_mode(actual: Endpoint) -> ConnectionFailed:
    speaks = "TLS from the first byte, not STARTTLS"
    if actual.security == "starttls":
        speaks = "STARTTLS, not TLS from the first byte"
    key = f"{actual.service}_security"
    return ConnectionFailed(
        f'Wrong TLS mode: {actual} expects {speaks}. Set {key} to "{actual.security}" '
        f"(MAILGW_{key.upper()}, or --{actual.service}-security with add-account)."
    )


def _was_refused(error: BaseException) -> bool:
    # For a host with several addresses, asyncio keeps only the text of each failure.
    merged = str(error).startswith("Multiple exceptions")
    return isinstance(error, ConnectionRefusedError) or (
        merged and f"[Errno {errno.ECONNREFUSED}]" in str(error)
    )


async def _look_at(endpoint: Endpoint) -> Peer | None:
    try:
        return await probe(endpoint)
    except (OSError, ConnectionFailed):
        return None


async def _explain_certificate(
    error: ssl.SSLCertVerificationError, endpoint: Endpoint, trust: Trust
) -> CertificateRejected:
    peer = await _look_at(endpoint)
    presented = fingerprint(peer.certificate) if peer else "(could not be fetched)"
    if trust.pinned_cert:
        pinned = read_certificates(trust.pinned_cert)
        if peer is None or peer.certificate not in pinned:
            return _changed(endpoint, pinned, presented)
    problem, advice = diagnose_certificate(error, endpoint, trust)
    return CertificateRejected(
        f"The certificate of {endpoint} {problem}. No password was sent.\n"
        f"  presented: SHA-256 {presented}\n{advice}"
    )


def diagnose_certificate(
    error: ssl.SSLCertVerificationError, endpoint: Endpoint, trust: Trust
) -> tuple[str, str]:
    """What is wrong, as the end of a sentence about the certificate, and what to do."""
    if error.verify_code in (_EXPIRED, _NOT_YET_VALID):
        return (
            "has expired" if error.verify_code == _EXPIRED else "is not valid yet",
            "Check this computer's clock. If it is right, the server needs a new certificate.",
        )
    if error.verify_code in (_WRONG_HOST, _WRONG_IP):
        return (
            f"was issued for another name than {endpoint.host}",
            "Use the host name that the provider gives, or pin it with `mailgw repin`.",
        )
    judge = trust.pinned_cert or trust.ca_file or "this system"
    return (
        f"is not trusted by {judge} ({error.verify_message})",
        "If the server is yours or a local bridge, pin it with `mailgw repin` or `mailgw "
        "add-account`, or name a PEM file in MAILGW_PINNED_CERT or MAILGW_CA_FILE.",
    )
