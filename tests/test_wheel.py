import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix() for path in found}


def test_wheel_holds_every_module_and_data_file(unpacked):
    profiles = {f"profiles/{name}" for name in files(ROOT / "profiles")}
    shipped = files(unpacked / "mailgw")
    assert shipped == files(ROOT / "src/mailgw") | profiles
    assert {Path(name).suffix for name in shipped} >= {".toml", ".sql", ".json", ".typed"}


def test_wheel_finds_its_profiles_outside_the_checkout(unpacked, tmp_path):
    script = (
        "import mailgw; from mailgw.accounts.config import load_accounts;"
        "print(mailgw.__file__); print(load_accounts()[0].imap)"
    )
    environment = os.environ | {"PYTHONPATH": str(unpacked), "MAILGW_EMAIL": "a@proton.me"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert printed.splitlines() == [str(unpacked / "mailgw/__init__.py"), "127.0.0.1:1143"]
