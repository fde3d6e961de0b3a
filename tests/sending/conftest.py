import os
from pathlib import Path

import pytest

from mailgw.gateway.sending import sent_copy


@pytest.fixture(autouse=True)
def _no_waiting_for_a_sent_copy(monkeypatch):
    """The rig's servers file theirs before they answer."""
    monkeypatch.setattr(sent_copy, "PAUSES", (0,))


@pytest.fixture
def home():
    return Path(os.environ["MAILGW_HOME"])


@pytest.fixture
def folder(tmp_path):
    """A folder that the owner allows attachments from."""
    (tmp_path / "outbox").mkdir()
    return tmp_path / "outbox"
