"""Isolated copies of a workspace."""

import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from gate.removal import remove_tree
from gate.snapshots import disk
from gate.snapshots.values import SnapshotError, check_size, printable

FICLONE = 0x40049409


def copy_workspace(source: Path, destination: Path, *, exclude: Sequence[Path] = ()) -> None:
    """Copy everything but FIFOs, sockets and what cannot be read. A destination that exists is a finished copy."""
    draft, lock = (destination.with_name(f".{destination.name}.{suffix}") for suffix in ("partial", "lock"))
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with disk.locked(lock):
            if not destination.exists():
                remove_tree(draft)
                try:
                    draft.mkdir(0o700)
                    with disk.closing(disk.open_folder(source)) as old, disk.closing(disk.open_folder(draft)) as new:
                        _copy_folder(old, new, "", disk.relative_paths(source, [*exclude, draft, lock]))
                    draft.rename(destination)
                finally:
                    remove_tree(draft)
            lock.unlink(missing_ok=True)
    except OSError as error:
        raise SnapshotError(f"The workspace could not be copied: {printable(str(error))}") from error


def _copy_folder(source: int, destination: int, parent: str, excluded: frozenset[str]) -> None:
    # Another goal may be at work in the source, so nothing is opened by a path that it could swap for a symlink.
    check_size(depth=parent.count("/") + 1)
    for name, status in disk.list_folder(source).items():
        if (path := disk.join(parent, name)) in excluded:
            continue
        with suppress(PermissionError, FileNotFoundError, NotADirectoryError):
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=destination)
            elif stat.S_ISDIR(status.st_mode):
                os.mkdir(name, 0o700, dir_fd=destination)
                with (
                    disk.closing(disk.open_child(source, name)) as old,
                    disk.closing(disk.open_child(destination, name)) as new,
                ):
                    _copy_folder(old, new, path, excluded)
            elif stat.S_ISREG(status.st_mode):
                with disk.open_file(source, name) as file:
                    _copy_file(file, destination, name)
    _copy_attributes(source, destination)


def _copy_file(source: BinaryIO, folder: int, name: str) -> None:
    with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
        if not _reflink(source, file):
            shutil.copyfileobj(source, file)
            file.flush()
        _copy_attributes(source.fileno(), file.fileno())


def _reflink(source: BinaryIO, destination: BinaryIO) -> bool:
    with suppress(OSError):
        return sys.platform == "linux" and fcntl.ioctl(destination, FICLONE, source.fileno()) == 0
    return False


def _copy_attributes(source: int, destination: int) -> None:
    status = os.fstat(source)
    os.fchmod(destination, status.st_mode & 0o777)
    os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))
