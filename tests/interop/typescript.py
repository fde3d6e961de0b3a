"""Runs the TypeScript SDK's clients, the Inspector and the conformance suite against mailgw.

    python -m tests.interop.typescript FOLDER

FOLDER holds their npm packages; docs/http.md has the command that installs them.
"""

import itertools
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.http_server import ERAS, HttpServer
from tests.mail import put
from tests.rig.dovecot import Dovecot

MAILGW = str(Path(sys.executable).with_name("mailgw"))
CLIENT = Path(__file__).with_name("typescript_client.mjs")
# The other scenarios call tools, prompts and resources that only the suite's own server has.
GENERIC_SCENARIOS = (
    "server-initialize",
    "ping",
    "tools-list",
    "prompts-list",
    "resources-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
    "logging-set-level",
    "completion-complete",
)


def run(*command):
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=120)


def output_of(*command):
    done = run(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def check_sdk(folder, targets, smtp):
    clients = [("1", "legacy"), *(("2", era) for era in ERAS)]
    for (sdk, era), (transport, target) in itertools.product(clients, targets.items()):
        smtp.reset()
        report = output_of("node", CLIENT, folder, sdk, era, *target)
        assert "send_message" in report["tools"] and "search_messages" in report["prompt"]
        assert report["found"] == ["Quince"] and report["statuses"] == ["declined", "sent"]
        assert ["bob@example.org" in asked for asked in report["questions"]] == [True, True]
        assert len(smtp.received) == 1
        print(f"SDK {sdk}, {era}, {transport}: searched; declined, then approved and delivered")


def check_inspector(folder, targets, smtp):
    options = {
        "stdio": [
            word
            for name, value in os.environ.items()
            if name.startswith(("MAILGW_", "PYTHON_KEYRING"))
            for word in ("-e", f"{name}={value}")
        ],
        "http": ["--header", f"Authorization: Bearer {os.environ['MAILGW_HTTP_TOKEN']}"],
    }
    for era, (transport, target) in itertools.product(("legacy", "modern"), targets.items()):
        smtp.reset()
        inspector = [folder / "node_modules/.bin/mcp-inspector", "--cli", *target]
        inspector += ["--protocol-era", era, *options[transport], "--method"]
        assert output_of(*inspector, "tools/list", "--strict")["tools"]
        call = [*inspector, "tools/call", "--tool-name"]
        found = output_of(*call, "search_messages", "--tool-arg", "query=quince")
        assert "Quince" in found["content"][0]["text"]
        letter = {"to": ["bob@example.org"], "subject": f"{era} {transport}", "text": "Hello"}
        held = output_of(*call, "send_message", "--tool-args-json", json.dumps(letter))
        assert "awaiting_approval" in held["content"][0]["text"] and not smtp.received
        print(f"Inspector CLI, {era}, {transport}: searched; it cannot ask, so the letter waits")


def report_conformance(folder, url):
    for scenario in GENERIC_SCENARIOS:
        suite = folder / "node_modules/.bin/conformance"
        done = run(suite, "server", "--url", url, "--scenario", scenario)
        summary = [line.strip() for line in done.stdout.splitlines() if "Passed:" in line]
        print(f"Conformance, {scenario}: {'FAILED' if done.returncode else 'passed'}", *summary)


def main(folder):
    with Dovecot() as dovecot, tempfile.TemporaryDirectory() as home:
        user = dovecot.new_user()
        put(user, "Quince")
        for name in [name for name in os.environ if name.startswith("MAILGW_")]:
            del os.environ[name]
        os.environ |= user.env() | {
            "HOME": home,
            "MAILGW_HOME": home,
            "MAILGW_HTTP_TOKEN": secrets.token_hex(),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        with HttpServer() as served:
            targets = {"stdio": [MAILGW, "serve"], "http": [served.url]}
            check_sdk(folder, targets, dovecot.smtp)
            check_inspector(folder, targets, dovecot.smtp)
        # The suite cannot send a token.
        with HttpServer("--no-token", MAILGW_HTTP_TOKEN="") as served:
            report_conformance(folder, served.url)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
