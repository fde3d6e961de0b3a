"""Ports, child processes and the download cache."""

import contextlib
import fcntl
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

LOOPBACK = "127.0.0.1"
REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("RIG_CACHE") or REPOSITORY / ".cache").resolve()

# Runs a command beside a watchdog that kills the whole group once our end of stdin closes,
# so that even a test run that is killed leaves no server behind.
_WATCHED = 'exec 3<&0; (read _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-'

_given_ports = set()


class Unavailable(Exception):
    """Something that the rig needs is not installed. Tests skip, except in CI."""


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() in ("true", "1")


def server_folder(name: str) -> Path:
    """Not under pytest's folders: they are closed to other users, and too long for a socket."""
    return Path(tempfile.mkdtemp(prefix=f"mailgw-{name}-", dir=os.environ.get("RIG_DATA", "/tmp")))


def free_port() -> int:
    """A port below the ephemeral range, so that no client takes it while its server restarts."""
    while True:
        port = 12000 + secrets.randbelow(20000)
        if port not in _given_ports:
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind((LOOPBACK, port))
                _given_ports.add(port)
                return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition, what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(0.01)


@contextlib.contextmanager
def cache_lock(name: str):
    """Let one process at a time fill a part of the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetch(command: list, what: str, cwd: Path | None = None) -> None:
    """Run a package manager, and report its absence or failure as `Unavailable`."""
    try:
        subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True)
    except FileNotFoundError as error:
        raise Unavailable(f"Install {command[0]}, which fetches {what}.") from error
    except subprocess.CalledProcessError as error:
        output = (error.stdout + error.stderr)[-2000:]
        raise Unavailable(f"{command[0]} could not fetch {what}:\n{output}") from error


class Daemon:
    """A server process with all its children. It is listening on `ports` once this returns."""

    def __init__(self, command: list, ports: list[int], log: Path, env: dict | None = None):
        self._ports = ports
        self._log = log
        with open(log, "ab") as output:
            self._process = subprocess.Popen(
                ["sh", "-c", _WATCHED, "sh", *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )
        try:
            wait_until(self._is_ready, f"{command[0]} to listen")
        except BaseException:
            self._kill()
            raise

    def stop(self) -> None:
        self._kill()
        wait_until(lambda: not any(map(is_listening, self._ports)), "the ports to close")

    def _is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"The server exited:\n{self._log.read_text()[-2000:]}")
        return all(map(is_listening, self._ports))

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process.stdin.close()
