import ssl

import aiosmtplib
import pytest

from mailgw.demo.mailbox import OWNER_ADDRESS
from mailgw.demo.servers import HOST, running_servers


async def test_smtp_wants_tls_and_the_password():
    async with running_servers() as servers:
        trusting = ssl.create_default_context(cadata=servers.authority_pem.decode())
        letter = (OWNER_ADDRESS, [OWNER_ADDRESS], b"Subject: x\r\n\r\nx\r\n")
        async with aiosmtplib.SMTP(hostname=HOST, port=servers.smtp_port, start_tls=False) as smtp:
            with pytest.raises(aiosmtplib.SMTPSenderRefused, match="STARTTLS"):
                await smtp.sendmail(*letter)
            await smtp.starttls(tls_context=trusting)
            with pytest.raises(aiosmtplib.SMTPSenderRefused, match="Authentication required"):
                await smtp.sendmail(*letter)
            with pytest.raises(aiosmtplib.SMTPAuthenticationError):
                await smtp.login(OWNER_ADDRESS, "wrong")
            await smtp.login(OWNER_ADDRESS, servers.password)
            assert "relays nothing" in (await smtp.sendmail(*letter))[1]
