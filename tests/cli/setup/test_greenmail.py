"""The steps of docs/testing-your-app.md, with GreenMail's own certificate."""

import json
import shutil
import smtplib

from mailgw.accounts.config import load_accounts
from tests.cli.setup.terminal import converse, posix
from tests.rig.greenmail import fetch_jar
from tests.rig.process import LOOPBACK, Daemon, Unavailable, free_port

LETTER = """From: app@example.com
To: ann@example.com
Subject: Confirm your address
Content-Type: text/html

<a href="http://localhost:8000/confirm?t=1">Confirm</a>
"""


@posix
def test_the_guide(internet, run, tmp_path):
    if not shutil.which("java"):
        raise Unavailable("Install Java (Debian: default-jre-headless).")
    ports = {"smtp": free_port(), "smtps": free_port(), "imaps": free_port()}
    options = ["users=ann:secret@example.com", "users.login=email", "startup.timeout=60000"]
    for service, port in ports.items():
        options += [f"{service}.hostname={LOOPBACK}", f"{service}.port={port}"]
    command = ["java", *(f"-Dgreenmail.{option}" for option in options), "-jar", fetch_jar()]
    internet.forward(3993, ports["imaps"])
    internet.forward(3465, ports["smtps"])
    (tmp_path / "pw").write_text("secret\n")
    greenmail = Daemon(command, list(ports.values()), tmp_path / "log")
    try:
        flags = ["--name", "test", "--profile", "greenmail", "--password-file", tmp_path / "pw"]
        status, screen = converse(
            ["add-account", "ann@example.com", *flags, "--access", "read", "--yes"],
            [("Pin this certificate?", "y")],
        )
        assert status == 0, screen
        assert load_accounts()[0].trust.pinned_cert
        with smtplib.SMTP(LOOPBACK, ports["smtp"], "localhost") as application:
            application.sendmail("app@example.com", ["ann@example.com"], LETTER)
        (found,) = json.loads(run("search", "subject:confirm", "--json"))["messages"]
        arguments = json.dumps({"ref": found["ref"], "checks": ["links"]})
        (link,) = json.loads(run("call", "inspect_message", arguments))["links"]
        assert link["url"] == "http://localhost:8000/confirm?t=1"
    finally:
        greenmail.stop()
