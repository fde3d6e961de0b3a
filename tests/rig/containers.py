"""The services of docker/compose.yaml, for machines where a Docker engine answers."""

import functools
import os
import socket
import ssl
import subprocess
from pathlib import Path

from tests.rig.process import LOOPBACK, REPOSITORY, wait_until


@functools.cache
def use_containers() -> bool:
    if os.environ.get("RIG_CONTAINERS") == "0":
        return False
    try:
        for probe in (["docker", "info"], ["docker", "compose", "version"]):
            subprocess.run(probe, capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return False
    return True


class Container:
    """One service in a compose project of its own, with `folder` mounted at the same path."""

    def __init__(self, service: str, folder: Path, settings: dict):
        from testcontainers.compose import DockerCompose

        env_file = folder / "compose.env"
        settings = {"RIG_PROJECT": folder.name.lower(), "RIG_DIR": folder, **settings}
        env_file.write_text("".join(f"{name}='{value}'\n" for name, value in settings.items()))
        self._compose = DockerCompose(
            REPOSITORY / "docker", "compose.yaml", env_file=str(env_file), services=[service]
        )
        self._compose.__enter__()  # Cleans up after a failed start.

    def wait_for_greeting(self, port: int, context: ssl.SSLContext | None) -> None:
        """Docker accepts connections on a published port before the service does."""
        try:
            wait_until(lambda: _greets(port, context), f"a greeting on port {port}")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._compose.services = None  # Takes the project's network down too.
        self._compose.stop()


def _greets(port: int, context: ssl.SSLContext | None) -> bool:
    try:
        with socket.create_connection((LOOPBACK, port), timeout=5) as plain:
            if context is None:
                return bool(plain.recv(1))
            with context.wrap_socket(plain, server_hostname=LOOPBACK) as encrypted:
                return bool(encrypted.recv(1))
    except OSError:
        return False
