"""Throwaway views of a folder: a copy, or a layer that blanks its tool caches in an overlay."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cybernetics.errors import Alive, Interrupted
from gate.caches import CACHE_FILES, is_cache_folder
from gate.removal import remove_tree

LARGE_FILE_BYTES = 100_000_000

Replacements = Mapping[str, tuple[int, Callable[[], bytes]] | None]
"""By path, the mode and content that a view shows in place of what is there; or None, for nothing."""


def copy(source: Path, target: Path, hidden: Iterable[Path], alive: Alive) -> None:
    """Copy files, folders and links, without tool caches. `target` appears whole or not at all."""
    with temporary(target.parent) as staging:
        draft = staging / "copy"
        draft.mkdir()
        for entry, relative in _entries(source, hidden, alive):
            if not _is_cache(relative):
                with suppress(FileNotFoundError):
                    _copy_entry(entry, draft / relative)
        try:
            draft.rename(target)
        except OSError:
            if not target.exists():  # otherwise a call running beside this one made the view first
                raise


def _copy_entry(entry: os.DirEntry[str], target: Path) -> None:
    """What cannot be read stays in the view, still unreadable: a check must trip over it, not miss it."""
    status = entry.stat(follow_symlinks=False)
    if stat.S_ISDIR(status.st_mode):
        readable = os.access(entry.path, os.R_OK | os.X_OK)
        target.mkdir(stat.S_IMODE(status.st_mode) | stat.S_IRWXU if readable else 0)
    elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        if status.st_size > LARGE_FILE_BYTES and status.st_size > shutil.disk_usage(target.parent).free / 2:
            raise OSError(errno.ENOSPC, "too large for a throwaway view on this disk", entry.path)
        try:
            shutil.copy2(entry.path, target, follow_symlinks=False)
        except PermissionError:
            target.touch(0)


def blank_caches(source: Path, layer: Path, hidden: Iterable[Path], alive: Alive) -> None:
    """Fill `layer` with an overlayfs whiteout for each tool cache in `source`."""
    layer.mkdir()
    for _entry, relative in _entries(source, hidden, alive):
        if _is_cache(relative):
            whiteout = layer / relative
            whiteout.parent.mkdir(parents=True, exist_ok=True)
            os.mknod(whiteout, stat.S_IFCHR, 0)


def replace_files(view: Path, replacing: Replacements, *, is_layer: bool) -> None:
    """In a copy or an overlay's layer that nothing runs in yet. No link on the way is followed."""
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


def _is_cache(relative: str) -> bool:
    parent, _, name = relative.rpartition("/")
    return name in CACHE_FILES or is_cache_folder(parent, name)


def _entries(root: Path, hidden: Iterable[Path], alive: Alive) -> Iterator[tuple[os.DirEntry[str], str]]:
    """Everything under `root`, parents first. Caches and hidden folders are named but not entered."""
    closed = set(map(str, hidden))
    pending = [""]
    while pending:
        if not alive():
            raise Interrupted
        prefix = pending.pop()
        if prefix and not os.access(f"{root}/{prefix}", os.R_OK | os.X_OK):
            continue
        for entry in list(os.scandir(f"{root}/{prefix}")):
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder or entry.path not in closed:
                yield entry, prefix + entry.name
            if is_folder and not _is_cache(prefix + entry.name) and entry.path not in closed:
                pending.append(f"{prefix}{entry.name}/")


@contextmanager
def temporary(parent: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="view-", dir=parent))
    try:
        yield folder
    finally:
        remove_tree(folder)
