"""One board's snapshots."""

import json
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gate.git.folders import GitFolder
from gate.git.objects import Entry, Objects
from gate.snapshots import attributes, diffs, disk, guards, retention, versions
from gate.snapshots.apply import apply_changes
from gate.snapshots.diffs import stored_changes
from gate.snapshots.entries import digest
from gate.snapshots.layers import GIT_OBJECTS, Layers
from gate.snapshots.merge import Merge, decided
from gate.snapshots.patterns import is_left_out
from gate.snapshots.scan import Index, Scan
from gate.snapshots.summaries import folded
from gate.snapshots.values import (
    MAX_TEXT_BYTES,
    Diff,
    MergeConflict,
    Snapshot,
    SnapshotError,
    as_snapshot_errors,
    printable_paths,
)
from gate.snapshots.versions import Edit, Version, version

Root = TypeVar("Root", Snapshot, str)
GIT_SETTINGS = {
    "core.attributesFile": os.devnull,
    "core.quotePath": "false",
    "core.bigFileThreshold": str(MAX_TEXT_BYTES),
    "core.compression": "1",
    "pack.writeReverseIndex": "false",
}


class Store:
    """Serves a workspace and its isolated copies, from any number of threads and processes.

    Every file in it is replaced in one step, and its locks end with their process, so a kill leaves it usable.
    """

    def __init__(self, git_dir: Path, *, exclude: Sequence[Path] = (), attached: Path | None = None) -> None:
        """`attached` is the workspace, if it is a person's own folder: what lies around it decides what git ignores."""
        self._attached = attached and attached.resolve()
        self.git_dir = git_dir.absolute()
        self._exclude = (*exclude, self.git_dir)
        self._drafts = self.git_dir / "drafts"

    def snapshot(self, folder: Path, *, include: Iterable[str] = ()) -> Snapshot:
        """Records a folder. The files at or under `include` are stored even if ignored, from now on, in every copy."""
        index_path = self.git_dir / "indexes" / _key(folder.resolve())
        included = frozenset(posixpath.normpath(path) for path in include if path)
        with self._open() as objects:
            previous = Index.load(index_path)
            scan = Scan(objects, folder.resolve(), self._attached, self._exclude, previous, self._kept(), included)
            index = scan.run()
            objects.finish_blobs()  # before the index says that they are stored
            if scan.newly_kept:
                self._keep(scan.newly_kept)
            if index != previous:
                disk.write_atomically(index_path, index.dump(), drafts=self._drafts)
            return self._hand_out(Snapshot.parse(index.snapshot))

    def ignored_among(self, folder: Path, paths: Iterable[str]) -> set[str]:
        """Those of the files that the folder's own rules ignore, whether or not its snapshots store them."""
        with self._open() as objects:
            scan = Scan(objects, folder.resolve(), self._attached, self._exclude)
            return set(objects.files_at(Snapshot.parse(scan.run().snapshot).ignored, list(paths)))

    def shareable_folders(self, folder: Path) -> list[str]:
        """The folders of which no snapshot stores anything. Raises WorkspaceTooLarge as `snapshot` would."""
        with self._open() as objects:
            scan = Scan(objects, folder.resolve(), self._attached, self._exclude, kept=self._kept())
            return sorted([GIT_OBJECTS, *scan.ignored_folders()])

    def diff(self, before: Snapshot, after: Snapshot, *, only: str = "") -> Diff:
        """`only` keeps the files and the patch to that one path, as a diff names it."""
        with self._open() as objects:
            return diffs.diff(objects, before, after, only)

    def patch(self, before: Snapshot, after: Snapshot) -> Iterator[bytes]:
        """The whole change, binary files included, as `git apply` takes it."""
        with self._open() as objects:
            yield from diffs.whole_patch(objects, before, after)

    def read(self, snapshot: Snapshot, path: str) -> bytes | None:
        """A regular file's content. None if the path is anything else, or is not there."""
        with self._open() as objects:
            path = posixpath.normpath(path)
            mode, oid = objects.files_at(snapshot.tree, [path]).get(path, (0, ""))
            return objects.read(oid) if stat.S_ISREG(mode) else None

    def files(self, snapshot: Snapshot) -> dict[str, Version]:
        with self._open() as objects:
            return {path: version(objects, entry) for path, entry in objects.files(snapshot.tree).items()}

    def edits(self, before: Snapshot, after: Snapshot) -> list[Edit]:
        with self._open() as objects:
            return [
                Edit(path, old and version(objects, old), new and version(objects, new))
                for path, (old, new) in stored_changes(objects, before, after).items()
            ]

    def with_files(self, snapshot: Snapshot, files: Mapping[str, tuple[int, bytes] | None]) -> Snapshot:
        """The snapshot with these modes and contents, and without the paths that have None. It has no notes."""
        with self._open() as objects:
            stored: dict[str, Entry | None] = dict.fromkeys(files)
            for path, file in files.items():
                steps = [(path, file[0]), *((folder, stat.S_IFDIR) for folder in disk.parents(path))] if file else []
                if file and not any(is_left_out(*disk.split(step), mode) for step, mode in steps):
                    stored[path] = (file[0], objects.put(file[1]))
            return self._hand_out(Snapshot(objects.build(stored, onto=snapshot.tree), snapshot.ignored))

    def without(self, snapshot: Snapshot, edits: Iterable[Edit]) -> Snapshot:
        """The snapshot with these files as they were before the edits."""
        originals = {edit.path: (edit.before.mode, edit.before.id) if edit.before else None for edit in edits}
        with self._open() as objects:
            return self._hand_out(replace(snapshot, tree=objects.build(originals, onto=snapshot.tree)))

    def ignored_paths(self, snapshot: Snapshot) -> list[str]:
        with self._open() as objects:
            return versions.ignored_paths(objects, snapshot)

    def kept_in(self, snapshot: Snapshot) -> list[str]:
        """Returns the ignored files that a snapshot stores anyway. If it is pruned, all that the store ever kept."""
        kept = self._kept()
        with suppress(SnapshotError), self._open() as objects:
            kept &= objects.files_at(snapshot.tree, kept).keys()
        return sorted(kept)

    def keep_ignored(self, folder: Path, snapshot: Snapshot, paths: Iterable[str]) -> Snapshot:
        """Stores these ignored files. Returns a snapshot with only them in its tree, and the listing of `snapshot`."""
        with self._open() as objects:
            return self._hand_out(Snapshot(versions.keep(objects, folder.resolve(), paths), snapshot.ignored))

    def ignored_edits(self, folder: Path, kept: Snapshot, now: Snapshot) -> list[Edit]:
        """The edits to ignored files since `keep_ignored` returned `kept`."""
        with self._open() as objects:
            listed = objects.changes(kept.ignored, now.ignored)
            return versions.ignored_edits(objects, folder.resolve(), kept, listed)

    def ties(self, *, base: Snapshot, ours: Snapshot, theirs: Snapshot) -> list[str]:
        """Lines for the files that a merge would write without the hard links or set-id bits of either side."""
        with self._open() as objects:
            written = [path for path, (_, new) in stored_changes(objects, base, theirs).items() if new]
            return folded({path for side in (ours, theirs) for path in attributes.ties(objects, side, {}, written)})

    def plan(
        self, *, base: Snapshot, ours: Snapshot, theirs: Snapshot, on_conflict: Snapshot | None = None
    ) -> Snapshot:
        """`ours` with the changes from `base` to `theirs`. Touches no folder.

        A path where the two sides conflict is taken as it is in `on_conflict`. Without one, it raises MergeConflict.
        """
        with self._open() as objects:
            return self._planned(objects, Merge(objects, base=base, ours=ours, theirs=theirs), ours, on_conflict)

    def revert(
        self,
        files: Snapshot,
        *,
        before: Snapshot,
        after: Snapshot,
        conflicts: Sequence[str] = (),
        workspace: Snapshot | None = None,
        outcome: Snapshot | None = None,
    ) -> Snapshot:
        """`files` without a round's changes. Touches no folder.

        A round that began with the `conflicts` that `absorb` left goes back to the `workspace`'s side of each, since
        markers were never anyone's work. Where later edits overlap the round's, the `outcome` of an undo that was
        made has the last word. Without one, that raises MergeConflict.
        """
        with self._open() as objects:
            if conflicts and workspace:
                before = replace(before, tree=decided(objects, before.tree, conflicts, by=workspace))
            merge = Merge(objects, base=after, ours=files, theirs=before, undoing=True)
            return self._planned(objects, merge, files, outcome)

    def apply(self, folder: Path, *, current: Snapshot, target: Snapshot) -> None:
        """Changes a folder from `current` to `target`. It can be called again after a crash.

        If a path to change is as in neither snapshot, it changes nothing and raises MergeConflict.
        """
        with self._open() as objects, self._writing(folder) as root:
            apply_changes(objects, root, stored_changes(objects, current, target), current=current, target=target)

    def absorb(self, copy: Path, *, base: Snapshot, ours: Snapshot, theirs: Snapshot) -> list[str]:
        """Merge the workspace (`ours`) into its copy (`theirs`), and return the paths that conflict.

        Text gets conflict markers. Otherwise the workspace's version takes the name and the copy's becomes
        `NAME~goal`; a file that the other side's folder displaces becomes `NAME~goal` or `NAME~workspace`; and an
        edit outlasts a deletion. From then on, `ours` is the base for merging this copy.
        """
        with self._open() as objects, self._writing(copy) as root:
            merge = Merge(objects, base=base, ours=ours, theirs=theirs)
            notes = attributes.without_repositories(objects, merge.attributes)
            merged = Snapshot(merge.tree(), theirs.ignored, notes)
            changes = objects.changes(theirs.tree, merged.tree)
            apply_changes(objects, root, changes, current=theirs, target=merged)
            return printable_paths(merge.conflicts)

    def guard(self, folder: Path, globs: Sequence[str]) -> str:
        """Record the protected paths, ignored ones too, and return the record's id."""
        if not globs:
            return ""
        with self._open() as objects:
            excluded = disk.relative_paths(folder, self._exclude)
            guards.flatten_protected(Layers.of(folder.resolve()), globs)
            return self._hand_out(guards.record(objects, folder.resolve(), globs, excluded))

    def restore(self, folder: Path, globs: Sequence[str], guard: str, *, keep_in: Path) -> list[str]:
        """Put the protected paths back, and return all that any call with this `guard` and `keep_in` put back.

        A path that could not be made just as it was has a remark after its name.
        """
        if not globs or not guard:
            return []
        with self._open() as objects, self._writing(folder) as root:
            journal = self.git_dir / "restores" / f"{guard}-{_key(keep_in.resolve())}"
            excluded = disk.relative_paths(root, [*self._exclude, keep_in])
            recorded = guards.Guard.load(objects, guard)
            return printable_paths(guards.Restoration(objects, root, recorded, excluded, keep_in, journal).run())

    def prune(self, keep: Iterable[str], *, grace_seconds: float = 3600) -> int:
        """Drop all snapshots and guards but these, those made within the grace period, and each folder's last.

        Returns the number of objects that went.
        """
        keep = list(keep)
        with self._open(alone=True) as objects:
            return retention.prune(objects, keep, grace_seconds)

    @staticmethod
    def git_fingerprint(folder: Path) -> str:
        """Changes with the HEAD, refs, configuration or hooks of the folder's own repository. Empty without one."""
        return GitFolder.of(folder).fingerprint() if os.path.lexists(folder / ".git") else ""

    @contextmanager
    def _open(self, *, alone: bool = False) -> Iterator[Objects]:
        """The store's objects. No prune runs until the block has ended."""
        with as_snapshot_errors():
            if not (self.git_dir / "HEAD").exists():
                self._create()
            with (
                disk.locked(self.git_dir / "store.flock", shared=not alone),
                Objects(self.git_dir, settings=GIT_SETTINGS) as objects,
            ):
                yield objects

    def _planned(self, objects: Objects, merge: Merge, ours: Snapshot, on_conflict: Snapshot | None) -> Snapshot:
        if merge.conflicts and not on_conflict:
            raise MergeConflict(merge.conflicts)
        tree = merge.tree()
        if merge.conflicts and on_conflict:
            tree = decided(objects, tree, printable_paths(merge.conflicts), by=on_conflict)
        return self._hand_out(Snapshot(tree, ours.ignored, merge.attributes))

    def _create(self) -> None:
        self.git_dir.mkdir(0o700, parents=True, exist_ok=True)
        for name in ("objects", "refs", "drafts", "recent"):
            (self.git_dir / name).mkdir(exist_ok=True)
        disk.write_atomically(self.git_dir / "HEAD", b"ref: refs/heads/unused\n", drafts=self._drafts)

    @contextmanager
    def _writing(self, folder: Path) -> Iterator[Path]:
        with disk.locked(self.git_dir / "writing.flock"):
            yield folder.resolve()

    def _hand_out(self, root: Root) -> Root:
        """Keeps a snapshot or a guard from being pruned for a while, and returns it."""
        (self.git_dir / "recent" / str(root)).touch()
        return root

    def _kept(self) -> set[str]:
        """The files that are stored although they are ignored."""
        path = self.git_dir / "kept.json"
        by_folder = json.loads(path.read_bytes()) if path.exists() else {}
        return {disk.join(parent, name) for parent, names in by_folder.items() for name in names}

    def _keep(self, paths: set[str]) -> None:
        with disk.locked(self.git_dir / "kept.flock"):
            by_folder: dict[str, list[str]] = {}
            for parent, name in map(disk.split, self._kept() | paths):
                by_folder.setdefault(parent, []).append(name)
            disk.write_atomically(self.git_dir / "kept.json", json.dumps(by_folder).encode(), drafts=self._drafts)


def _key(path: Path) -> str:
    return digest([os.fsencode(path)])
