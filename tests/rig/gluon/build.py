"""Builds the Go program in `server/` into the cache."""

import hashlib
from pathlib import Path

from tests.rig.process import CACHE, cache_lock, fetch

SOURCE = Path(__file__).with_name("server")


def binary() -> Path:
    """The program for today's source, built now if need be."""
    sources = sorted([*SOURCE.glob("*.go"), SOURCE / "go.mod", SOURCE / "go.sum"])
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    built = CACHE.resolve() / f"gluon-{digest[:16]}"
    with cache_lock("gluon"):
        if not built.exists():
            unfinished = built.with_suffix(".part")
            fetch(["go", "build", "-buildvcs=false", "-o", unfinished, "."], "Gluon", cwd=SOURCE)
            unfinished.replace(built)
    return built
