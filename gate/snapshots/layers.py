"""The large folders of a copy, as an overlay shows them: a frozen copy beneath, and in the copy only what changed.

A layer holds for as long as its folder in the copy is the one that was marked as layered. `NAME.layers`, beside the
copy, lists the folders and links to their frozen copies. All paths given as text start at the top of the copy.

There is one frozen copy for each state of a folder, shared by the copies of a board. Each holds its folder at the path
that it has in the workspace.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, tee
from pathlib import Path
from typing import Self

from gate.removal import remove_tree
from gate.snapshots import copier, disk
from gate.snapshots.copier import LAYERED, OPAQUE, is_marked, is_whiteout

GIT_OBJECTS = ".git/objects"
FROZEN = ".frozen"
LARGE_FOLDER_FILES = 1_000
LARGE_FOLDER_BYTES = 50 * 2**20
# These can be why a folder is ignored, so snapshots of the copy must find them.
ALWAYS_COPIED = (".gitignore", "pyvenv.cfg")


def notes_of(copy: Path) -> Path:
    """The folder for what is kept about a copy, and removed with it."""
    return copy.with_name(f"{copy.name}.layers")


def is_under(path: str, folders: Container[str]) -> bool:
    """Whether `path` is one of `folders` or lies under one."""
    return any(step in folders for step in _steps(path))


def is_worth_a_layer(source: Path, folder: str, excluded: frozenset[str] = frozenset()) -> bool:
    if is_under(folder, excluded) or any(is_under(path, [folder]) for path in excluded):
        return False
    size = 0
    for count, found in enumerate(copier.without_caches(source, folder)):
        size += found.status.st_size
        if count >= LARGE_FOLDER_FILES or size > LARGE_FOLDER_BYTES:
            return True
    return False


def is_beneath_layer(found: copier.Found, folders: Sequence[str]) -> bool:
    """Whether a copy in which these folders are layered does without its own version of this."""
    parent = disk.split(found.path)[0]
    return is_under(parent, folders) and (found.is_folder or parent not in folders or found.name not in ALWAYS_COPIED)


def _steps(path: str) -> list[str]:
    return [*reversed(list(disk.parents(path))), path]


@dataclass(frozen=True)
class Layers:
    top: Path  # the copy, or a view that was copied from it
    notes: Path
    workspace: Path
    folders: tuple[str, ...] = ()

    @classmethod
    def of(cls, copy: Path) -> Self:
        """It has no folders if `copy` is a plain one."""
        listed = notes_of(copy) / "folders.json"
        workspace, folders = json.loads(listed.read_bytes()) if listed.is_file() else (copy, ())
        return cls(copy, notes_of(copy), Path(workspace), tuple(folders))

    def save(self) -> None:
        self.notes.mkdir(exist_ok=True)
        listed = json.dumps([str(self.workspace), self.folders]).encode()
        disk.write_atomically(self.notes / "folders.json", listed, drafts=self.notes)

    @property
    def ignored(self) -> list[str]:
        """The folders other than git's, which commands can write in."""
        return [folder for folder in self.folders if folder != GIT_OBJECTS]

    def holding(self) -> list[str]:
        """The folders that are still layered."""
        return [folder for folder in self.folders if self._holds(folder, folder)]

    def _holds(self, folder: str, path: str) -> bool:
        """Whether the frozen copy of `folder` shows through at `path`."""
        return not any(map(self._covers, _steps(path))) and is_marked(self.top / folder, LAYERED)

    def _covers(self, path: str) -> bool:
        """Whether the copy hides what is frozen at `path`. A folder that cannot be listed could hide anything."""
        status, upper = disk.lstat(self.top, path), self.top / path
        if not disk.is_folder(status):
            return status is not None
        return is_marked(upper, OPAQUE) or not os.access(upper, os.R_OK | os.X_OK)

    def lower(self, folder: str, *, wait: bool = True) -> Path:
        """The tree that has the frozen `folder`. Without `wait` that is the workspace, until the freezing is done."""
        link = self.notes / str(self.folders.index(folder))
        if not link.is_symlink():
            if not wait and disk.is_folder(disk.lstat(self.workspace, folder)):
                return self.workspace
            with disk.locked(self.notes / "lock"):
                if not link.is_symlink():
                    _freeze(self.workspace, folder, link)
        return link.resolve()

    # Looking through them

    def beneath(self, path: str) -> Path | None:
        """Where a frozen copy has `path`, if it has, and the copy does not cover it."""
        for folder in self.folders:
            if is_under(path, [folder]) and self._holds(folder, path) and disk.lstat(self.lower(folder), path):
                return self.lower(folder) / path
        return None

    def on_disk(self, path: str) -> Path:
        """Where `path` really is. For what was deleted, that is a place where nothing is."""
        if not is_under(path, self.folders):
            return self.top / path
        found = [disk.lstat(self.top, step) for step in _steps(path)]
        if any(map(is_whiteout, found)):
            return self.notes / "deleted"
        return self.top / path if found[-1] else self.beneath(path) or self.top / path

    def emptied(self) -> list[str]:
        """The layered folders in which everything was deleted."""
        return [folder for folder in self.holding() if self._is_emptied(folder)]

    def _is_emptied(self, folder: str) -> bool:
        changed = list((self.top / folder).iterdir())
        if not changed or not all(is_whiteout(path.lstat()) for path in changed):
            return False
        return all(os.path.lexists(self.top / folder / path.name) for path in (self.lower(folder) / folder).iterdir())

    def covering(self) -> Iterator[tuple[str, bool]]:
        """Yields each path at and under which nothing frozen shows, and whether it is a whiteout."""
        for folder in self.ignored:
            if not self._holds(folder, folder):
                yield folder, False
            for found in copier.without_caches(self.top, folder):
                if not found.is_folder or self._covers(found.path):
                    yield found.path, is_whiteout(found.status)

    def frozen_files(self, path: str) -> dict[str, Path]:
        """The frozen files at or under `path`, covered or not, each with the tree that has it."""
        lower = self.lower(next(folder for folder in self.folders if is_under(path, [folder])))
        status = disk.lstat(lower, path)
        if disk.is_folder(status):
            return {found.path: lower for found in copier.walk(lower, path) if not found.is_folder}
        return {path: lower} if status else {}

    # Changing them. No sandbox may have them mounted.

    def copy_up(self, path: str) -> None:
        """Does what an overlay does before `path` is written, so that it can be written in the copy itself."""
        for step in _steps(path):
            upper, status = self.top / step, disk.lstat(self.top, step)
            if is_whiteout(status):
                upper.unlink()
                if step != path:
                    upper.mkdir()
                    os.setxattr(upper, OPAQUE, b"y")
            elif not status and (lower := self.beneath(step)):
                if lower.is_dir():
                    upper.mkdir()
                else:
                    shutil.copy2(lower, upper)

    def put_beneath(self, folder: str, frozen: Path) -> None:
        """Makes the folder a layered one, over the tree `frozen`."""
        layers = replace(self, folders=tuple(dict.fromkeys([*self.folders, folder])))
        link = self.notes / str(layers.folders.index(folder))
        self.notes.mkdir(exist_ok=True)
        with disk.locked(self.notes / "lock"):
            link.unlink(missing_ok=True)
            link.symlink_to(os.path.relpath(frozen, self.notes))
        layers.save()
        os.setxattr(self.top / folder, LAYERED, b"y")

    def flatten(self, *only: str) -> None:
        """Makes layered folders plain ones, with the same files."""
        draft = self.top.with_name(f".{self.top.name}.flat")
        for folder in only or self.holding():
            covered = {path for path, _ in self.covering()}
            shown = (found for found in copier.walk(self.lower(folder), folder) if not is_under(found.path, covered))
            changed = (found for found in copier.walk(self.top, folder) if not is_whiteout(found.status))
            remove_tree(draft)
            (draft / folder).mkdir(parents=True)
            copier.copy(chain(shown, changed), draft)
            (self.top / folder).rename(draft / ".upper")
            (draft / folder).rename(self.top / folder)
            remove_tree(draft)


