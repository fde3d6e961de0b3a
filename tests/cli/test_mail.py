import json

import pytest

from mailgw import __version__
from tests.assistant import run_mailgw
from tests.rig.letters import letter


@pytest.fixture
def user(dovecot_user):
    return dovecot_user


def test_piped_output_is_utf8_whatever_the_code_page(user, monkeypatch):
    user.deliver(letter(subject="会議 €", text="Привет"))
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert "会議 €" in run_mailgw("search", user=user).stdout
    assert "Привет" in run_mailgw("show", "latest", user=user).stdout
    assert (
        json.loads(run_mailgw("show", "latest", "--json", user=user).stdout)["subject"] == "会議 €"
    )


def test_the_thread_of_the_latest_message(user):
    user.deliver(letter(text="Which day?", message_id="<a@example.org>"), user.path("sent"))
    user.deliver(letter(text="Monday.", in_reply_to="<a@example.org>"))
    shown = json.loads(run_mailgw("show", "latest", "--thread", "--json", user=user).stdout)
    assert {one["text"].strip() for one in shown["messages"]} == {"Which day?", "Monday."}
    refused = run_mailgw("show", "latest", "--thread", "--view", "html", user=user)
    assert refused.returncode == 1 and "only as text" in refused.stderr


def test_version():
    assert run_mailgw("--version").stdout == f"mailgw {__version__}\n"
