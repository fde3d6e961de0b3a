import pytest
from aiosmtpd.smtp import SMTP

from mailgw.model.errors import ConfigError, ConnectionFailed, LoginFailed
from mailgw.smtp.connection import connect
from tests.accounts.support import account_of

pytestmark = pytest.mark.servers("dovecot", "dovecot-starttls")


async def test_a_non_ascii_password_logs_in_and_mail_can_follow(server):
    user = server.new_user("pässwörd 密码")
    client = await connect(account_of(user))
    await client.sendmail(user.email, ["bo@example.com"], b"Subject: Hi\r\n\r\nHello\r\n")
    client.close()
    assert server.smtp.logins == [(user.username, user.password, True, True)]
    assert server.smtp.received[0].recipients == ("bo@example.com",)


async def test_a_wrong_password_is_tried_once_and_never_shown(server, user):
    with pytest.raises(LoginFailed, match="Check the username and password") as caught:
        await connect(account_of(user, password="hunter2"))
    assert "hunter2" not in str(caught.value)
    assert len(server.smtp.logins) == 1


@pytest.mark.servers("dovecot-starttls")
async def test_without_starttls_no_password_is_sent(server, user):
    server.smtp.offer_starttls = False
    with pytest.raises(ConnectionFailed, match="does not offer STARTTLS"):
        await connect(account_of(user))
    assert server.smtp.logins == []


async def test_the_machines_name_is_not_announced(user, monkeypatch):
    names, ehlo = [], SMTP.smtp_EHLO

    async def record(session, name):
        names.append(name)
        await ehlo(session, name)

    monkeypatch.setattr(SMTP, "smtp_EHLO", record)
    (await connect(account_of(user))).close()
    assert set(names) == {"[127.0.0.1]"}


async def test_an_account_without_smtp(dovecot_user):
    with pytest.raises(ConfigError, match="no SMTP server"):
        await connect(account_of(dovecot_user, smtp="off"))