def _freeze(workspace: Path, folder: str, link: Path) -> None:
    """Points `link` at a frozen copy of the folder as it is now, which is made unless there is one."""
    shared, prefix = link.parent.parent / FROZEN, _prefix_of(folder)
    shared.mkdir(exist_ok=True)
    with disk.locked(shared / "lock"):
        states = {state.name.partition("-")[2] for state in shared.glob(f"{prefix}-*")}
        state = _state(copier.without_caches(workspace, folder)) if states else ""
        if state not in states:
            draft = shared / "draft"
            remove_tree(draft)
            (draft / folder).mkdir(parents=True)
            try:
                # Named after what was copied, so that a folder which changed meanwhile matches no later state.
                to_copy, copied = tee(copier.without_caches(workspace, folder))
                copier.copy(to_copy, draft)
                state = _state(copied)
                if state not in states:
                    draft.rename(shared / f"{prefix}-{state}")
            finally:
                remove_tree(draft)
        (shared / f"{prefix}-{state}").touch()
        link.symlink_to(Path("..", FROZEN, f"{prefix}-{state}"))


def was_frozen(copies: Path, folder: str) -> bool:
    """Whether some state of the folder has a frozen copy."""
    return any((copies / FROZEN).glob(f"{_prefix_of(folder)}-*"))


def _prefix_of(folder: str) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]


def _state(entries: Iterable[copier.Found]) -> str:
    """A digest of their stamps. A folder's own times do not count, since caches move them."""
    state = hashlib.sha256()
    for found in entries:
        stamp = found.status.st_mode if found.is_folder else disk.stamp_of(found.status)
        state.update(ascii((found.path, stamp)).encode())
    return state.hexdigest()[:24]


def prune_frozen(copies: Path) -> None:
    """Removes the frozen copies that no copy uses, but for each folder's latest, which the next goal may want."""
    shared = copies / FROZEN
    with disk.locked(shared / "lock"):
        states = sorted(shared.glob("*-*"), key=lambda state: state.stat().st_mtime_ns)
        latest = {state.name.partition("-")[0]: state for state in states}
        used = {shared / link.resolve().name for link in copies.glob("*.layers/*")}
        for state in set(states) - used - set(latest.values()):
            remove_tree(shared / "draft")
            remove_tree(state.rename(shared / "draft"))  # so that a kill leaves no half of it under its name
