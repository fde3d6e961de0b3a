"""Saves an attachment under a name that its sender chose."""

import contextlib
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from mailgw.model.errors import MailgwError

# File systems allow 255; this leaves room for a number, and for the folder within Windows' 260.
_MAX_NAME_BYTES = 150
_MAX_SUFFIX_BYTES = 20
_MAX_COPIES = 10_000
_UNSEEN = ("Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp")
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.I)
# Names that take effect merely by being in a folder that Explorer or an assistant opens.
_ACTIVE = re.compile(
    r"desktop\.ini|autorun\.inf|(claude|claude\.local|agents|agents\.override|gemini)\.md", re.I
)


def safe_name(name: str) -> str:
    """One visible file name that means the same on Linux, macOS and Windows."""
    name = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
    name = "".join(c for c in " ".join(name.split()) if unicodedata.category(c) not in _UNSEEN)
    name = _NOT_ON_WINDOWS.sub("_", unicodedata.normalize("NFC", " ".join(name.split())))
    stem, suffix = os.path.splitext(name.lstrip(". -~").rstrip(". "))
    if len(suffix.encode()) > _MAX_SUFFIX_BYTES:
        stem, suffix = stem + suffix, ""
    stem = stem.encode()[: _MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore")
    name = (stem + suffix).rstrip(". ") or "attachment"
    return "_" + name if _WINDOWS_DEVICE.match(name) or _ACTIVE.fullmatch(name) else name


def save(folder: Path, name: str, data: bytes) -> Path:
    """Writes a new file in `folder`, with a number added to its name if that is taken."""
    stem, suffix = os.path.splitext(safe_name(name))
    try:
        with _opened(folder) as descriptor:
            for copy in range(1, _MAX_COPIES + 1):
                path = folder / (f"{stem} ({copy}){suffix}" if copy > 1 else stem + suffix)
                with contextlib.suppress(FileExistsError):
                    _create(path if descriptor is None else Path(path.name), descriptor, data)
                    return path
    except OSError as error:
        raise MailgwError(
            f"The attachment could not be saved in {folder}: {error.strerror}. "
            "Check that it is a writable folder with free space."
        ) from None
    raise MailgwError(f"{folder} holds {_MAX_COPIES:,} files of that name. Remove some.")


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int | None]:
    """The folder's descriptor, so that it cannot be swapped for a link; None on Windows."""
    for missing in reversed([p for p in (folder, *folder.parents) if not os.path.lexists(p)]):
        missing.mkdir(mode=0o700, exist_ok=True)
    # Only Windows has a reparse tag, which is how a junction shows.
    is_junction = getattr(folder.lstat(), "st_reparse_tag", 0) == 0xA0000003
    if folder.is_symlink() or is_junction:
        raise MailgwError(f"{folder} is a link, so nothing was saved. Make it a real folder.")
    if sys.platform == "win32" or os.open not in os.supports_dir_fd:
        yield None
    else:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _create(path: Path, folder: int | None, data: bytes) -> None:
    # O_EXCL refuses every link on POSIX, but Windows follows one that dangles.
    if folder is None and os.path.lexists(path):
        raise FileExistsError
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    descriptor = os.open(path, flags, 0o600, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
    except BaseException:
        os.unlink(path, dir_fd=folder)
        raise
