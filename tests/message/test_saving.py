import os
import stat
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.message.saving import safe_name, save
from mailgw.model.errors import MailgwError

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and links")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Übersicht März (geprüft).pdf", "Übersicht März (geprüft).pdf"),
        ("../../outside.txt", "outside.txt"),
        ("C:\\Users\\a\\run.bat", "run.bat"),
        ("C:report.txt:stream", "C_report.txt_stream"),
        ("..", "attachment"),
        ("", "attachment"),
        ("\u200b.bashrc", "bashrc"),
        ("-rf", "rf"),
        ("nul.tar.gz", "_nul.tar.gz"),
        ("COM¹ .txt", "_COM¹ .txt"),
        ("AGENTS.md", "_AGENTS.md"),
        ("photo\u202egnp.exe", "photognp.exe"),
        ("bill.pdf" + " " * 200 + ".exe", "bill.pdf .exe"),
        ("a\r\nb\0\x1b.txt. ", "a b.txt"),
        ("語" * 300 + ".pdf", "語" * 48 + ".pdf"),
    ],
)
def test_names(tmp_path, name, expected):
    assert save(tmp_path, name, b"a\r\n\x1a") == tmp_path / expected
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [(expected, b"a\r\n\x1a")]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(st.characters(codec=None) | st.sampled_from("./\\: \u202e\ud800"), max_size=300))
def test_any_name_becomes_one_plain_component(name):
    safe = safe_name(name)
    assert 0 < len(safe.encode()) <= 151
    assert safe == safe.strip(". ") and not set(safe) & set('/\\<>:"|?*')
    assert not any(unicodedata.category(character)[0] == "C" for character in safe)


@posix
def test_new_folders_and_files_are_private(tmp_path):
    path = save(tmp_path / "files" / "account", "a.txt", b"")
    modes = [stat.S_IMODE(p.stat().st_mode) for p in (path, *path.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]


def test_nothing_is_overwritten_even_at_the_same_time(tmp_path):
    contents = [bytes([n]) for n in range(20)]
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda data: save(tmp_path / "new", "a.txt", data), contents))
    assert [path.read_bytes() for path in paths] == contents
    assert tmp_path / "new" / "a (20).txt" in paths


@posix
@pytest.mark.parametrize("with_descriptors", [True, False])
def test_links_are_not_followed(tmp_path, monkeypatch, with_descriptors):
    if not with_descriptors:
        monkeypatch.setattr(os, "supports_dir_fd", set())
    folder, outside = tmp_path / "files", tmp_path / "outside"
    folder.mkdir()
    outside.mkdir()
    (outside / "kept").write_text("kept")
    (folder / "a.txt").symlink_to(outside / "kept")
    (folder / "a (2).txt").symlink_to(outside / "absent")
    (tmp_path / "link").symlink_to(outside)
    assert save(folder, "a.txt", b"new") == folder / "a (3).txt"
    with pytest.raises(MailgwError, match="is a link"):
        save(tmp_path / "link", "b.txt", b"new")
    assert [path.read_text() for path in outside.iterdir()] == ["kept"]


def test_a_file_in_the_folders_place_is_reported(tmp_path):
    (tmp_path / "files").touch()
    with pytest.raises(MailgwError, match="could not be saved"):
        save(tmp_path / "files", "a.txt", b"")
