"""Coverage-guided fuzzing. It needs `pip install atheris`.

python -m tests.fuzz framing|query|ref|message|page [SECONDS]
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mailgw"]):
    import mailgw.message.html.reader  # noqa: F401 - imported lazily, and so too late otherwise
    from tests.fuzz.targets import SEEDS, TARGETS


def main(name="", seconds="60"):
    if name not in TARGETS:
        sys.exit(__doc__)
    # The fuzzer ends the process itself, so the folder stays, with any input that failed.
    folder = Path(tempfile.mkdtemp(prefix=f"mailgw-fuzz-{name}-"))
    for number, seed in enumerate(SEEDS[TARGETS[name]]):
        (folder / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], *options, str(folder)], TARGETS[name])
    atheris.Fuzz()


main(*sys.argv[1:3])
