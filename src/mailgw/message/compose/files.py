"""Files from disk, which may come only from folders that the owner allows."""

import contextlib
import mimetypes
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from mailgw.accounts import paths
from mailgw.accounts.account import Account
from mailgw.message.compose.fields import require_one_line
from mailgw.message.compose.mime import File
from mailgw.model.errors import LimitExceeded, NotFound, Refused

MAX_BYTES = 50 * 2**20
MAX_FILES = 100

# Never wait on a pipe, and never follow a link that appeared after the check.
_OPEN_FLAGS = sum(getattr(os, name, 0) for name in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"))


def too_large() -> LimitExceeded:
    return LimitExceeded(
        f"A letter can carry {MAX_FILES} files, of {MAX_BYTES >> 20} MB together. Attach less."
    )


def read_files(account: Account, names: Sequence[str], served: Sequence[Account]) -> list[File]:
    """A relative name starts at the attachments folder. No password file of `served` is read."""
    if len(names) > MAX_FILES:
        raise too_large()
    files, room = [], MAX_BYTES
    for name in names:
        require_one_line(name, "attachments")
        given = account.attachments_dir / os.path.expanduser(name.strip())
        data = _read(_permitted(account, given), room, served)
        room -= len(data)
        kind, packing = mimetypes.guess_type(f"file{given.suffix}")
        kind = kind if kind and not packing else "application/octet-stream"
        files.append(File(given.name, kind, data, _charset(kind, data)))
    return files


def _permitted(account: Account, given: Path) -> Path:
    folders = (account.attachments_dir, *account.attach_from)
    # On Windows, merely looking at \\host\share would log in there.
    if given.drive[:2] != "\\\\" or given.drive in (folder.drive for folder in folders):
        path = _real(given)
        for root in map(_real, folders):
            if path.is_relative_to(root) and not _is_private(path, root):
                return path
    raise Refused(
        f"{str(given)[:300]} cannot be attached. Files must be in {', '.join(map(str, folders))}, "
        "and not be hidden or mailgw's own. The owner can add a folder to `attach_from`."
    )


def _is_private(path: Path, root: Path) -> bool:
    if any(part.startswith(".") for part in path.relative_to(root).parts):
        return True
    if any(_is_inside(path, folder) for folder in (paths.state_dir(), paths.index_dir())):
        return True
    # The attachments folder is often inside the config folder.
    return _is_inside(path, paths.config_dir()) and not _is_inside(root, paths.config_dir())


def _is_inside(path: Path, folder: Path) -> bool:
    """By identity, since a file system may ignore letter case."""
    return any(_is_same(parent, folder) for parent in path.parents)


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _read(path: Path, room: int, served: Sequence[Account]) -> bytes:
    if any(_is_same(path, own) for own in _own_files(served)):
        raise Refused(f"{path} is one of mailgw's own files, and cannot be attached.")
    try:
        with open(
            path, "rb", opener=lambda name, flags: os.open(name, flags | _OPEN_FLAGS)
        ) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise NotFound(f"{path} is not an ordinary file. Name one that is.")
            data = file.read(room + 1)
    except OSError as error:
        raise NotFound(
            f"{str(path)[:300]} cannot be read: {error.strerror}. Check the path."
        ) from None
    if len(data) > room:
        raise too_large()
    return data


def _own_files(served: Sequence[Account]) -> Iterator[Path]:
    """Those that a hard link, or a link from the config folder, could put within reach."""
    yield from (account.password.file for account in served if account.password.file)
    for folder in (paths.config_dir(), paths.state_dir(), paths.index_dir()):
        yield from folder.glob("*")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _charset(kind: str, data: bytes) -> str:
    if kind.startswith("text/"):
        with contextlib.suppress(UnicodeDecodeError):
            data.decode()
            return "utf-8"
    return ""
