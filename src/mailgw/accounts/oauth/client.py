"""Requests to the provider's authorization server, through Authlib. Every call blocks."""

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field

from mailgw.accounts.account import OAuthClient
from mailgw.model.errors import ConnectionFailed, LoginFailed

REQUEST_SECONDS = 20.0
# RFC 6749 makes `expires_in` optional. A token that ends sooner is renewed when it is refused.
_USUAL_LIFETIME = 3600
_TEMPORARY = ("temporarily_unavailable", "server_error")

# Printable ASCII (RFC 6749 appendix A), so that a token cannot add a field to a SASL message.
Token = Annotated[str, Field(pattern=r"^[ -~]+$", max_length=32_000, repr=False)]


class Grant(BaseModel):
    """What the keyring holds for an account that has signed in."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    version: Literal[1] = 1
    client_id: str
    client_secret: str | None = Field(repr=False)
    refresh_token: Token
    access_token: Token
    expires_at: int


class Denied(LoginFailed):
    """An error response (RFC 6749 section 5.2)."""

    def __init__(self, client: OAuthClient, code: str, description: str) -> None:
        self.code = code
        self.reason = f"{_host(client)} answered {code[:50]}: {description[:300]}".rstrip(": .")
        super().__init__(f"{self.reason}. Check the client ID. {client.provider.client_hint}")


@contextmanager
def session(client: OAuthClient, secret: str | None, **options: Any) -> Iterator[Any]:
    """Authlib's client. Whatever goes wrong in the block becomes an error of ours."""
    import httpx2
    import truststore
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.httpx_client import OAuth2Client

    try:
        with OAuth2Client(
            client.client_id,
            secret,
            token_endpoint_auth_method="client_secret_post" if secret else "none",
            verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            timeout=REQUEST_SECONDS,
            **options,
        ) as opened:
            yield opened
    except AuthlibBaseError as error:
        if error.error in _TEMPORARY:
            raise _unavailable(client, "it is temporarily unavailable") from None
        raise Denied(client, str(error.error), str(error.description or "")) from None
    except httpx2.HTTPStatusError as error:
        raise _unavailable(client, f"HTTP status {error.response.status_code}") from None
    except httpx2.HTTPError as error:
        raise _unavailable(client, str(error) or type(error).__name__) from None
    except (ValueError, TypeError):
        raise _unavailable(client, "its answer is not valid OAuth") from None


def grant_from(client: OAuthClient, secret: str | None, answer: Mapping[str, Any]) -> Grant:
    """Call it within `session`. On a renewal, Authlib carries the refresh token over."""
    if answer.get("access_token") and not answer.get("refresh_token"):
        raise LoginFailed(
            f"{_host(client)} gave no refresh token, so the login would end within hours. Allow "
            "offline access for the client, and sign in again."
        )
    return Grant.model_validate(
        {
            "client_id": client.client_id,
            "client_secret": secret,
            "refresh_token": answer.get("refresh_token"),
            "access_token": answer.get("access_token"),
            "expires_at": int(time.time()) + int(answer.get("expires_in") or _USUAL_LIFETIME),
        }
    )


def _host(client: OAuthClient) -> str:
    return urlsplit(client.provider.token_url).netloc


def _unavailable(client: OAuthClient, reason: str) -> ConnectionFailed:
    return ConnectionFailed(
        f"Cannot get an OAuth token from {_host(client)} ({reason[:200]}). Check the network, "
        "then try again."
    )
