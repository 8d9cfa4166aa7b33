"""A stored diff, cut into files and into what a page can hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from goals.pages.text import visible
from goals.projections.shapes import Json

FILES = 100
LINES = 3000
UNFOLDED_LINES = 40
LINE_CLASSES = {"+": "good", "-": "bad", "@": "info"}
SAID_BY_THE_HEADING = ("diff --git ", "index ", "--- ", "+++ ", "new file mode 100644", "deleted file mode")


@dataclass
class File:
    change: Json
    """As in a diff's `files`. One that the diff does not hold has only `path` and `status`."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each with its class."""
    cut: bool = False
    unfolded: bool = False


@dataclass(frozen=True)
class Files:
    items: list[File]
    total: int


def by_file(diff: Json | None, only: Sequence[Json] | None = None) -> Files:
    """`only` are the changes to show, in that order."""
    stored = _stored_files(diff) if diff else {}
    if only is None:
        files, total = list(stored.values())[:FILES], diff["totalFiles"] if diff else 0
    else:
        files, total = [stored.get(change["path"]) or File(change) for change in only[:FILES]], len(only)
    # The shortest first, so that a lock file cannot crowd out a one-line change.
    used = 0
    for file in sorted(files, key=lambda file: len(file.lines)):
        file.cut |= used + len(file.lines) > LINES
        del file.lines[LINES - used :]
        used += len(file.lines)
        file.unfolded = used <= UNFOLDED_LINES
    return Files(files, total)


def _stored_files(diff: Json) -> dict[str, File]:
    parts = re.split(r"^(?=diff --git )", diff["patch"], flags=re.M)[1:]
    # A file that became a link has two parts with one heading.
    patches = ["".join(same) for _heading, same in groupby(parts, key=lambda part: part.partition("\n")[0])]
    whole = len(patches) - diff["truncated"]
    return {
        change["path"]: File(change, _classed(patches[index]) if index < len(patches) else [], cut=index >= whole)
        for index, change in enumerate(diff["files"])
    }


def _classed(patch: str) -> list[tuple[str, str]]:
    classed, in_hunk = [], False
    for line in patch.removesuffix("\n").split("\n"):
        if in_hunk := line.startswith("@@") or (in_hunk and not line.startswith("diff --git ")):
            classed.append((LINE_CLASSES.get(line[:1], ""), visible(line.removesuffix("\r"))))
        elif not line.startswith(SAID_BY_THE_HEADING):
            classed.append(("muted", line))
    return classed
