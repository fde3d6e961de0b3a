"""A few of the fault runs. docs/testing.md says how to run them all."""

import random

import pytest

from tests.faults.runner import Runner

SAMPLE = [
    ("dovecot", "flag", "stall-after"),
    ("dovecot", "rename-mailbox", "cut-late"),
    ("dovecot", "send", "cut-before"),
    ("dovecot", "sync", "torn"),
    ("dovecot-nomove", "move", "cut-late"),
    ("dovecot-nomove", "undo-unlabel", "outage"),
    ("dovecot-bare", "delete", "kill"),
    ("dovecot-bare", "draft", "cut-during"),
    ("dovecot-bare", "draft", "cut-late"),
    ("gluon", "delete", "split"),
    ("gluon", "send-draft", "cut-after"),
]


@pytest.fixture(scope="module")
def runner():
    with Runner(seed=1) as started:
        yield started


@pytest.mark.parametrize(("name", "scenario", "kind"), SAMPLE)
async def test_a_fault_breaks_no_promise(runner, name, scenario, kind):
    writing, reading, rest = await runner.cases(name, scenario, kill=kind == "kill")
    cases = [case for case in writing or reading + rest if case.kind == kind]
    traces = [await runner.run(case) for case in random.Random(1).sample(cases, min(2, len(cases)))]
    assert any(trace.struck for trace in traces)
