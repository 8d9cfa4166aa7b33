"""What changed between two snapshots."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from gate.git import running
from gate.git.objects import Changes, Objects
from gate.snapshots import attributes, disk, values
from gate.snapshots.entries import CLOSED_FOLDER, status_of
from gate.snapshots.summaries import fold, folded
from gate.snapshots.values import Diff, FileChange, Snapshot, printable

DIFF = ("diff-tree", "-r", "--no-renames", "--patch")
# Git repeats up to 80 bytes of an earlier line after a hunk's numbers, and drops spaces and a split character there.
CUT_HEADING = re.compile(rb"^(@@ [-+0-9, ]+ @@) [^\n]{76,}$", re.MULTILINE)


def stored_changes(objects: Objects, before: Snapshot, after: Snapshot) -> Changes:
    """The changes to stored files. One that `after` lists without its content still exists, so it is left out."""
    changes = objects.changes(before.tree, after.tree)
    if all(new for _, new in changes.values()):
        return changes
    listed = {path: new for path, (_, new) in objects.changes(before.ignored, after.ignored).items() if new}
    return {
        path: (old, new)
        for path, (old, new) in changes.items()
        if new or not (path in listed or CLOSED_FOLDER in map(listed.get, disk.parents(path)))
    }


def diff(objects: Objects, before: Snapshot, after: Snapshot, only: str = "") -> Diff:
    changes = stored_changes(objects, before, after)
    if only:
        changes = {path: sides for path, sides in changes.items() if printable(path) == only}
    shown = dict(islice(changes.items(), values.MAX_DIFF_FILES))
    is_all = shown == objects.changes(before.tree, after.tree)
    sides = (before.tree, after.tree) if is_all else _sides(objects, shown)
    files, patch = _compare(objects, shown, sides) if shown else ([], b"")
    listed = objects.changes(before.ignored, after.ignored)
    ignored = {path: status_of(*sides) for path, sides in listed.items() if path not in changes}
    lines = fold(ignored, edited={path for path, status in ignored.items() if status == "modified"})
    noted = attributes.changes(objects, before, after)
    return Diff(
        files=files,
        ignored=[str(line) for line in lines],
        patch=printable(in_whole_lines(patch, values.MAX_PATCH_BYTES)),
        truncated=len(changes) > len(shown) or len(patch) > values.MAX_PATCH_BYTES,
        total_files=len(changes),
        total_ignored=len(ignored),
        only_installed=bool(lines) and all(line.installed for line in lines),
        attributes=folded(attributes.unseen(noted, changes, listed)),
        repositories=folded(attributes.repositories(noted)),
        ties=folded(attributes.ties(objects, before, noted, changes)),
        ignored_paths=ignored,
    )


def whole_patch(objects: Objects, before: Snapshot, after: Snapshot) -> Iterator[bytes]:
    sides = _sides(objects, stored_changes(objects, before, after))
    return running.stream(*DIFF, "--binary", *sides, variables=objects.git_variables)


def in_whole_lines(patch: bytes, limit: int | None = None) -> bytes:
    """At most `limit` bytes of a patch, with no line that was cut, so that any secret in it can still be masked."""
    if limit is not None and len(patch) > limit:
        patch = patch[: patch.rfind(b"\n", 0, limit) + 1]
    return CUT_HEADING.sub(rb"\1", patch)


def _sides(objects: Objects, changes: Changes) -> tuple[str, str]:
    """Two trees that hold only these changes, so that git needs no pathspec and reads nothing else."""
    return (
        objects.build({path: old for path, (old, _) in changes.items() if old}),
        objects.build({path: new for path, (_, new) in changes.items() if new}),
    )


def _compare(objects: Objects, changes: Changes, sides: tuple[str, str]) -> tuple[list[FileChange], bytes]:
    enough = values.MAX_PATCH_BYTES + sum(len(os.fsencode(path)) + 32 for path in changes)
    output = bytearray()
    for chunk in running.stream(*DIFF, "--numstat", "-z", *sides, variables=objects.git_variables):
        output += chunk
        if len(output) > enough:
            break
    counts, _, patch = bytes(output).partition(b"\0\0")
    files = []
    for row in counts.split(b"\0"):
        added, removed, path = row.split(b"\t", 2)
        status, binary = status_of(*changes[os.fsdecode(path)]), added == b"-"
        lines = (0, 0) if binary else (int(added), int(removed))
        files.append(FileChange(printable(path), status, *lines, binary))
    return files, patch
