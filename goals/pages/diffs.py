"""A stored diff, cut into files and into what a page can hold, with each line in its part of the map."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from html import escape
from itertools import count, groupby, pairwise
from typing import NamedTuple

from django.utils.safestring import SafeString, mark_safe

from cybernetics.masking import visible
from cybernetics.models import Board
from gate.proof.results import Part
from gate.snapshots import Snapshot, SnapshotError
from gate.workspace import masker_of, store_of
from goals.pages import colours
from goals.projections.shapes import Json

FILES = 100
LINES = 3000
UNFOLDED_LINES = 40
CONTEXT_LINES = 3
LINE_CLASSES = {"+": "good", "-": "bad", "@": "info"}
SAID_BY_THE_HEADING = ("diff --git ", "index ", "--- ", "+++ ", "new file mode 100644", "deleted file mode")
ENDS_IN_LF = re.compile(r"^(?!--- |\+\+\+ )[-+ ].*(?<!\r)\n(?!\\)", re.M)


class Line(NamedTuple):
    kind: str
    """Its class."""
    text: str
    new: int = 0
    """Its number in the new file, if it is there."""
    old: int = 0
    """Its number in the old file, if it is removed."""
    shows_crlf: bool = False


class Run(NamedTuple):
    """Lines in a row that are in one part of the map, or in none. Each comes with its coloured text."""

    part: Part | None
    lines: list[tuple[Line, SafeString]]
    labelled: bool = False


@dataclass
class File:
    change: Json
    """As in a diff's `files`. One that the diff does not hold may have only `path`."""
    lines: Sequence[Line] = ()
    cut: bool = False
    unfolded: bool = False
    parts: Sequence[Part] = ()
    part_at: dict[tuple[int, int], Part] = field(default_factory=dict)
    """By a line's `new` and `old`."""
    shown: Sequence[int] = ()
    """Indexes of `lines`."""
    runs: Sequence[Run] = ()

    @property
    def to_read(self) -> int:
        return sum(part.size for part in self.parts if part.is_to_read)

    def part_of(self, line: Line) -> Part | None:
        return self.part_at.get((line.new, line.old))


@dataclass(frozen=True)
class Files:
    items: list[File]
    total: int


def lines_to_read(work: Json) -> Files:
    paths = dict.fromkeys(part.path for part in work.get("parts", ()) if part.is_to_read)
    return by_file(work, [{"path": path} for path in paths], excerpts=True)


def by_file(work: Json, only: Sequence[Json] | None = None, *, excerpts: bool = False) -> Files:
    """Returns the coloured files of a diff. `work` has the `diff`, and may have `sides` and `parts`, as in `work_of`.

    `only` are the changes to show, in that order. `excerpts` shows only the lines to read, and those near them.
    """
    diff = work.get("diff") or {"patch": "", "files": [], "totalFiles": 0, "truncated": False}
    stored, changes = _stored_files(diff), diff["files"] if only is None else only
    files = [stored.get(change["path"]) or File(change, cut=diff["truncated"]) for change in changes[:FILES]]
    if work.get("sides"):
        with suppress(SnapshotError):  # past the retention period, only the stored diff is left
            files = [_read_alone(file, *work["sides"]) if file.cut else file for file in files]
    for file in files:
        _mark(file, [part for part in work.get("parts", ()) if part.path == file.change["path"]])
        file.shown = _near_lines_to_read(file) if excerpts else range(len(file.lines))
    # The shortest first, so that a lock file cannot crowd out a one-line change.
    used = 0
    stays_folded = any(file.to_read for file in files)  # those lines are shown above it
    for file in sorted(files, key=lambda file: len(file.shown)):
        file.cut |= used + len(file.shown) > LINES
        file.shown = file.shown[: LINES - used]
        used += len(file.shown)
        file.unfolded = excerpts or (used <= UNFOLDED_LINES and not stays_folded)
    patches = tuple((file.change["path"], tuple(file.lines[: max(file.shown, default=-1) + 1])) for file in files)
    for file, coloured in zip(files, _coloured(patches), strict=True):
        file.runs = list(_runs(file, coloured, excerpts=excerpts))
    return Files(files, diff["totalFiles"] if only is None else len(only))


def _read_alone(file: File, board: Board, before: str, after: str) -> File:
    """Returns a file that the stored patch had no room for, from a diff of its own."""
    path = file.change["path"]
    return _stored_files(_diff_of(path, board, before, after)).get(path) or File(file.change)


@lru_cache(maxsize=FILES)
def _diff_of(path: str, board: Board, before: str, after: str) -> Json:
    diff = store_of(board).diff(Snapshot.parse(before), Snapshot.parse(after), only=path)
    return masker_of(board).clean(diff.to_json())


def _mark(file: File, parts: list[Part]) -> None:
    """Notes which part each line is in, and moves the lines that a part removes next to those that it adds."""
    file.parts = parts
    for part in parts:
        file.part_at |= {(new, 0): part for new in range(part.start, part.end + 1) if part.added}
        file.part_at |= {(0, old): part for old in range(part.old_start, part.old_start + part.removed)}
    if parts:
        blocks = groupby(file.lines, key=lambda line: line.kind in ("good", "bad"))
        file.lines = [line for changed, lines in blocks for line in (_by_part(file, lines) if changed else lines)]


