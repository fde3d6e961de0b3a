"""The HTTP server's process: its socket, its log and its end."""

import asyncio
import asyncio.sslproto
import contextlib
import logging
import socket
import sys
import traceback
from types import FrameType

import uvicorn

from mailgw.gateway.gateway import Gateway
from mailgw.model.errors import ConfigError
from mailgw.server.http_gate import Gate
from mailgw.server.http_options import HttpOptions, in_url

# Docker kills a container ten seconds after SIGTERM.
GRACE_SECONDS = 6.0
# Each account holds connections and database files. This is the most that macOS grants.
OPEN_FILES = 10_240
# Longer than a proxy or client keeps an idle connection, so that they are the ones to close it.
KEEP_ALIVE_SECONDS = 75
# asyncio keeps 256 KiB for each TLS connection, and has no option for it. A TLS record is 16 KiB.
TLS_BUFFER_BYTES = 32 * 1024

logger = logging.getLogger("mailgw")


async def serve_http(gateway: Gateway, options: HttpOptions) -> None:
    """Returns after SIGTERM or Ctrl+C."""
    _start_log()
    _allow_open_files()
    asyncio.sslproto.SSLProtocol.max_size = TLS_BUFFER_BYTES
    with _listen(options) as listener:
        async with asyncio.TaskGroup() as tasks:
            gate = Gate(gateway, options, tasks)
            server = _Server(gate)
            tasks.create_task(server.serve([listener]))
            _announce(gateway, options, listener.getsockname()[1])
            await server.told_to_stop.wait()
            logger.info("Stopping.")
            await gate.stop(GRACE_SECONDS)
            server.should_exit = True


class _Server(uvicorn.Server):
    def __init__(self, gate: Gate) -> None:
        super().__init__(
            uvicorn.Config(
                gate,
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=1,
            )
        )
        self.told_to_stop = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own would cut every stream at once, and then raise the signal again."""
        self._loop.call_soon_threadsafe(self.told_to_stop.set)


def _listen(options: HttpOptions) -> socket.socket:
    family = socket.AF_INET6 if options.address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(options.address), options.port), family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen: {error.strerror}. Choose another --port or --host, or stop the "
            "program that uses this one."
        ) from None
    # asyncio sets this only on sockets of its own making. Without it a reply can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(gateway: Gateway, options: HttpOptions, port: int) -> None:
    url = f"http://{in_url(str(options.address))}:{port}/mcp"
    logger.info("Serving %d account(s) at %s", len(gateway.accounts), url)
    if not options.needs_token:
        logger.warning("No token is needed: every program on this machine can use these accounts.")
    if not options.address.is_loopback:
        logger.warning(
            "This is plain HTTP: put a TLS proxy before it on any network that others share. "
            "Clients must name it as one of: %s (see --allow-host).",
            ", ".join(sorted(options.hosts)),
        )


def _allow_open_files() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class DiscreetFormatter(logging.Formatter):
    """A library's log values and an exception's text can quote a request or a message."""

    def format(self, record: logging.LogRecord) -> str:
        package = record.name.partition(".")[0]
        if package == "mailgw":
            text = record.getMessage()
        elif package in ("mcp", "uvicorn"):  # Their warnings are templates, with values apart.
            text = str(record.msg).strip()
        else:
            text = f"at {record.filename}:{record.lineno}"
        if record.exc_info and (error := record.exc_info[1]):
            where = "".join(traceback.format_tb(error.__traceback__)).rstrip()
            text += f" ({type(error).__name__})\n{where}"
        return f"{self.formatTime(record)} {record.levelname} {record.name}: {text}"


def _start_log() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(DiscreetFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)
