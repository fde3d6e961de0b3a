import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailgw.model.errors import InvalidInput
from mailgw.model.ref import Ref, account_tag, mailbox_tag, stamp
from mailgw.model.results import page_of, to_json

seeded = settings(derandomize=True, deadline=None)
refs = st.builds(
    Ref, *(st.integers(0, 2**bits - 1) for bits in (32, 32, 20, 30, 12)), st.booleans()
)
EXAMPLE = Ref(
    20_000, 1_700_000_000, account_tag("key"), mailbox_tag("key", b"INBOX"), stamp("<a@b>"), True
)


@seeded
@given(refs)
def test_a_ref_reads_back(ref):
    assert Ref.parse(f" {ref}\n") == ref


def test_the_spelling_of_refs_does_not_change():
    """Stored plans and approvals hold refs."""
    assert str(EXAMPLE) == "j1nEod5RGRvkatiz7QT7cs"


def test_no_slip_of_one_character_gives_another_ref():
    text = str(EXAMPLE)
    slips = {
        text[:at] + typed + text[at + skipped :]
        for at in range(len(text) + 1)
        for typed in ["", *string.ascii_letters, *string.digits, "é", "-"]
        for skipped in (0, 1)
    }
    for slip in slips - {text}:
        with pytest.raises(InvalidInput):
            Ref.parse(slip)


@seeded
@given(st.text(max_size=200), st.integers(6, 40))
def test_pages_fit_and_join_up(text, room):
    pages, offset = [], 0
    while offset is not None:
        page, offset = page_of(text, offset, room)
        assert len(to_json(page)) - 2 <= room
        pages.append(page)
    assert "".join(pages) == text
