import gc

import pytest

from mailgw.message.attachments import attachment_count, attachments, decoded
from mailgw.message.outline import fill_from_prefix, missing_sections, outline
from mailgw.message.parts import parse
from mailgw.model.errors import LimitExceeded
from tests.message.mail import EXPECTED, SAMPLES, enclosed, file, html, multipart, part, plain
from tests.message.routes import completed, fetch, outline_of, reading

LETTER = multipart("alternative", plain("Plain words"), html("<p>Rich words</p>"))
FORWARD = multipart(
    "mixed", LETTER, file("a.pdf"), enclosed(multipart("mixed", LETTER, file("b.pdf")))
)
SHAPES = [
    FORWARD,
    enclosed(enclosed(plain("Twice enclosed"))),
    part("multipart/mixed; boundary=absent", "No boundary follows"),
    multipart("digest", b"\r\nSubject: One\r\n\r\nFirst"),
    multipart("mixed", plain("x"), part("message/global", "Subject: Zoë\r\n\r\nInside")),
    multipart("mixed", plain("x"), part("application/pdf; name=my report.pdf", "x")),
    multipart("mixed", plain("x"), file("Größe.pdf")),
    multipart("mixed", part("text/html", "<meta charset=koi8-r>Счёт".encode("koi8-r"))),
]


def test_outline_reads_like_the_whole_message(dovecot_user):
    uids = dovecot_user.deliver_all(
        [*((SAMPLES / name).read_bytes() for name in EXPECTED), *SHAPES]
    )
    with dovecot_user.imap() as client:
        client.select_folder("INBOX", readonly=True)
        for uid in uids:
            raw, sketch = fetch(client, uid, [""])[""], outline_of(client, uid)
            whole = parse(raw)
            assert reading(completed(client, uid, sketch)) == reading(whole)
            half = fill_from_prefix(sketch, raw[: len(raw) // 2])
            assert reading(completed(client, uid, half)) == reading(whole)
            for item, listed in zip(attachments(whole), attachments(sketch), strict=True):
                body = fetch(client, uid, [listed.id])[listed.id]
                assert decoded(listed.part, body).rstrip() == decoded(item.part).rstrip()


def test_a_prefix_gives_only_whole_sections_and_no_file_is_asked_for(dovecot_user):
    uid = dovecot_user.deliver(FORWARD)
    with dovecot_user.imap() as client:
        client.select_folder("INBOX", readonly=True)
        sketch = outline_of(client, uid)
    assert missing_sections(sketch) == ["1.1", "1.2", "3.HEADER", "3.1.1", "3.1.2"]
    true = {item.section: item.body for item in parse(FORWARD).root.walk()}
    for length in range(len(FORWARD) + 1):
        message = fill_from_prefix(sketch, FORWARD[:length])
        for item in message.root.walk():
            assert item.body in (None, true[item.section])
            assert item.headers is None or item.headers.subject == "Inner"
    assert missing_sections(message) == []


TEXT = [b"TEXT", b"PLAIN", None, None, None, b"7BIT", 5, 1]
DISPOSITION = [b"ATTACHMENT", [b"FILENAME", b"a.csv"]]


@pytest.mark.parametrize(
    "odd",
    [
        [b"TEXT", b"CSV", None, None, None, b"BASE64", 78, 1, None, DISPOSITION],
        [b"text", b"csv", [], None, None, b"base64", b"78", None, DISPOSITION],
        [b"text", b"csv", [b"NAME", b"a.csv", b"odd"], None, None, b"base64", 78],
        [None, None, [b"name*", b"utf-8''a.csv"], None, None, b"base64", 78, None, b"attachment"],
        [b"message", b"rfc822", None, None, None, b"base64", 78, None, DISPOSITION],
    ],
)
def test_odd_structures(odd):
    structure = [TEXT, odd, b"MIXED"]
    assert [(a.id, a.name, a.size) for a in attachments(outline(b"", structure))] == [
        ("2", "a.csv", 57)
    ]
    assert attachment_count(structure) == 1


@pytest.mark.parametrize(
    "structure", [None, [], [b"text"], [[], b"mixed"], [b"mixed", [b"a", b"b"]]]
)
def test_an_unusable_structure_is_read_as_one_text(structure):
    assert len(missing_sections(outline(b"", structure))) == 1
    assert attachment_count(structure) == 0


def test_deep_structure_is_refused_but_does_not_fail_a_listing():
    structure = TEXT
    for _ in range(5000):
        structure = [structure, b"mixed"]
    with pytest.raises(LimitExceeded):
        outline(b"", structure)
    assert attachment_count(structure) == 0


def test_reading_leaves_nothing_for_the_garbage_collector(dovecot_user):
    """It runs seldom, so whatever a cycle holds piles up in a long sync."""
    uid = dovecot_user.deliver(FORWARD)
    with dovecot_user.imap() as client:
        client.select_folder("INBOX", readonly=True)
        sketch = outline_of(client, uid)
    reading(fill_from_prefix(sketch, FORWARD))  # Imports leave some.
    gc.collect()
    reading(fill_from_prefix(sketch, FORWARD))
    assert gc.collect() == 0
