"""The contract holds with the index off, half built and complete."""

import pytest

from mailgw.gateway import sync
from mailgw.gateway.finding import lookup
from tests.mail import day

# ALL_TESTS=1, as in CI, runs every file on every server in every mode. Otherwise a server
# that differs from `dovecot` in one way runs only the file about that, and only some use the index.
_FILES = {"dovecot-starttls": "test_reading.py", "dovecot-nomove": "test_organizing.py"}
_SERVERS = {
    "building": ("dovecot", "gluon"),
    "complete": ("dovecot", "dovecot-bare", "gluon", "gmail"),
}
# These use the index mostly to find their mail.
_FEWER_SERVERS = {"building": (), "complete": ("dovecot", "gluon")}
_LITTLE_INDEX = ("test_organizing.py", "test_reading.py", "test_watching.py")


def _fail_on_index_errors(_indexer, error):
    """The server would otherwise cover for a broken index, and every answer would be right."""
    if error.__cause__:
        raise AssertionError from error


async def _key_without_scrypt(_account):
    return bytes(32)


@pytest.fixture(params=["off", "building", "complete"])
def index_mode(request, monkeypatch):
    """A call indexes a small mailbox by itself. While `building`, mail before 4 March waits."""
    monkeypatch.setattr(sync.Indexer, "note_failure", _fail_on_index_errors)
    monkeypatch.setattr(sync.secrets, "index_key", _key_without_scrypt)
    if request.param == "building":
        download_batch = lookup.download_batch

        async def download_newer(index, waiting, session):
            newer = [one for one in waiting if one.arrival >= day(4).timestamp()]
            return await download_batch(index, newer, session)

        monkeypatch.setattr(lookup, "download_batch", download_newer)
    return request.param


def pytest_itemcollected(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    mode, server, file = params.get("index_mode", "off"), params.get("server"), item.path.name
    if mode == "off":
        is_core = _FILES.get(server, file) == file
    else:
        servers = _FEWER_SERVERS if file in _LITTLE_INDEX else _SERVERS
        is_core = (server or "dovecot") in servers[mode]
    if not is_core:
        item.add_marker("thorough")
