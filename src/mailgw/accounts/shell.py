"""Commands that mailgw prints for the owner to copy."""

import re
import shlex
import sys
from collections.abc import Sequence


def shell_line(words: Sequence[str]) -> str:
    return " ".join(map(_for_windows, words)) if sys.platform == "win32" else shlex.join(words)


def _for_windows(word: str) -> str:
    """Double quotes are the only kind that both cmd and PowerShell know."""
    return word if re.fullmatch(r"[\w.:/\\~+=-][\w.:/\\~+=@-]*", word) else f'"{word}"'
