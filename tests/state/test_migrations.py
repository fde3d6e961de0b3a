"""A state file from any release must open, so the scripts that made it never change."""

import hashlib
from importlib.resources import files

RELEASED = {
    "1-changes.sql": "fd05612f2eec2018",
    "1-cursors.sql": "1f24f008a7e7af7a",
    "1-sending.sql": "955ef444e2c2e83b",
}


def test_released_scripts_are_unchanged():
    versions = tuple({name.partition("-")[0] + "-" for name in RELEASED})
    found = {
        script.name: hashlib.sha256(script.read_text().encode()).hexdigest()[:16]
        for script in files("mailgw.state").joinpath("migrations").iterdir()
        if script.name.startswith(versions)
    }
    assert found == RELEASED, "Put the change into a script of the next version."
