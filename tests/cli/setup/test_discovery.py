"""From an address alone to a login, against DNS, HTTPS and mail servers of the rig."""

import socket

import pytest

from mailgw.accounts.config import load_accounts, stored_tables
from mailgw.gateway.setup.discovery import lookups
from mailgw.gateway.setup.discovery.search import from_network
from tests.accounts.support import autoconfig, bridge_like, shown
from tests.cli.setup.terminal import converse, posix
from tests.rig.internet import Reply, Web
from tests.rig.smtp import RecordingSmtp
from tests.rig.tls import new_certificate

OWN = "autoconfig.example.com/mail/config-v1.1.xml"
WELL_KNOWN = "example.com/.well-known/autoconfig/mail/config-v1.1.xml"
DRAFT = "autoconfig.example.com/.well-known/mail-v1.xml"
ISPDB = "autoconfig.thunderbird.net/v1.1/"
HOSTED = Reply(autoconfig(imap="mail.hoster.example", smtp="mail.hoster.example"))


def add(user, *flags):
    return ["add-account", user.email, "--password-stdin", *flags]


def publish_srv(internet, imap, smtp):
    internet.dns.zone["_imaps._tcp.example.com", "SRV"] = [f"0 1 993 {imap}."]
    internet.dns.zone["_submission._tcp.example.com", "SRV"] = [f"0 1 587 {smtp}."]


async def hosts_found(email="ann@example.com"):
    found = await from_network(email, with_smtp=True)
    return found and [str(offer.endpoint) for offer in found.offers]


