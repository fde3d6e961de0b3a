"""Completion is installed as the manual says, and a real shell then completes with Tab."""

import os
import shutil
import subprocess
import sysconfig

import pytest

from tests.cli.setup.terminal import converse, posix
from tests.rig.process import Unavailable


@posix
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_tab_completes_a_command_and_a_flag(shell, monkeypatch, tmp_path):
    if not shutil.which(shell):
        raise Unavailable(f"Install {shell}.")
    for name in [name for name in os.environ if name.startswith(("XDG_", "ZDOTDIR"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    # Otherwise fish reads every manual page in the background on its first start.
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)
    subprocess.run([shell, "-c", "mailgw --install-completion; true"], check=True)
    if shell == "zsh":
        with (tmp_path / ".zshrc").open("a") as startup:
            startup.write("source ~/.zfunc/_mailgw\n")
    dialogue = [("", "mailgw accou\t--js\t"), ('"accounts"', "exit")]
    status, screen = converse(["-i"], dialogue, program=[shell])
    assert status == 0, screen
