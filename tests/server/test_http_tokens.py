"""Two tokens on one server: nothing of one's account reaches the other."""

import asyncio
import contextlib
import os
import selectors
import socket
import uuid
from pathlib import Path

import pytest
from mcp import MCPError
from mcp_types import ElicitResult

from mailgw.gateway.setup.tokens import create_token, revoke_token
from mailgw.server.http_caller import MAX_REQUESTS, MAX_SESSIONS
from tests.assistant import run_mailgw
from tests.http_server import ACCEPT, ERAS, PING, HttpServer, bearer, write_config
from tests.mail import put, state_of, subjects_in
from tests.rig.process import wait_until


@pytest.fixture(scope="module")
def ann(dovecot):
    return dovecot.new_user()


@pytest.fixture(scope="module")
def bob(dovecot):
    return dovecot.new_user()


@pytest.fixture(scope="module")
def shared(tmp_path_factory, ann, bob):
    home = tmp_path_factory.mktemp("shared-home")
    write_config(home, {"ann": ann, "bob": bob}, permanent_delete=True)
    with HttpServer(MAILGW_HOME=str(home), MAILGW_HTTP_TOKEN="master") as served:
        yield home, served


@pytest.fixture
def served(shared, monkeypatch):
    monkeypatch.setenv("MAILGW_HOME", str(shared[0]))
    return shared[1]


def token(*accounts, access="send"):
    return create_token(unique(), accounts, access)[0]


def unique():
    return f"w{uuid.uuid4().hex[:10]}"


@pytest.fixture(params=ERAS)
async def pair(request, served):
    """Ann's assistant and Bob's."""
    async with (
        served.assistant(token("ann"), request.param) as hers,
        served.assistant(token("bob"), request.param) as his,
    ):
        yield hers, his


async def test_a_token_sees_only_its_accounts(served, pair, ann, bob):
    hers, his = pair
    word = unique()
    put(ann, f"{word} ann")
    put(bob, f"{word} bob")
    found = await asyncio.gather(*(one.subjects(word) for one in [hers, his] * 10))
    assert found == [[f"{word} ann"], [f"{word} bob"]] * 10
    assert [one["name"] for one in (await his.call("list_accounts"))["accounts"]] == ["bob"]
    for name in ("ann", ann.email):
        assert "Choose from: bob." in await his.error("list_messages", account=name)
    for both in (token("ann", "bob"), "master"):
        async with served.assistant(both) as assistant:
            assert sorted(await assistant.subjects(word)) == [f"{word} ann", f"{word} bob"]


async def test_no_tool_takes_a_ref_of_another_account(pair, ann, bob, dovecot):
    hers, his = pair
    put(ann, subject := unique(), attachments=[("a.txt", "text/plain", b"private")])
    ref, before = await hers.ref(subject), (state_of(ann), state_of(bob))
    needed = {"id": "a.txt", "destination": "archive", "flag": "read", "add": ["Archive"]}
    letter = {"to": ["eve@example.org"], "subject": "Hi", "text": "Hi"}
    tried = []
    for tool in (await his.client.list_tools()).tools:
        takes = tool.input_schema["properties"]
        for name in (name for name in takes if name.endswith(("ref", "refs"))):
            rest = {} if name == "draft_ref" else needed | letter
            arguments = {key: value for key, value in rest.items() if key in takes} | {name: ref}
            (said,) = (await his.client.call_tool(tool.name, arguments)).content
            assert "not served here" in said.text and subject not in said.text, (tool.name, name)
            tried.append(name)
    assert set(tried) >= {"ref", "refs", "reply_to_ref", "forward_ref", "draft_ref", "replace_ref"}
    assert (state_of(ann), state_of(bob)) == before and not dovecot.smtp.received


async def test_plans_and_undo_stay_with_their_account(pair, ann, bob):
    hers, his = pair
    subject = unique()
    for user in (ann, bob):
        put(user, subject)
    await his.call("move_messages", refs=[await his.ref(subject)], destination="archive")
    move = {"query": subject, "destination": "archive"}
    plan = (await hers.call("move_messages", **move))["plan"]
    assert "no such plan" in await his.error("move_messages", **move, plan=plan)
    assert subject in subjects_in(ann)

    undo_id = (await hers.call("move_messages", **move, plan=plan))["undo_id"]
    assert "no change" in await his.error("undo", undo_id=undo_id)
    await his.call("undo")  # Ann's change is the latest on the server, but not his.
    assert subject in subjects_in(bob) and subject in subjects_in(ann, "Archive")
    await hers.call("undo")
    assert subject in subjects_in(ann)


