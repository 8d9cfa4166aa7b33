"""Throwaway views of a folder: a copy, or a layer that blanks its tool caches in an overlay."""

import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cybernetics.errors import Alive, Interrupted
from gate.removal import remove_tree
from gate.snapshots import copier, disk

Replacements = Mapping[str, tuple[int, Callable[[], bytes]] | None]
"""By path, the mode and content that a view shows in place of what is there; or None, for nothing."""


def copy(source: Path, target: Path, hidden: Iterable[Path], alive: Alive) -> None:
    """Copies files, folders and links, without tool caches. `target` appears whole or not at all."""
    with temporary(target.parent) as staging:
        draft = staging / "copy"
        draft.mkdir()
        copier.copy((found for found in _walk(source, hidden, alive) if not found.is_cache), draft, as_view=True)
        try:
            draft.rename(target)
        except OSError:
            if not target.exists():  # otherwise a call running beside this one made the view first
                raise


def blank_caches(source: Path, layer: Path, hidden: Iterable[Path], alive: Alive) -> None:
    """Fills `layer` with an overlayfs whiteout for each tool cache in `source`."""
    _blank(layer, (found for found in _walk(source, hidden, alive) if found.is_cache))


def blank_all_but(source: Path, layer: Path, folders: list[str]) -> None:
    """Fills `layer` with whiteouts that leave of `source` only these folders, without their tool caches."""
    on_the_way = {parent for folder in folders for parent in disk.parents(folder)}
    inside = tuple(f"{folder}/" for folder in folders)

    def is_blanked(found: copier.Found) -> bool:
        return found.is_cache or not (found.path in on_the_way or f"{found.path}/".startswith(inside))

    _blank(layer, filter(is_blanked, copier.walk(source, skip=is_blanked)))


def _blank(layer: Path, entries: Iterable[copier.Found]) -> None:
    layer.mkdir()
    for found in entries:
        (layer / found.path).parent.mkdir(parents=True, exist_ok=True)
        os.mknod(layer / found.path, stat.S_IFCHR, 0)


def replace_files(view: Path, replacing: Replacements, *, is_layer: bool) -> None:
    """Writes and removes files in a copy or an overlay's layer that nothing runs in yet. It follows no link."""
    for path, file in sorted(replacing.items(), key=lambda item: item[1] is not None):
        target = view / path
        above = [folder for folder in reversed(target.parents) if view in folder.parents]
        in_the_way = next((each for each in above if each.is_symlink() or (each.exists() and not each.is_dir())), None)
        if in_the_way and not file:
            continue
        old = in_the_way or target
        if old.is_dir() and not old.is_symlink():
            remove_tree(old)
        else:
            old.unlink(missing_ok=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file and stat.S_ISLNK(file[0]):
            target.symlink_to(os.fsdecode(file[1]()))
        elif file:
            target.write_bytes(file[1]())
            target.chmod(stat.S_IMODE(file[0]))
        elif is_layer:
            os.mknod(target, stat.S_IFCHR, 0)


def _walk(root: Path, hidden: Iterable[Path], alive: Alive) -> Iterator[copier.Found]:
    """Yields what `root` holds, without hidden files. Caches and hidden folders are yielded but not entered."""
    closed = disk.relative_paths(root, hidden)
    for found in copier.walk(root, skip=lambda found: found.is_cache or found.path in closed):
        if not alive():
            raise Interrupted
        if found.is_folder or found.path not in closed:
            yield found


@contextmanager
def temporary(parent: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="view-", dir=parent))
    try:
        yield folder
    finally:
        remove_tree(folder)
