"""docs/limits.md tells the truth."""

import pkgutil
import re

from tests.fuzz.edges import LIMITS, TRIALS
from tests.fuzz.edges.trial import TABLE
from tests.rig.process import REPOSITORY

# Past these, work is done another way or something is laid out differently. Nothing is refused.
THRESHOLDS = {
    "gateway.finding.lookup:MOST_NEW_DOWNLOADS",
    "gateway.finding.lookup:MOST_NEW_PLACES",
    "gateway.sync:_MAX_PASSES",
    "message.documents.sheets:_MAX_COLUMNS",
    "message.documents.wire:_MAX_REMARK",
    "message.html.shortening:_MAX_ACTIONS",
    "message.html.writer:_MAX_CELL_LINES",
    "message.html.writer:_MAX_RULE",
    "message.html.writer:_MAX_WRAPPED_CELL",
    "message.saving:_MAX_SUFFIX_BYTES",
}


def test_the_table_has_the_numbers_of_the_code():
    assert {name: pkgutil.resolve_name(f"mailgw.{name}") for name in LIMITS} == LIMITS


def test_every_row_of_the_table_is_read():
    rows = re.findall(r"^\| (?!\*\*|What \|)", TABLE.partition("\n## ")[0], re.MULTILINE)
    assert len(rows) == len(LIMITS), "A row needs a number, and the name of its constant."


def test_every_row_has_a_trial():
    assert {trial.limit for trial in TRIALS} == set(LIMITS), "See tests/fuzz/edges."


def test_the_table_has_every_maximum():
    package = REPOSITORY / "src" / "mailgw"
    named = {
        ".".join(path.relative_to(package).with_suffix("").parts) + f":{name}"
        for path in package.rglob("*.py")
        for name in re.findall(r"(?m)^(_?(?:MAX|MOST)_\w+) =", path.read_text(encoding="utf-8"))
    }
    assert named - set(LIMITS) == THRESHOLDS, "Add a row for each to docs/limits.md."
