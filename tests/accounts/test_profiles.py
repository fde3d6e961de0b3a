import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.accounts import paths
from mailgw.accounts.autoconfig import read_autoconfig
from mailgw.accounts.config import account_from
from mailgw.accounts.profile import all_profiles, detect_profile, load_profile
from mailgw.model.errors import ConfigError
from tests.accounts.support import autoconfig
from tests.rig.process import REPOSITORY


def test_no_two_profiles_claim_a_domain_or_mx():
    for key in ("domains", "mx"):
        claimed = [name for profile in all_profiles() for name in getattr(profile, key)]
        assert len(claimed) == len(set(claimed))


def test_each_provider_works_from_the_address_alone_and_is_documented():
    manual = (REPOSITORY / "docs" / "providers.md").read_text("utf-8")
    for profile in all_profiles():
        assert f"`{profile.name}`" in manual
        for domain in profile.domains:
            account = account_from("a", {"email": f"ann@{domain.upper()}"}, {})
            assert (account.profile, account.smtp.host) == (profile, profile.smtp.host)
            assert profile.password_hint or profile.oauth.required
            assert account.imap.host in manual and account.smtp.host in manual


@pytest.mark.parametrize(
    ("email", "host", "name"),
    [
        ("a@hotmail.com", "outlook.office365.com", "outlook"),
        ("a@example.com", "outlook.office365.com", "microsoft-365"),
        ("a@example.com", "imap.fastmail.com", "fastmail"),
        ("a@gmail.com", "imap.example.com", "generic"),
        ("a@example.com", "127.0.0.1", "generic"),
    ],
)
def test_a_host_outranks_the_address(email, host, name):
    assert detect_profile(email, host).name == name


def test_oauth_needs_a_profile_with_https_endpoints():
    with pytest.raises(ConfigError, match="has no OAuth"):
        account_from("a", {"email": "a@yahoo.com", "oauth_client_id": "x"}, {})
    paths.write_private(
        paths.config_dir() / "profiles" / "own.toml",
        '[oauth]\ndevice_url = "https://a.test/d"\ntoken_url = "http://a.test/t"\nscopes = "s"',
    )
    with pytest.raises(ConfigError, match=r"oauth\.token_url: must start with https"):
        load_profile("own")


def offers(text, encoding="utf-8"):
    found = read_autoconfig(text.encode(encoding), "ann@example.com")
    return [(str(one.endpoint), one.endpoint.security, one.username) for one in found]


USUAL = [
    ("imap.example.com:993", "tls", "ann@example.com"),
    ("smtp.example.com:587", "starttls", "ann@example.com"),
]


def test_autoconfig_as_servers_really_send_it():
    assert offers(autoconfig(), "utf-8-sig") == USUAL
    assert offers("\n\n" + autoconfig()) == USUAL
    assert offers(autoconfig().replace("UTF-8", "UTF-16"), "utf-16") == USUAL
    assert offers(autoconfig().replace("<clientConfig", '<clientConfig xmlns="urn:x"')) == USUAL
    assert offers(autoconfig(imap="\n IMAP.%EMAILDOMAIN%. ")) == USUAL
    assert offers(autoconfig().replace("%EMAILADDRESS%", "%EMAILLOCALPART%"))[0][2] == "ann"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (">SSL<", ">plain<"),
        ('"imap"', '"pop3"'),
        ("993", "99999"),
        ("imap.example.com", "imap.example.com/x y"),
        ("%EMAILADDRESS%", "ann&#10;a LOGOUT"),
    ],
)
def test_an_unusable_server_is_left_out(old, new):
    assert offers(autoconfig().replace(old, new, 1)) == USUAL[1:]


def test_entities_are_refused():
    text = autoconfig(imap="&h;").replace("?>", '?><!DOCTYPE c [<!ENTITY h "imap.example.com">]>')
    assert offers(text) == []


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.integers(0, len(autoconfig())), st.integers(0, 30), st.text(max_size=12))
def test_damaged_autoconfig_gives_only_clean_encrypted_servers(start, length, inserted):
    text = autoconfig()
    for endpoint, security, username in offers(text[:start] + inserted + text[start + length :]):
        assert endpoint.isascii() and endpoint.isprintable() and " " not in endpoint
        assert security in ("tls", "starttls") and "\n" not in username
