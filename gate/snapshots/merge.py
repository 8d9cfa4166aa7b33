"""Three-way merges, made in the store without touching a folder."""

import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gate.git import running
from gate.git.objects import Entry, Objects
from gate.snapshots import attributes, disk
from gate.snapshots.diffs import stored_changes
from gate.snapshots.values import MAX_TEXT_BYTES, Snapshot, printable

OURS, THEIRS = "workspace", "goal"
SNIFFED_BYTES = 8000  # git refuses a file with a NUL among these


class Merge:
    """Both sides' changes. Where they conflict, both versions are kept: between markers, or side by side.

    It holds only those of our files that their changes can touch.
    """

    def __init__(
        self, objects: Objects, *, base: Snapshot, ours: Snapshot, theirs: Snapshot, undoing: bool = False
    ) -> None:
        changes = stored_changes(objects, base, theirs)
        self._objects, self._onto = objects, ours.tree
        self._ours = objects.files_at(ours.tree, changes)
        self._aside: list[tuple[str, str, Entry]] = []
        self._files = dict(self._ours)
        self.conflicts: set[str] = set()
        for path, (old, new) in changes.items():
            if merged := self._merge(path, old, self._ours.get(path), new):
                self._files[path] = merged
            else:
                self._files.pop(path, None)
        self._separate()
        self.attributes = ""
        if base.attributes and ours.attributes and theirs.attributes:
            noted = attributes.changes(objects, base, theirs)
            carried = attributes.carried(noted, changes, objects.changes(base.ignored, theirs.ignored))
            # Only an undo brings a `.git` back. A merge never makes one.
            carried |= attributes.lost_pointers(noted) if undoing else {}
            self.attributes = attributes.merge(objects, ours.attributes, carried)

    def tree(self) -> str:
        return self._objects.build(dict.fromkeys(self._ours) | self._files, onto=self._onto)

    def _merge(self, path: str, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
        if ours in (base, theirs):
            return theirs
        if not ours or not theirs:
            self.conflicts.add(path)
            return ours or theirs
        if all(stat.S_ISREG(entry[0]) for entry in (base or ours, ours, theirs)):
            mode = theirs[0] if base and ours[0] == base[0] else ours[0]
            oid, clean = self._merge_content(base[1] if base else self._objects.put(b""), ours[1], theirs[1])
            if oid:
                if not clean or not base:
                    self.conflicts.add(path)
                return mode, oid
        self.conflicts.add(path)
        self._aside.append((path, THEIRS, theirs))
        return ours

    def _merge_content(self, base: str, ours: str, theirs: str) -> tuple[str | None, bool]:
        """The merged content, None unless it is text, and whether it is free of conflicts."""
        if ours in (base, theirs):
            return theirs, True
        if theirs == base:
            return ours, True
        with tempfile.TemporaryDirectory(dir=self._objects.drafts) as scratch:
            sides = {Path(scratch, OURS): ours, Path(scratch, "base"): base, Path(scratch, THEIRS): theirs}
            for path, oid in sides.items():
                with path.open("wb") as file:
                    file.writelines(self._objects.stream(oid))
                if path.stat().st_size > MAX_TEXT_BYTES or b"\0" in disk.read_start(None, str(path), SNIFFED_BYTES):
                    return None, False
            labels = ("-L", OURS, "-L", "base", "-L", THEIRS)
            conflicts, merged = running.run(
                "merge-file", "-p", *labels, *map(str, sides), variables=self._objects.git_variables, codes=range(128)
            )
        return self._objects.put(merged), conflicts == 0

    def _separate(self) -> None:
        """Give a name of its own to each file that the other side's file or folder displaces."""
        folders = {parent for path in self._files for parent in disk.parents(path)}
        for path in sorted(folders & self._files.keys()):
            self.conflicts.add(path)
            self._aside.append((path, OURS if path in self._ours else THEIRS, self._files.pop(path)))
        for path, side, entry in self._aside:
            name = f"{path}~{side}"
            while name in self._files or name in folders or self._is_taken_elsewhere(name):
                name += "~"
            self._files[name] = entry

    def _is_taken_elsewhere(self, path: str) -> bool:
        return bool(self._objects.files_at(self._onto, [path]).keys() - self._ours.keys())


def decided(objects: Objects, tree: str, conflicts: Sequence[str], *, by: Snapshot) -> str:
    """Returns a merged tree with each path that conflicted as it is in `by`, and without the versions set aside."""
    beginnings = tuple(f"{path}{rest}" for path in conflicts for rest in ("/", f"~{OURS}", f"~{THEIRS}"))

    def in_conflict(path: str) -> bool:
        return f"{printable(path)}/".startswith(beginnings)

    kept = {path: entry for path, entry in objects.files(tree).items() if not in_conflict(path)}
    return objects.build(kept | {path: entry for path, entry in objects.files(by.tree).items() if in_conflict(path)})
