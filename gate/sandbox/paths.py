"""Comparing paths, always by whole components."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

AnyPath = str | Path
MAX_LINKS = 40
ROOT = Path("/")


def within(path: AnyPath, *folders: AnyPath) -> bool:
    """Whether `path` is one of `folders` or lies under one. All are absolute and normalised."""
    text = f"{path}/"
    return text.startswith(tuple([f"{folder}".rstrip("/") + "/" for folder in folders]))


def below(folder: AnyPath, paths: Iterable[Path]) -> list[Path]:
    """Those of `paths` that lie strictly under `folder`."""
    return [path for path in paths if within(path, folder) and str(path) != str(folder)]


def outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept


def real(path: AnyPath) -> Path:
    """Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def link_target(path: Path) -> Path | None:
    try:
        return path.readlink()
    except OSError:
        return None


def trace(start: Path, target_of: Callable[[Path], Path | None] = link_target, folder: Path = ROOT) -> Iterator[Path]:
    """Every place passed while resolving a path from `folder`, which has no links. The last is where it leads."""
    pending = list(reversed(start.parts))
    path, links = folder, 0
    while pending:
        part = pending.pop()
        step = path.parent if part == ".." else ROOT if part.startswith("/") else path / part
        yield step
        if (target := target_of(step)) is None:
            path = step
        elif (links := links + 1) > MAX_LINKS:
            raise OSError(errno.ELOOP, "it leads through too many symbolic links", str(start))
        else:
            pending += reversed(target.parts)
    yield path