def test_the_fence_lets_nothing_out(run, vault, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        address = listening.getsockname()
        socket.create_connection(address).close()
        monkeypatch.setattr("tests.rig.fence._FIRST_RIG_PORT", 65536)
        with pytest.raises(ConnectionRefusedError, match="Outside the rig"):
            socket.create_connection(address)
    assert "None was found" in run("add-account", "a@example.invalid", "--password-stdin", status=1)


@pytest.mark.parametrize("url", [OWN, WELL_KNOWN, DRAFT, ISPDB + "example.com"])
def test_autoconfig_over_https_is_shown_and_yes_accepts_it(url, provider, internet, run, vault):
    user = provider.new_user()
    internet.publish(url, HOSTED)
    output = run(*add(user), stdin=user.password, status=1)
    assert f"https://{url}" in output and "Your login goes to hoster.example." in output
    assert "Give --yes" in output and provider.smtp.connections == 0
    run(*add(user, "--yes"), stdin=user.password)
    (account,) = load_accounts()
    assert [str(account.imap), str(account.smtp)] == [
        f"mail.hoster.example:{p}" for p in (993, 587)
    ]
    assert provider.smtp.logins == [(user.email, user.password, True, True)]
    asked = internet.web.requests
    assert any("thunderbird" in one.host for one in asked) == ("thunderbird" in url)
    assert user.email.partition("@")[0] not in repr(asked) and internet.dns.questions == []


def test_a_username_that_a_shell_could_expand_is_not_offered_for_copying(
    provider, internet, run, vault
):
    internet.publish(OWN, Reply(autoconfig().replace("%EMAILADDRESS%", "$HOME", 1)))
    flags = run(*add(provider.new_user()), stdin="x", status=1).rpartition("add: ")[2]
    assert "--username USERNAME" in flags and "$" not in flags


def test_the_result_is_stored_and_never_looked_up_again(provider, internet, run, vault):
    user = provider.new_user()
    publish_srv(internet, "imap.example.com", "smtp.example.com")
    run(*add(user, "--yes"), stdin=user.password)
    before = len(internet.dns.questions), len(internet.web.requests)
    run(*add(user, "--update"), stdin=user.password)
    assert (len(internet.dns.questions), len(internet.web.requests)) == before
    assert stored_tables()["example"]["imap_host"] == "imap.example.com"


@pytest.mark.parametrize("source", ["srv", "srv of smtp", "mx", "lookalike"])
def test_yes_accepts_nothing_doubtful(source, provider, internet, run, vault):
    user = provider.new_user()
    match source:
        case "srv":
            publish_srv(internet, "mail.hoster.example", "smtp.example.com")
        case "srv of smtp":
            publish_srv(internet, "imap.example.com", "mail.hoster.example")
        case "mx":
            internet.dns.zone["example.com", "MX"] = ["10 mx.hoster.example."]
            internet.publish(ISPDB + "hoster.example", HOSTED)
        case "lookalike":
            internet.host("xn--mil-6cd.hoster.example")
            internet.publish(OWN, Reply(autoconfig(imap="mаil.hoster.example")))
    output = run(*add(user, "--yes"), stdin=user.password, status=1)
    assert "--yes does not accept" in output and "mаil" not in output
    assert (provider.smtp.connections, stored_tables()) == (0, {})
    run(*add(user, *output.rpartition("add: ")[2].split()), stdin=user.password)
    assert provider.smtp.logins == [(user.email, user.password, True, True)]


@pytest.mark.parametrize(
    "flags",
    [
        ["--imap-host", "imap.example.com"],
        ["--smtp-host", "smtp.example.com"],
        ["--profile", "generic"],
        ["--no-discovery"],
    ],
    ids=lambda flags: flags[0],
)
def test_nothing_is_looked_up_when_the_owner_says_where(flags, provider, internet, run, vault):
    internet.publish(OWN, HOSTED)
    assert "-host" in run(*add(provider.new_user(), "--yes", *flags), status=1)
    assert internet.dns.questions == internet.web.requests == []


def test_a_built_in_profile_needs_no_lookup_and_sets_both_usernames(provider, internet, run, vault):
    user = provider.new_user()
    email = f"{user.email.partition('@')[0]}@icloud.com"
    user.username = email.partition("@")[0]
    user.home.mkdir()
    provider.hand_over(user.home)
    user.set_quota(None)
    provider.smtp.add_user(type(user)(provider, email, user.password))
    assert "iCloud Mail" in run("add-account", email, "--password-stdin", stdin=user.password)
    assert load_accounts()[0].username == user.username
    assert provider.smtp.logins == [(email, user.password, True, True)]
    assert internet.dns.questions == internet.web.requests == []


def test_cpanel_suggests_the_domains_mail_host(provider, internet, run, vault):
    user = provider.new_user()
    internet.host("mail.example.com")
    run(*add(user, "--profile", "cpanel", "--smtp-port", 587), stdin=user.password)
    assert str(load_accounts()[0].imap) == "mail.example.com:993"


@pytest.mark.parametrize(
    ("exchange", "profile"),
    [
        ("ASPMX.L.Google.com", "gmail"),
        ("example-com.mail.protection.outlook.com", "microsoft-365"),
        ("eur.olc.protection.outlook.com", "outlook"),
        ("mx-aol.mail.gm0.yahoodns.net", "aol"),
        ("mta5.am0.yahoodns.net", "yahoo"),
        ("mx.zoho.eu", "zoho-eu"),
        ("mx.notgoogle.com", None),
        ("google.com.hoster.example", None),
    ],
)
async def test_the_preferred_mx_names_the_provider(exchange, profile, internet):
    internet.dns.zone["example.com", "MX"] = ["20 mx.yandex.net.", f"5 {exchange}."]
    found = await from_network("ann@example.com", with_smtp=True)
    assert (found and found.profile.name) == profile
    assert found is None or found.doubt


async def test_an_unknown_mx_is_tried_by_its_parent_then_its_registered_domain(provider, internet):
    internet.dns.zone["example.com", "MX"] = ["5 mx.eu.hoster.example."]
    internet.publish("autoconfig.hoster.example/mail/config-v1.1.xml", HOSTED)
    assert await hosts_found() == ["mail.hoster.example:993", "mail.hoster.example:587"]
    internet.publish(ISPDB + "eu.hoster.example", Reply(autoconfig()))
    assert await hosts_found() == ["imap.example.com:993", "smtp.example.com:587"]


@pytest.mark.parametrize("exchange", [".", "hoster.co.uk."])
async def test_a_null_mx_or_a_public_suffix_is_not_asked(exchange, internet):
    internet.dns.zone["example.com", "MX"] = [f"0 {exchange}"]
    assert await hosts_found() is None
    asked = {one.path.removeprefix("/v1.1/") for one in internet.web.requests}
    assert asked <= {"example.com", "hoster.co.uk"}


async def test_srv_goes_by_priority_then_tls_and_a_dot_means_none(provider, internet):
    zone = internet.dns.zone
    zone["_imaps._tcp.example.com", "SRV"] = ["5 0 993 imap.example.com."]
    zone["_imap._tcp.example.com", "SRV"] = ["5 9 143 imap.example.com."]
    zone["_submissions._tcp.example.com", "SRV"] = ["0 0 0 .", "9 0 465 smtp.example.com."]
    zone["_submission._tcp.example.com", "SRV"] = ["1 0 587 smtp.example.com."]
    assert await hosts_found() == ["imap.example.com:993", "smtp.example.com:587"]
    zone["_imaps._tcp.example.com", "SRV"] = zone["_imap._tcp.example.com", "SRV"] = ["0 0 993 ."]
    assert await hosts_found() is None


async def test_a_known_imap_host_brings_its_own_smtp_and_oauth_endpoints(provider, internet):
    internet.publish(OWN, Reply(autoconfig(imap="imap.gmail.com", smtp="mail.hoster.example")))
    assert await hosts_found() == ["imap.gmail.com:993", "smtp.gmail.com:465"]


@pytest.mark.parametrize(
    "fault",
    ["redirect", "too large", "private host", "private literal", "private web", "untrusted"],
)
async def test_an_unsafe_answer_is_no_answer(fault, provider, internet):
    internet.publish(OWN, HOSTED)
    assert await hosts_found()
    internet.web.requests.clear()
    with Web(new_certificate("autoconfig.example.com")) as stranger:
        match fault:
            case "redirect":
                internet.publish("www.example.com/x", HOSTED)
                internet.publish(OWN, Reply(HOSTED.body, 302, "https://www.example.com/x"))
            case "too large":
                internet.publish(OWN, Reply(HOSTED.body + " " * lookups.MAX_DOCUMENT_BYTES))
            case "private host":
                internet.host("mail.hoster.example", address="127.0.0.2")
            case "private literal":
                internet.publish(OWN, Reply(autoconfig(imap="127.0.0.2")))
            case "private web":
                internet.count_loopback_as_private()
            case "untrusted":
                stranger.pages[OWN] = HOSTED
                internet.forward(443, stranger.port)
        assert await hosts_found() is None
        assert stranger.requests == []
    assert fault != "private web" or internet.web.requests == []


async def test_a_silent_web_server_only_delays_the_next_source(provider, internet, monkeypatch):
    monkeypatch.setattr(lookups, "LOOKUP_SECONDS", 0.5)
    publish_srv(internet, "imap.example.com", "smtp.example.com")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        internet.forward(443, silent.getsockname()[1])
        assert await hosts_found() == ["imap.example.com:993", "smtp.example.com:587"]


def test_bridge_is_found_past_other_programs_on_its_ports(
    gluon, provider, internet, run, vault, tmp_path
):
    user = gluon.new_user()
    command = ["add-account", "ann@proton.me", "--username", user.username, "--password-stdin"]
    internet.forward(1143, provider.imap_port)
    assert "Bridge was not found" in run(*command, status=1)
    internet.forward(1144, gluon.imap_port)
    with RecordingSmtp("starttls", bridge_like(tmp_path)) as other:
        internet.forward(1025, other.port)
        assert "SMTP port was not found" in run(*command, status=1)
        internet.forward(1027, gluon.smtp_port)
        assert shown(gluon.certificate) in run(*command, "--yes", stdin=user.password, status=1)
        run(*command, "--pin", gluon.certificate.fingerprint, stdin=user.password)
        assert other.logins == []
    (account,) = load_accounts()
    assert (account.imap.port, account.smtp.port) == (1144, 1027)


@posix
def test_enter_declines_a_doubtful_server_and_leads_to_the_questions(provider, internet, vault):
    user = provider.new_user()
    publish_srv(internet, "mail.hoster.example", "mail.hoster.example")
    status, screen = converse(
        ["add-account", user.email, "--yes", "--no-smtp"],
        [
            ("Log in to these servers? [y/N]:", ""),
            ("IMAP host:", "imap.example.com"),
            ("Password:", user.password),
        ],
    )
    assert status == 0, screen
    assert load_accounts()[0].imap.host == "imap.example.com"


@posix
@pytest.mark.parametrize("target", ["dovecot", "bridge"])
def test_an_address_a_password_and_at_most_three_more_answers(
    target, request, internet, secret_service
):
    if target == "dovecot":
        user = request.getfixturevalue("provider").new_user()
        internet.publish(OWN, Reply(autoconfig()))
        more = [("Log in to these servers? [Y/n]:", "")]
    else:
        user = request.getfixturevalue("gluon").new_user()
        internet.dns.zone["example.com", "MX"] = ["10 mail.protonmail.ch."]
        internet.forward(1143, user.imap_port)
        internet.forward(1025, user.smtp_port)
        more = [("Log in to these servers? [y/N]:", "y"), ("Pin this certificate? [y/N]:", "y")]
    dialogue = [
        ("Email address:", user.email),
        ("Name for this account [example]:", ""),
        *more,
        ("Password:", user.password),
    ]
    status, screen = converse(["add-account"], dialogue)
    assert status == 0 and user.password not in screen, screen
    assert secret_service.secrets() == [user.password]

    user.deliver(b"From: bo@example.com\r\nSubject: Quarterly figures\r\n\r\nHello\r\n")
    status, screen = converse(["search", "quarterly", "--json"], [])
    assert status == 0 and "Quarterly figures" in screen, screen
    status, screen = converse(["remove-account", "example"], [("Remove account", "y")])
    assert (status, secret_service.secrets()) == (0, [])
