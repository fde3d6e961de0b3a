import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.accounts import paths
from mailgw.accounts.account import Access, Endpoint, Trust
from mailgw.accounts.config import account_from, load_accounts, stored_tables
from mailgw.accounts.editing import delete_table, save_table
from mailgw.accounts.profile import all_profiles, load_profile
from mailgw.accounts.settings import Settings
from mailgw.gateway.setup.account_changes import save_account
from mailgw.model.errors import ConfigError, NotFound
from mailgw.model.roles import Role

WORK = '[accounts.work]\nemail = "ann@example.com"\nimap_host = "imap.example.com"\n'
HOME = '[accounts.home]\nemail = "ann@gmail.com"\n'
WORK_KEYS = {"email": "ann@example.com", "imap_host": "imap.example.com"}


def write(text, encoding="utf-8"):
    paths.config_file().write_bytes(text.encode(encoding))


def refusal():
    with pytest.raises(ConfigError) as caught:
        load_accounts()
    return str(caught.value)


@pytest.fixture
def env(monkeypatch):
    def set_variables(**values):
        for key, value in values.items():
            monkeypatch.setenv(f"MAILGW_{key.upper()}", value)

    return set_variables


def test_nothing_configured_is_no_account(env):
    env(access="read", http_token="x", port="tcp://10.0.0.1:80", service_host="10.0.0.1")
    assert load_accounts() == ()


def test_variables_alone_define_an_account_with_safe_defaults(env):
    env(**WORK_KEYS, password="hunter2")
    (account,) = load_accounts()
    assert (account.name, account.username) == ("default", "ann@example.com")
    assert account.imap == Endpoint("imap", "imap.example.com", 993, "tls")
    assert (account.smtp, account.trust, account.access) == (None, Trust(), Access.SEND)
    assert account.trusted_recipients == account.attach_from == account.link_hosts == ()
    assert (account.permanent_delete, account.check_links) == (False, False)
    assert (account.index, account.sends_per_hour) == (True, 30)
    assert account.attachments_dir == paths.config_dir() / "attachments" / account.key
    assert "hunter2" not in repr(account)


def test_variables_override_the_file(env, tmp_path, monkeypatch):
    write(WORK + 'access = "send"\npassword_file = "pw"\npinned_cert = "pin.pem"\nindex = true\n')
    monkeypatch.chdir(tmp_path)
    env(access="Read", password="x", ca_file="ca.pem", index="off", exclude="Bank, Labels/Ärzte")
    env(roles="sent=Gesendet, trash=Müll", trusted_recipients="Bo@Example.com,*@example.org")
    (account,) = load_accounts()
    assert (account.access, account.index, account.password.file) == (Access.READ, False, None)
    assert account.trust == Trust(ca_file=tmp_path / "ca.pem")
    assert account.exclude == ("Bank", "Labels/Ärzte")
    assert account.roles == {Role.SENT: "Gesendet", Role.TRASH: "Müll"}
    assert account.trusted_recipients == ("bo@example.com", "*@example.org")


def test_an_empty_variable_lifts_no_limit_and_grants_nothing(env):
    write(WORK + 'access = "read"\nexclude = ["Bank"]\ntrusted_recipients = ["*@example.com"]\n')
    env(access="", exclude=" , ", trusted_recipients="", imap_host="")
    (account,) = load_accounts()
    assert (account.access, account.exclude) == (Access.READ, ("Bank",))
    assert account.trusted_recipients == ()


@pytest.mark.parametrize("key", ["password", "imap_host", "smtp_host", "username", "ca_file"])
def test_a_server_or_credential_variable_needs_one_account(env, key):
    write(WORK + HOME)
    env(**{key: "value"})
    assert f"MAILGW_{key.upper()} can apply to only one account" in refusal()
    assert [account.name for account in load_accounts(["WORK", "work"])] == ["work"]


def test_policy_variables_apply_to_every_account(env):
    write(WORK + HOME)
    env(access="read")
    assert [account.access for account in load_accounts()] == [Access.READ] * 2
    with pytest.raises(NotFound, match="work, home"):
        load_accounts(["wrok"])


def test_a_mistyped_variable_is_refused(env):
    env(**WORK_KEYS, exlude="Bank")
    assert "Did you mean MAILGW_EXCLUDE?" in refusal()


