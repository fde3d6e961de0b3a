import base64

import pytest

from tests.http_server import HttpServer
from tests.soak import calls
from tests.soak.planted import Planted


@pytest.mark.servers("dovecot", "gluon")
async def test_no_tool_log_or_file_shows_a_planted_secret(user, tmp_path):
    planted = Planted(user)
    # Before the exclusion the mail is readable, and has refs that work.
    with HttpServer(**planted.environment(tmp_path, exclude="")) as server:
        async with server.assistant(planted.token) as assistant:
            call = calls.Caller(assistant.client, planted)
            hidden = [
                (await call.refs(f"swordfish in:{mailbox}"))[0] for mailbox in ("Private", "Work")
            ]
            await call("read_attachment", ref=hidden[0], id="2")
    assert {leak.split()[0] for leak in call.leaks} == {"password", "token", "phrase"}

    with HttpServer(**planted.environment(tmp_path)) as server:
        async with server.assistant(planted.token) as assistant:
            call = calls.Caller(assistant.client, planted)
            await calls.watch(call)
            planted.deliver_excluded()
            for ref in hidden:
                await calls.read(call, ref)
                await calls.write(call, ref)
                await calls.organize(call, ref)
            await calls.use_every_tool(call, *await call.refs("in:inbox filename:seeds"))
            assert set(call.answered) == set(await assistant.tool_names()), call.errors
        assert server.post(planted.token + "x").status_code == 401
        assert call.leaks + planted.in_log(server.log) + planted.in_files(tmp_path) == []
    (sent,) = user.messages(user.path("sent"))
    assert planted.in_result(sent.raw.decode()) == []


def test_the_search_finds_a_secret_in_base64(dovecot_user, tmp_path):
    planted = Planted(dovecot_user)
    (tmp_path / "trace").write_bytes(base64.b64encode(f"\0me\0{dovecot_user.password}".encode()))
    assert planted.in_files(tmp_path) == [f"password in {tmp_path / 'trace'}"]
