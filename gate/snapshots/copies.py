"""The copy of a workspace that a goal works in."""

import logging
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gate.removal import discard_tree, remove_tree
from gate.snapshots import copier, disk, set_ups
from gate.snapshots.layers import (
    FROZEN,
    GIT_OBJECTS,
    Layers,
    is_beneath_layer,
    is_worth_a_layer,
    notes_of,
    prune_frozen,
    was_frozen,
)
from gate.snapshots.values import SnapshotError, WorkspaceTooLarge, check_size, printable

logger = logging.getLogger(__name__)


def copy_workspace(
    source: Path,
    destination: Path,
    *,
    exclude: Sequence[Path] = (),
    may_layer: Iterable[str] = (),
    may_link: bool = False,
) -> None:
    """Copies everything but FIFOs, sockets and what cannot be read. A destination that exists is a finished copy.

    The large ones among the folders in `may_layer` become layers, which are frozen while the caller goes on.
    With `may_link`, git's objects become hard links where the file system allows that.
    """
    draft, lock = (destination.with_name(f".{destination.name}.{suffix}") for suffix in ("partial", "lock"))
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with disk.locked(lock):
            if not destination.exists():
                excluded = disk.relative_paths(source, [*exclude, draft, lock])
                linked = [GIT_OBJECTS] if may_link and _can_link_objects(source, draft) else []
                unlinked = (folder for folder in may_layer if folder not in linked)
                large = tuple(folder for folder in unlinked if is_worth_a_layer(source, folder, excluded))
                _require_room(source, destination.parent, excluded.union(linked), large)
                _copy(Layers(destination, notes_of(destination), source.resolve(), large), draft, excluded, may_link)
            lock.unlink(missing_ok=True)
    except OSError as error:
        raise SnapshotError(f"The workspace could not be copied: {printable(str(error))}") from error
    _freeze_and_prune(destination)


def discard_copy(copy: Path, *, trash: Path) -> None:
    """The copy is gone at once. The frozen folders and old set-ups that only it used follow."""
    discard_tree(copy, trash=trash)
    remove_tree(notes_of(copy))
    _freeze_and_prune(copy)


def _can_link_objects(source: Path, trial: Path) -> bool:
    """Whether git's objects can be hard-linked. It tries one, since that depends on mounts and owners."""
    remove_tree(trial)
    for found in copier.walk(source, GIT_OBJECTS):
        if found.is_git_object:
            return copier.link(found, trial)
    return False


def _require_room(source: Path, copies: Path, excluded: frozenset[str], large: Sequence[str]) -> None:
    """Raises WorkspaceTooLarge if the copy would take half the free disk. Ignored files have no other limit."""
    passed_by = excluded.union(folder for folder in large if was_frozen(copies, folder))
    entries = copier.walk(source, skip=lambda found: found.path in passed_by)
    size, free = sum(found.status.st_size for found in entries), shutil.disk_usage(copies).free
    if size > free / 2:
        raise WorkspaceTooLarge(
            f"With its ignored files the workspace has {size / 2**30:.1f} GiB, "
            f"which is more than half of the {free / 2**30:.1f} GiB that are free for copies."
        )


def _copy(layers: Layers, draft: Path, excluded: frozenset[str], may_link: bool) -> None:
    remove_tree(draft)
    remove_tree(layers.notes)
    try:
        draft.mkdir(0o700)
        copier.copy(_to_copy(layers, excluded), draft, may_link=may_link)
        for folder in layers.folders:
            os.setxattr(draft / folder, copier.LAYERED, b"y")
        if layers.folders:
            layers.save()
        draft.chmod(layers.workspace.stat().st_mode & 0o777)
        draft.rename(layers.top)
    finally:
        remove_tree(draft)


def _to_copy(layers: Layers, excluded: frozenset[str]) -> Iterator[copier.Found]:
    def is_left_out(found: copier.Found) -> bool:
        return found.path in excluded or is_beneath_layer(found, layers.folders)

    for found in copier.walk(layers.workspace, skip=is_left_out):
        check_size(depth=found.path.count("/") + 1)
        if not is_left_out(found):
            yield found


def _freeze_and_prune(copy: Path) -> None:
    """Freezes its large folders on a thread, as a head start: whoever needs one waits for it, or makes it."""

    def work() -> None:
        try:
            for folder in layers.folders:
                layers.lower(folder)
            set_ups.prune(copy.parent)
            prune_frozen(copy.parent)
        except FileNotFoundError:
            return  # the copy has been discarded
        except OSError as error:
            logger.warning("The large folders of %s were not frozen ahead of need: %s", copy, error)

    layers = Layers.of(copy)
    if layers.folders or any((copy.parent / name).exists() for name in (FROZEN, set_ups.SET_UPS)):
        threading.Thread(target=work, name="freezing", daemon=True).start()
