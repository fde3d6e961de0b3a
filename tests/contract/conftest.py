"""The contract holds with the index off, half built and complete."""

import pytest

from mailgw.gateway import lookup, sync
from tests.mail import day

# These differ from `dovecot` only in ways that the index never meets.
_ONLY_WITHOUT_INDEX = ("dovecot-starttls", "dovecot-nomove")


def _fail_on_index_errors(_indexer, error):
    """The server would otherwise cover for a broken index, and every answer would be right."""
    if error.__cause__:
        raise AssertionError from error


@pytest.fixture(params=["off", "building", "complete"])
def index_mode(request, monkeypatch):
    """A call indexes a small mailbox by itself. While `building`, mail before 4 March waits."""
    monkeypatch.setattr(sync.Indexer, "note_failure", _fail_on_index_errors)
    if request.param == "building":
        download_batch = lookup.download_batch

        async def download_newer(session, index, waiting):
            newer = [one for one in waiting if one.arrival >= day(4).timestamp()]
            return await download_batch(session, index, newer)

        monkeypatch.setattr(lookup, "download_batch", download_newer)
    return request.param


def pytest_collection_modifyitems(items):
    def is_needed(item):
        params = getattr(item, "callspec", None) and item.callspec.params
        return not (
            params
            and params.get("index_mode", "off") != "off"
            and params.get("server") in _ONLY_WITHOUT_INDEX
        )

    items[:] = filter(is_needed, items)
