"""Reaching an account's servers: DNS, TLS and the pin, and the SMTP login."""

import asyncio
import datetime
import socket

from cryptography import x509

from mailgw.accounts.account import Access, Account, Endpoint
from mailgw.accounts.inspection import inspect
from mailgw.accounts.tls import explain_failure
from mailgw.gateway.setup.doctor.findings import Findings
from mailgw.smtp import connection as smtp

_EXPIRY_WARNING = datetime.timedelta(days=14)


async def check_reach(account: Account, endpoint: Endpoint) -> Findings:
    """Sends no credential."""
    found, service = Findings(), endpoint.service
    async with found.guard(f"{service}_dns", f"Correct {service}_host, or go online."):
        try:
            entries = await asyncio.get_running_loop().getaddrinfo(
                endpoint.host, None, type=socket.SOCK_STREAM
            )
        except OSError as error:
            raise await explain_failure(error, endpoint, account.trust) from None
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in entries))
        found.add(f"{service}_dns", "ok", f"{endpoint.host} is at {', '.join(addresses[:4])}.")
    if found.passed(f"{service}_dns"):
        fix = (
            f"Check that the server is running, then {service}_port, {service}_security and any "
            "ca_file or pinned_cert."
        )
        async with found.guard(f"{service}_tls", fix):
            await _check_certificate(found, account, endpoint)
    return found


async def check_smtp(account: Account, reach: Findings, *, try_login: bool) -> Findings:
    found = Findings(reach)
    if account.smtp is None:
        fix = "To send mail, set smtp_host and leave smtp on."
        found.add("smtp_login", "warning", "No SMTP server is set, so nothing can be sent.", fix)
    elif try_login and found.passed("smtp_tls"):
        fix = "Switch SMTP on for this mailbox at the provider, and check smtp_username."
        async with found.guard("smtp_login", fix):
            (await smtp.connect(account)).close()
            found.add("smtp_login", "ok", f"Logged in as {account.smtp_username}; sent nothing.")
    return found if account.access == Access.SEND else Findings(one.as_warning() for one in found)


async def _check_certificate(found: Findings, account: Account, endpoint: Endpoint) -> None:
    check, trust = f"{endpoint.service}_tls", account.trust
    repin = f"`mailgw repin {account.name}`"
    seen = await inspect(endpoint, trust, find_mode=False)
    if seen.problem:
        fix = (
            f"If that is the server's own fingerprint, run {repin}, or put its certificate in the "
            "file that MAILGW_PINNED_CERT names. If not, someone may be intercepting you."
        )
        found.add(check, "failed", str(seen), fix)
        return
    judge = "the pin" if trust.pinned_cert else trust.ca_file or "the system's trust store"
    expiry = x509.load_der_x509_certificate(seen.peer.certificate).not_valid_after_utc
    detail = f"{endpoint} ({endpoint.security}), trusted by {judge} until {expiry:%Y-%m-%d}."
    if trust.pinned_cert and expiry - datetime.datetime.now(datetime.UTC) < _EXPIRY_WARNING:
        found.add(check, "warning", detail, f"Renew the server's certificate, then run {repin}.")
    else:
        found.add(check, "ok", detail)
