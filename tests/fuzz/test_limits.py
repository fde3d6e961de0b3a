"""docs/limits.md tells the truth."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ROWS = re.findall(
    r"^\|[^|]+\| ([\d,]+) ?([^|]*?) \|[^|]+\| `(\S+)` \|$",
    (ROOT / "docs" / "limits.md").read_text(encoding="utf-8"),
    re.MULTILINE,
)
UNITS = {"KiB": 2**10, "MiB": 2**20}
LIMITS = {name: int(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit, name in ROWS}


def test_the_table_has_the_numbers_of_the_code():
    assert {name: pkgutil.resolve_name(f"mailgw.{name}") for name in LIMITS} == LIMITS


def test_the_table_has_every_public_maximum():
    package = ROOT / "src" / "mailgw"
    named = {
        ".".join(path.relative_to(package).with_suffix("").parts) + f":{name}"
        for path in package.rglob("*.py")
        for name in re.findall(r"^(MAX_\w+) =", path.read_text(encoding="utf-8"), re.MULTILINE)
    }
    assert named
    assert named - set(LIMITS) == set(), "Add a row for each to docs/limits.md."


ARGUMENTS = {
    "model.query_parser:MAX_QUERY_CHARACTERS": ("search_messages", "query", lambda n: "a" * n),
    "gateway.watching.polling:MAX_NAME": ("poll_mailbox", "name", lambda n: "a" * n),
    "gateway.watching.waiting:MAX_LOOKBACK": ("wait_for_message", "lookback", int),
    "mailstore.changes.mailboxes:MAX_NAME_CHARACTERS": (
        "manage_mailbox",
        "name",
        lambda n: "a" * n,
    ),
    "message.compose.composer:MAX_SUBJECT": ("create_draft", "subject", lambda n: "a" * n),
    "message.compose.composer:MAX_TEXT": ("create_draft", "text", lambda n: ("word\n" * n)[:n]),
    "message.compose.recipients:MAX_RECIPIENTS": (
        "create_draft",
        "to",
        lambda n: [f"p{number}@example.org" for number in range(n)],
    ),
}
OTHER_ARGUMENTS = {
    "wait_for_message": {"timeout": 0},
    "manage_mailbox": {"action": "create"},
    "create_draft": {"to": ["a@example.org"], "subject": "s", "text": "t"},
}


@pytest.mark.parametrize("name", ARGUMENTS)
async def test_an_argument_at_its_limit_and_past_it(dovecot_user, connect, name):
    assistant = await connect(dovecot_user)
    (tool, argument, make), limit = ARGUMENTS[name], LIMITS[name]
    others = OTHER_ARGUMENTS.get(tool, {})
    error = await assistant.error(tool, **others | {argument: make(limit + 1)})
    assert re.search(r"\d|at most", error)
    await assistant.call(tool, **others | {argument: make(limit)})
