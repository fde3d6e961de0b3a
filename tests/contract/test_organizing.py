import pytest

from tests.mail import (
    DELETED,
    FLAGGED,
    SEEN,
    add_label,
    move,
    put,
    set_flags,
    state_of,
    subjects_in,
)


async def test_move_and_undo(user, assistant):
    filed = user.folder("Filed")
    put(user, "goes", flags=[FLAGGED])
    put(user, "stays")
    before = state_of(user)
    result = await assistant.call(
        "move_messages", refs=[await assistant.ref("goes")], destination="filed"
    )
    assert (result["changed"], subjects_in(user), subjects_in(user, filed)) == (
        1,
        ["stays"],
        ["goes"],
    )
    moved = await assistant.call("get_message", ref=result["refs"][0])
    assert (moved["subject"], moved["mailbox"], moved["starred"]) == ("goes", filed, True)
    assert (await assistant.call("undo", undo_id=result["undo_id"]))["changed"] == 1
    assert state_of(user) == before
    assert "undone already" in await assistant.error("undo", undo_id=result["undo_id"])


async def test_archiving_keeps_labels(user, assistant):
    work = user.label("Work")
    add_label(user, "INBOX", put(user, "done"), work)
    before = state_of(user)
    await assistant.call("move_messages", refs=[await assistant.ref("done")], destination="archive")
    assert subjects_in(user) == []
    assert subjects_in(user, work) == subjects_in(user, user.path("archive")) == ["done"]
    await assistant.call("undo")
    assert state_of(user) == before


async def test_undoing_flags_spares_what_was_flagged_before(user, assistant):
    put(user, "read", flags=[SEEN])
    put(user, "unread")
    before = state_of(user)
    refs = [await assistant.ref("read"), await assistant.ref("unread")]
    result = await assistant.call("flag_messages", refs=refs, flag="read", value=True)
    assert (result["changed"], result["unchanged"]) == (1, 1)
    await assistant.call("flag_messages", refs=refs[:1], flag="starred", value=True)
    assert [one.flags for one in user.messages()] == [(FLAGGED, SEEN), (SEEN,)]
    await assistant.call("undo")
    await assistant.call("undo")
    assert state_of(user) == before
    assert "no change" in await assistant.error("undo")


async def test_labels_are_added_and_removed_without_moving(user, assistant):
    home, work = user.label("Home"), user.label("Work")
    put(user, "mail")
    ref = await assistant.ref("mail")
    for _ in range(2):
        await assistant.call("label_messages", refs=[ref], add=["work"])
        assert subjects_in(user) == subjects_in(user, work) == ["mail"]
    labelled = state_of(user)
    through_label = await assistant.ref("mail", work)
    result = await assistant.call(
        "label_messages", refs=[through_label], add=["Home"], remove=["Work"]
    )
    assert result["changed"] == 1
    assert [subjects_in(user, one) for one in ("INBOX", home, work)] == [["mail"], ["mail"], []]
    await assistant.call("undo")
    assert state_of(user) == labelled


async def test_delete_is_trash_and_undo_survives_a_restart(user, connect):
    work = user.label("Work")
    add_label(user, "INBOX", put(user, "unwanted", flags=[FLAGGED]), work)
    before = state_of(user)
    assistant = await connect(user)
    result = await assistant.call("delete_messages", refs=[await assistant.ref("unwanted")])
    assert (subjects_in(user), subjects_in(user, user.path("trash"))) == ([], ["unwanted"])
    again = await assistant.call("delete_messages", refs=result["refs"])
    assert (again["changed"], again["unchanged"]) == (0, 1)
    assert subjects_in(user, user.path("trash")) == ["unwanted"]
    await (await connect(user)).call("undo")
    assert state_of(user) == before


