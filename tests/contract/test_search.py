import pytest

from tests.mail import ANSWERED, FLAGGED, SEEN, add_label, day, move, put

_filled = {}


@pytest.fixture
def user(server):
    """Searching changes nothing, so each server's mailbox is filled once."""
    if server not in _filled:
        _filled[server] = user = server.new_user()
        _fill(user)
    return _filled[server]


def _fill(user):
    work = user.label("Work")
    invoice = put(
        user,
        "Invoice 41",
        on=day(1, hour=0),
        sender="Billing <billing@harbour.example>",
        text="Please pay the quarterly amount.",
        flags=[SEEN],
        attachments=[("march-statement.pdf", "application/pdf", b"%PDF" * 20_000)],
    )
    add_label(user, "INBOX", invoice, work)
    put(user, "Lunch plans", on=day(2, hour=23), cc="kim@example.net", flags=[SEEN, ANSWERED])
    put(user, "Grüße aus Zürich", on=day(3, hour=0), text="Schöne Tage am See.", flags=[FLAGGED])
    put(user, "会議の予定", on=4, text="明日の会議室は五階です。")
    put(user, "Digest", on=5, headers={"List-Id": "Gardeners <garden.lists.example>"})
    put(user, "Reply", user.path("sent"), on=6, sender=user.email, to="Bo <bo@example.net>")
    put(user, "Old lunch", user.path("archive"), on=7, text="The amount was quarterly.")
    move(user, "INBOX", put(user, "Binned lunch", on=8), user.path("trash"))
    put(user, "Spam lunch", user.path("spam"), on=9)


INBOX = ["Digest", "会議の予定", "Grüße aus Zürich", "Lunch plans", "Invoice 41"]
QUERIES = {
    "": ["Old lunch", "Reply", *INBOX],
    "lunch": ["Old lunch", "Lunch plans"],
    "LUNCH in:anywhere": ["Spam lunch", "Binned lunch", "Old lunch", "Lunch plans"],
    "lunch in:trash": ["Binned lunch"],
    "lunch -in:inbox": ["Old lunch"],
    "in:archive": ["Old lunch"],
    "in:sent OR in:spam": ["Spam lunch", "Reply"],
    "in:sent OR invoice": ["Reply", "Invoice 41"],
    "quarterly amount": ["Old lunch", "Invoice 41"],
    '"quarterly amount"': ["Invoice 41"],
    "quarterly -invoice": ["Old lunch"],
    "digest OR invoice": ["Digest", "Invoice 41"],
    "(digest is:unread) OR (subject:lunch is:read) OR (old -plans)": [
        "Old lunch",
        "Digest",
        "Lunch plans",
    ],
    "-(lunch is:read) lunch": ["Old lunch"],
    "(digest OR lunch) is:read": ["Lunch plans"],
    "-(digest OR lunch) in:inbox is:unread": ["会議の予定", "Grüße aus Zürich"],
    "from:billing@harbour.example": ["Invoice 41"],
    "from:harbour": ["Invoice 41"],
    "from:me": ["Reply"],
    "to:bo@example.net": ["Reply"],
    "cc:kim": ["Lunch plans"],
    "subject:(old lunch)": ["Old lunch"],
    "subject:quarterly": [],
    "label:work": ["Invoice 41"],
    "in:inbox label:work": ["Invoice 41"],
    "in:inbox -label:work": INBOX[:4],
    "is:starred": ["Grüße aus Zürich"],
    "is:answered": ["Lunch plans"],
    "has:attachment": ["Invoice 41"],
    "-has:attachment quarterly": ["Old lunch"],
    "has:attachment OR digest": ["Digest", "Invoice 41"],
    "filename:pdf": ["Invoice 41"],
    "filename:xlsx": [],
    "list:garden.lists.example": ["Digest"],
    "larger:50K": ["Invoice 41"],
    "smaller:50K in:inbox": INBOX[:4],
    "after:2025-03-03 before:2025/03/05": ["会議の予定", "Grüße aus Zürich"],
    "before:2025-03-03": ["Lunch plans", "Invoice 41"],
    "newer_than:1d": [],
    "older_than:1d in:inbox": INBOX,
    "Zürich": ["Grüße aus Zürich"],
    "subject:grüße": ["Grüße aus Zürich"],
    "schöne": ["Grüße aus Zürich"],
    "会議室": ["会議の予定"],
    'nothing"like"this\\': [],
}


async def test_the_query_language(assistant):
    answers = {}
    for query in QUERIES:
        result = await assistant.call("search_messages", query=query)
        answers[query] = [one["subject"] for one in result.get("messages", [])]
        assert result["total"] == len(answers[query]), query
        assert "incomplete" not in result, query
    assert {query: got for query, got in answers.items() if got != QUERIES[query]} == {}


async def test_snippets_show_the_match(assistant):
    (found,) = await assistant.search("pay", snippets=True)
    assert found["snippet"] == "Please pay the quarterly amount."


async def test_search_pages_across_mailboxes(assistant):
    first = await assistant.call("search_messages", limit=2)
    rest = await assistant.call("search_messages", cursor=first["next_cursor"])
    assert [one["subject"] for one in first["messages"] + rest["messages"]] == QUERIES[""]


async def test_bad_queries_get_a_message(assistant):
    assert "`sender:`" in await assistant.error("search_messages", query="sender:ada")
    assert "no mailbox 'Wrok'" in await assistant.error("search_messages", query="label:Wrok")


async def test_a_search_term_cannot_become_a_command(user, assistant):
    before = user.snapshot()
    for query in ('"x\r\nm9 DELETE Work"', 'subject:a\\ "b)" "{5}"'):
        assert await assistant.subjects(query) == []
    assert user.snapshot() == before


async def test_the_index_answers_where_it_can_and_says_where_it_did_not(assistant, index_mode):
    result = await assistant.call("search_messages", query="lunch")
    assert result.get("matched_by") == (None if index_mode == "complete" else "server")
    if index_mode == "complete":
        assert await assistant.subjects("ZURICH gruss schone") == ["Grüße aus Zürich"]
        assert await assistant.subjects("quart") == ["Old lunch", "Invoice 41"]
        assert await assistant.subjects("五階") == ["会議の予定"]
        assert await assistant.subjects("statement") == ["Invoice 41"]
        for query in ("unch", '"quarterly am"', "階五", 'NEAR(a b) "*" ^x'):
            assert await assistant.subjects(query) == []


async def test_counting(user, assistant):
    async def groups(group_by, query="in:inbox"):
        result = await assistant.call("count_messages", query=query, group_by=group_by)
        return [(one["key"], one["messages"], one["unread"]) for one in result["groups"]]

    assert await groups("sender") == [("ada@example.org", 4, 3), ("billing@harbour.example", 1, 0)]
    assert await groups("domain") == [("example.org", 4, 3), ("harbour.example", 1, 0)]
    assert await groups("list") == [("(none)", 4, 2), ("garden.lists.example", 1, 1)]
    assert await groups("month", "") == [("2025-03", 7, 5)]
    assert {("INBOX", 1, 0), (user.label("Work"), 1, 0)} <= set(await groups("mailbox", "invoice"))
    assert (await assistant.call("count_messages"))["total"] == 7
    result = await assistant.call("count_messages", query="invoice", group_by="sender")
    assert result["total"] == 1
    assert abs(result["groups"][0]["bytes"] - len(user.messages()[0].raw)) < 10
