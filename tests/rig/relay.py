"""A TCP relay that adds network delay and counts what passes. It never looks inside TLS.

    with Relay(user.imap_port, delay=0.04) as relay:
        ...  # warm up mailgw with user.via(relay).env()
        relay.reset()
        ...  # the call to measure
        assert relay.round_trips == 1

It uses plain threads, since an event loop rounds each wait up to a millisecond.
"""

import contextlib
import queue
import socket
import threading
import time

from tests.rig.process import LOOPBACK, free_port


class Relay:
    """`delay` is seconds for each round trip, half each way. Opening a connection is free.

    - `flights`: the times that a client spoke after hearing from the server, on all connections.
    - `round_trips`: the longest chain of flights that each began after a reply to the one before.
      Three connections that ask at the same time make three flights and one round trip.
    - `bytes_up` (to the server), `bytes_down`, and `connections` opened.

    To count, set a delay of some milliseconds. Without one, the server can answer between two
    writes of one pipelined batch, which then counts as two.
    """

    def __init__(self, target_port: int, delay: float = 0.0, port: int | None = None):
        self.target_port = target_port
        self.delay = delay
        self.port = port or free_port()
        self._lock = threading.Lock()
        self._links: set[_Link] = set()
        # A logical clock: a request is one deeper than the deepest reply that came before it.
        self._deepest_request = 0
        self.reset()

    @property
    def round_trips(self) -> int:
        return self._deepest_request - self._depth_at_reset

    @property
    def open_connections(self) -> int:
        return len(self._links)

    def reset(self) -> None:
        with self._lock:
            self.flights = self.bytes_up = self.bytes_down = self.connections = 0
            self._depth_at_reset = self._deepest_reply = self._deepest_request
            for link in self._links:
                link.clients_turn = True

    def start(self) -> None:
        self._listener = socket.create_server((LOOPBACK, self.port))
        self._stopping = False
        self._acceptor = _spawn(self._accept)

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        socket.create_connection((LOOPBACK, self.port)).close()  # Wakes accept().
        self._acceptor.join()
        self._listener.close()
        self.drop_connections()

    def drop_connections(self) -> None:
        """Cut every live connection, with whatever is on its way. New ones are still accepted."""
        with self._lock:
            for link in self._links:
                link.cut()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if self._stopping:
                client.close()
                return
            try:
                link = _Link(client, socket.create_connection((LOOPBACK, self.target_port)))
            except OSError:
                client.close()
                continue
            with self._lock:
                self.connections += 1
                self._links.add(link)
            _spawn(self._carry, link)

    def _carry(self, link):
        up, down = queue.SimpleQueue(), queue.SimpleQueue()
        threads = [
            _spawn(self._read, link, link.client, up, self._request_sent),
            _spawn(self._write, link, link.server, up, self._request_arrived),
            _spawn(self._read, link, link.server, down, self._reply_sent),
            _spawn(self._write, link, link.client, down, self._reply_arrived),
        ]
        for thread in threads:
            thread.join()
        with self._lock:
            self._links.remove(link)
        link.client.close()
        link.server.close()

    def _read(self, link, source, in_transit, on_sent):
        with contextlib.suppress(OSError):
            while data := source.recv(256 * 1024):
                due = time.monotonic() + self.delay / 2
                if hasattr(socket, "TCP_QUICKACK"):
                    # GreenMail leaves Nagle's algorithm on, so a delayed ACK costs it 40 ms.
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                with self._lock:
                    in_transit.put((due, data, on_sent(link, len(data))))
        in_transit.put(None)

    def _write(self, link, destination, in_transit, on_arrived):
        try:
            for due, data, depth in iter(in_transit.get, None):
                if (wait := due - time.monotonic()) > 0:
                    time.sleep(wait)
                with self._lock:
                    on_arrived(link, depth)
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)
        except OSError:
            link.cut()

    def _request_sent(self, link, size):
        self.bytes_up += size
        self.flights += link.clients_turn
        link.clients_turn = False
        self._deepest_request = self._deepest_reply + 1
        return self._deepest_request

    def _request_arrived(self, link, depth):
        link.depth = depth

    def _reply_sent(self, link, size):
        self.bytes_down += size
        return link.depth

    def _reply_arrived(self, link, depth):
        link.clients_turn = True
        self._deepest_reply = max(self._deepest_reply, depth)


class _Link:
    def __init__(self, client: socket.socket, server: socket.socket):
        self.client, self.server = client, server
        self.clients_turn = True
        self.depth = 0  # Of the latest request that the server has.
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def _spawn(target, *arguments) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
