"""The checks that every HTTP request passes before its body is read."""

import asyncio
import contextlib
import hmac
import logging

from mcp_types import INVALID_REQUEST
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from mailgw.gateway.gateway import Gateway
from mailgw.gateway.setup.tokens import view_for
from mailgw.model.errors import Refused
from mailgw.server.http_caller import Caller, Refusal, SharedServer
from mailgw.server.http_options import HttpOptions
from mailgw.state.database import StateUnavailable
from mailgw.state.tokens import Token, TokenStore, hashed

REVOCATION_SECONDS = 0.5

logger = logging.getLogger("mailgw")


class Gate:
    """The ASGI application. `tasks` outlives every request."""

    def __init__(self, gateway: Gateway, options: HttpOptions, tasks: asyncio.TaskGroup) -> None:
        self._gateway = gateway
        self._options = options
        self._tasks = tasks
        self._server = SharedServer(gateway)
        self._store = TokenStore()
        self._stopping = False
        self._unlimited = self._start("unlimited", gateway)
        self._limited: dict[str, tuple[Token, Caller]] = {}
        self._watcher = tasks.create_task(self._end_revoked())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if self._stopping:
                raise Refusal(503, "The server is stopping. Try again in a moment.")
            # A probe names the server by whatever address it has, and learns nothing here.
            if scope["path"] == "/healthz":
                return await JSONResponse({"status": "ok"})(scope, receive, send)
            headers = Headers(scope=scope)
            self._check_site(headers)
            if scope["path"] not in ("/mcp", "/mcp/"):
                raise Refusal(404, "There is nothing here. MCP is served at /mcp.")
            await self._caller(headers).handle(scope, receive, send)
        except Refusal as refusal:
            if refusal.status != 404:
                client, _ = scope.get("client") or ("a client", 0)
                logger.warning("Refused a request from %s with %d.", client, refusal.status)
            await _response(refusal)(scope, receive, send)

    async def stop(self, grace: float) -> None:
        """Lets running calls finish, so that nobody has to guess whether a letter went out."""
        self._stopping = True
        self._watcher.cancel()
        callers = [self._unlimited, *(caller for _, caller in self._limited.values())]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace):
                while any(caller.calls_running for caller in callers):
                    await asyncio.sleep(0.02)
        for caller in callers:
            caller.end()

    def _check_site(self, headers: Headers) -> None:
        """Against DNS rebinding, and pages that post to another site."""
        host = ",".join(headers.getlist("host"))
        if not self._options.allows_host(host):
            raise Refusal(
                421, "This server does not go by that Host. Its owner can add it with --allow-host."
            )
        if not all(self._options.allows_origin(one, host) for one in headers.getlist("origin")):
            raise Refusal(
                403, "That Origin is not allowed. The owner can add it with --allow-origin."
            )

    def _caller(self, headers: Headers) -> Caller:
        if "authorization" not in headers and not self._options.needs_token:
            return self._unlimited
        scheme, _, secret = ",".join(headers.getlist("authorization")).partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise Refusal(401, "Send a token in the header `Authorization: Bearer TOKEN`.")
        digest, master = hashed(secret.strip()), self._options.master_token
        if master and hmac.compare_digest(digest, hashed(master)):
            return self._unlimited
        try:
            token = self._store.read().get(digest)
        except StateUnavailable as error:
            logger.error("%s", error)
            raise Refusal(503, "The server cannot read its tokens. Its log says why.") from None
        if token is None:
            raise Refusal(
                401, "This token is unknown or revoked. `mailgw token create` makes a new one."
            )
        return self._limited_caller(token)

    def _limited_caller(self, token: Token) -> Caller:
        known, caller = self._limited.get(token.sha256, (None, None))
        if caller and known == token:
            return caller
        if caller:
            self._end(token.sha256)
        try:
            caller = self._start(token.sha256, view_for(token, self._gateway))
        except Refused as error:
            raise Refusal(403, str(error)) from None
        self._limited[token.sha256] = token, caller
        return caller

    def _start(self, identity: str, view: Gateway) -> Caller:
        caller = Caller(self._server, identity, view)
        self._tasks.create_task(caller.run())
        return caller

    def _end(self, digest: str) -> None:
        _, caller = self._limited.pop(digest)
        caller.end()

    async def _end_revoked(self) -> None:
        """A stream or a waiting call makes no new request that could be refused."""
        while True:
            await asyncio.sleep(REVOCATION_SECONDS)
            try:
                stored = self._store.read()
            except StateUnavailable:
                continue
            for digest, (token, _) in list(self._limited.items()):
                if stored.get(digest) != token:
                    self._end(digest)
                    logger.info("Token %s was revoked, and its sessions are closed.", token.name)


def _response(refusal: Refusal) -> JSONResponse:
    error = {"code": INVALID_REQUEST, "message": str(refusal)}
    # RFC 6750, 3.
    headers = {"WWW-Authenticate": 'Bearer realm="mailgw"'} if refusal.status == 401 else None
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, refusal.status, headers)
