"""Throwaway views of a folder: a copy, or a layer that blanks its tool caches in an overlay."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cybernetics.errors import Interrupted

TOOL_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".eslintcache"})


def copy(source: Path, target: Path, hidden: Iterable[Path], alive: Callable[[], bool]) -> None:
    """Copy files, folders and links, without tool caches. `target` appears whole or not at all."""
    with temporary(target.parent) as staging:
        draft = staging / "copy"
        draft.mkdir()
        for entry, relative in _entries(source, hidden, alive):
            if entry.name not in TOOL_CACHES:
                # What vanished meanwhile, or cannot be read, a command could not have used either.
                with suppress(FileNotFoundError, PermissionError):
                    _copy_entry(entry, f"{draft}/{relative}")
        try:
            draft.rename(target)
        except OSError:
            if not target.exists():  # otherwise a call running beside this one made the view first
                raise


def _copy_entry(entry: os.DirEntry[str], target: str) -> None:
    if entry.is_dir(follow_symlinks=False):
        Path(target).mkdir(stat.S_IMODE(entry.stat().st_mode) | stat.S_IRWXU)
    elif entry.is_symlink() or entry.is_file():
        shutil.copy2(entry.path, target, follow_symlinks=False)


def blank_caches(source: Path, layer: Path, hidden: Iterable[Path], alive: Callable[[], bool]) -> None:
    """Fill `layer` with an overlayfs whiteout for each tool cache in `source`."""
    layer.mkdir()
    for entry, relative in _entries(source, hidden, alive):
        if entry.name in TOOL_CACHES:
            whiteout = layer / relative
            whiteout.parent.mkdir(parents=True, exist_ok=True)
            os.mknod(whiteout, stat.S_IFCHR, 0)


def _entries(root: Path, hidden: Iterable[Path], alive: Callable[[], bool]) -> Iterator[tuple[os.DirEntry[str], str]]:
    """Everything under `root`, parents first. Caches and hidden folders are named but not entered."""
    closed = set(map(str, hidden))
    pending = [""]
    while pending:
        if not alive():
            raise Interrupted
        prefix = pending.pop()
        try:
            entries = list(os.scandir(f"{root}/{prefix}"))
        except (FileNotFoundError, PermissionError):
            if not prefix:
                raise
            continue
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder or entry.path not in closed:
                yield entry, prefix + entry.name
            if is_folder and entry.name not in TOOL_CACHES and entry.path not in closed:
                pending.append(f"{prefix}{entry.name}/")


@contextmanager
def temporary(parent: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="view-", dir=parent))
    try:
        yield folder
    finally:
        remove(folder)


def remove(folder: Path) -> None:
    """Delete a tree, even one in which a command took the permissions off folders."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    folder.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(folder):
        for child in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not child.is_symlink():
                    child.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
