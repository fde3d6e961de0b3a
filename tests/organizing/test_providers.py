"""The traps of each kind of server."""

import pytest

from tests.mail import DELETED, FLAGGED, add_label, day, move, put, set_flags, state_of, subjects_in
from tests.rig.letters import letter
from tests.rig.relay import Relay
from tests.rig.tap import Tap

on_folders = pytest.mark.servers("dovecot", "dovecot-bare")


@on_folders
async def test_removing_a_label_never_removes_the_last_copy(user, assistant):
    home, work = user.label("Home"), user.label("Work")
    add_label(user, home, put(user, "only here", home), work)
    add_label(user, work, put(user, "also in trash", work), "Trash")
    # The same Message-ID, arrival time and size, but other words.
    twin = {"message_id": "<twin@example.org>", "on": 1}
    put(user, "twin", work, text="the real words", **twin)
    put(user, "twin", text="a forged thing", **twin)
    refs = [
        await assistant.ref(subject, work) for subject in ("only here", "also in trash", "twin")
    ]
    result = await assistant.call("label_messages", refs=refs, remove=[home, work])
    assert all("only copy" in one["reason"] for one in result["failed"])
    assert subjects_in(user, work) == ["also in trash", "only here", "twin"]


@on_folders
async def test_each_of_two_last_copies_cannot_vouch_for_the_other(user, assistant):
    home, work = user.label("Home"), user.label("Work")
    add_label(user, home, put(user, "mail", home), work)
    refs = [await assistant.ref("mail", home), await assistant.ref("mail", work)]
    await assistant.call("label_messages", refs=refs, remove=[home, work])
    assert subjects_in(user, home) + subjects_in(user, work) == ["mail"]


@pytest.mark.servers("dovecot", "dovecot-bare", "gluon")
@pytest.mark.parametrize(
    ("tool", "arguments"), [("flag_messages", {"flag": "starred"}), ("delete_messages", {})]
)
async def test_mail_flagged_deleted_since_the_listing_is_spared(user, assistant, tool, arguments):
    put(user, "first")
    uid = put(user, "flagged")
    first, flagged = await assistant.ref("first"), await assistant.ref("flagged")
    await assistant.call("flag_messages", refs=[first], flag="read")
    set_flags(user, "INBOX", uid, DELETED)
    assert (await assistant.call(tool, refs=[flagged], **arguments))["changed"] == 0
    assert [one.flags for one in user.messages() if one.uid == uid] == [(DELETED,)]


@pytest.mark.servers("dovecot", "dovecot-bare", "cyrus", "gluon", "gmail")
@pytest.mark.parametrize("expunging", [False, True])
async def test_flags_changed_since_the_listing_are_counted_and_undone(user, assistant, expunging):
    other = put(user, "other")
    gains, loses = put(user, "gains"), put(user, "loses", flags=[FLAGGED])
    put(user, "plain")
    refs = [await assistant.ref(subject) for subject in ("gains", "loses", "plain")]
    await assistant.call("flag_messages", refs=[await assistant.ref("other")], flag="read")
    with user.imap() as client:
        client.select_folder("INBOX")
        client.add_flags([gains], [FLAGGED])
        client.remove_flags([loses], [FLAGGED])
    if expunging:
        move(user, "INBOX", other, user.path("trash"))
    before = state_of(user)
    result = await assistant.call("flag_messages", refs=refs, flag="starred")
    assert (result["changed"], result["unchanged"]) == (2, 1)
    assert sum(FLAGGED in one.flags for one in user.messages()) == 3
    await assistant.call("undo")
    assert state_of(user) == before


@pytest.mark.servers("gluon", "gmail")
async def test_a_star_comes_off_through_the_starred_view(user, assistant):
    put(user, "mail", flags=[FLAGGED])
    before = state_of(user)
    refs = [await assistant.ref("mail", "starred")]
    result = await assistant.call("flag_messages", refs=refs, flag="starred", value=False)
    assert (result["changed"], [one.flags for one in user.messages()]) == (1, [()])
    await assistant.call("undo")
    assert state_of(user) == before


async def test_round_trips_on_bridge(gluon, connect):
    user = gluon.new_user()
    for number in range(3):
        put(user, f"n{number}")
    with Relay(user.imap_port, delay=0.01) as relay:
        assistant = await connect(user.via(relay))
        refs = [one["ref"] for one in await assistant.search(mailbox="inbox")]
        for tool, arguments, round_trips in [
            ("flag_messages", {"flag": "read"}, 3),
            ("move_messages", {"destination": "archive"}, 6),
        ]:
            relay.reset()
            assert (await assistant.call(tool, refs=refs, **arguments))["changed"] == 3
            assert relay.round_trips == round_trips


async def test_a_hundred_messages_take_one_round_trip(dovecot_user, connect):
    user = dovecot_user
    user.deliver_all([letter(f"n{number}") for number in range(100)], arrived=day(1))
    with Relay(user.imap_port, delay=0.01) as relay:
        assistant = await connect(user.via(relay))
        refs = [one["ref"] for one in await assistant.search(mailbox="inbox", limit=100)]
        await assistant.call("flag_messages", refs=refs[:1], flag="starred")
        for tool, arguments in [
            ("flag_messages", {"flag": "read"}),
            ("move_messages", {"destination": "archive"}),
        ]:
            relay.reset()
            assert (await assistant.call(tool, refs=refs, **arguments))["changed"] == 100
            assert relay.round_trips == 1
            assert relay.bytes_down < 2500  # No FETCH line for each message.
    assert len(user.messages("Archive")) == 100


