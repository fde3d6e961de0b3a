"""Other mail of each kind in tests/samples, through the tools: small, and beside a large file."""

import pytest

from tests.message.kinds import KINDS, WRAPPERS, named, with_large_file
from tests.message.mail import multipart, plain
from tests.server.test_samples import differences


@pytest.mark.parametrize(
    "is_large", [False, pytest.param(True, marks=pytest.mark.thorough)], ids=["small", "large"]
)
async def test_each_kind_is_read(dovecot_user, connect, is_large):
    assistant = await connect(dovecot_user)
    wrong = {}
    with dovecot_user.imap() as client:
        for name, (raw, expected) in KINDS.items():
            client.append("INBOX", with_large_file(raw) if is_large else raw)
            expected = expected | {"attachments_optional": ["large.bin", "smime.p7s", "smime.p7m"]}
            if found := await differences(assistant, expected):
                wrong[name] = found, assistant.last_text[-500:]
    assert not wrong, "\n".join(f"{name}: {found}" for name, found in wrong.items())


@pytest.mark.parametrize("size", [10, 600_000], ids=["small", "large"])
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
async def test_a_file_inside_wrapped_mail_is_reached(dovecot_user, connect, wrap, size):
    padding = named("pad.bin", b"\0" * size)
    mail = b"Subject: Lease\r\n" + multipart(
        "mixed", plain("Terms"), named("a.txt", b"915"), padding
    )
    dovecot_user.deliver(multipart("mixed", plain("See"), wrap(mail)))
    assistant = await connect(dovecot_user)
    ref = (await assistant.call("get_message", latest=True))["ref"]
    wrapper = await assistant.call("read_attachment", ref=ref, id="2")
    assert "Terms" in wrapper["text"]
    assert [one["id"] for one in wrapper["attachments"]] == ["2/2", "2/3"]
    assert (await assistant.call("read_attachment", ref=ref, id="2/2"))["text"] == "915"
    assert (await assistant.call("save_attachment", ref=ref, id="2/3"))["size"] == size
    assert "no attachment" in await assistant.error("read_attachment", ref=ref, id="2/9/1")
