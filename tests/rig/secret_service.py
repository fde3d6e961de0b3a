"""GNOME Keyring on a session bus of its own, with a HOME of its own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.rig.process import Daemon, Unavailable, wait_until

# No service directory, so the bus starts nothing by itself.
_BUS = """<busconfig>
  <type>session</type>
  <listen>unix:path={socket}</listen>
  <policy context="default">
    <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
  </policy>
</busconfig>"""
_PACKAGES = {
    "dbus-daemon": "dbus-daemon",
    "dbus-send": "dbus-bin",
    "gnome-keyring-daemon": "gnome-keyring",
    "secret-tool": "libsecret-tools",
}
_KEYRING = "printf unlock | gnome-keyring-daemon --foreground --unlock --components=secrets"


class SecretService:
    """A process with `env` keeps its secrets here. `secrets()` asks libsecret, not mailgw."""

    def __enter__(self):
        for program, package in _PACKAGES.items():
            if not shutil.which(program):
                raise Unavailable(f"Install {program} (Debian: {package}).")
        # Not under pytest's folders, which are too long for a socket.
        self.home = Path(tempfile.mkdtemp(prefix="mailgw-keyring-", dir="/tmp"))
        socket = self.home / "bus"
        self.env = {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={socket}"}
        private = {"HOME": str(self.home), "XDG_RUNTIME_DIR": str(self.home)}
        self._own_env = {"PATH": os.environ["PATH"], **private, **self.env}
        (self.home / "bus.conf").write_text(_BUS.format(socket=socket))
        self._daemons = []
        try:
            self._start("dbus-daemon", "--nofork", f"--config-file={self.home / 'bus.conf'}")
            wait_until(socket.exists, "the session bus")
            self._start("sh", "-c", _KEYRING)
            wait_until(self._is_unlocked, "the keyring", 20)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for daemon in reversed(self._daemons):
            daemon.stop()
        shutil.rmtree(self.home)

    def secrets(self) -> list[str]:
        search = ["secret-tool", "search", "--all", "application", "Python keyring library"]
        lines = self._run(*search).splitlines()
        return [line.removeprefix("secret = ") for line in lines if line.startswith("secret = ")]

    def _start(self, *command):
        self._daemons.append(Daemon(list(command), [], self.home / "log", self._own_env))

    def _run(self, *command) -> str:
        return subprocess.run(command, env=self._own_env, capture_output=True, text=True).stdout

    def _is_unlocked(self) -> bool:
        return "boolean false" in self._run(
            *("dbus-send", "--session", "--print-reply", "--dest=org.freedesktop.secrets"),
            *("/org/freedesktop/secrets/aliases/default", "org.freedesktop.DBus.Properties.Get"),
            *("string:org.freedesktop.Secret.Collection", "string:Locked"),
        )
