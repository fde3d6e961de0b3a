"""Every server keeps the promises of `MailServer` and `User`."""

import imaplib
import smtplib
from datetime import UTC, datetime

import pytest
from imapclient.exceptions import LoginError

from tests.rig import corpus
from tests.rig.letters import letter
from tests.rig.tls import trusting


def smtp_client(env):
    host, port = env["MAILGW_SMTP_HOST"], int(env["MAILGW_SMTP_PORT"])
    context = trusting(env["MAILGW_CA_FILE"])
    if env["MAILGW_SMTP_SECURITY"] == "tls":
        client = smtplib.SMTP_SSL(host, port, "localhost", context=context)
    else:
        client = smtplib.SMTP(host, port, "localhost")
        client.starttls(context=context)
    client.login(env["MAILGW_USERNAME"], env["MAILGW_PASSWORD"])
    return client


def test_mail_is_held_as_delivered_and_by_one_user_alone(server, user):
    path = user.folder("Büro/2026")
    arrived = datetime(2020, 2, 3, 4, 5, 6, tzinfo=UTC)
    raw = letter(subject="Grüße", message_id="<a@example.org>")
    uid = user.deliver(raw, path, ["\\Seen"], arrived)

    [held] = user.messages(path)
    assert held[:4] == (uid, "<a@example.org>", "Grüße", ("\\Seen",))
    with user.imap() as client:
        client.select_folder(path, readonly=True)
        assert client.fetch(uid, "INTERNALDATE")[uid][b"INTERNALDATE"] == arrived
    assert user.snapshot()[path] == [("<a@example.org>", ("\\Seen",))]
    assert user.snapshot()[user.path("trash")] == []
    assert not any(server.new_user().snapshot().values())


def test_a_wrong_password_is_refused(user):
    user.password = "wrong"
    with pytest.raises(LoginError):
        user.imap()


def test_restart_keeps_mail_and_drops_connections(server, user):
    user.deliver(letter())
    before = user.messages(), user.uidvalidity()
    client = user.imap()
    server.restart()
    with pytest.raises((imaplib.IMAP4.abort, OSError)):
        client.noop()
    assert (user.messages(), user.uidvalidity()) == before


def test_reset_uidvalidity_keeps_the_mail(user):
    user.deliver_all([letter(), letter()], flags=["\\Flagged"])
    validity, held = user.uidvalidity(), user.snapshot()
    user.reset_uidvalidity("INBOX")
    assert user.uidvalidity() != validity
    assert user.snapshot() == held


def test_an_old_uid_names_another_message_after_a_reset(dovecot_user):
    dovecot_user.deliver_all([letter(subject="first"), letter(subject="second")])
    dovecot_user.reset_uidvalidity()
    assert [(one.uid, one.subject) for one in dovecot_user.messages()] == [
        (1, "second"),
        (2, "first"),
    ]


def test_dovecot_takes_any_password_and_a_quota(dovecot):
    user = dovecot.new_user('pä:ss "wörd" \\ 密码', quota=2000)
    user.deliver(letter())
    with pytest.raises(imaplib.IMAP4.error, match="OVERQUOTA"):
        user.deliver(letter(text="word " * 1000))
    user.set_quota(None)
    assert user.deliver(letter(text="word " * 1000)) == 2


@pytest.mark.servers("dovecot", "dovecot-starttls")
def test_smtp_records_and_misbehaves_on_request(server, user):
    smtp, raw = server.smtp, letter()
    smtp.refused.add("gone@example.org")
    smtp.files_sent_copy = True
    with smtp_client(user.env()) as client:
        refused = client.sendmail(user.email, ["bo@example.org", "gone@example.org"], raw)
        smtp.drop_after_data = True
        with pytest.raises(smtplib.SMTPServerDisconnected):
            client.sendmail(user.email, ["bo@example.org"], raw)

    assert list(refused) == ["gone@example.org"]
    assert smtp.received == [(user.username, user.email, ("bo@example.org",), raw)] * 2
    assert smtp.logins == [(user.username, user.password, True, True)]
    assert [one.raw for one in user.messages("Sent")] == [raw] * 2


@pytest.mark.servers("dovecot-starttls")
def test_smtp_records_a_password_sent_in_the_clear(server, user):
    server.smtp.offer_starttls = False
    with smtplib.SMTP(server.host, server.smtp_port, "localhost") as client:
        with pytest.raises(smtplib.SMTPAuthenticationError):
            client.login(user.username, "wrong")
        assert not client.has_extn("starttls")
        assert client.mail(user.email)[0] == 530
    assert server.smtp.logins[0] == (user.username, "wrong", False, False)


def test_greenmail_delivers_between_its_users(greenmail):
    sender, recipient = greenmail.new_user(), greenmail.new_user()
    with smtp_client(sender.env()) as client:
        client.sendmail(sender.email, [recipient.email], letter(subject="Hello"))
    assert [one.subject for one in recipient.messages()] == ["Hello"]


def test_mailpit_shows_what_it_was_sent(mailpit, dovecot_user):
    raw = letter(subject="Grüße", attachments=[("a.bin", "application/octet-stream", b"\0\1")])
    with smtp_client(mailpit.env(dovecot_user)) as client:
        client.sendmail(dovecot_user.email, ["owner@example.com"], raw)
    [message] = mailpit.messages()
    assert message["Subject"] == "Grüße"
    assert mailpit.attachments(message) == {"a.bin": b"\0\1"}
    assert mailpit.raw(message).endswith(raw)


def test_a_big_mailbox_holds_what_its_records_say(dovecot):
    user = corpus.big_user(dovecot, total=500)
    filed = user.filed["INBOX"]
    assert len(corpus.messages()) == 6046
    assert len({one.message_id for folder in user.filed.values() for one in folder}) == 500
    assert {(one.uid, one.message_id, bool(one.flags)) for one in user.messages()} == {
        (one.uid, one.message_id, one.seen) for one in filed
    }
    with user.imap() as client:
        client.select_folder("INBOX", readonly=True)
        newest_first = client.sort("REVERSE ARRIVAL")
    assert newest_first == [one.uid for one in filed]
    assert set(newest_first[:20]) != set(sorted(newest_first)[-20:])
    replies = [one for one in user.messages("Sent") if corpus.THREAD_SUBJECT in one.subject]
    assert [one.message_id for one in replies] == list(corpus.THREAD_MESSAGE_IDS[1::3])
