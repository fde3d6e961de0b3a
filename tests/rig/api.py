"""Calls to the HTTP APIs of GreenMail and Mailpit."""

import contextlib
import http.client
import json

from tests.rig.process import LOOPBACK


def request(port: int, method: str, path: str, body: dict | None = None) -> bytes:
    # Not urllib, which would follow the developer's proxy settings.
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=60)) as connection:
        payload = None if body is None else json.dumps(body)
        connection.request(method, path, payload, {"Content-Type": "application/json"})
        response = connection.getresponse()
        content = response.read()
    if response.status != 200:
        raise ConnectionError(f"{method} {path}: {response.status} {content!r}")
    return content
