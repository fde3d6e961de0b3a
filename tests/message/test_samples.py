import email
import re

import pytest

from mailgw.message.attachments import attachments, decoded
from mailgw.message.body import render
from mailgw.message.links import links
from mailgw.message.parts import parse
from tests.message.mail import EXPECTED, SAMPLES

each_sample = pytest.mark.parametrize("name", EXPECTED)


@each_sample
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_sample_reads_as_expected(name, line_end):
    expected = EXPECTED[name]
    message = parse(re.sub(rb"\r?\n", line_end, (SAMPLES / name).read_bytes()))
    headers, text = message.headers, render(message).text

    assert headers.subject == expected["subject"]
    assert headers.sender.address == expected["from"]
    assert expected.get("from_name", "") in str(headers.sender)
    for field in {"to", "cc"} & expected.keys():
        assert [item.address for item in headers.addresses(field)] == expected[field]
    assert [wanted for wanted in expected["text_has"] if wanted not in text] == []
    assert [unwanted for unwanted in expected["text_lacks"] if unwanted in text] == []
    assert expected.get("event_start", "") in text
    for cells in expected.get("same_line", []):
        assert " | ".join(cells) in text.splitlines()
    assert set(expected.get("links", [])) <= {link.url for link in links(message)}
    named = [item.name for item in attachments(message) if item.part.filename]
    optional = expected.get("attachments_optional", [])
    assert sorted(name for name in named if name not in optional) == sorted(expected["attachments"])


@each_sample
def test_parts_agree_with_the_standard_library(name):
    raw = (SAMPLES / name).read_bytes()
    ours = [
        (part.content_type, decoded(part).rstrip())
        for part in parse(raw).root.walk()
        if not part.children and part.content_type != "message/delivery-status"
    ]
    theirs = [
        (part.get_content_type(), part.get_payload(decode=True).rstrip())
        for part in email.message_from_bytes(raw).walk()
        if not part.is_multipart() and "Action" not in part and "Reporting-MTA" not in part
    ]
    assert ours == theirs
