"""File access that never follows a symlink: every step is taken from an open folder."""

import errno
import fcntl
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

CHUNK = 2**20
READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
# A file changed this recently can change again within the same tick of its file system's clock.
SETTLE_NS = 2 * 10**9

Stamp = tuple[int, ...]
# No program can set ctime, so an edit that puts size and mtime back still changes the stamp.
stamp_of: "attrgetter[Stamp]" = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


def is_settled(status: os.stat_result) -> bool:
    """Whether any edit from now on will change the stamp. A coarse clock, or one long write, takes longer."""
    is_quick = status.st_ctime_ns % 10**7 and status.st_size <= CHUNK
    return time.time_ns() - status.st_ctime_ns > (SETTLE_NS // 20 if is_quick else SETTLE_NS)


def join(parent: str, name: str) -> str:
    return f"{parent}/{name}" if parent else name


def split(path: str) -> tuple[str, str]:
    parent, _, name = path.rpartition("/")
    return parent, name


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, nearest first."""
    while path := split(path)[0]:
        yield path


def relative_paths(folder: Path, paths: Iterable[Path]) -> frozenset[str]:
    """Those of `paths` that lie inside the folder."""
    root = os.path.realpath(folder).rstrip("/") + "/"
    return frozenset(real.removeprefix(root) for real in map(os.path.realpath, paths) if real.startswith(root))


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_child(parent: int, name: str, access: int = os.O_RDONLY) -> int:
    return os.open(name, access | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def open_folder(root: Path, path: str = "", *, create: bool = False, access: int = os.O_RDONLY) -> int:
    descriptor = os.open(root, access | os.O_DIRECTORY)
    for name in filter(None, path.split("/")):
        with closing(descriptor) as parent:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=parent)
            descriptor = open_child(parent, name, access)
    return descriptor


@contextmanager
def parent_of(root: Path, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """The open folder that holds a path, and the path's name in it."""
    parent, name = split(path)
    with closing(open_folder(root, parent, create=create)) as folder:
        yield folder, name


def lstat(root: Path, path: str) -> os.stat_result | None:
    """None if there is nothing at the path, or if it is reached only through a symlink."""
    try:
        with parent_of(root, path) as (folder, name):
            return os.lstat(name, dir_fd=folder)
    except OSError as error:
        if error.errno in GONE:
            return None
        raise


def is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def list_folder(folder: int) -> dict[str, os.stat_result]:
    found = {}
    for name in os.listdir(folder):
        try:
            found[name] = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            continue
    return found


def open_file(folder: int | None, name: str) -> BinaryIO:
    """Open a regular file. A FIFO in its place is refused, not waited for."""
    descriptor = os.open(name, READING, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileNotFoundError(errno.ENOENT, "Not a regular file", name)
    return os.fdopen(descriptor, "rb")


def read_start(folder: int | None, name: str, limit: int = 2**18) -> bytes:
    """The start of a regular file, or nothing if there is none to read."""
    try:
        with open_file(folder, name) as file:
            return file.read(limit)
    except OSError:
        return b""


def draft_name(name: str) -> str:
    """Returns the name to write a file under first. It never varies, so a retry clears what a crash left."""
    return f".cybernetics-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"


def place(folder: int, name: str, content: Iterable[bytes], mode: int, *, exact: bool) -> None:
    """Put a file or symlink at `name` in one step. Unless `exact`, the umask applies to the mode."""
    draft = draft_name(name)
    with suppress(FileNotFoundError):
        os.unlink(draft, dir_fd=folder)
    if stat.S_ISLNK(mode):
        os.symlink(b"".join(content), draft, dir_fd=folder)
    else:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777, dir_fd=folder), "wb") as file:
            file.writelines(content)
            file.flush()
            if exact:
                os.fchmod(file.fileno(), mode & 0o777)
            os.fsync(file.fileno())
    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def remove_empty_parents(root: Path, path: str, *, spare: Iterable[str] = ()) -> None:
    for parent in parents(path):
        if parent in spare:
            return
        try:
            with parent_of(root, parent) as (folder, name):
                os.rmdir(name, dir_fd=folder)
        except FileNotFoundError:
            continue
        except OSError:
            return


def write_atomically(path: Path, content: bytes, *, drafts: Path) -> None:
    """Replaces one of the store's own files in one step. Unlike `place`, it follows links."""
    draft = drafts / secrets.token_hex()
    draft.write_bytes(content)
    path.parent.mkdir(exist_ok=True)
    draft.replace(path)


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Holds a lock, which ends with a killed process. Without `wait`, raises BlockingIOError if it is taken."""
    with closing(os.open(path, os.O_RDWR | os.O_CREAT, 0o600)) as descriptor:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
