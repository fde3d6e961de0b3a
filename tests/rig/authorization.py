"""An OAuth 2 authorization server in place of Google's and Microsoft's, and a Dovecot for it.

It is written from RFC 6749, 7636 and 8628. A refresh token works once, the strictest case.
"""

import base64
import hashlib
import json
import secrets
import threading
import time
from pathlib import Path
from urllib.parse import urlencode

from aiosmtpd.smtp import AuthResult

from tests.rig import smtp
from tests.rig.dovecot import Dovecot
from tests.rig.internet import Internet, Reply, Request, Web, public_certificate
from tests.rig.process import LOOPBACK

CLIENT_ID = "client-1"
CLIENT_SECRET = "client-secret-5f0c"
USER_CODE = "WDJB-MJHT"

_PASSDB = """\
auth_mechanisms = plain login xoauth2
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {settings}
}}
"""


def _error(code: str, status: int = 400) -> Reply:
    return Reply(json.dumps({"error": code, "error_description": f"About {code}."}), status)


class Authority:
    """`person` is whose consent it gives. `device_answers` are errors to send before a token."""

    def __init__(self):
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.person: str | None = None
        self.lifetime = 3600
        # As long as Microsoft's: past one Windows credential, and past one SMTP command.
        self.token_bytes = 1500
        self.rotates = True
        self.down = False
        self.device_answers = ["authorization_pending"]
        self.scope = ""
        self.renewals = 0
        self.access_tokens: dict[str, str] = {}
        self.refresh_tokens: dict[str, str] = {}
        self._codes: dict[str, dict[str, str]] = {}

    def open_at(self, internet: Internet, tenant: str = "example.com") -> None:
        microsoft = f"login.microsoftonline.com/{tenant}/oauth2/v2.0"
        internet.publish("accounts.google.com/o/oauth2/v2/auth", self._authorize)
        internet.publish("oauth2.googleapis.com/token", self._token)
        internet.publish(f"{microsoft}/devicecode", self._offer_code)
        internet.publish(f"{microsoft}/token", self._token)

    def introspect(self, request: Request) -> Reply:
        person = self.access_tokens.get(request.fields["token"])
        return Reply(json.dumps({"active": bool(person), "username": person or ""}))

    def _authorize(self, request: Request) -> Reply:
        fields = request.fields
        assert fields["redirect_uri"].startswith(f"http://{LOOPBACK}:")
        self.scope, code = fields["scope"], secrets.token_hex(8)
        self._codes[code] = fields
        answer = {"code": code} if self.person else {"error": "access_denied"}
        query = urlencode(answer | {"state": fields["state"]})
        return Reply(status=302, location=f"{fields['redirect_uri']}?{query}")

    def _offer_code(self, request: Request) -> Reply:
        if request.fields["client_id"] != CLIENT_ID:
            return _error("unauthorized_client")
        self.scope = request.fields["scope"]
        offer = {"device_code": "device-1", "user_code": USER_CODE, "expires_in": 60, "interval": 1}
        return Reply(json.dumps(offer | {"verification_uri": "https://login.example/device"}))

    def _token(self, request: Request) -> Reply:
        fields = request.fields
        if self.down:
            return Reply("<h1>Bad gateway</h1>", 502)
        secret = CLIENT_SECRET if "google" in request.host else None
        if (fields.get("client_id"), fields.get("client_secret")) != (CLIENT_ID, secret):
            return _error("invalid_client", 401)
        match fields["grant_type"]:
            case "authorization_code":
                return self._redeem(fields)
            case "refresh_token":
                return self._renew(fields["refresh_token"])
            case "urn:ietf:params:oauth:grant-type:device_code" if (
                fields["device_code"] == "device-1"
            ):
                if self.device_answers:
                    return _error(self.device_answers.pop(0))
                return self._issue(self.person, offline="offline_access" in self.scope)
        return _error("unsupported_grant_type")

    def _redeem(self, fields) -> Reply:
        asked = self._codes.pop(fields["code"], {})
        digest = hashlib.sha256(fields["code_verifier"].encode()).digest()
        proof = ("S256", base64.urlsafe_b64encode(digest).decode().rstrip("="))
        if proof != (asked.get("code_challenge_method"), asked.get("code_challenge")):
            return _error("invalid_grant")
        if fields["redirect_uri"] != asked["redirect_uri"]:
            return _error("invalid_grant")
        return self._issue(self.person, offline=asked.get("access_type") == "offline")

    def _renew(self, token: str) -> Reply:
        with self._lock:
            person = self.refresh_tokens.get(token)
            if person is None:
                return _error("invalid_grant")
            if self.rotates:
                del self.refresh_tokens[token]
            self.renewals += 1
        time.sleep(0.1)  # Leaves room for a second client to present the spent token.
        return self._issue(person, offline=self.rotates)

    def _issue(self, person: str, *, offline: bool) -> Reply:
        answer = {
            "access_token": secrets.token_urlsafe(self.token_bytes),
            "expires_in": self.lifetime,
        }
        self.access_tokens[answer["access_token"]] = person
        if offline:
            answer["refresh_token"] = secrets.token_urlsafe(1200)
            self.refresh_tokens[answer["refresh_token"]] = person
        return Reply(json.dumps(answer | {"token_type": "Bearer"}))


class _TokenSession(smtp._Session):
    line_length_limit = 12288  # For answers to a challenge (RFC 4954). Commands stay at 512.

    async def auth_XOAUTH2(self, _, arguments):
        given = base64.b64decode(arguments[1]) if arguments[1:] else await self.challenge_auth("")
        fields = given.decode().split("\1")
        username, token = fields[0].removeprefix("user="), fields[1].removeprefix("auth=Bearer ")
        owner = self.event_handler
        accepted = owner.authority.access_tokens.get(token) == username
        encrypted = self.transport.get_extra_info("ssl_object") is not None
        owner.logins.append(smtp.Login(username, token, accepted, encrypted))
        if not accepted:
            await self.challenge_auth('{"status":"401"}')
        return AuthResult(success=accepted, handled=False, auth_data=owner._users.get(username))


class TokenSmtp(smtp.RecordingSmtp):
    """Over STARTTLS, as Microsoft's, and with XOAUTH2."""

    def __init__(self, authority: Authority):
        super().__init__("starttls", public_certificate())
        self.authority = authority

    async def _listen(self):
        return await self._loop.create_server(lambda: _TokenSession(self), LOOPBACK, self.port)


class PublicDovecot(Dovecot):
    """With a certificate for the names of `internet.py`. It takes passwords and tokens."""

    def __init__(self):
        super().__init__()
        self.certificate = public_certificate()
        self.ca_file = self.certificate.ca_file
        self.authority = Authority()
        self._introspection = Web(None)
        self._introspection.pages[f"{LOOPBACK}/introspect"] = self.authority.introspect
        self.smtp = TokenSmtp(self.authority)
        self.smtp_port, self.smtp_security = self.smtp.port, "starttls"
        self._listeners = [self.smtp, self._introspection]

    def _prepare_root(self):
        super()._prepare_root()
        settings: Path = self.root / "oauth2.conf"
        settings.write_text(
            f"introspection_url = http://{LOOPBACK}:{self._introspection.port}/introspect\n"
            "introspection_mode = post\nusername_attribute = username\n"
            "active_attribute = active\nactive_value = true\n"
        )
        self._extra_config = _PASSDB.format(settings=settings)

    def _run_container(self):
        return self._run_locally()  # A container could not reach the authority on our loopback.