@pytest.mark.parametrize(
    ("keys", "profile", "imap", "smtp"),
    [
        ({"email": "a@GMail.com"}, "gmail", "imap.gmail.com:993 tls", "smtp.gmail.com:465 tls"),
        (
            {"email": "a@corp.example", "imap_host": "IMAP.gmail.com", "smtp_security": "starttls"},
            "gmail",
            "imap.gmail.com:993 tls",
            "smtp.gmail.com:587 starttls",
        ),
        ({"email": "a@gmail.com", "imap_host": "x.example"}, "generic", "x.example:993 tls", None),
        (WORK_KEYS | {"profile": "gmail"}, "gmail", "imap.example.com:993 tls", None),
        ({"email": "a@gmail.com", "smtp": False}, "gmail", "imap.gmail.com:993 tls", None),
        (
            {"email": "a@pm.me", "imap_host": "::1", "imap_port": 1144, "smtp_security": "tls"},
            "proton-bridge",
            "[::1]:1144 starttls",
            "[::1]:1025 tls",
        ),
        (
            WORK_KEYS | {"imap_port": 143, "smtp_port": 2465},
            "generic",
            "imap.example.com:143 starttls",
            "imap.example.com:2465 tls",
        ),
    ],
)
def test_servers_follow_the_profile_and_port(keys, profile, imap, smtp):
    account = account_from("a", keys, {})
    found = [one and f"{one} {one.security}" for one in (account.imap, account.smtp)]
    assert (account.profile.name, *found) == (profile, imap, smtp)


@pytest.mark.parametrize("key", ["imap_host", "smtp_host"])
def test_bridge_stays_on_loopback_unless_the_owner_opts_in(env, key):
    env(email="a@proton.me", **{key: "127.0.0.1.example.com"})
    assert "MAILGW_ALLOW_REMOTE_HOST" in refusal()
    env(allow_remote_host="on")
    assert load_accounts()[0].smtp.host == "127.0.0.1.example.com"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ('exlude = ["hunter2"]', "accounts.work.exlude: unknown key. Did you mean exclude?"),
        ('password = "hunter2"', "holds no secrets"),
        ("password_command = hunter2", "line 4"),
        ('password_command = ["hunter2"]', "accounts.work.password_command"),
        ('imap_security = "hunter2"', "must be 'tls' or 'starttls'"),
        ("imap_port = 99999", "65535"),
        ("imap_port = true", "must be a number"),
        ('smtp_host = "smtp://ann:hunter2@example.com"', "no scheme or port"),
        ('profile = "hunter2"', "generic, gmail, gmx"),
        ('trusted_recipients = ["a@example.com", "*"]', "trusted_recipients (item 2)"),
        ('trusted_recipients = ["*@*.example.com"]', "*@example.com"),
        ('trusted_recipients = "a@example.com; b@example.com"', "*@example.com"),
        ('display_name = "Ann\\r\\nBcc: x@example.com"', "one line"),
        ('ca_file = "C:\\temp\\new.pem"', "single quotes"),
        ('ca_file = "a"\npinned_cert = "b"', "alternatives"),
        ('roles = { outbox = "Out" }', "roles.outbox"),
        ("exclude = 5", "must be a list"),
        ('[account.home]\nemail = "a@gmail.com"', "account: unknown key"),
        ('[accounts.WORK]\nemail = "a@gmail.com"', "letter case"),
        ("x = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_without_its_value(line, advice):
    write(WORK + line)
    message = refusal()
    assert advice in message
    assert str(paths.config_file()) in message
    assert "hunter2" not in message


def test_a_quoted_version_and_a_blank_name_are_read():
    write(f'version = "1"\n{WORK}display_name = ""')
    assert load_accounts()[0].display_name == ""


def test_a_later_format_is_refused():
    write("version = 2\n" + WORK)
    assert "upgrade mailgw" in refusal()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_as_editors_save_it(encoding):
    text = WORK + 'exclude = "Ärzte, Bank"\nimap_port = "143"\nsignature = """\nAnn\nCEO"""\n'
    write(text.replace("\n", "\r\n"), encoding)
    (account,) = load_accounts()
    assert (account.exclude, account.imap.port) == (("Ärzte", "Bank"), 143)
    assert account.signature == "Ann\nCEO"


def test_a_legacy_encoding_is_named():
    write(WORK + 'exclude = ["Ärzte"]', "cp1252")
    assert "not UTF-8" in refusal()


scalars = st.text() | st.integers() | st.booleans() | st.floats() | st.dates()


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.sampled_from(list(Settings.model_fields)),
    scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(), scalars, max_size=2),
)
def test_any_value_loads_or_is_refused_by_name(key, value):
    try:
        account_from("work", WORK_KEYS | {key: value}, {})
    except ConfigError as error:
        assert f"accounts.work.{key}" in str(error)


