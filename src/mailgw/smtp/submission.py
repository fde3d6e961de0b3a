"""Hands letters to the account's SMTP server, over a connection that stays warm."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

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
_SLOWEST_BYTES_PER_SECOND = 10_000


class OutcomeUnknown(MailgwError):
    """The letter was handed over and no answer came. Every other error means it was not sent."""


class Submission:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._turn = asyncio.Lock()
        self._warm: tuple[aiosmtplib.SMTP, asyncio.TimerHandle] | None = None

    async def send(
        self,
        sender: str,
        recipients: Sequence[str],
        message: bytes,
        before_data: Callable[[], None],
    ) -> None:
        """To every recipient or to none. `before_data` can still stop it, by raising."""
        async with self._turn:
            client = await self._addressed(sender, recipients, message)
            try:
                await self._hand_over(client, message, before_data)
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
                raise self._silent() from None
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

    async def _hand_over(
        self, client: aiosmtplib.SMTP, message: bytes, before_data: Callable[[], None]
    ) -> None:
        """aiosmtplib's `data` cannot say whether it failed before the letter or after it."""
        data = _transparent(message)
        try:
            reply = await client.execute_command(b"DATA")
        except (OSError, aiosmtplib.SMTPException):
            raise self._silent() from None
        if reply.code != aiosmtplib.SMTPStatus.start_input:
            raise self._refused(reply)
        if not (client.protocol and client.is_connected):
            raise self._silent()
        before_data()
        try:
            client.protocol.write(data)
            patience = _DATA_TIMEOUT + len(data) / _SLOWEST_BYTES_PER_SECOND
            reply = await client.execute_command(b".", timeout=patience)
        except (OSError, aiosmtplib.SMTPException):
            raise OutcomeUnknown from None
        if reply.code != aiosmtplib.SMTPStatus.completed:
            raise self._refused(reply) if 400 <= reply.code < 600 else OutcomeUnknown

    def _silent(self) -> ConnectionFailed:
        return ConnectionFailed(
            f"{self._account.smtp} stopped answering. Nothing was sent. Try again."
        )

    def _refused(self, reply: aiosmtplib.SMTPResponse) -> ServerRefused:
        advice = "Try again later." if reply.code < 500 else "Correct that first."
        return ServerRefused(
            f"{self._account.smtp} refused the letter ({_said(reply)}). Nothing was sent. {advice}"
        )


class _SenderRefused(ServerRefused):
    pass


def _transparent(message: bytes) -> bytes:
    """CRLF after every line, and no line that could end the data (RFC 5321 section 4.5.2)."""
    return b"\r\n".join([b"", *message.splitlines(), b""]).replace(b"\r\n.", b"\r\n..")[2:]


def _said(reply: aiosmtplib.SMTPResponse | aiosmtplib.SMTPResponseException) -> str:
    return f"{reply.code} {' '.join(reply.message.split())[:300]}"
