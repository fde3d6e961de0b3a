"""Reads attachments in worker processes.

A worker reads one document and ends, so a hostile file never meets another. The next worker is
started ahead of need, which keeps reads warm.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process

from mailgw.message.documents import wire
from mailgw.message.documents.document import Attachment, Document, Image, Limits, Unreadable
from mailgw.model.errors import LimitExceeded, MailgwError

__all__ = ["Document", "DocumentReader", "Image", "Limits"]

_AT_ONCE = 2
_START_SECONDS = 60
_WATCH_SECONDS = 0.05
_IMAGE_REPLY_BYTES = 2 << 20
_SERVER_PROTECTIONS = ("one process per document", "time limit", "memory limit", "output limit")
# What Python needs in order to start, and the owner's time zone for invitations.
_INHERITED = ("SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME", "TZ")


class DocumentReader:
    def __init__(
        self, limits: Limits | None = None, *, worker: str = "mailgw.message.documents.worker"
    ) -> None:
        self._limits = limits or Limits()
        self._worker = worker
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._taking = asyncio.Lock()
        self._spare: asyncio.Task[tuple[Process, tuple[str, ...]]] | None = None
        self._processes: set[Process] = set()

    async def read(
        self,
        data: bytes,
        *,
        name: str,
        declared_type: str,
        charset: str | None,
        first_page: int = 0,
    ) -> Document:
        """Raises `Unreadable` or `LimitExceeded`, with a message that names the next step."""
        try:
            if len(data) > self._limits.input_bytes:
                raise LimitExceeded(f"it is larger than {self._limits.input_bytes >> 20} MB")
            async with self._turns:
                attachment = Attachment(data, name, declared_type, charset, max(first_page, 0))
                return wire.decode_reply(await self._run(attachment))
        except (Unreadable, LimitExceeded) as error:
            raise type(error)(
                f"The attachment cannot be read: {error}. "
                "Use save_attachment to get the file itself."
            ) from None

    async def protections(self) -> tuple[str, ...]:
        """What is in force, as a worker reported it before it was given any document."""
        _, sandbox = await asyncio.shield(self._warm())
        return _SERVER_PROTECTIONS + sandbox

    async def close(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            await asyncio.gather(spare, return_exceptions=True)
        await asyncio.gather(*map(self._end, list(self._processes)))

    def _warm(self) -> asyncio.Task[tuple[Process, tuple[str, ...]]]:
        spare = self._spare
        if spare is None or (
            spare.done() and (spare.exception() or spare.result()[0].returncode is not None)
        ):
            spare = self._spare = asyncio.create_task(self._start())
        return spare

    async def _start(self) -> tuple[Process, tuple[str, ...]]:
        from mailgw.message.documents import sandbox

        settings = json.dumps({"limits": vars(self._limits), "server": os.getpid()})
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment["PYTHONPATH"] = os.pathsep.join(filter(os.path.isabs, sys.path))
        for launcher in sandbox.launchers():
            process = await asyncio.create_subprocess_exec(
                *(*launcher, sys.executable, "-P", "-m", self._worker, settings),
                stdin=PIPE,
                stdout=PIPE,
                stderr=DEVNULL,
                env=environment,
                cwd=os.path.abspath(os.sep),
                start_new_session=True,  # No terminal to type into.
            )
            self._processes.add(process)
            assert process.stdout
            try:
                greeting = await asyncio.wait_for(process.stdout.readline(), _START_SECONDS)
                in_force = tuple(json.loads(greeting))
                return process, (sandbox.MACOS_PROTECTIONS if launcher else ()) + in_force
            except (ValueError, TimeoutError):
                await self._end(process)
        raise MailgwError(
            "The process that reads attachments did not start. Reinstall mailgw; "
            "meanwhile save_attachment gives the file itself."
        )

    async def _take_spare(self) -> Process:
        """A worker stays the spare until it is ready, so a cancelled call strands none."""
        async with self._taking:
            process, _ = await asyncio.shield(self._warm())
            self._spare = None
            self._warm()
            return process

    async def _run(self, attachment: Attachment) -> bytes:
        process = await self._take_spare()
        exchange = asyncio.create_task(self._exchange(process, attachment))
        try:
            async with asyncio.timeout(self._limits.seconds):
                while not (await asyncio.wait([exchange], timeout=_WATCH_SECONDS))[0]:
                    if _resident_bytes(process.pid) > self._limits.memory_bytes:
                        raise self._limits.out_of_memory()
            return exchange.result()
        except TimeoutError:
            raise LimitExceeded(f"it takes over {self._limits.seconds:g} seconds") from None
        finally:
            exchange.cancel()
            # A task of its own, because a cancelled anyio scope interrupts every await in it.
            await asyncio.shield(self._end(process, after=exchange))

    async def _exchange(self, process: Process, attachment: Attachment) -> bytes:
        assert process.stdin and process.stdout
        # The pipe stays open: its closing tells the worker that the server has gone.
        process.stdin.write(wire.request_header(attachment))
        process.stdin.write(attachment.data)
        most = 6 * self._limits.text_characters + _IMAGE_REPLY_BYTES
        try:
            await process.stdout.readexactly(most)
        except asyncio.IncompleteReadError as ended:
            return ended.partial
        raise LimitExceeded("its parser gave too much output")

    async def _end(self, process: Process, after: asyncio.Task[bytes] | None = None) -> None:
        if process not in self._processes:
            return
        self._processes.remove(process)
        assert process.stdin and process.stdout
        with contextlib.suppress(ProcessLookupError):
            if sys.platform == "win32":
                process.kill()
            elif process.returncode is None:
                # kill() would reap a worker that has just ended, at which asyncio logs a warning.
                os.kill(process.pid, signal.SIGKILL)
        process.stdin.close()
        if after:
            await asyncio.gather(after, return_exceptions=True)
            await process.stdout.read()  # wait() does not return while output is unread.
        await process.wait()


def _resident_bytes(pid: int) -> int:
    """Watched from outside, as macOS and Windows have no dependable RLIMIT_AS."""
    import psutil

    try:
        process = psutil.Process(pid)
        # On Windows, a virtual environment's python.exe runs the real one as its child.
        family = [process, *process.children()] if sys.platform == "win32" else [process]
        return sum(member.memory_info().rss for member in family)
    except psutil.NoSuchProcess:
        return 0
