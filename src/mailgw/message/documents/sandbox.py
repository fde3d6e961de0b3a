"""Cuts a worker off from the network and the user's files, as far as the system allows."""

import contextlib
import errno
import json
import math
import os
import sys
import sysconfig
from pathlib import Path

import mailgw
from mailgw.message.documents.document import Limits

MACOS_PROTECTIONS = ("no user files (sandbox-exec)", "no network (sandbox-exec)")
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"

_SYSTEM_PATHS = """
    /lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /etc/ld.so.cache /nix/store /gnu/store
    /usr/share/fonts /usr/local/share/fonts /usr/share/zoneinfo /etc/localtime /etc/mime.types
    /dev/null /dev/urandom /System/Library /System/Volumes/Preboot /Library/Fonts
    /private/var/db/dyld /private/var/db/timezone /private/etc/apache2/mime.types
    /opt/homebrew/Cellar /usr/local/Cellar /opt/local/lib
"""

# Enough to compute, load modules and answer. Sockets, new processes, signals to others and every
# change to a file are absent. The *64 and *2 names are those of 32-bit systems.
_SYSTEM_CALLS = """
    read readv pread64 write writev close lseek _llseek getdents64 getcwd readlink readlinkat
    stat lstat fstat newfstatat statx stat64 lstat64 fstat64 fstatat64 access faccessat faccessat2
    brk mmap mmap2 mremap munmap mprotect madvise futex futex_time64 set_robust_list rseq membarrier
    rt_sigaction rt_sigprocmask rt_sigreturn sigreturn sigaltstack restart_syscall exit exit_group
    clock_gettime clock_gettime64 clock_getres gettimeofday time nanosleep clock_nanosleep
    getpid gettid getuid geteuid getgid getegid getrandom uname sysinfo sched_yield
    sched_getaffinity
"""
_CLONE_THREAD = 0x10000


def launchers() -> list[tuple[str, ...]]:
    """Command prefixes to start a worker with, best first."""
    if sys.platform == "darwin" and os.path.exists(_SANDBOX_EXEC):
        # sandbox-exec fails inside another sandbox, such as an MCP client's own.
        return [(_SANDBOX_EXEC, "-p", _macos_profile()), ()]
    return [()]


def confine(limits: Limits) -> list[str]:
    """Confines this process, which must have no other thread yet, and names what took hold."""
    if sys.platform == "win32":
        return []
    import resource

    # Backstops for the server's own watch. A core dump would put the document on disk.
    for kind, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, math.ceil(limits.seconds) + 5),
        (resource.RLIMIT_AS, 2 * limits.memory_bytes),
    ):
        with contextlib.suppress(ValueError, OSError):  # Already lower, or not on this system.
            resource.setrlimit(kind, (most, most))
    if sys.platform != "linux":
        return []
    # pyseccomp runs ldconfig to find its library, which Landlock would forbid.
    with contextlib.suppress(RuntimeError, OSError):
        import pyseccomp  # noqa: F401
    return _landlock() + _seccomp()


def _readable_paths() -> list[Path]:
    """Code, fonts and time zones. Not all of sys.path, which may hold the user's own folder."""
    paths = [
        *_SYSTEM_PATHS.split(),
        *mailgw.__path__,
        sysconfig.get_path("stdlib"),
        os.path.join(sys.base_prefix, "lib"),
        *(p for p in sys.path if p.endswith(("site-packages", "dist-packages", "lib-dynload"))),
    ]
    return [Path(path).resolve() for path in paths if os.path.exists(path)]


def _landlock() -> list[str]:
    from py_landlock import AccessFs, Landlock, LandlockError

    try:
        rules = Landlock(strict=False)
        for path in _readable_paths():
            listing = AccessFs.READ_DIR if path.is_dir() else AccessFs(0)
            rules.add_path_rule(path, access=AccessFs.READ_FILE | listing)
        rules.apply()
    except (LandlockError, OSError):
        return []
    return ["no user files (Landlock)", *(["no TCP (Landlock)"] if rules.abi_version >= 4 else [])]


def _seccomp() -> list[str]:
    if sys.platform != "linux" or "pyseccomp" not in sys.modules:
        return []
    import fcntl

    import pyseccomp as seccomp

    writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
    try:
        # ENOSYS makes libc fall back from a newer call, such as clone3, to one that is listed.
        rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
        for name in _SYSTEM_CALLS.split():
            if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1:
                rules.add_rule(seccomp.ALLOW, name)
        for name, argument, mask, value in (
            ("open", 1, writing, 0),
            ("openat", 2, writing, 0),
            ("clone", 0, _CLONE_THREAD, _CLONE_THREAD),
            *(("fcntl", 1, 0xFFFFFFFF, c) for c in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL)),
        ):
            rules.add_rule(
                seccomp.ALLOW, name, seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)
            )
        rules.load()
    except OSError:
        return []
    return ["no network (seccomp)", "no file changes or new processes (seccomp)"]


def _macos_profile() -> str:
    python = [Path(sys.base_prefix), Path(sys.executable).parent, Path(sys.prefix, "pyvenv.cfg")]
    readable = " ".join(_rule("subpath", path) for path in _readable_paths() + python)
    listable = " ".join(_rule("literal", Path(path)) for path in ("/", *sys.path) if path)
    return f"""(version 1) (deny default)
        (allow process-exec sysctl-read file-read-metadata)
        (allow file-read-data {listable})
        (allow file-read* file-map-executable {readable})"""


def _rule(kind: str, path: Path) -> str:
    return f"({kind} {json.dumps(str(path.resolve()), ensure_ascii=False)})"
