"""What the index takes for a word, and where it looks for one."""

from tests.mail import put


async def test_words_that_differ_only_in_marks_or_signs_are_told_apart(dovecot_user, connect):
    subjects = ["दिल", "दाल", "दिल्ली", "ดี", "ดู", "பால்", "புலி", "C++17", "C#", "Plan C", "Coffee"]
    for number, subject in enumerate([*subjects, "50% off", "500 off", "my_F#_notes"]):
        put(dovecot_user, subject, on=20 - number, text="Text", to="bo@x.example")
    assistant = await connect(dovecot_user)
    for query, expected in {
        "दाल": ["दाल"],
        "दिल": ["दिल", "दिल्ली"],
        '"दिल"': ["दिल"],
        "ดี": ["ดี"],
        "பால்": ["பால்"],
        "c++": ["C++17"],
        "C#": ["C#"],
        "f#": ["my_F#_notes"],
        '"c"': ["Plan C"],
        "subject:c* -c++": ["C#", "Plan C", "Coffee"],
        "subject:50%": ["50% off"],
        "subject:50": ["50% off", "500 off"],
    }.items():
        assert await assistant.subjects(query) == expected, query


async def test_all_of_a_header_is_searched(dovecot_user, connect):
    put(dovecot_user, "list", headers={"List-Id": "Gardening Club <a1b2.lists.example>"})
    put(dovecot_user, "group", to="Board: x@example.org;")
    put(dovecot_user, "authors", sender="ann@example.org, bob@example.net")
    assistant = await connect(dovecot_user)
    for query, expected in {
        "list:gardening": "list",
        "list:a1b2.lists.example": "list",
        "to:board": "group",
        "to:x@example.org": "group",
        "from:bob@example.net": "authors",
    }.items():
        assert await assistant.subjects(query) == [expected], query


async def test_a_long_list_of_references_ties_a_thread(dovecot_user, connect):
    ids = [f"<{number}@example.org>" for number in range(300)]
    put(dovecot_user, "early", on=1, message_id=ids[20])
    put(dovecot_user, "late", on=2, references=ids)
    assistant = await connect(dovecot_user)
    assert (await assistant.call("get_thread", ref=await assistant.ref("early")))["total"] == 2
