"""Bringing a folder from one snapshot to another, without overwriting anything that the snapshots do not know."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from gate.snapshots import disk
from gate.snapshots.objects import EXECUTABLE, SYMLINK, Changes, Entry, Objects, git_mode, identify
from gate.snapshots.patterns import is_left_out
from gate.snapshots.values import MergeConflict, SnapshotError, printable

UNKNOWN: Entry = (0, "")


def apply(objects: Objects, root: Path, changes: Changes) -> None:
    os.close(disk.open_folder(root))  # a missing folder is an error, not a conflict
    waiting = _check(root, changes)
    for _, new in waiting.values():
        if new:
            objects.stream(new[1])  # fails now if the content is no longer stored
    needed = {parent for path, (_, new) in changes.items() if new for parent in disk.parents(path)}
    for path, (old, new) in sorted(changes.items(), key=lambda change: change[1][1] is not None):
        if path in waiting:
            if _on_disk(root, path) != old:  # edited since the check
                raise MergeConflict([path])
            _change(objects, root, path, new)
        if not new:
            disk.remove_empty_parents(root, path, spare=needed)


def _check(root: Path, changes: Changes) -> Changes:
    """The changes that are still to be made."""
    leaving = {path for path, (_, new) in changes.items() if not new}
    waiting: Changes = {}
    conflicts: list[str] = []
    for path, (old, new) in changes.items():
        found = _on_disk(root, path)
        if found == new:
            continue
        waiting[path] = (old, new)
        if found != old:
            conflicts.append(path)
        elif not found:
            conflicts += [obstacle for obstacle in _obstacles(root, path) if obstacle not in leaving]
    if conflicts:
        raise MergeConflict(conflicts)
    for path in waiting:
        parent = next((above for above in disk.parents(path) if _is_folder(disk.lstat(root, above))), "")
        if not os.access(root / parent, os.W_OK, effective_ids=True):
            raise SnapshotError(f"{printable(path)} cannot be changed, because its folder is read-only.")
    return waiting


def _is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _on_disk(root: Path, path: str) -> Entry | None:
    parent, name = disk.split(path)
    try:
        status = disk.lstat(root, path)
        if not status or _is_folder(status):
            return None
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return UNKNOWN
        with disk.closing(disk.open_folder(root, parent)) as folder:
            return git_mode(status.st_mode), identify(folder, name, status.st_mode)
    except PermissionError:
        return UNKNOWN


def _obstacles(root: Path, path: str) -> list[str]:
    """What stands where a new file must go: a file in place of a parent, or the content of a folder in its place."""
    if not _is_folder(disk.lstat(root, path)):
        return [above for above in disk.parents(path) if (status := disk.lstat(root, above)) and not _is_folder(status)]
    try:
        with disk.closing(disk.open_folder(root, path)) as folder:
            found = disk.list_folder(folder)
    except PermissionError:
        return [path]
    obstacles = []
    for name, status in found.items():
        if name == ".git" or not is_left_out(path, name, status.st_mode):
            inner = disk.join(path, name)
            obstacles += _obstacles(root, inner) if _is_folder(status) and name != ".git" else [inner]
    return obstacles


def _change(objects: Objects, root: Path, path: str, new: Entry | None) -> None:
    parent, name = disk.split(path)
    status = disk.lstat(root, path)
    with disk.closing(disk.open_folder(root, parent, create=True)) as folder:
        if not new:
            os.unlink(name, dir_fd=folder)
            return
        if _is_folder(status):
            shutil.rmtree(name, dir_fd=folder)  # only tool caches and empty folders are left in it
        mode, oid = new
        if status and stat.S_ISREG(status.st_mode) and mode != SYMLINK:
            disk.place(folder, name, objects.stream(oid), _carry_over(status.st_mode, mode), exact=True)
            with suppress(PermissionError):
                os.chown(name, status.st_uid, status.st_gid, dir_fd=folder, follow_symlinks=False)
        else:
            disk.place(folder, name, objects.stream(oid), mode | 0o666 if mode != SYMLINK else mode, exact=False)


def _carry_over(permissions: int, mode: int) -> int:
    """A private file stays private: only the executable bits follow the snapshot."""
    if git_mode(permissions) == mode:
        return permissions
    return permissions | (permissions & 0o444) >> 2 if mode == EXECUTABLE else permissions & ~0o111
