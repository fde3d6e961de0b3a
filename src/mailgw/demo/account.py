"""Makes the sample mailbox this process's only account."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from mailgw.demo.mailbox import OWNER_ADDRESS, OWNER_NAME
from mailgw.demo.servers import HOST, running_servers


@contextmanager
def sample_account() -> Iterator[None]:
    """Runs the servers in a thread, and replaces the process's MAILGW_* variables for good."""
    with (
        _temporary_home() as home,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(running_servers()) as servers,
    ):
        (home / "authority.pem").write_bytes(servers.authority_pem)
        for name in [name for name in os.environ if name.startswith("MAILGW_")]:
            del os.environ[name]
        os.environ.update(
            MAILGW_HOME=str(home),
            MAILGW_EMAIL=OWNER_ADDRESS,
            MAILGW_DISPLAY_NAME=OWNER_NAME,
            MAILGW_PASSWORD=servers.password,
            MAILGW_PROFILE="generic",
            MAILGW_IMAP_HOST=HOST,
            MAILGW_IMAP_PORT=str(servers.imap_port),
            MAILGW_IMAP_SECURITY="tls",
            MAILGW_SMTP_HOST=HOST,
            MAILGW_SMTP_PORT=str(servers.smtp_port),
            MAILGW_SMTP_SECURITY="starttls",
            MAILGW_CA_FILE=str(home / "authority.pem"),
            PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring",
        )
        yield


@contextmanager
def _temporary_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mailgw-demo-") as home:

        def stop(number: int, _frame: object) -> None:
            # Clients stop a server by signal. Unwinding would wait for the read of stdin to end.
            shutil.rmtree(home, ignore_errors=True)
            os._exit(128 + number)

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        if sys.platform != "win32":
            signal.signal(signal.SIGHUP, stop)
        yield Path(home)
