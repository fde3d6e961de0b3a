"""Commands that manage accounts."""

from typing import TYPE_CHECKING, Annotated

import typer

from mailgw.cli.output import JsonFlag, print_json, print_table, print_text
from mailgw.model.errors import InvalidInput

if TYPE_CHECKING:
    from mailgw.accounts.account import Account

app = typer.Typer()

Pins = Annotated[
    list[str] | None,
    typer.Option(
        "--pin",
        metavar="SHA256",
        help="Trust the certificate with this fingerprint. Twice if IMAP's and SMTP's differ.",
    ),
]
Mode = Annotated[str | None, typer.Option(metavar="tls|starttls", help="Found when not given.")]
Host = Annotated[str | None, typer.Option(metavar="HOST", help="The profile's when not given.")]
Port = Annotated[int | None, typer.Option(metavar="PORT", help="The usual one when not given.")]


@app.command("add-account")
def add_account(
    address: Annotated[str | None, typer.Argument(help="Your email address.")] = None,
    name: Annotated[str | None, typer.Option(help="What to call the account.")] = None,
    profile: Annotated[str | None, typer.Option(help="The provider. Detected if unset.")] = None,
    username: Annotated[str | None, typer.Option(help="If it is not the address.")] = None,
    imap_host: Host = None,
    imap_port: Port = None,
    imap_security: Mode = None,
    smtp_host: Host = None,
    smtp_port: Port = None,
    smtp_security: Mode = None,
    smtp_username: Annotated[str | None, typer.Option(help="If it differs from IMAP's.")] = None,
    no_discovery: Annotated[
        bool,
        typer.Option(
            "--no-discovery",
            envvar="MAILGW_NO_DISCOVERY",
            help="Do not look up the address's domain on the network.",
        ),
    ] = False,
    no_smtp: Annotated[bool, typer.Option("--no-smtp", help="Go without sending.")] = False,
    pin: Pins = None,
    ca_file: Annotated[
        str | None, typer.Option(metavar="PATH", help="Trust the authorities in this PEM file.")
    ] = None,
    allow_remote_host: Annotated[
        bool, typer.Option("--allow-remote-host", help="Allow a Bridge on another computer.")
    ] = False,
    password_stdin: Annotated[
        bool, typer.Option("--password-stdin", help="Read the password, for the keyring.")
    ] = False,
    password_file: Annotated[
        str | None, typer.Option(metavar="PATH", help="Read the password here at each login.")
    ] = None,
    password_command: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Run this for it at each login.")
    ] = None,
    oauth_client_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Sign in to Google or Microsoft with OAuth.")
    ] = None,
    oauth_tenant: Annotated[
        str | None, typer.Option(metavar="ID", help="Microsoft's, if not the address's domain.")
    ] = None,
    oauth_secret_stdin: Annotated[
        bool, typer.Option("--oauth-secret-stdin", help="Read Google's client secret.")
    ] = False,
    access: Annotated[
        str | None, typer.Option(metavar="read|organize|send", help="What the assistant may do.")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="MAILBOXES", help="Hide these. Comma-separated, or repeated."),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Change an existing account; keep its other settings.")
    ] = False,
    yes: Annotated[
        bool,
        typer.Option(
            "--yes",
            "-y",
            help="Take each default. Never accepts a certificate or a doubtful server.",
        ),
    ] = False,
) -> None:
    """Add a mailbox. Nothing is saved until its login has worked."""
    from mailgw.accounts.paths import absolute_path
    from mailgw.accounts.tls import parse_fingerprint
    from mailgw.cli.wizard import Wizard

    if no_smtp and (smtp_host or smtp_port or smtp_security):
        raise InvalidInput("--no-smtp contradicts the --smtp-* flags. Give one or the other.")
    flags = {
        "email": address,
        "username": username,
        "profile": profile,
        "imap_host": imap_host,
        "imap_port": imap_port,
        "imap_security": imap_security,
        "smtp": False if no_smtp else None,
        "smtp_host": smtp_host,
        "smtp_port": smtp_port,
        "smtp_security": smtp_security,
        "allow_remote_host": allow_remote_host or None,
        "ca_file": ca_file and absolute_path(ca_file),
        "password_file": password_file and absolute_path(password_file),
        "password_command": password_command,
        "smtp_username": smtp_username,
        "oauth_client_id": oauth_client_id,
        "oauth_tenant": oauth_tenant,
        "access": access,
        "exclude": [one.strip() for one in ",".join(exclude).split(",")] if exclude else None,
    }
    Wizard(
        {key: value for key, value in flags.items() if value is not None},
        name=name,
        pins=[parse_fingerprint(one) for one in pin or ()],
        password_stdin=password_stdin,
        oauth_secret_stdin=oauth_secret_stdin,
        discovery=not no_discovery,
        update=update,
        yes=yes,
    ).run()


@app.command("accounts")
def list_accounts(as_json: JsonFlag = False) -> None:
    """List the accounts, without connecting."""
    from mailgw.accounts.config import load_accounts

    rows = [_describe(account) for account in load_accounts()]
    if as_json:
        print_json({"accounts": rows})
    elif rows:
        headings = [key.upper() if key in ("imap", "smtp") else key.title() for key in rows[0]]
        print_table(headings, ([cell or "none" for cell in row.values()] for row in rows))
    else:
        print_text("No accounts yet. Run `mailgw add-account`.")


def _describe(account: "Account") -> dict[str, str | None]:
    trust, smtp = account.trust, account.smtp
    return {
        "name": account.name,
        "address": account.email,
        "provider": account.profile.name,
        "imap": f"{account.imap} ({account.imap.security})",
        "smtp": f"{smtp} ({smtp.security})" if smtp else None,
        "trust": "pin" if trust.pinned_cert else "ca_file" if trust.ca_file else "system",
        "login": "oauth" if account.oauth else account.password.kind,
        "access": account.access.name.lower(),
    }


@app.command("remove-account")
def remove_account(
    name: Annotated[str, typer.Argument(help="The account's name.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Forget an account, its pin, secrets and index. Mail and saved attachments stay."""
    from mailgw.accounts.config import find_name, stored_tables
    from mailgw.cli.prompts import has_terminal
    from mailgw.gateway.setup import account_changes

    name = find_name(name, stored_tables())
    if not yes:
        if not has_terminal():
            raise InvalidInput("There is no terminal to ask on. Give --yes.")
        typer.confirm(f"Remove account {name}?", abort=True)
    leftovers = account_changes.remove_account(name)
    print_text("\n".join([f"Removed account {name}.", *leftovers]))


@app.command("repin")
def repin(
    name: Annotated[str | None, typer.Argument(help="The account, if there are several.")] = None,
    pin: Pins = None,
) -> None:
    """Trust a server's new certificate, after showing it. Sends no password."""
    from mailgw.accounts.tls import parse_fingerprint
    from mailgw.cli.prompts import ask_to_pin
    from mailgw.gateway.setup import account_changes

    pinned = account_changes.repin(name, [parse_fingerprint(one) for one in pin or ()], ask_to_pin)
    for one in pinned:
        print_text(f"Pinned {one.peer.endpoint}: SHA-256 {one.fingerprint}")
    if not pinned:
        print_text("The certificates are already trusted. Nothing changed.")