async def test_a_page_cursor_shows_nothing_of_its_account(pair, ann, bob):
    hers, his = pair
    word = unique()
    put(bob, f"{word} bob", on=1)
    put(ann, f"{word} ann", on=2)
    put(ann, f"{word} ann again", on=3)
    cursor = (await hers.call("search_messages", query=word, limit=1))["next_cursor"]
    assert await hers.subjects(word, cursor=cursor) == [f"{word} ann"]
    assert await his.subjects(word, cursor=cursor) == [f"{word} bob"]


async def test_poll_cursors_of_one_name_are_apart(pair, ann, bob):
    hers, his = pair
    poll = {"name": unique(), "advance": False}
    for assistant in pair:
        await assistant.call("poll_mailbox", **poll)
    put(ann, "For Ann")
    put(bob, "For Bob")
    checkpoint = (await hers.call("poll_mailbox", **poll))["checkpoint"]
    assert "not one of this cursor's" in await his.error("poll_mailbox", **poll, commit=checkpoint)
    for assistant, subject in [(his, "For Bob"), (hers, "For Ann")]:
        batch = await assistant.call("poll_mailbox", name=poll["name"])
        assert [one["subject"] for one in batch["messages"]] == [subject]


async def test_a_saved_file_cannot_be_attached_by_another(pair, ann, bob):
    hers, his = pair
    put(ann, subject := unique(), attachments=[("pay.txt", "text/plain", b"private")])
    path = Path((await hers.call("save_attachment", ref=await hers.ref(subject), id="2"))["path"])
    letter = {"to": ["eve@example.org"], "subject": subject, "text": "Hi"}
    password = Path(os.environ["MAILGW_HOME"], "ann.password")
    for name in (str(path), f"../{path.parent.name}/{path.name}", str(password)):
        assert "cannot be attached" in await his.error("create_draft", **letter, attachments=[name])
    await hers.call("create_draft", **letter, attachments=[str(path)])
    assert subject in subjects_in(ann, "Drafts") and subject not in subjects_in(bob, "Drafts")


@pytest.mark.parametrize("other_account", ["bob", "ann"])
async def test_an_approval_counts_only_for_the_token_that_was_asked(served, dovecot, other_account):
    async def never(*_):
        raise AssertionError("This test carries the answer itself.")

    letter = {"to": ["eve@example.org"], "subject": unique(), "text": "Hi"}
    options = {"mode": "2026-07-28", "elicitation_callback": never}
    async with (
        served.assistant(token("ann"), **options) as asked,
        served.assistant(token(other_account), **options) as other,
    ):
        question = await asked.client.session.call_tool(
            "send_message", letter, allow_input_required=True
        )
        yes = ElicitResult(action="accept", content={"confirm": "yes"})
        answer = {
            "request_state": question.request_state,
            "input_responses": dict.fromkeys(question.input_requests, yes),
        }
        with pytest.raises(MCPError, match="requestState"):
            await other.client.session.call_tool("send_message", letter, **answer)
        assert dovecot.smtp.received == []
        await asked.client.session.call_tool("send_message", letter, **answer)
        assert len(dovecot.smtp.received) == 1


def test_a_session_belongs_to_the_token_that_opened_it(served):
    hers = token("ann")
    session = served.open_session(hers)
    answer = {"jsonrpc": "2.0", "id": 1, "result": {"action": "accept"}}
    for other in (token("bob"), token("ann"), "master"):
        headers = ACCEPT | bearer(other) | {"Mcp-Session-Id": session}
        assert served.post(other, PING, session).status_code == 404
        assert served.post(other, answer, session).status_code == 404
        assert served.http.get(served.url, headers=headers).status_code == 404
        assert served.http.delete(served.url, headers=headers).status_code == 404
    assert served.post(None, PING, session).status_code == 401
    assert served.post(hers, PING, session).status_code == 200


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("access", ["read", "organize", "send"])
async def test_tools_and_prompts_follow_the_level(served, ann, era, access):
    put(ann, subject := unique())
    async with served.assistant(token("ann", access=access), era) as assistant:
        tools = await assistant.tool_names()
        prompts = [one.name for one in (await assistant.client.list_prompts()).prompts]
        assert "search_messages" in tools and "triage_inbox" in prompts
        assert ("move_messages" in tools) == ("clean_up_by_sender" in prompts) == (access != "read")
        assert ("send_message" in tools) == (access == "send")
        refs = [await assistant.ref(subject)]
        await assistant.client.call_tool("delete_messages", {"refs": refs})
        assert (subject in subjects_in(ann)) == (access == "read")
        if access != "send":
            assert "do not allow" in await assistant.error("send_message", to=["e@example.org"])


