"""The wizard shows the servers that it found, and connects to none until they are accepted."""

import asyncio
import re

import typer

from mailgw.accounts.profile import Profile
from mailgw.accounts.settings import Settings
from mailgw.accounts.shell import shell_line
from mailgw.accounts.values import domain_of, is_loopback
from mailgw.cli.output import print_text
from mailgw.cli.prompts import Prompter, has_terminal
from mailgw.gateway.setup.discovery.search import Found, from_network, from_profile
from mailgw.message.domains import registered_domain
from mailgw.model.errors import InvalidInput


def find_servers(
    settings: Settings, profile: Profile, prompter: Prompter, *, ask_network: bool
) -> Found | None:
    """None if nothing was found, or the owner declined it."""
    email = settings.email or ""
    found = asyncio.run(from_profile(profile, email, with_smtp=settings.smtp))
    built_in = found is not None
    if not built_in and ask_network and not settings.profile:
        print_text(f"Looking for the mail servers of {domain_of(email)}...")
        found = asyncio.run(from_network(email, with_smtp=settings.smtp))
        if found is None:
            print_text("None was found that is encrypted and on the public internet.")
    if found is None:
        return None
    print_text(_description(found, settings))
    if not found.doubt and (prompter.take_defaults or (built_in and not has_terminal())):
        return found
    if has_terminal():
        return found if typer.confirm("Log in to these servers?", not found.doubt) else None
    way = "--yes does not accept these servers" if found.doubt else "Give --yes to accept them"
    raise InvalidInput(
        f"There is no terminal to confirm on, and no password was sent. {way}. To name them "
        f"yourself, add: {_flags(found, email)}"
    )


def _description(found: Found, settings: Settings) -> str:
    title = "" if found.profile.name == "generic" else f"{found.profile.title}: "
    lines = [f"{title}found through {found.source}." if title else f"Found through {found.source}."]
    for offer in found.offers:
        endpoint = offer.endpoint
        # Hosts are in ASCII here, so a lookalike letter shows as xn--.
        owner = "this computer" if is_loopback(endpoint.host) else registered_domain(endpoint.host)
        username = settings.username or offer.username
        lines.append(
            f"  {endpoint.service.upper()}  {endpoint} ({endpoint.security}), as {username}\n"
            f"        Your login goes to {owner}."
        )
    if found.doubt:
        lines.append(f"{found.doubt} Go on only if this is your provider.")
    return "\n".join(lines)


def _flags(found: Found, email: str) -> str:
    if found.profile.imap.host:
        return shell_line(["--profile", found.profile.name])
    flags = []
    for offer in found.offers:
        service, endpoint = offer.endpoint.service, offer.endpoint
        flags += [f"--{service}-host", endpoint.host, f"--{service}-port", str(endpoint.port)]
    if found.imap.username != email:
        flags += ["--username", _to_copy(found.imap.username)]
    if found.smtp and found.smtp.username != found.imap.username:
        flags += ["--smtp-username", _to_copy(found.smtp.username)]
    return shell_line(flags)


def _to_copy(username: str) -> str:
    """It is a stranger's text, and no quoting keeps both cmd and PowerShell from expanding it."""
    return username if re.fullmatch(r"[\w.@+'/\\-]+", username) else "USERNAME"
