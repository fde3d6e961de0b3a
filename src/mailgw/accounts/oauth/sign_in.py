"""The owner's consent: in a browser here (RFC 8252), or with a code on any device (RFC 8628)."""

import hmac
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from queue import Empty, SimpleQueue
from socketserver import ThreadingTCPServer
from threading import Thread
from urllib.parse import parse_qsl

from pydantic import BaseModel, NonNegativeInt

from mailgw.accounts.account import Account, OAuthClient
from mailgw.accounts.oauth.client import Denied, Grant, grant_from, session
from mailgw.accounts.values import HttpsUrl, Line
from mailgw.model.errors import LoginFailed

BROWSER_SECONDS = 600.0
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_SLOW_DOWN_SECONDS = 5  # RFC 8628 section 3.5


@dataclass(frozen=True)
class Invitation:
    """Where the owner signs in, and the code to type there, if any."""

    url: str
    code: str = ""


class _DeviceOffer(BaseModel):
    device_code: str
    user_code: Line
    verification_uri: HttpsUrl
    expires_in: NonNegativeInt
    interval: NonNegativeInt = 5


def sign_in(account: Account, secret: str | None, invite: Callable[[Invitation], None]) -> Grant:
    """Blocks until the owner has answered. Stores nothing."""
    client = account.oauth
    assert client
    provider = client.provider
    scope = " ".join([*provider.scopes, *(provider.smtp_scopes if account.smtp else ())])
    if provider.device_url:
        offer = _ask_for_code(client, secret, client.url(provider.device_url), scope)
        invite(Invitation(offer.verification_uri, offer.user_code))
        return _poll(client, secret, offer)
    assert provider.authorization_url
    # The verifier (RFC 7636) makes the code useless to another program that sees the redirect.
    verifier = secrets.token_urlsafe(64)
    with (
        _Redirect() as redirect,
        session(client, secret, redirect_uri=redirect.url, code_challenge_method="S256") as oauth,
    ):
        url, _ = oauth.create_authorization_url(
            client.url(provider.authorization_url),
            state=redirect.state,
            code_verifier=verifier,
            scope=scope,
            login_hint=account.email,
            **provider.parameters,
        )
        invite(Invitation(url))
        query = redirect.wait()
        if "error" in query:
            raise Denied(client, query["error"], query.get("error_description", ""))
        answer = oauth.fetch_token(
            client.url(provider.token_url), code=query["code"], code_verifier=verifier
        )
        return grant_from(client, secret, answer)


def _ask_for_code(client: OAuthClient, secret: str | None, url: str, scope: str) -> _DeviceOffer:
    with session(client, secret) as oauth:
        response = oauth.request(
            "POST",
            url,
            data={"scope": scope},
            auth=oauth.client_auth(oauth.token_endpoint_auth_method),
        )
        answer = dict(response.json())
        if "error" in answer:
            raise Denied(client, str(answer["error"]), str(answer.get("error_description", "")))
        return _DeviceOffer.model_validate(answer)


def _poll(client: OAuthClient, secret: str | None, offer: _DeviceOffer) -> Grant:
    interval, deadline = max(offer.interval, 1), time.monotonic() + offer.expires_in
    while time.monotonic() < deadline:
        time.sleep(interval)
        try:
            with session(client, secret) as oauth:
                answer = oauth.fetch_token(
                    client.url(client.provider.token_url),
                    grant_type=_DEVICE_GRANT,
                    device_code=offer.device_code,
                )
                return grant_from(client, secret, answer)
        except Denied as denial:
            if denial.code == "slow_down":
                interval += _SLOW_DOWN_SECONDS
            elif denial.code == "expired_token":
                break
            elif denial.code != "authorization_pending":
                raise
    raise _too_late()


def _too_late() -> LoginFailed:
    return LoginFailed("The sign-in was not finished in time. Run the command again.")


class _Redirect(ThreadingTCPServer):
    """Threads, since a browser opens spare connections and sends nothing on them."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Landing)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        self.state = secrets.token_urlsafe(32)
        self.answers: SimpleQueue[dict[str, str]] = SimpleQueue()
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def wait(self) -> dict[str, str]:
        try:
            return self.answers.get(timeout=BROWSER_SECONDS)
        except Empty:
            raise _too_late() from None

    def server_close(self) -> None:
        if hasattr(self, "answers"):
            self.shutdown()
        super().server_close()


class _Landing(BaseHTTPRequestHandler):
    server: _Redirect
    timeout = 30

    def do_GET(self) -> None:
        query = dict(parse_qsl(self.path.partition("?")[2]))
        ours = hmac.compare_digest(query.get("state", "").encode(), self.server.state.encode())
        if not (ours and query.keys() & {"code", "error"}):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"mailgw has your answer. Close this tab and return to the terminal.\n")
        self.server.answers.put(query)

    def log_message(self, *_: object, **__: object) -> None:
        """The request line holds the authorization code."""
