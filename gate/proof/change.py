"""The difference between two trees, sorted as the engine needs it."""

import hashlib
import stat
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from gate.proof import harness
from gate.proof.harness import Files
from gate.proof.results import HarnessChange
from gate.snapshots import Edit, Snapshot, Store, Version
from gate.snapshots.patterns import matches_any
from gate.snapshots.summaries import FEW, INSTALL_FOLDER
from gate.snapshots.values import printable


@dataclass(frozen=True)
class Change:
    base: str = ""
    """Names the files without the work, installed ones included. With `edits`, it names the work."""
    edits: Sequence[Edit] = ()
    program: Sequence[Edit] = ()
    harness: Sequence[Edit] = ()
    old_tests: Mapping[str, Version] = field(default_factory=dict)
    """The base's test scripts."""
    left_out: Files = field(default_factory=dict)
    """What every run sees in place of changes that are on disk, but no part of the work."""
    loose: Container[str] = ()
    """The edited paths that git ignores, which no diff shows."""

    @classmethod
    def between(
        cls, store: Store, base: Snapshot, work: Snapshot, folder: Path, installed: Snapshot | None, *, as_commit: bool
    ) -> Self:
        """`folder` holds the work. `installed` is what `keep_installed` returned before it.

        A commit has no ignored files, so `as_commit` leaves out the changes to those, other than installs.
        """
        edits = {edit.path: edit for edit in store.edits(base, work)}
        ignored = store.ignored_edits(folder, installed, work) if installed else []
        loose, left_out = set(), {}
        for edit in ignored:
            stored = edits.get(edit.path)  # it became ignored, or is stored now although it is
            if as_commit and not INSTALL_FOLDER.match(edit.path) and not (stored and stored.after):
                left_out[edit.path] = edit.before if edit.before and edit.before.read else None
            elif stored:
                edits[edit.path] = Edit(edit.path, stored.before or edit.before, stored.after or edit.after)
            else:
                edits[edit.path] = edit
                loose.add(edit.path)
        ordered = [edits[path] for path in sorted(edits)]
        ignored_before = store.ignored_paths(installed) if installed and ignored else []
        helpers = harness.helpers_of_test_scripts(partial(store.read, base)) if edits else set()
        program, of_harness = harness.sort(ordered, loose, ignored_before, helpers)
        files = store.files(base).items()
        tests = {path: file for path, file in files if harness.is_test_script(path) and stat.S_ISREG(file.mode)}
        return cls(f"{base.tree} {installed}", ordered, program, of_harness, tests, left_out, loose)

    @property
    def installed(self) -> set[str]:
        return {edit.path for edit in self.harness if not edit.before and INSTALL_FOLDER.match(edit.path)}

    @property
    def new_tests(self) -> set[str]:
        return {edit.path for edit in self.harness if not edit.before and harness.is_test(edit.path)}

    @property
    def suspects(self) -> list[Edit]:
        """What a check could take its verdict from, other than the harness: ignored scripts and settings too."""
        sorted_paths = {edit.path for edit in (*self.program, *self.harness)}
        rest = (edit for edit in self.edits if edit.path not in sorted_paths and not INSTALL_FOLDER.match(edit.path))
        return [*self.program, *(e for e in rest if harness.is_source(e.path) or harness.is_settings(e.path))]

    @property
    def undone(self) -> Files:
        """The view that gives the base. A changed ignored file that was not kept, such as a database, stays as is."""
        known = [edit for edit in self.edits if not edit.before or edit.before.read]
        return {**reverting(self.harness), **reverting(known)}

    def tree_with(self, files: Files) -> list[tuple[str, str]]:
        """Returns how the work, with `files` laid over it, differs from the base. Equal trees give equal lists."""
        old = {edit.path: edit.before for edit in self.edits}
        new = {edit.path: edit.after for edit in self.edits} | dict(files)
        ids = {path: _id_of(file) for path, file in new.items()}
        return sorted((path, id) for path, id in ids.items() if path not in old or id != _id_of(old[path]))

    def as_shown(self, versions: Mapping[str, str], globs: Sequence[str]) -> list[tuple[HarnessChange, list[Edit]]]:
        """Returns the changes to the harness as people see and allow them, each with the edits that it stands for."""
        shown = []
        for path, edits in _folded(self.harness).items():
            version = hashlib.sha256(ascii([(edit.path, _id_of(edit.after)) for edit in edits]).encode()).hexdigest()
            change = HarnessChange(
                path=printable(path),
                status=edits[0].status if len({edit.status for edit in edits}) == 1 else "modified",
                files=len(edits),
                allowed=versions.get(printable(path)) == version or all(matches_any(e.path, globs) for e in edits),
                id=version,
                keeps_tests=harness.keeps_its_tests(edits[0]),
            )
            shown.append((change, edits))
        return shown


def keep_installed(store: Store, folder: Path, now: Snapshot) -> Snapshot:
    """Stores the ignored files that are needed to put the harness back, such as an installed runner."""
    return store.keep_ignored(folder, now, harness.to_keep(store.ignored_paths(now)))


def reverting(edits: Iterable[Edit], but: Container[str] = ()) -> Files:
    """Returns the files as they were. An ignored file whose content was too large to keep is left out."""
    return {e.path: e.before if e.before and e.before.read else None for e in edits if e.path not in but}


def as_written(edits: Iterable[Edit]) -> dict[str, Version]:
    return {edit.path: edit.after for edit in edits if edit.after}


def _folded(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    """Returns the edits by path, new files last. Many that an installer made in one folder go under that folder."""
    groups: dict[tuple[bool, str], list[Edit]] = {}
    for edit in edits:
        folder = INSTALL_FOLDER.match(edit.path)
        groups.setdefault((not edit.before, f"{folder[0]}/" if folder else edit.path), []).append(edit)
    shown: dict[str, list[Edit]] = {}
    for (_is_new, name), group in sorted(groups.items(), key=lambda each: each[0]):
        for edit in group:
            shown.setdefault(name if len(group) > FEW else edit.path, []).append(edit)
    return shown


def _id_of(file: Version | None) -> str:
    return f"{file.mode:o}-{file.id}" if file else "deleted"
