"""A state file from any release must open, so the scripts that made it never change."""

import hashlib
import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import pytest

from mailgw.model.changes import Verb
from mailgw.model.mail import Identity
from mailgw.state import appends, journal, placements
from mailgw.state.database import SCHEMA_VERSION, State, StateUnavailable

RELEASED = {
    "1-changes.sql": "fd05612f2eec2018",
    "1-cursors.sql": "1f24f008a7e7af7a",
    "1-sending.sql": "955ef444e2c2e83b",
    "2-appends.sql": "d8dae437ec0f2a0d",
    "2-placements.sql": "1b281f5e6e457828",
    "2-undo.sql": "21a97c627288f603",
}
VERSION_1_ROWS = Path(__file__).with_name("version-1.sql")


def test_released_scripts_are_unchanged():
    versions = tuple({name.partition("-")[0] + "-" for name in RELEASED})
    found = {
        script.name: hashlib.sha256(script.read_text().encode()).hexdigest()[:16]
        for script in files("mailgw.state").joinpath("migrations").iterdir()
        if script.name.startswith(versions)
    }
    assert found == RELEASED, "Put the change into a script of the next version."


def write_version_1(path):
    """Returns its rows, by table."""
    with closing(sqlite3.connect(path)) as db:
        for name in (name for name in RELEASED if name.startswith("1-")):
            db.executescript(files("mailgw.state").joinpath("migrations", name).read_text())
        db.executescript(f"{VERSION_1_ROWS.read_text()} PRAGMA user_version = 1;")
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables}


async def test_version_1_opens_whole(tmp_path):
    before = write_version_1(path := tmp_path / "state.sqlite")
    assert all(before.values())
    state = State(path)
    assert {
        name: list(map(tuple, state.rows(f"SELECT * FROM {name}"))) for name in before
    } == before
    assert state.rows("PRAGMA user_version")[0][0] == SCHEMA_VERSION
    assert appends.repeated(state) == []
    mailbox, content, _ = before["placements"][0]
    assert placements.was_placed(state, mailbox, Identity(0, content), uidvalidity=1, uid=9)
    changes = state.rows("SELECT id FROM changes ORDER BY time")
    steps = [one.step for (id_,) in changes for one in journal.still_to_undo(state, id_).values()]
    assert [(one.verb, one.target) for one in steps] == [(Verb.FLAG, ""), (Verb.MOVE, "Filed")]
    await state.close()


def test_a_newer_file_is_refused(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "state.sqlite")) as db:
        db.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    with pytest.raises(StateUnavailable, match="newer mailgw"):
        State(path)