def test_a_revocation_ends_requests_and_streams_in_a_running_server(served):
    hers, his = token("ann"), token("bob")
    session, other_session = served.open_session(hers), served.open_session(his)
    with served.event_stream(hers, session) as stream:
        revoke_token(hers)
        assert served.post(hers, PING, session).status_code == 401
        stream.read()  # Returns only once the server has ended it.
    assert served.post(his, PING, other_session).status_code == 200
    assert "was revoked" in served.log and "Traceback" not in served.log


@pytest.mark.parametrize("era", ERAS)
async def test_a_revocation_ends_a_call_that_is_waiting(served, era):
    hers = token("ann")
    async with served.assistant(hers, era) as assistant:
        waiting = asyncio.create_task(
            assistant.call("wait_for_message", query=unique(), timeout=20)
        )
        await assistant.call("list_messages")
        revoke_token(hers)
        with pytest.raises(MCPError):
            await waiting
    assert "Traceback" not in served.log


@pytest.mark.parametrize("era", ERAS)
async def test_a_yes_after_the_revocation_sends_nothing(served, dovecot, era):
    hers = token("ann")

    async def revoke_and_approve(*_):
        revoke_token(hers)
        return ElicitResult(action="accept", content={"confirm": "yes"})

    async with served.assistant(hers, era, elicitation_callback=revoke_and_approve) as assistant:
        with pytest.raises(MCPError):
            await assistant.call(
                "send_message", to=["eve@example.org"], subject=unique(), text="Hi"
            )
    assert served.post(hers).status_code == 401 and dovecot.smtp.received == []


def test_a_token_at_its_limit_of_sessions_keeps_no_other_out(served):
    hers = token("ann")
    with contextlib.ExitStack() as streams:
        for _ in range(MAX_SESSIONS):
            streams.enter_context(served.event_stream(hers, served.open_session(hers)))
        assert served.post(hers).status_code == 503
        assert served.post(token("bob")).status_code == 200


def test_a_token_at_its_limit_of_requests_keeps_no_other_out(served):
    hers = token("ann")
    unfinished = (
        f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {hers}\r\n"
        "Content-Length: 2\r\n\r\n{"
    )
    with contextlib.ExitStack() as connections, selectors.DefaultSelector() as answered:
        for _ in range(MAX_REQUESTS + 1):
            connection = socket.create_connection(("127.0.0.1", int(served.port)))
            connections.enter_context(connection).sendall(unfinished.encode())
            answered.register(connection, selectors.EVENT_READ)
        ((refused, _),) = answered.select(30)
        assert refused.fileobj.recv(100).startswith(b"HTTP/1.1 429")
        assert served.post(token("bob")).status_code == 200
    wait_until(lambda: served.post(hers).status_code == 200, "room", 20)


def test_a_damaged_store_admits_no_stored_token(served):
    hers, store = token("ann"), Path(os.environ["MAILGW_HOME"], "state", "tokens.json")
    assert served.post(hers).status_code == 200
    whole = store.read_bytes()
    store.write_bytes(whole[:-20])
    statuses = [served.post(one).status_code for one in (hers, "master")]
    store.write_bytes(whole)
    assert statuses == [503, 200] and served.post(hers).status_code == 200


async def test_a_reused_name_grants_nothing_and_no_token_raises_a_level(ann, bob, dovecot):
    home = os.environ["MAILGW_HOME"]
    write_config(home, {"work": ann, "home": bob})
    one, both = token("work"), token("work", "home")
    write_config(home, {"work": dovecot.new_user(), "home": bob, "renamed": ann}, access="read")
    assert "work (lapsed)" in run_mailgw("token", "list").stdout
    with HttpServer() as served:
        assert served.post(one).status_code == 403
        async with served.assistant(both) as assistant:
            (account,) = (await assistant.call("list_accounts"))["accounts"]
            assert (account["address"], account["access"]) == (bob.email, "read")
            assert "move_messages" not in await assistant.tool_names()


def test_a_folder_shared_later_stops_the_token_that_could_read_it(ann, bob, tmp_path):
    write_config(os.environ["MAILGW_HOME"], {"ann": ann, "bob": bob})
    one, both = token("ann"), token("ann", "bob")
    with HttpServer(MAILGW_ATTACHMENTS_DIR=str(tmp_path)) as served:
        refused = served.post(one)
        assert refused.status_code == 403 and "attachments_dir" in refused.text
        assert served.post(both).status_code == 200
