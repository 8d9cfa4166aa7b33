"""Walks a tree and copies what it finds. No link in the tree is followed, even one that is swapped in meanwhile."""

import errno
import fcntl
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gate.caches import CACHE_FILES, is_cache_folder
from gate.snapshots import disk

FICLONE = 0x40049409
LARGE_FILE_BYTES = 100_000_000
# Git never changes these files. It only adds and deletes them.
GIT_OBJECT = re.compile(r"\.git/(modules/.+/)?objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-\w+\.\w+)")
# The extended attributes of a folder that layers.py relies on, and which a copy therefore keeps.
OPAQUE, LAYERED = "user.overlay.opaque", "user.cybernetics.layered"


class Found(NamedTuple):
    folder: int  # the open folder that holds it, until the walk moves on
    name: str
    path: str  # from the root of the walk
    status: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_cache(self) -> bool:
        return self.name in CACHE_FILES or is_cache_folder(disk.split(self.path)[0], self.name)

    @property
    def is_git_object(self) -> bool:
        return stat.S_ISREG(self.status.st_mode) and GIT_OBJECT.fullmatch(self.path) is not None


def walk(root: Path, under: str = "", *, skip: Callable[[Found], bool] = lambda found: False) -> Iterator[Found]:
    """Yields what `root/under` holds, parents first. A folder that `skip` picks is yielded, but not entered."""
    pending = [under]
    while pending:
        parent = pending.pop()
        try:
            with disk.closing(disk.open_folder(root, parent)) as folder:
                for name, status in sorted(disk.list_folder(folder).items()):
                    yield (found := Found(folder, name, disk.join(parent, name), status))
                    if found.is_folder and not skip(found):
                        pending.append(found.path)
        except OSError as error:
            if not parent or error.errno not in (*disk.GONE, errno.EACCES):
                raise


def without_caches(root: Path, under: str = "") -> Iterator[Found]:
    return (found for found in walk(root, under, skip=lambda found: found.is_cache) if not found.is_cache)


def copy(entries: Iterable[Found], target: Path, *, as_view: bool = False, may_link: bool = False) -> None:
    """Copies files, folders, links and whiteouts into a folder that nobody else writes in.

    What cannot be read is left out. A view keeps it, still unreadable: a check must trip over it, not miss it.
    `may_link` makes hard links of git's objects, so it is only for a copy whose `.git` no command can write in.
    """
    folders = []
    for found in entries:
        new = target / found.path
        if may_link and found.is_git_object and link(found, new):
            continue
        try:
            _copy_one(found, new)
        except PermissionError:
            if as_view:
                new.touch(0)
                new.chmod(0)
        except FileNotFoundError:
            continue
        else:
            if found.is_folder:
                folders.append((new, found.status))
    for new, status in reversed(folders):
        set_attributes(new, status, also=stat.S_IRWXU if as_view else 0)


def link(found: Found, new: Path) -> bool:
    """Makes a hard link, and returns whether that was possible."""
    with suppress(OSError):
        os.link(found.name, new, src_dir_fd=found.folder, follow_symlinks=False)
        return True
    return False


def _copy_one(found: Found, new: Path) -> None:
    mode, size = found.status.st_mode, found.status.st_size
    if stat.S_ISDIR(mode):
        new.mkdir(0o700, exist_ok=True)
        with disk.closing(disk.open_child(found.folder, found.name)) as old:
            for mark in filter(lambda mark: is_marked(old, mark), (OPAQUE, LAYERED)):
                os.setxattr(new, mark, b"y")
    elif stat.S_ISLNK(mode):
        new.symlink_to(os.readlink(found.name, dir_fd=found.folder))
    elif is_whiteout(found.status):
        os.mknod(new, stat.S_IFCHR, 0)
    elif stat.S_ISREG(mode):
        with disk.open_file(found.folder, found.name) as old_file, new.open("xb") as new_file:
            if not _reflink(old_file.fileno(), new_file.fileno()):
                if size > LARGE_FILE_BYTES and size > shutil.disk_usage(new).free / 2:
                    raise OSError(errno.ENOSPC, "too large to copy on this disk", found.path)
                shutil.copyfileobj(old_file, new_file)
                new_file.flush()
            set_attributes(new_file.fileno(), found.status)


def _reflink(old: int, new: int) -> bool:
    with suppress(OSError):
        return sys.platform == "linux" and fcntl.ioctl(new, FICLONE, old) == 0
    return False


def set_attributes(new: Path | int, status: os.stat_result, *, also: int = 0) -> None:
    os.chmod(new, status.st_mode & 0o777 | also)  # noqa: PTH101 (it may be a descriptor)
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))


def is_whiteout(status: os.stat_result | None) -> bool:
    """Whether this is the device file by which an overlay says that something beneath was deleted."""
    return status is not None and stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def is_marked(folder: Path | int, mark: str) -> bool:
    with suppress(OSError):
        return sys.platform == "linux" and mark in os.listxattr(folder)
    return False