async def test_mail_newer_than_the_open_mailbox_is_changed_too(dovecot_user, connect):
    assistant = await connect(dovecot_user)
    for subject in ("first", "second", "third"):
        put(dovecot_user, subject)
        result = await assistant.call(
            "flag_messages", refs=[await assistant.ref(subject)], flag="starred"
        )
        assert result["changed"] == 1
    assert {one.flags for one in dovecot_user.messages()} == {(FLAGGED,)}


@pytest.mark.thorough
async def test_a_large_plan_reports_progress(dovecot_user, connect):
    user = dovecot_user
    user.deliver_all([letter(f"n{number}") for number in range(1100)])
    assistant = await connect(user)
    call = {"mailbox": "inbox", "destination": "archive"}
    plan = (await assistant.call("move_messages", **call))["plan"]
    reports = []

    async def note(done, total, _message):
        reports.append((done, total))

    await assistant.client.call_tool("move_messages", call | {"plan": plan}, progress_callback=note)
    assert reports == [(500, 1100), (1000, 1100), (1100, 1100)]
    assert len(user.messages("Archive")) == 1100
    assert (await assistant.call("undo"))["changed"] == 1100


async def test_renaming_cannot_make_a_folder_the_trash(dovecot, connect):
    user = dovecot.new_user()
    put(user, "kept", user.folder("Projects"))
    assistant = await connect(user)
    error = await assistant.error(
        "manage_mailbox", action="rename", name="Projects", new_name="All Mail"
    )
    assert "system role" in error
    assert subjects_in(user, "Projects") == ["kept"]


async def test_bridge_before_its_next_poll(gluon, connect):
    user = gluon.new_user()
    work = user.label("Work")
    add_label(user, "INBOX", put(user, "mail", flags=[FLAGGED]), work)
    before = state_of(user)
    user.delay_updates(None)
    assistant = await connect(user)
    refs = [await assistant.ref("mail", "all")]
    assert (await assistant.call("delete_messages", refs=refs))["changed"] == 1
    assert (await assistant.call("delete_messages", refs=refs))["changed"] == 0
    assert await assistant.subjects() == []
    await assistant.call("undo")
    assert state_of(user) == before


async def test_bridge_labels_and_folders_are_not_confused(gluon, connect):
    user = gluon.new_user()
    folder, label = user.folder("Work"), user.label("Work")
    put(user, "mail")
    assistant = await connect(user)
    refs = [await assistant.ref("mail")]
    assert "not a label" in await assistant.error("label_messages", refs=refs, add=[folder])
    assert "is a label" in await assistant.error("move_messages", refs=refs, destination=label)
    assert "only shows" in await assistant.error("move_messages", refs=refs, destination="Starred")
    await assistant.call("label_messages", refs=refs, add=["Work"])
    await assistant.call("move_messages", refs=refs, destination="Work")
    assert [subjects_in(user, one) for one in ("INBOX", folder, label)] == [[], ["mail"], ["mail"]]


@pytest.mark.parametrize("destination", ["trash", "inbox"])
async def test_bridge_mail_in_no_folder_goes_back_to_none(gluon, connect, destination):
    user = gluon.new_user()
    set_flags(user, "INBOX", put(user, "loose"), DELETED)
    with user.imap() as client:
        client.select_folder("INBOX")
        client.expunge()
    before = state_of(user)
    assistant = await connect(user)
    await assistant.call(
        "move_messages", refs=[await assistant.ref("loose", "all")], destination=destination
    )
    assert subjects_in(user, user.path(destination)) == ["loose"]
    await assistant.call("undo")
    assert state_of(user) == before


async def test_gmail_never_expunges_when_that_would_delete(gmail, connect):
    user = gmail.new_user()
    work = user.label("Work")
    put(user, "only label", work)
    user.configure(show_all_mail=False, last_expunge="delete", language="de")
    with Tap(gmail) as tap:
        assistant = await connect(user.via(tap))
        refs = [await assistant.ref("only label", work)]
        result = await assistant.call("label_messages", refs=refs, remove=[work])
        assert "All Mail" in result["failed"][0]["reason"]
        assert (await assistant.call("delete_messages", refs=refs))["changed"] == 1
        await assistant.call("undo")
        assert not [one for one in tap.commands if "EXPUNGE" in one.name or "Deleted" in one.text]
    assert subjects_in(user, work) == ["only label"]


@pytest.mark.servers("dovecot")
async def test_a_new_trash_cannot_swallow_an_existing_folder(user, connect):
    with user.imap() as client:
        client.create_folder("Papierkorb/Mail")
    with Tap(user.server) as tap:
        tap.rewrite_responses(rb"^\* LIST .* (Trash|Papierkorb)\r\n", b"")
        assistant = await connect(user.via(tap))
        error = await assistant.error("manage_mailbox", action="create", name="Papierkorb")
    assert "system role" in error
