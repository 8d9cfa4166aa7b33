"""What git's trees leave out: folders, permissions, hard links and nested repositories.

A snapshot notes them in a tree of their own. A folder's note is named `.`, and a file has one only if it is unusual.
Where the id of some content would be, a note has bits.
"""

import os
import stat
from collections.abc import Collection, Iterable

from gate.git.objects import FILE, SUBMODULE, Changes, Entry, Objects
from gate.snapshots import disk
from gate.snapshots.entries import CLOSED_FOLDER, digest, git_mode
from gate.snapshots.values import Snapshot

FOLDER_NOTE, REPOSITORY_NOTE = ".", ".git"
NOTE = SUBMODULE  # the one mode whose id git never looks up
HAS_PERMISSIONS, HARD_LINKED, SET_ID, FOREIGN = (1 << bit for bit in range(12, 16))
TIES = HARD_LINKED | SET_ID | FOREIGN
USER = os.geteuid()

Notes = dict[str, Entry]


def of_folder(mode: int) -> Entry:
    return NOTE, f"{HAS_PERMISSIONS | stat.S_IMODE(mode):040x}"


def of_file(status: os.stat_result) -> Entry | None:
    mode = status.st_mode
    if not stat.S_ISREG(mode):
        return None
    bits = 0 if mode & 0o777 == git_mode(mode) & 0o777 else HAS_PERMISSIONS | mode & 0o777
    ties = {HARD_LINKED: status.st_nlink > 1, SET_ID: mode & 0o7000, FOREIGN: status.st_uid != USER}
    bits |= sum(bit for bit, applies in ties.items() if applies)
    return (NOTE, f"{bits:040x}") if bits else None


def of_repository(objects: Objects, folder: int, *, nested: bool) -> Entry:
    """The note for a `.git`: a submodule's pointer, a digest of a nested history, or only that the top has one."""
    if pointer := disk.read_start(folder, ".git", 4096):
        return FILE, objects.put(pointer)
    marks = (disk.read_start(folder, f".git/{name}") for name in ("HEAD", "logs/HEAD", "packed-refs") if nested)
    return NOTE, digest(marks)


def permissions(note: Entry | None) -> int | None:
    return _bits(note) & 0o7777 if _bits(note) & HAS_PERMISSIONS else None


def folder_of(path: str) -> str | None:
    """The folder that the note at this path is about. None if it is not about a folder."""
    parent, name = disk.split(path)
    return parent if name == FOLDER_NOTE else None


def is_repository(path: str) -> bool:
    return disk.split(path)[1] == REPOSITORY_NOTE


def changes(objects: Objects, before: Snapshot, after: Snapshot) -> Changes:
    """The notes that differ. Empty if either snapshot has no notes."""
    return objects.changes(before.attributes, after.attributes) if before.attributes and after.attributes else {}


def around(objects: Objects, snapshot: Snapshot, paths: Collection[str]) -> Notes:
    """The notes of these paths, and of the folders above them."""
    folders = [disk.join(folder, FOLDER_NOTE) for folder in ("", *_above(paths))]
    return objects.files_at(snapshot.attributes, [*paths, *folders]) if snapshot.attributes else {}


def carried(noted: Changes, stored: Collection[str], listed: Changes) -> Changes:
    """The changes that an undo or a merge makes: to the permissions of stored files, and to folders."""
    closed = {path for path, (_, new) in listed.items() if new == CLOSED_FOLDER}
    only_ignored = _above(listed) - _above(stored)

    def is_carried(path: str, old: Entry | None, new: Entry | None) -> bool:
        if is_repository(path) or path in listed or not closed.isdisjoint(disk.parents(path)):
            return False
        # An empty `.venv` or `dist` is worse than none.
        return permissions(old) != permissions(new) and bool(old or folder_of(path) not in only_ignored)

    return {path: sides for path, sides in noted.items() if is_carried(path, *sides)}


def merge(objects: Objects, ours: str, changed: Changes) -> str:
    """Returns our tree of notes with these changes. Permissions that were changed on our side too stay ours."""
    if not changed:
        return ours
    notes = objects.files_at(ours, changed)
    merged = {
        path: new
        for path, (old, new) in changed.items()
        if (new is None and folder_of(path) is not None) or _same_permissions(notes.get(path), old)
    }
    return objects.build(merged, onto=ours)


def without_repositories(objects: Objects, notes: str) -> str:
    return notes and objects.build(
        {path: note for path, note in objects.files(notes).items() if not is_repository(path)}
    )


def unseen(noted: Changes, stored: Collection[str], listed: Changes) -> list[str]:
    """The changed paths that no patch shows. A folder that came or went with what it holds is shown by that."""
    holding = _above([*stored, *listed])
    pointers = [path for path, (old, new) in noted.items() if old and old[0] == FILE and not new]
    return pointers + [
        path if (folder := folder_of(path)) is None else f"{folder or '.'}/"
        for path, (old, new) in carried(noted, stored, listed).items()
        if path not in stored and ((old and new) or folder_of(path) not in holding)
    ]


def lost_pointers(noted: Changes) -> Changes:
    """Of the changes that an undo makes, returns those that bring back the `.git` file of a deleted submodule."""
    return {path: (old, new) for path, (old, new) in noted.items() if not old and new and new[0] == FILE}


def repositories(noted: Changes) -> list[str]:
    """The paths of each `.git` whose history was made, changed or deleted."""
    return [path for path, (old, new) in noted.items() if is_repository(path) and (new or (old and old[0] == NOTE))]


def ties(objects: Objects, before: Snapshot, noted: Changes, stored: Collection[str]) -> list[str]:
    """The changed files that had a hard link, a set-id bit or an owner that writing them anew does not give back."""
    if not before.attributes:
        return []
    found = [path for path, (old, new) in noted.items() if not is_repository(path) and _bits(old) & ~_bits(new) & TIES]
    notes = objects.files_at(before.attributes, stored)
    found += [path for path in stored if _bits(notes.get(path)) & (HARD_LINKED | SET_ID)]
    return sorted(set(found))


def _bits(note: Entry | None) -> int:
    return int(note[1], 16) if note and note[0] == NOTE else 0


def _same_permissions(one: Entry | None, other: Entry | None) -> bool:
    return not (_bits(one) ^ _bits(other)) & (HAS_PERMISSIONS | 0o777)


def _above(paths: Iterable[str]) -> set[str]:
    folders = {disk.split(path)[0] for path in paths}
    return (folders | {above for folder in folders for above in disk.parents(folder)}) - {""}
