"""One token's sessions and requests. No other token can reach them, or use up their room."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

import anyio
from mcp.server.auth.middleware.auth_context import AuthContextMiddleware
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from mailgw.gateway.gateway import Gateway
from mailgw.server.prompts import PromptingServer

MAX_BODY_BYTES = 4 * 2**20
MAX_SESSIONS = 128
MAX_REQUESTS = 512
SESSION_IDLE_SECONDS = 30 * 60

# The SDK runs each handler in the context of the HTTP request that brought its message.
_view: ContextVar[Gateway] = ContextVar("view")


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class SharedServer(PromptingServer):
    def __init__(self, gateway: Gateway) -> None:
        # The lists never change, so a stream of their changes would only hold a connection.
        super().__init__(gateway, subscriptions=False)

    def callers_gateway(self) -> Gateway:
        return _view.get()

    def new_session_table(self) -> StreamableHTTPSessionManager:
        return StreamableHTTPSessionManager(
            self._lowlevel_server,
            session_idle_timeout=SESSION_IDLE_SECONDS,
            max_request_body_size=MAX_BODY_BYTES,
            max_sessions=MAX_SESSIONS,
        )


class Caller:
    def __init__(self, server: SharedServer, identity: str, view: Gateway) -> None:
        self.calls_running = 0
        self._view = view
        # The SDK seals a pending approval for this identity.
        self._user = AuthenticatedUser(AccessToken(token="", client_id=identity, scopes=[]))
        self._table = server.new_session_table()
        self._requests: set[anyio.CancelScope] = set()
        # Least recently used first, each with its number of open requests.
        self._sessions: Counter[str] = Counter()
        self._opening = 0
        self._ready = asyncio.Event()
        self._ended = asyncio.Event()

    async def run(self) -> None:
        """Keeps the sessions until `end`."""
        async with self._table.run():
            self._ready.set()
            await self._ended.wait()

    def end(self) -> None:
        self._ended.set()
        for request in self._requests:
            request.cancel()

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._ready.wait()
        if len(self._requests) >= MAX_REQUESTS:
            raise Refusal(429, f"This token has {MAX_REQUESTS} requests open. Let some finish.")
        headers = Headers(scope=scope)
        session = headers.get(MCP_SESSION_ID_HEADER)
        revision = headers.get(MCP_PROTOCOL_VERSION_HEADER)
        is_call = scope["method"] == "POST"
        opens = is_call and not session and revision in (None, *HANDSHAKE_PROTOCOL_VERSIONS)
        started = finished = False

        async def watched(message: Message) -> None:
            nonlocal started, finished
            if message["type"] == "http.response.start":
                started = True
                self._note(session, scope["method"], message)
            else:
                finished = not message.get("more_body")
            await send(message)

        with self._counted(session, is_call, opens) as request, request:
            if not self._ended.is_set():
                if opens:
                    await self._make_room(scope)
                await self._pass_on(scope, receive, watched)
        if not started:
            raise Refusal(503, "The token was revoked, or the server stopped, during this request.")
        if not finished:
            await send({"type": "http.response.body"})

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        before = _view.set(self._view)
        try:
            app = AuthContextMiddleware(self._table.handle_request)
            await app({**scope, "user": self._user}, receive, send)
        finally:
            _view.reset(before)

    @contextlib.contextmanager
    def _counted(
        self, session: str | None, is_call: bool, opens: bool
    ) -> Iterator[anyio.CancelScope]:
        def count(step: int) -> None:
            self.calls_running += step * is_call
            self._opening += step * opens
            if session and session in self._sessions:
                self._sessions[session] = self._sessions.pop(session) + step

        self._requests.add(request := anyio.CancelScope())
        count(+1)
        try:
            yield request
        finally:
            count(-1)
            self._requests.remove(request)

    def _note(self, session: str | None, method: str, response: Message) -> None:
        accepted = response["status"] < 400
        given = Headers(raw=response.get("headers", [])).get(MCP_SESSION_ID_HEADER)
        if session and accepted and method == "DELETE":
            del self._sessions[session]
        elif given and accepted and not session:
            self._sessions[given] = 0

    async def _make_room(self, scope: Scope) -> None:
        """Many clients never end their sessions, and the SDK would refuse new ones for that."""
        if len(self._sessions) + self._opening <= MAX_SESSIONS:
            return
        if idle := next((one for one, busy in self._sessions.items() if not busy), None):
            del self._sessions[idle]
            headers = [(MCP_SESSION_ID_HEADER.encode(), idle.encode())]
            await self._pass_on({**scope, "method": "DELETE", "headers": headers}, _empty, _unheard)


async def _empty() -> Message:
    return {"type": "http.request"}


async def _unheard(_: Message) -> None:
    pass
