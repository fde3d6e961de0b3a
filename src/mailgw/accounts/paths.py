"""Where mailgw keeps its files, and how they stay private."""

import os
import tempfile
from pathlib import Path

import platformdirs


def absolute_path(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path.strip()))


def _home() -> Path | None:
    home = os.environ.get("MAILGW_HOME", "").strip()
    return Path(absolute_path(home)) if home else None


def config_dir() -> Path:
    return _home() or platformdirs.user_config_path("mailgw", appauthor=False)


def config_file() -> Path:
    return config_dir() / "config.toml"


def state_dir() -> Path:
    return (_home() or platformdirs.user_state_path("mailgw", appauthor=False)) / "state"


def index_dir() -> Path:
    return (_home() or platformdirs.user_cache_path("mailgw", appauthor=False)) / "index"


def index_file(account_key: str) -> Path:
    """Files that belong with it, such as its journal or lock, start with the same stem."""
    return index_dir() / f"{account_key}.db"


def attachments_root() -> Path:
    return (_home() or platformdirs.user_data_path("mailgw", appauthor=False)) / "attachments"


def make_private_dir(folder: Path) -> Path:
    """Create the folder and its missing parents, each for the owner alone."""
    if folder.parent != folder and not folder.parent.exists():
        make_private_dir(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def write_private(path: Path, text: str) -> None:
    """Replace the file in one step, with mode 0600. A link to it, as from dotfiles, survives."""
    path = path.resolve()
    handle, draft = tempfile.mkstemp(dir=make_private_dir(path.parent), prefix=f".{path.name}.")
    try:
        with open(handle, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(handle)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
