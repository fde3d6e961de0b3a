"""mailgw on a pseudo-terminal, behind the rig's fence."""

import os
import select
import subprocess

import pytest

from mailgw.accounts import paths
from tests.rig.fence import MAILGW

posix = pytest.mark.skipif(os.name != "posix", reason="needs a pty or sh")


def stored_files():
    return [path for path in paths.config_dir().rglob("*") if path.is_file()]


def converse(arguments, dialogue, program=MAILGW):
    """Run mailgw on a terminal, typing each answer once its prompt shows.

    An answer may be a function of the screen so far, which acts elsewhere and types nothing.
    """
    import pty

    ours, theirs = pty.openpty()
    # Opening the terminal by name makes it the controlling one, which getpass and shells use.
    command = ["sh", "-c", 'exec "$@" <>"$(tty)"', "sh", *program, *map(str, arguments)]
    process = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    )
    os.close(theirs)
    screen, start = b"", 0

    def read():
        assert select.select([ours], [], [], 30)[0], screen
        try:
            return os.read(ours, 4096)
        except OSError:  # Linux's way of saying that the other end has closed.
            return b""

    try:
        for prompt, answer in dialogue:
            while prompt.encode() not in screen[start:]:
                more = read()
                assert more, screen.decode()
                screen += more
            start = len(screen)
            if callable(answer):
                answer(screen.decode())
            else:
                os.write(ours, f"{answer}\n".encode())
        screen += b"".join(iter(read, b""))
        return process.wait(), screen.decode()
    finally:
        process.kill()
        os.close(ours)