async def test_a_query_previews_and_its_plan_acts_on_exactly_that(user, assistant):
    for number in range(3):
        put(user, f"offer {number}", sender="shop@example.net")
    put(user, "letter")
    before = state_of(user)
    call = {"query": "from:shop@example.net", "destination": "archive"}
    preview = await assistant.call("move_messages", **call)
    assert preview["count"] == len(preview["sample"]) == 3
    assert state_of(user) == before
    put(user, "late offer", sender="shop@example.net")
    other = await assistant.error("move_messages", plan=preview["plan"], destination="trash")
    assert "another change" in other
    assert (await assistant.call("move_messages", **call, plan=preview["plan"]))["changed"] == 3
    assert subjects_in(user) == ["late offer", "letter"]
    assert "already" in await assistant.error("move_messages", **call, plan=preview["plan"])


async def test_stale_and_vanished_refs_touch_nothing(user, assistant):
    """Other tools have claimed success here, or deleted another message instead."""
    folder = user.folder("Filed")
    uid = put(user, "vanishes")
    put(user, "first", folder)
    put(user, "second", folder)
    refs = [await assistant.ref("vanishes"), await assistant.ref("first", folder), "nonsense"]
    await assistant.call("flag_messages", refs=refs[:2], flag="starred")
    move(user, "INBOX", uid, user.path("spam"))
    user.reset_uidvalidity(folder)
    before = state_of(user)
    for tool, arguments in [
        ("delete_messages", {}),
        ("flag_messages", {"flag": "read"}),
        ("flag_messages", {"flag": "starred"}),
        ("move_messages", {"destination": "inbox"}),
    ]:
        result = await assistant.call(tool, refs=refs, **arguments)
        assert result.keys() == {"changed", "failed"}
        assert (result["changed"], {one["ref"] for one in result["failed"]}) == (0, set(refs))
    assert state_of(user) == before


async def test_a_repeated_move_does_nothing_and_says_so(user, assistant):
    put(user, "once")
    call = {"refs": [await assistant.ref("once")], "destination": "trash"}
    await assistant.call("move_messages", **call)
    before = state_of(user)
    result = await assistant.call("move_messages", **call)
    assert (result["changed"], len(result["failed"])) == (0, 1)
    assert state_of(user) == before


async def test_bad_destinations_lose_nothing(user, assistant):
    gone = user.folder("Gone")
    put(user, "mail")
    refs = [await assistant.ref("mail")]
    with user.imap() as client:
        client.delete_folder(gone)
    before = state_of(user)
    for destination, cause in [
        ("Arhcive", "no mailbox"),
        ("Gone", "no mailbox"),
        ("drafts", "Nothing"),
        ("sent", "Nothing"),
    ]:
        assert cause in await assistant.error("move_messages", refs=refs, destination=destination)
    for label in ("trash", "inbox", "drafts"):
        assert "not a label" in await assistant.error("label_messages", refs=refs, add=[label])
    assert state_of(user) == before


async def test_other_mail_flagged_deleted_survives(user, assistant):
    if user.server.semantics == "gmail":
        user.configure(auto_expunge=False)
    work = user.label("Work")
    put(user, "target")
    for mailbox in ("INBOX", work):
        set_flags(user, mailbox, put(user, "bystander", mailbox), DELETED)
    ref = await assistant.ref("target")
    await assistant.call("label_messages", refs=[ref], add=[work])
    await assistant.call("label_messages", refs=[ref], remove=[work])
    await assistant.call("delete_messages", refs=[ref])
    for mailbox in ("INBOX", work):
        assert "bystander" in [one.subject for one in user.messages(mailbox)]
        assert subjects_in(user, mailbox) == []


async def test_undo_leaves_alone_what_the_user_changed_since(user, assistant):
    filed = user.folder("Filed")
    put(user, "one")
    put(user, "two")
    refs = [await assistant.ref("one"), await assistant.ref("two")]
    await assistant.call("move_messages", refs=refs, destination=filed)
    (uid,) = (one.uid for one in user.messages(filed) if one.subject == "two")
    move(user, filed, uid, user.path("spam"))
    result = await assistant.call("undo")
    assert (result["changed"], len(result["failed"])) == (1, 1)
    assert "Left alone" in result["failed"][0]["reason"]
    assert (subjects_in(user), subjects_in(user, user.path("spam"))) == (["one"], ["two"])


