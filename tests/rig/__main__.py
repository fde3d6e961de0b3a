"""Fetch and build what the tests need, so that no test spends its time limit on that."""

import sys

from tests.rig import corpus, cyrus, dovecot, greenmail, mailpit
from tests.rig.containers import use_containers
from tests.rig.gluon.build import binary as build_gluon
from tests.rig.process import Unavailable, in_ci

steps = [build_gluon, cyrus.unpack, mailpit.find_mailpit, corpus.fetch_corpus]
if not use_containers():
    steps = [dovecot.find_dovecot, greenmail.fetch_jar, *steps]

for step in steps:
    try:
        step()
    except Unavailable as missing:
        # Without Dovecot so much would be skipped that a pass would mean little.
        if in_ci() or step is dovecot.find_dovecot:
            sys.exit(str(missing))
        print(f"{missing}\nThe tests that need it will be skipped.", file=sys.stderr)
