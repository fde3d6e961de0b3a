"""Hands letters to the account's SMTP server, over a connection that stays warm."""

import asyncio
import contextlib
from collections.abc import Sequence

import aiosmtplib

from mailgw.accounts.account import Account
from mailgw.model.errors import ConnectionFailed, LimitExceeded, MailgwError, ServerRefused
from mailgw.smtp.connection import connect

# Servers wait five minutes for a command (RFC 5321 section 4.5.3.2.7), and NAT routers no longer.
IDLE_SECONDS = 240.0
# A connection that was dropped in silence, as after a sleep, must not hold a letter up for long.
_WARM_TIMEOUT = 10.0
# RFC 5321 section 4.5.3.2.6: giving up sooner leaves letters in doubt that did arrive.
_DATA_TIMEOUT = 600.0


class OutcomeUnknown(MailgwError):
    """The letter was handed over and no answer came. Every other error means it was not sent."""


class Submission:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._turn = asyncio.Lock()
        self._warm: tuple[aiosmtplib.SMTP, asyncio.TimerHandle] | None = None

    async def send(self, sender: str, recipients: Sequence[str], message: bytes) -> None:
        """To every recipient or to none."""
        async with self._turn:
            client = await self._addressed(sender, recipients, message)
            try:
                await self._hand_over(client, message)
            except BaseException:
                client.close()
                raise
            timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._hang_up)
            self._warm = client, timer

    async def close(self) -> None:
        self._hang_up()

    def _take_warm(self) -> aiosmtplib.SMTP | None:
        if self._warm is None:
            return None
        (client, timer), self._warm = self._warm, None
        timer.cancel()
        return client

    def _hang_up(self) -> None:
        if client := self._take_warm():
            if client.protocol and client.is_connected:
                client.protocol.write(b"QUIT\r\n")  # Its answer would change nothing.
            client.close()

    async def _addressed(
        self, sender: str, recipients: Sequence[str], message: bytes
    ) -> aiosmtplib.SMTP:
        """A connection that has accepted the envelope. Up to here, trying again is safe."""
        if warm := self._take_warm():
            # Servers also end a session by refusing its next MAIL, as when a token has expired.
            with contextlib.suppress(ConnectionFailed, _SenderRefused):
                return await self._envelope(warm, sender, recipients, message, _WARM_TIMEOUT)
        client = await connect(self._account)
        return await self._envelope(client, sender, recipients, message, client.timeout)

    async def _envelope(
        self,
        client: aiosmtplib.SMTP,
        sender: str,
        recipients: Sequence[str],
        message: bytes,
        timeout: float | None,
    ) -> aiosmtplib.SMTP:
        server = self._account.smtp
        with contextlib.ExitStack() as on_failure:
            # Closing drops the recipients that were accepted so far.
            on_failure.callback(client.close)
            try:
                if not client.is_connected:
                    raise ConnectionResetError
                options = self._options(client, [sender, *recipients], message)
                await client.mail(sender, options=options, encoding="utf-8", timeout=timeout)
                for recipient in recipients:
                    await client.rcpt(recipient, encoding="utf-8")
            except aiosmtplib.SMTPRecipientRefused as error:
                raise ServerRefused(
                    f"{server} refused the recipient {error.recipient} ({_said(error)}), so the "
                    "letter was sent to nobody. Correct or remove that address."
                ) from None
            except aiosmtplib.SMTPResponseException as error:
                raise _SenderRefused(
                    f"{server} refused a letter from {sender} ({_said(error)}). Nothing was sent."
                ) from None
            except (OSError, aiosmtplib.SMTPException):
                raise ConnectionFailed(
                    f"{server} stopped answering. Nothing was sent. Try again."
                ) from None
            on_failure.pop_all()
        return client

    def _options(self, client: aiosmtplib.SMTP, addresses: list[str], message: bytes) -> list[str]:
        options = []
        if client.supports_extension("size"):  # RFC 1870
            most = client.esmtp_extensions["size"].strip()
            if most.isdecimal() and 0 < int(most) < len(message):
                raise LimitExceeded(
                    f"The letter has {len(message):,} bytes, and {self._account.smtp} takes "
                    f"{int(most):,}. Nothing was sent. Attach less."
                )
            options.append(f"SIZE={len(message)}")
        if foreign := [address for address in addresses if not address.isascii()]:
            if not client.supports_extension("smtputf8"):  # RFC 6531
                raise ServerRefused(
                    f"{self._account.smtp} cannot carry the international address {foreign[0]}. "
                    "Nothing was sent. Use an address in plain letters."
                )
            options.append("SMTPUTF8")
        if not message.isascii() and client.supports_extension("8bitmime"):  # RFC 6152
            options.append("BODY=8BITMIME")
        return options

    async def _hand_over(self, client: aiosmtplib.SMTP, message: bytes) -> None:
        try:
            await client.data(message, timeout=_DATA_TIMEOUT)
        except (OSError, aiosmtplib.SMTPException) as error:
            if isinstance(error, aiosmtplib.SMTPDataError) and 400 <= error.code < 600:
                advice = "Try again later." if error.code < 500 else "Correct that first."
                raise ServerRefused(
                    f"{self._account.smtp} refused the letter ({_said(error)}). Nothing was "
                    f"sent. {advice}"
                ) from None
            raise OutcomeUnknown from None


class _SenderRefused(ServerRefused):
    pass


def _said(error: aiosmtplib.SMTPResponseException) -> str:
    return f"{error.code} {' '.join(error.message.split())[:300]}"