@pytest.mark.servers("gluon", "gmail")
@pytest.mark.parametrize("view", ["Work", "all"])
async def test_a_ref_from_a_label_or_all_mail_acts_on_the_real_message(user, assistant, view):
    work, filed = user.label("Work"), user.folder("Filed")
    add_label(user, "INBOX", put(user, "mail"), work)
    before = state_of(user)
    refs = [await assistant.ref("mail", view)]
    await assistant.call("move_messages", refs=refs, destination=filed)
    assert [subjects_in(user, one) for one in ("INBOX", filed, work)] == [[], ["mail"], ["mail"]]
    for _ in range(2):
        await assistant.call("delete_messages", refs=refs)
        assert subjects_in(user, user.path("trash")) == ["mail"]
    await assistant.call("undo")
    await assistant.call("undo")
    assert state_of(user) == before


async def test_nothing_moves_into_or_out_of_an_excluded_mailbox(user, connect):
    private = user.folder("Outer/Private")
    put(user, "secret", private)
    put(user, "public")
    secret = await (await connect(user)).ref("secret", private)
    assistant = await connect(user, exclude="Private")
    public, before = await assistant.ref("public"), state_of(user)
    assert "no mailbox" in await assistant.error(
        "move_messages", refs=[public], destination=private
    )
    assert (await assistant.call("move_messages", refs=[secret], destination="inbox"))[
        "changed"
    ] == 0
    assert (await assistant.call("delete_messages", query="secret"))["count"] == 0
    for arguments in (
        {"action": "rename", "name": "Outer", "new_name": "Exposed"},
        {"action": "delete", "name": "Outer"},
        {"action": "create", "name": "Outer/Private/Inside"},
    ):
        assert "Private" not in await assistant.error("manage_mailbox", **arguments)
    assert state_of(user) == before


async def test_mailboxes_are_created_renamed_deleted_and_all_undone(user, assistant):
    before = user.mailboxes()
    created = await assistant.call("manage_mailbox", action="create", name="Büro", kind="label")
    assert set(user.mailboxes()) - set(before) == {created["name"]}
    assert created["name"] == user.label("Büro")
    renamed = await assistant.call(
        "manage_mailbox", action="rename", name="büro", new_name="Office"
    )
    assert set(user.mailboxes()) - set(before) == {renamed["name"]}
    await assistant.call("manage_mailbox", action="delete", name="Office")
    assert user.mailboxes() == before
    for expected in ({renamed["name"]}, {created["name"]}, set()):
        assert (await assistant.call("undo"))["changed"] == 1
        assert set(user.mailboxes()) - set(before) == expected


async def test_dangerous_mailbox_changes_are_refused(user, assistant):
    put(user, "kept", user.folder("Full"))
    put(user, "mail")
    before = state_of(user)
    for arguments, cause in [
        ({"action": "delete", "name": "Full"}, "permanent_delete"),
        ({"action": "delete", "name": "trash"}, "system mailbox"),
        ({"action": "rename", "name": "inbox", "new_name": "Old"}, "system mailbox"),
        ({"action": "create", "name": "full"}, "exists"),
        ({"action": "create", "name": "a\r\nx DELETE Full"}, "control character"),
        ({"action": "create", "name": "../elsewhere"}, "Choose another"),
    ]:
        assert cause in await assistant.error("manage_mailbox", **arguments)
    if user.server.semantics != "proton":
        inside = f"{user.path('trash')}/Full"
        assert "inside" in await assistant.error(
            "manage_mailbox", action="rename", name="Full", new_name=inside
        )
    refs = [await assistant.ref("mail")]
    assert "permanent_delete" in await assistant.error("delete_messages", refs=refs, permanent=True)
    assert state_of(user) == before
