import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult

from mailgw.demo.extra import REQUIREMENTS
from mailgw.demo.mailbox import samples
from mailgw.demo.screen import Screen
from mailgw.demo.tour import Tour, TourFailed
from tests.assistant import MAILGW, Assistant


@pytest.fixture
def owner(tmp_path):
    """The environment of someone whose own settings would stop any server that read them."""
    for name in ("home", "temp", "home/mailgw"):
        (tmp_path / name).mkdir()
    (tmp_path / "home/mailgw/config.toml").write_text("not [TOML")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("XDG_")},
        **dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path / "home")),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path / "temp")),
        "MAILGW_HOME": str(tmp_path / "home/mailgw"),
        "MAILGW_EXCLUDE": "INBOX",
        "MAILGW_PASSWORD_FILE": str(tmp_path / "absent"),
    }


def assert_no_trace(tmp_path):
    left = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert left == {"home", "temp", "home/mailgw", "home/mailgw/config.toml"}


def run(command, environment):
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )


@pytest.fixture
async def demo(owner):
    server = StdioServerParameters(
        command=MAILGW[0], args=[*MAILGW[1:], "demo", "--serve"], env=owner
    )

    async def approve(context, params):
        return ElicitResult(action="accept", content={"confirm": "yes"})

    async with Client(server, elicitation_callback=approve) as client:
        yield Assistant(client)


def test_tour_runs_without_a_terminal_and_leaves_nothing(owner, tmp_path):
    done = run([*MAILGW, "demo"], owner | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"Sent +Robin Vale +The Boathouse, if it has a projector", done.stdout)
    assert re.search(r"Together +170\.10 EUR", done.stdout)
    assert re.search(r"news@sprout\.example\S* +4 of 12 +2 unread", done.stdout)
    assert "4 moved. The inbox holds 8." in done.stdout
    assert re.findall(r"Status: (\w+)", done.stdout) == ["declined", "sent"]
    for process in psutil.process_iter(["environ"]):
        assert (process.info["environ"] or {}).get("HOME") != owner["HOME"]

    (printed,) = (line for line in done.stdout.splitlines() if line.endswith("--serve"))
    served = run(printed if os.name == "nt" else shlex.split(printed), owner)
    assert (served.returncode, served.stdout, served.stderr) == (0, "", "")
    assert_no_trace(tmp_path)


async def test_samples_that_the_tour_does_not_open(demo):
    boxes = (await demo.call("list_mailboxes"))["mailboxes"]
    roles = {one.get("role") for one in boxes}
    assert roles >= {"inbox", "sent", "drafts", "archive", "trash", "spam"}

    (photo,) = await demo.search("filename:jpg")
    assert photo["subject"] == "Grüße from the lake"
    await demo.call("read_attachment", ref=photo["ref"], id="2")
    assert demo.last_result.content[1].mime_type == "image/jpeg"

    (meeting,) = await demo.search("subject:invitation")
    invitation = await demo.call("read_attachment", ref=meeting["ref"], id="2")
    assert "Studio, second floor" in invitation["text"]

    newest, *older = await demo.search("list:weekly.sprout.example")
    assert len(older) == 3
    assert "One long soak" in (await demo.call("get_message", ref=newest["ref"]))["text"]


async def test_only_mail_to_the_owner_arrives(demo):
    for subject, to in (("Probe out", "maya@example.org"), ("Probe home", "robin@example.com")):
        sent = await demo.call("send_message", to=[to], subject=subject, text="Hello")
        assert sent["status"] == "sent"
    assert await demo.subjects("in:inbox is:unread subject:probe") == ["Probe home"]
    assert sorted(await demo.subjects("in:sent subject:probe")) == ["Probe home", "Probe out"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without notice")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_server_stopped_by_a_signal_leaves_nothing(owner, tmp_path, name):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*MAILGW, "demo", "--serve"], env=owner, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        assert list((tmp_path / "temp").iterdir())
        server.send_signal(signal.Signals[name])
        server.wait(30)
    assert_no_trace(tmp_path)


@pytest.mark.servers("dovecot")
async def test_tour_fails_on_a_mailbox_without_the_samples(user, capsys):
    server = StdioServerParameters(
        command=MAILGW[0], args=[*MAILGW[1:], "serve"], env=os.environ | user.env()
    )
    with pytest.raises(TourFailed, match="is:unread found nothing"):
        await Tour(Screen()).run(server)
    assert "robin" not in capsys.readouterr().out.lower()


async def test_tour_fails_when_the_server_does_not_start():
    with pytest.raises(TourFailed, match="did not answer"):
        await Tour(Screen()).run(StdioServerParameters(command=sys.executable, args=["-c", ""]))


def test_without_the_extra_it_prints_the_install_line():
    script = "import sys; sys.modules['pymap'] = None; from mailgw.cli.main import main; main()"
    done = run([sys.executable, "-c", script, "demo"], None)
    assert done.returncode == 1
    assert re.search(r"pip install .*pymap>=0\.36\.7,<0\.37.$", done.stderr)


def test_the_install_line_names_the_packages_of_the_extra():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    extra = project["project"]["optional-dependencies"]["demo"]
    assert sorted(extra) == sorted(name + versions for name, versions in REQUIREMENTS.items())


def test_samples_are_recent_and_use_reserved_domains():
    now = datetime(2040, 2, 29, tzinfo=UTC)
    for sample in samples(now):
        assert timedelta(0) < now - sample.arrived < timedelta(days=365)
        text = str(sample.message.items()) + sample.message.get_body().get_content()
        domains = re.findall(r"(?:@|https://)([\w.-]*\w)", text)
        assert domains
        assert all(re.search(r"\.example$|^example\.(com|org|net)$", one) for one in domains)
