import pytest


@pytest.fixture
def index_mode():
    return "complete"