def test_loading_imports_nothing_heavy():
    write(WORK)
    code = "import sys, mailgw.accounts.config as c; c.load_accounts(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"keyring", "tomlkit", "truststore", "cryptography"} & set(loaded)


def test_built_in_profiles():
    profiles = {profile.name: profile for profile in all_profiles()}
    bridge = profiles["proton-bridge"]
    assert (bridge.folder_prefix, bridge.label_prefix, bridge.trust) == ("Folders", "Labels", "pin")
    assert profiles["gmail"].quirks.saves_sent is True
    assert profiles["generic"].quirks.saves_sent is None


def test_the_owners_profiles(env):
    folder = paths.make_private_dir(paths.config_dir() / "profiles")
    (folder / "club.toml").write_text('domains = ["club.example"]\nimap.host = "mx.example"')
    env(email="ann@club.example")
    assert load_accounts()[0].imap.host == "mx.example"
    (folder / "gmail.toml").write_text("quirks.save_sent = true")
    with pytest.raises(ConfigError, match=r"gmail\.toml: quirks\.save_sent: unknown key"):
        load_profile("gmail")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edits_keep_comments_and_line_ends(newline):
    kept = f"version = 1\n# Mine\n\n# Private\n{HOME}access = 'read'  # for now\n"
    original = kept.replace("# Private", f"{WORK}\n# Private")
    write(original.replace("\n", newline), "utf-8-sig")
    delete_table("work")
    assert paths.config_file().read_bytes() == kept.replace("\n", newline).encode()
    save_table("home", stored_tables()["home"] | {"index": False})
    save_table("a.b@example.com", WORK_KEYS | {"password_command": 'say "a\\b"'})
    assert paths.config_file().read_text().startswith(kept)
    home, added = load_accounts()
    assert (home.index, added.name) == (False, "a.b@example.com")
    assert added.password.command == 'say "a\\b"'


@pytest.mark.parametrize(
    "text",
    [
        'accounts = { home = { email = "ann@gmail.com", access = "read" } }',
        '[accounts]\nhome = { email = "ann@gmail.com", access = "read" }',
        f'{HOME}[accounts.b]\nemail = "b@pm.me"\n[accounts.home.roles]\nsent = "S"',
    ],
)
def test_other_layouts_are_edited_rightly(text):
    write(text)
    before = stored_tables()
    save_table("work", WORK_KEYS)
    assert stored_tables() == before | {"work": WORK_KEYS}
    delete_table("home")
    assert stored_tables().keys() == before.keys() - {"home"} | {"work"}


def test_a_layout_that_an_edit_would_damage_is_left_alone():
    write(text := 'accounts.home.email = "ann@gmail.com"\naccounts.home.access = "read"')
    with pytest.raises(ConfigError, match="left as it is"):
        save_table("work", WORK_KEYS)
    assert paths.config_file().read_text() == text


def test_accounts_added_side_by_side_all_survive():
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: save_account(name, WORK_KEYS, previous=None), "abcdef"))
    assert sorted(stored_tables()) == list("abcdef")


@pytest.mark.skipif(os.name != "posix", reason="POSIX modes and links")
def test_files_are_private_and_a_link_survives(tmp_path):
    target = tmp_path / "a" / "b" / "config.toml"
    paths.write_private(target, HOME)
    paths.config_file().symlink_to(target)
    save_table("work", WORK_KEYS)
    assert "[accounts.work]" in target.read_text()
    modes = [path.stat().st_mode & 0o777 for path in (target, *target.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("entry", ["http://wiki.corp/", "10.0.0.5/8", "10.0.0.0/33"])
def test_a_link_host_is_a_host_or_an_exact_network(entry, env):
    env(**WORK_KEYS, link_hosts="Wiki.corp, 10.0.0.0/24")
    assert load_accounts()[0].link_hosts == ("wiki.corp", "10.0.0.0/24")
    env(link_hosts=entry)
    assert "or a network such as" in refusal()
