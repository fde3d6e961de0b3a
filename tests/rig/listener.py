"""A loopback server on a thread of its own, so that blocking and async tests can both use it."""

import abc
import asyncio
import threading

from tests.rig.process import free_port


class Listener(abc.ABC):
    """Keeps its port across `stop()` and `start()`. `with` does both."""

    def __init__(self, port: int | None = None):
        self.port = port or free_port()
        self._transports = set()
        self._loop = None

    @abc.abstractmethod
    async def _listen(self) -> asyncio.Server:
        """Open `port`, and from then on keep each live connection in `_transports`."""

    def start(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._call(self._listen())

    def stop(self) -> None:
        if self._loop is None:
            return
        self._call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._loop = None

    def drop_connections(self) -> None:
        """Cut every live connection without a goodbye. New ones are still accepted."""
        self._call(self._drop())

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _drop(self) -> None:
        while self._transports:
            self._transports.pop().abort()
        # A socket closes on a later turn of the loop than abort(), and later still under TLS.
        for _ in range(3):
            await asyncio.sleep(0)

    async def _shut_down(self) -> None:
        self._server.close()
        await self._drop()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
