from types import SimpleNamespace

import pytest

from mailgw.accounts import shell
from mailgw.accounts.config import account_from


@pytest.mark.parametrize(
    ("platform", "email", "printed"),
    [
        ("linux", "ann@example.com", "ann@example.com"),
        ("linux", "r&d@example.com", "'r&d@example.com'"),
        ("win32", "ann@example.com", "ann@example.com"),
        ("win32", "r&d@example.com", '"r&d@example.com"'),
        ("win32", "o'neil@example.com", '"o\'neil@example.com"'),
        ("win32", "jörg@example.com", "jörg@example.com"),
    ],
)
def test_advice_is_quoted_for_the_systems_shell(platform, email, printed, monkeypatch):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform=platform))
    account = account_from("work", {"email": email, "imap_host": "imap.example.com"}, {})
    assert account.login_command == f"mailgw add-account {printed} --name work --update"


def test_a_windows_path_is_quoted_only_where_it_must_be(monkeypatch):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    words = [r"C:\venv\python.exe", r"C:\Ann Lee\a", "pymap>=0.36,<0.37", ""]
    assert shell.shell_line(words) == r'C:\venv\python.exe "C:\Ann Lee\a" "pymap>=0.36,<0.37" ""'