def _by_part(file: File, block: Iterable[Line]) -> list[Line]:
    placed, start = [], 0
    for line in block:
        if line.old and (part := file.part_of(line)):
            start = max(start, part.start)
        placed.append((line.new or start, line))
    return [line for _place, line in sorted(placed, key=lambda each: each[0])]


def _near_lines_to_read(file: File) -> list[int]:
    to_read = (index for index, line in enumerate(file.lines) if (part := file.part_of(line)) and part.is_to_read)
    near = {index + offset for index in to_read for offset in range(-CONTEXT_LINES, CONTEXT_LINES + 1)}
    return [index for index, line in enumerate(file.lines) if index in near and line.kind != "info"]


def _runs(file: File, coloured: list[SafeString], *, excerpts: bool) -> Iterator[Run]:
    rows = []
    for previous, index in pairwise([*file.shown[:1], *file.shown]):
        if index > previous + 1:
            rows.append((Line("gap", "⋯"), SafeString("⋯")))
        rows.append((file.lines[index], coloured[index]))
    # A label is not repeated in one passage, unless another has come between.
    said: dict[bool, object] = {}
    unseen = {id(part): part for part in file.parts if part.is_to_read}
    for part, grouped in groupby(rows, key=lambda row: file.part_of(row[0])):
        lines, labelled = list(grouped), False
        if part and (part.is_to_read or not excerpts):
            is_inert, label = part.state == "inert", (part.state, part.tests, part.unnoticed)
            labelled, said[is_inert] = said.get(is_inert) != label, label
            unseen.pop(id(part), None)
        elif len(lines) > CONTEXT_LINES or any(line.kind in ("gap", "info") for line, _coloured in lines):
            said.clear()
        yield Run(part, lines, labelled)
    # These have no line on the page, as for a binary file or a change of mode.
    yield from (Run(part, [], labelled=True) for part in unseen.values())


@lru_cache(maxsize=16)
def _coloured(patches: tuple[tuple[str, tuple[Line, ...]], ...]) -> list[list[SafeString]]:
    """Returns the lines of each patch. They are cached, since an open page asks again at every event."""
    until = colours.deadline()
    return [[line for hunk in _hunks(lines) for line in _coloured_hunk(path, hunk, until)] for path, lines in patches]


def _hunks(lines: Sequence[Line]) -> list[Sequence[Line]]:
    starts = [index for index, line in enumerate(lines) if line.kind == "info" or not index]
    return [lines[start:end] for start, end in pairwise([*starts, len(lines)])]


def _coloured_hunk(path: str, hunk: Sequence[Line], until: float) -> Iterator[SafeString]:
    """Each side is read as code by itself, since the two together are not code."""
    old, new = (
        iter(colours.coloured(path, [line.text[1:] for line in hunk if line.text[:1] in (" ", sign)], until))
        for sign in "-+"
    )
    for line in hunk:
        sign = line.text[:1]
        before = next(old) if sign in (" ", "-") else ""
        if sign in (" ", "+"):
            yield mark_safe(sign + next(new))
        else:
            yield mark_safe(sign + before if sign == "-" else escape(line.text))


def _stored_files(diff: Json) -> dict[str, File]:
    pieces = re.split(r"^(?=diff --git )", diff["patch"], flags=re.M)[1:]
    # A file that became a link has two pieces with one heading.
    patches = ["".join(same) for _heading, same in groupby(pieces, key=lambda piece: piece.partition("\n")[0])]
    whole = len(patches) - diff["truncated"]
    return {
        change["path"]: File(change, _lines_of(patches[index]) if index < len(patches) else (), cut=index >= whole)
        for index, change in enumerate(diff["files"])
    }


@lru_cache(maxsize=8)
def _lines_of(patch: str) -> tuple[Line, ...]:
    """Returns one file's lines. Their endings are shown only if they are not all alike."""
    has_lf = bool(ENDS_IN_LF.search(patch))
    lines, in_hunk, old, new = [], False, count(), count()
    for text in patch.removesuffix("\n").split("\n"):
        if heading := re.match(r"@@ -(\d+)\S* \+(\d+)", text):
            in_hunk, old, new = True, count(int(heading[1])), count(int(heading[2]))
        elif text.startswith("diff --git "):
            in_hunk = False
        sign = text[:1]
        if in_hunk:
            was, now = next(old) if sign in (" ", "-") else 0, next(new) if sign in (" ", "+") else 0
            shown, shows_crlf = visible(text.removesuffix("\r")), has_lf and text.endswith("\r")
            lines.append(Line(LINE_CLASSES.get(sign, ""), shown, now, 0 if now else was, shows_crlf))
        elif not text.startswith(SAID_BY_THE_HEADING):
            lines.append(Line("muted", text))
    return tuple(lines)
