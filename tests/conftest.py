"""Servers start when a test first asks for them, once in each test process."""

import contextlib
import gc
import os
import shutil

import keyring
import keyring.backends.fail
import pytest

from tests.rig.mailpit import Mailpit
from tests.rig.process import Unavailable, in_ci
from tests.rig.servers import CONTRACT_SERVERS, Servers

pytest_plugins = ["tests.assistant"]


def pytest_configure(config):
    # The servers make and delete many small files, which is far quicker in memory.
    if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2 * 2**30:
        os.environ.setdefault("RIG_DATA", "/dev/shm")
    config.addinivalue_line("markers", "servers(*names): run `server` and `user` on these alone")
    config.addinivalue_line("markers", "thorough: runs only with ALL_TESTS=1, as in CI")


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("ALL_TESTS"):
        config.hook.pytest_deselected(items=[one for one in items if _is_thorough(one)])
        items[:] = [one for one in items if not _is_thorough(one)]


def _is_thorough(item):
    return item.get_closest_marker("thorough") is not None


def pytest_collection_finish():
    """Thousands of collected tests would make every garbage collection slow."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_generate_tests(metafunc):
    if "server" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("servers")
    names = marker.args if marker else CONTRACT_SERVERS
    if unknown := set(names) - set(CONTRACT_SERVERS):
        raise ValueError(f"No server is called {unknown}. Choose from {CONTRACT_SERVERS}.")
    metafunc.parametrize("server", names, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _skip_if_unavailable():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with _skip_if_unavailable():
        return (yield)


@contextlib.contextmanager
def _skip_if_unavailable():
    try:
        yield
    except Unavailable as missing:
        if in_ci():
            raise
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def rig():
    with Servers() as servers:
        yield servers


def _isolate(monkeypatch, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("MAILGW_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MAILGW_HOME", str(tmp_path_factory.mktemp("mailgw-home")))
    monkeypatch.setenv("MAILGW_NO_DISCOVERY", "1")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    keyring.set_keyring(keyring.backends.fail.Keyring())


@pytest.fixture(scope="session", autouse=True)
def _isolated_run(tmp_path_factory):
    """Keep even the fixtures that outlive a test from the developer's accounts and keyring."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        _isolate(monkeypatch, tmp_path_factory)
        yield


@pytest.fixture(autouse=True)
def _isolated_test(monkeypatch, tmp_path_factory, rig):
    _isolate(monkeypatch, tmp_path_factory)
    rig.reset_smtp()


@pytest.fixture
def server(request, rig):
    return rig.get(request.param)


@pytest.fixture
def user(server):
    return server.new_user()


@pytest.fixture(scope="session")
def dovecot(rig):
    return rig.get("dovecot")


@pytest.fixture(scope="session")
def greenmail(rig):
    return rig.get("greenmail")


@pytest.fixture(scope="session")
def gluon(rig):
    return rig.get("gluon")


@pytest.fixture(scope="session")
def gmail(rig):
    return rig.get("gmail")


@pytest.fixture
def dovecot_user(dovecot):
    return dovecot.new_user()


@pytest.fixture(params=["starttls", "tls"])
def mailpit(request):
    with Mailpit(request.param) as started:
        yield started
