"""Finds the paths that match a glob, in bounded time, without following links or entering hidden folders."""

import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from cybernetics.errors import Alive, Interrupted
from gate.caches import CACHE_FOLDERS
from gate.sandbox import Site
from gate.sandbox.paths import below
from gate.snapshots.patterns import expand_braces
from gate.tools.base import ToolError
from gate.tools.places import list_folder

SEARCH_SECONDS = 10.0
MAX_ALTERNATIVES = 64
# `**` passes these by; a pattern or path that names one goes in.
NOISE = CACHE_FOLDERS | {".git", ".venv", "node_modules"}

Pattern = tuple[str, ...]  # the components that are still to match


class Clock:
    def __init__(self, alive: Alive) -> None:
        self.alive = alive
        self.deadline = time.monotonic() + SEARCH_SECONDS
        self.next_poll = 0.0

    def remaining(self) -> float:
        """The seconds left. Raises `TimeoutError` if there are none."""
        now = time.monotonic()
        if now >= self.next_poll:
            self.next_poll = now + 0.1
            if not self.alive():
                raise Interrupted
        if now >= self.deadline:
            raise TimeoutError
        return self.deadline - now


def matches(site: Site, start: Path, glob: str, clock: Clock) -> Iterator[tuple[Path, bool]]:
    """Each match under `start`, and whether it is a folder."""
    hidden = set(below(start, site.closed))
    if not (alternatives := expand_braces(glob, MAX_ALTERNATIVES)):
        raise ToolError(f"The braces in the pattern give more than {MAX_ALTERNATIVES} alternatives.")
    pending = [(start, {Path(alternative).parts for alternative in (glob, *alternatives)})]
    while pending:
        folder, patterns = pending.pop()
        try:
            entries = list_folder(site, folder)
        except OSError:
            if folder == start:
                raise
            continue
        deeper = []
        for name, is_folder in entries:
            clock.remaining()
            rest = {after for pattern in patterns for after in _advance(pattern, name)}
            if not rest or (path := folder / name) in hidden:
                continue
            if () in rest:
                yield path, is_folder
            if is_folder and any(rest):
                deeper.append((path, rest))
        pending += reversed(deeper)


def _advance(pattern: Pattern, name: str) -> Iterator[Pattern]:
    """What can remain of `pattern` once it has taken `name`."""
    for index, part in enumerate(pattern):
        if part != "**":
            if any(fnmatchcase(name, reading) for reading in _readings(part)):
                yield pattern[index + 1 :]
            return
        if name not in NOISE:
            yield pattern[index:]
            if index == len(pattern) - 1:
                yield ()


def _readings(part: str) -> set[str]:
    """Brackets are a set of characters, and also themselves, as in app/[id]/page.tsx, escaped or not."""
    return {part.replace("[^", "[!"), part.replace("\\[", "[").replace("\\]", "]").replace("[", "[[]")}
