"""A trial for each row of docs/limits.md. Importing this package registers them in `TRIALS`."""

from tests.fuzz.edges import changing, documents, finding, links, mail, sending, serving
from tests.fuzz.edges.trial import LIMITS, TRIALS

__all__ = [
    "LIMITS",
    "TRIALS",
    "changing",
    "documents",
    "finding",
    "links",
    "mail",
    "sending",
    "serving",
]
