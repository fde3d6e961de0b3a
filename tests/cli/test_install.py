import json
import os
import stat
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from mailgw.accounts.paths import config_file
from mailgw.cli.main import app
from mailgw.gateway.setup.clients.catalog import CLIENTS
from mailgw.model.errors import MailgwError
from tests.assistant import Assistant

APPS = {"darwin": "Library/Application Support"}.get(sys.platform, ".config")
FILES = {
    "claude-code": (".claude.json", "mcpServers"),
    "claude-desktop": (f"{APPS}/Claude/claude_desktop_config.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (f"{APPS}/Code/User/mcp.json", "servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="HOME does not move AppData")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("XDG_", "CLAUDE_CONFIG", "CODEX_HOME", "GEMINI_CLI", "LOCALAPPDATA")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def install(*arguments):
    return CliRunner().invoke(app, ["install", *arguments], catch_exceptions=False)


def file_of(client, content=None):
    path = Path.home() / FILES[client][0]
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def entries(client):
    parse = tomllib.loads if client == "codex" else json.loads
    return parse(file_of(client).read_text("utf-8-sig"))[FILES[client][1]]


def started(entry):
    """With the few variables that a client passes on by itself."""
    keys = {key: entry[key] for key in ("command", "args", "env") if key in entry}
    return Client(StdioServerParameters(**keys, cwd="/"))


def configure(*names):
    table = '[accounts."{0}"]\nemail = "{1}@example.com"\nimap_host = "127.0.0.1"\n'
    config_file().write_text("".join(table.format(name, at) for at, name in enumerate(names)))


@pytest.mark.parametrize("client", CLIENTS)
def test_new_file_is_private_and_a_second_run_changes_nothing(client):
    printed = install(client, "--print")
    assert not file_of(client).exists()
    assert "add-account" in printed.stderr

    assert "mailgw: added" in install(client).stdout
    assert file_of(client).read_text() == printed.stdout
    entry = entries(client)["mailgw"]
    assert os.path.isabs(entry["command"]) and os.access(entry["command"], os.X_OK)
    assert entry["args"][-1] == "serve"
    assert entry["env"] == {"MAILGW_HOME": os.environ["MAILGW_HOME"]}
    before = file_of(client).stat()
    assert stat.S_IMODE(before.st_mode) == 0o600

    assert "unchanged" in install(client).stdout
    assert file_of(client).stat().st_ino == before.st_ino


@pytest.mark.parametrize("client", ["claude-desktop", "codex"])
async def test_entry_starts_the_server_with_the_shells_limits(
    client, dovecot_user, monkeypatch, home
):
    variables = dovecot_user.env() | {"MAILGW_ACCESS": "read"}
    password = variables.pop("MAILGW_PASSWORD")
    (home / "secret").write_text(password)
    for name, value in (variables | {"MAILGW_PASSWORD_FILE": "secret"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(home)
    assert install(client).stderr == ""
    assert password not in file_of(client).read_text()
    async with started(entries(client)["mailgw"]) as connected:
        assistant = Assistant(connected)
        (account,) = (await assistant.call("list_accounts"))["accounts"]
        assert (account["address"], account["access"]) == (variables["MAILGW_EMAIL"], "read")
        assert "INBOX" in str(await assistant.call("list_mailboxes"))


async def test_one_entry_for_each_account():
    configure("work", "a.b", "a_b")
    install("cursor", "--account", "WORK", "--account", "a.b", "--account", "a_b")
    written = entries("cursor")
    assert [entry["args"][-1] for entry in written.values()] == ["work", "a.b", "a_b"]
    assert all(name.replace("-", "").isalnum() for name in written)
    async with started(written["mailgw-work"]) as connected:
        assert "Choose from: work." in await Assistant(connected).error(
            "list_mailboxes", account="a.b"
        )


async def test_demo_entry_serves_the_sample_mailbox():
    install("vscode", "--demo")
    assert "env" not in entries("vscode")["demo-mailgw"]
    async with started(entries("vscode")["demo-mailgw"]) as connected:
        assert await Assistant(connected).subjects("in:archive") == ["Your studio lease is renewed"]


@pytest.mark.parametrize("variable", ["MAILGW_PASSWORD", "MAILGW_PASSWORD_COMMAND"])
def test_secret_in_a_variable_is_left_out_with_a_warning(variable, monkeypatch):
    configure("work")
    monkeypatch.setenv(variable, "hunter2")
    for done in (install("gemini"), install("gemini", "--print")):
        assert f"{variable} is set in this shell" in done.stderr
        assert "hunter2" not in done.output + file_of("gemini").read_text()


def test_comments_bom_mode_and_link_survive(home):
    head = '\ufeff// Mine\r\n{\r\n\t"servers": {\r\n\t\t"web": {"url": "http://a//b"}, // ü'
    tail = '\r\n\t},\r\n\t/* none */ "inputs": [ ],\r\n}\r\n'
    real = home / "dotfiles.json"
    real.write_bytes((head + tail).encode())
    real.chmod(0o640)
    file_of("vscode").parent.mkdir(parents=True)
    file_of("vscode").symlink_to(real)
    install("vscode")
    text = real.read_bytes().decode()
    assert text.startswith(head + '\r\n\t\t"mailgw": {\r\n\t\t\t"command"') and text.endswith(tail)
    assert file_of("vscode").is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert sorted(path.name for path in home.iterdir()) == [APPS.split("/")[0], real.name]


@pytest.mark.parametrize(
    "text",
    [
        '# Mine\nmodel  =  "x"',
        '[mcp_servers.web]\ncommand = "w" # why\n\n# About a\n[a]\n[[s.c]]\n[b]\n[[s.c]]\n',
        'mcp_servers = { web = { command = "w" } } # inline\n[a]\n',
        'mcp_servers.web.command = "w" # dotted\nmodel = "x"\n',
        '[mcp_servers]\nweb = { command = "w" } # inline\n',
        '[mcp_servers.mailgw]\ncommand = "old" # why\n\n# About a\n[a]\n[mcp_servers.web]\n',
        '[mcp_servers]\nmailgw = { command = "old" } # inline\n',
    ],
)
def test_toml_layouts(text):
    path = file_of("codex", text)
    install("codex")
    after, before = tomllib.loads(path.read_text()), tomllib.loads(text)
    assert after["mcp_servers"].pop("mailgw")["env"] == {"MAILGW_HOME": os.environ["MAILGW_HOME"]}
    before.setdefault("mcp_servers", {}).pop("mailgw", None)
    assert after == before
    assert path.read_text().count("#") == text.count("#")
    if "# About a" in text:
        assert "# About a\n[a]\n" in path.read_text()


def test_update_keeps_what_the_owner_added_to_the_entry():
    own = {"command": "/gone", "timeout": 5, "env": {"MAILGW_ACCESS": "read"}}
    file_of("gemini", json.dumps({"mcpServers": {"mailgw": own}}))
    printed = install("gemini").stdout
    assert "updated" in printed and "from before: MAILGW_ACCESS" in printed
    entry = entries("gemini")["mailgw"]
    assert os.path.exists(entry["command"])
    assert (entry["timeout"], entry["env"]["MAILGW_ACCESS"]) == (5, "read")


@pytest.mark.parametrize(
    ("client", "content", "cause"),
    [
        ("cursor", '{\n/* a\nb */ "a": 1\n"b": 2}', "line 4"),
        ("claude-desktop", "// no comments here\n{}", "line 1"),
        ("gemini", '{"a": 1,}', "line 1"),
        ("cursor", '{"mcpServers": []}', "mcpServers must hold"),
        ("cursor", '{"mcpServers": {"mailgw": {"url": "http://localhost"}}}', "by URL"),
        ("cursor", "{}".encode("utf-16"), "UTF-8"),
        ("cursor", '{"a":' * 200_000, "nested too deeply"),
        ("codex", "a = 1\n[b\n", "line 2"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_broken_file_is_refused_and_left_alone(client, content, cause):
    before = file_of(client, content).read_bytes()
    with pytest.raises(MailgwError, match=f"left as it is: .*{cause}"):
        install(client)
    assert file_of(client).read_bytes() == before


def test_read_only_file_is_refused():
    file_of("cursor", "{}").chmod(0o444)
    with pytest.raises(MailgwError, match="read-only"):
        install("cursor")
    assert file_of("cursor").read_text() == "{}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cursr"], "Did you mean cursor"),
        (["cursor", "--account", "home"], "No account is named 'home'"),
        (["cursor", "--account", ""], "--account is empty"),
        (["cursor", "--demo", "--account", "home"], "--demo or --account"),
    ],
)
def test_wrong_arguments_write_nothing(arguments, message, home):
    with pytest.raises(MailgwError, match=message):
        install(*arguments)
    assert not list(home.iterdir())


def test_value_that_the_client_would_expand_is_refused(monkeypatch):
    monkeypatch.setenv("MAILGW_EXCLUDE", "$Private")
    with pytest.raises(MailgwError, match=r"would take the \$"):
        install("gemini")


@pytest.mark.parametrize(
    ("client", "variable", "name"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        (
            "claude-desktop",
            "LOCALAPPDATA",
            "Packages/Claude_x1/LocalCache/Roaming/Claude/claude_desktop_config.json",
        ),
    ],
)
def test_moved_configuration(client, variable, name, home, monkeypatch):
    path = home / "moved" / name
    path.parent.mkdir(parents=True)
    monkeypatch.setenv(variable, str(home / "moved"))
    install(client)
    assert "mailgw" in path.read_text()
    assert not file_of(client).exists()
