"""Many changed paths as a few lines, such as ".venv/: 764 files"."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from gate.snapshots import disk, values

FEW = 5
INSTALL_FOLDER = re.compile(r"(?:.*?/)??(?:node_modules|site-packages|\.?venv|[^/]+\.egg-info)(?=/)")
# What an installer rewrites on every run.
BOOKKEEPING = re.compile(r"(?:^|/)node_modules/\.[^/]+$|\.egg-info/")


class Line(NamedTuple):
    path: str
    files: int = 0
    """How many it stands for, if it is a folder."""
    installed: bool = False

    def __str__(self) -> str:
        return values.printable(f"{self.path or '.'}/: {self.files:,} files" if self.files else self.path)


def fold(paths: Collection[str], edited: Collection[str] = ()) -> list[Line]:
    """A few paths in one folder are named. So are a few edits, first, lest an install bury a replaced test runner."""
    lines = [line for folder, inside in _by_folder(paths).items() for line in _fold(*folder, inside, edited)]
    lines.sort(key=lambda line: (line.path not in edited, not line.files, line.path))
    if len(lines) <= values.MAX_DIFF_IGNORED:
        return lines
    shown, rest = lines[: values.MAX_DIFF_IGNORED - 1], lines[values.MAX_DIFF_IGNORED - 1 :]
    return [*shown, Line("…", sum(line.files or 1 for line in rest), all(line.installed for line in rest))]


def folded(paths: Collection[str]) -> list[str]:
    return [str(line) for line in fold(paths)]


def _by_folder(paths: Collection[str]) -> dict[tuple[str, bool], list[str]]:
    """Under the folder that they were installed into, or else under their first, with which of the two it is."""
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg"))
    groups = defaultdict(list)
    for path in paths:
        if path.startswith(environments):
            groups[next(filter(path.startswith, environments))[:-1], True].append(path)
        elif found := INSTALL_FOLDER.match(path):
            groups[found[0], True].append(path)
        else:
            groups[disk.split(path)[0].partition("/")[0], False].append(path)
    return groups


def _fold(folder: str, installed: bool, paths: list[str], edited: Collection[str]) -> Iterator[Line]:
    edits = {path for path in paths if path in edited}
    named = edits if len(edits) <= FEW else set()
    rest = [path for path in paths if path not in named]
    yield from _named(named)
    if len(rest) <= FEW:
        yield from _named(rest)
    else:
        yield Line(folder if installed else posixpath.commonpath(rest), len(rest), installed)


def _named(paths: Iterable[str]) -> Iterator[Line]:
    return (Line(path, installed=bool(BOOKKEEPING.search(path))) for path in paths)
