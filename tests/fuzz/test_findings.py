"""The targets hold on their seeds, and on every input that once broke them."""

import pytest

from tests.fuzz.targets import SEEDS, framing

FINDINGS = [
    (framing, b'* LIST () "/" (Sent)\r\n'),
    (framing, b"* 1 FETCH (UID 1 FLAGS 5)\r\n"),
    (framing, b"* SEARCH %s\r\n" % (b"1" * 5000)),
    (framing, b"* OK [UIDNEXT %s]\r\n* OK [COPYUID %s 1 2]\r\n" % (b"1" * 5000, b"1" * 5000)),
    (framing, b"* ESEARCH ALL 1:10000000\r\n" * 100),
]
CASES = [(target, seed) for target, seeds in SEEDS.items() for seed in seeds] + FINDINGS


@pytest.mark.parametrize(("target", "data"), CASES, ids=range(len(CASES)))
def test_target_holds(target, data):
    target(data)
