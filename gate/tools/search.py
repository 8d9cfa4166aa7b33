"""glob and grep."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import TextIO

import regex  # unlike `re`, it takes a time limit and lets other threads run
from pydantic import Field

from cybernetics.errors import Alive
from gate.sandbox import Site
from gate.sandbox.paths import within
from gate.tools import disk
from gate.tools.base import Arguments, PathText, ToolError
from gate.tools.places import FileTool, on_disk, shown
from gate.tools.text import Content, as_shown, content_of, with_lf
from gate.tools.walk import Clock, matches

MAX_RESULTS = 200
MAX_REPEATS = 100_000
MATCH_SECONDS = 1.0
EXCERPT_CHARACTERS = 200
BLOCK_CHARACTERS = 1 << 18
MAX_CONTEXT = 50
NOTE_ROOM = 100


class GlobArguments(Arguments):
    pattern: PathText


class Glob(FileTool[GlobArguments]):
    name = "glob"
    description = "List paths that match a pattern such as src/**/*.py. ** skips .git, .venv and node_modules."
    changes = False
    arguments = GlobArguments

    def named(self, parsed: GlobArguments, site: Site) -> str:
        return _split(site, parsed.pattern)[0]

    def work_on(self, path: Path, parsed: GlobArguments, site: Site, alive: Alive) -> str:
        glob = _split(site, parsed.pattern)[1]
        if not glob and on_disk(site, path).is_file():
            return shown(site, path)
        found = _listed(site, path, glob, Clock(alive)) if on_disk(site, path).is_dir() else iter(())
        return _report((shown(site, each) + "/" * is_folder for each, is_folder in found), parsed.room, [])


def _split(site: Site, pattern: str) -> tuple[str, str]:
    """The plain path that a pattern starts with, and the rest. The site's own folders are always plain."""
    parts = Path(pattern).parts
    plain = len(list(takewhile(lambda part: not set(part) & set("*?[{"), parts)))
    folders = (site.workspace, site.scratch, *site.handouts, *site.read_paths, *site.roots)
    plain = max([plain, *(len(folder.parts) for folder in folders if within(pattern, folder))])
    return str(Path(*parts[:plain])), "/".join(parts[plain:])


def _listed(site: Site, start: Path, glob: str, clock: Clock) -> Iterator[tuple[Path, bool]]:
    for path, is_folder in matches(site, start, glob or "*", clock):
        if is_folder and path == start / glob:  # named outright, brackets and all
            yield from matches(site, path, "*", clock)
        else:
            yield path, is_folder


class GrepArguments(Arguments):
    pattern: str = Field(min_length=1, max_length=2000)
    path: str = Field(default=".", max_length=4096, pattern=r"^[^\x00]*$", description="File or folder")
    glob: str = Field(default="", max_length=4096, description="Only files like *.py")
    context: int = Field(default=0, ge=0, le=MAX_CONTEXT, description="Lines around each match")


class Grep(FileTool[GrepArguments]):
    name = "grep"
    description = "Find lines that match a regular expression. Start it with (?i) to ignore case."
    changes = False
    arguments = GrepArguments

    def work_on(self, path: Path, parsed: GrepArguments, site: Site, alive: Alive) -> str:
        search = _Search(site, _compile(parsed.pattern), parsed.context, Clock(alive))
        found = search.folder(path, f"**/{parsed.glob}") if on_disk(site, path).is_dir() else search.file(path)
        return _report(found, parsed.room, search.not_utf8)


def _compile(text: str) -> "regex.Pattern[str]":
    # Compiling unrolls counted repeats, and has no time limit. Repeats of groups may nest, so they multiply.
    bare = regex.sub(r"\s|\(\?#[^)]*\)", "", text)
    counts = [(before, int(count)) for before, count in regex.findall(r"(?<=(.))\{([0-9]+)", bare)]
    nested = math.prod(max(count, 1) for before, count in counts if before in ")}")
    if nested * max([1, *(count for before, count in counts if before not in ")}")]) > MAX_REPEATS:
        raise ToolError("The pattern's repeat counts are too large.")
    try:
        return regex.compile(text, regex.MULTILINE, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise ToolError(f"pattern is not a valid regular expression: {error}") from None


@dataclass
class _Search:
    site: Site
    pattern: "regex.Pattern[str]"
    context: int
    clock: Clock
    not_utf8: list[str] = field(default_factory=list)

    def folder(self, start: Path, glob: str) -> Iterator[str]:
        for path, is_folder in matches(self.site, start, glob, self.clock):
            try:
                if not is_folder:
                    yield from self.file(path, named=False)
            except TimeoutError:
                raise
            except OSError:
                continue  # a link, a device, or a file that is unreadable or has gone

    def file(self, path: Path, *, named: bool = True) -> Iterator[str]:
        with disk.open_file(on_disk(self.site, path)) as file:
            content, name = content_of(file), shown(self.site, path)
            if content is not Content.UTF8 and (named or content is not Content.BINARY):
                self.not_utf8.append(name)
            if content in (Content.UTF8, Content.OTHER_TEXT):
                yield from self._lines(as_shown(file, self.site.masker), name)

    def _lines(self, text: TextIO, name: str) -> Iterator[str]:
        """Matches as `name:12:text`, and the lines around them as `name-11-text`."""
        before: deque[str] = deque(maxlen=self.context)
        first, lines_after = 1, 0
        # A block ends with a line, unless a line is longer than a block.
        while block := with_lf(text.read(BLOCK_CHARACTERS) + text.readline(BLOCK_CHARACTERS)):
            may_match = self._search(block)  # much faster than a search a line, but it can match across lines
            lines = block.removesuffix("\n").split("\n") if may_match or self.context else []
            for number, line in enumerate(lines, first):
                match = self._search(line) if may_match else None
                if match:
                    yield from before
                    yield f"{name}:{number}:{_excerpt(line, match.start())}"
                    before.clear()
                    lines_after = self.context
                elif lines_after:
                    yield f"{name}-{number}-{_excerpt(line, 0)}"
                    lines_after -= 1
                elif self.context:
                    before.append(f"{name}-{number}-{_excerpt(line, 0)}")
            first += block.count("\n")

    def _search(self, text: str) -> "regex.Match[str] | None":
        return self.pattern.search(text, concurrent=True, timeout=min(self.clock.remaining(), MATCH_SECONDS))


def _excerpt(line: str, column: int) -> str:
    if len(line) <= EXCERPT_CHARACTERS:
        return line
    start = max(0, column - EXCERPT_CHARACTERS // 4)
    end = start + EXCERPT_CHARACTERS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _report(results: Iterator[str], room: int, not_utf8: list[str]) -> str:
    """The results that fit in `room` characters, with notes on what is missing. `not_utf8` fills as they come."""
    lines: list[str] = []
    more, note = False, ""
    try:
        for result in results:
            if more := len(lines) == MAX_RESULTS:
                break
            lines.append(result)
    except (TimeoutError, MemoryError):
        note = "[The search took too long and is incomplete. Use a simpler pattern or a narrower path.]"
    names = ", ".join(not_utf8[:3]) + (f" and {len(not_utf8) - 3:,} more" if len(not_utf8) > 3 else "")
    notes = list(filter(None, [note, names and f"[Not UTF-8, so matches may be missing: {names}.]"]))
    found, size = len(lines), sum(len(line) + 1 for line in lines + notes)
    while lines and size + NOTE_ROOM * (more or len(lines) < found) > room:
        size -= len(lines.pop()) + 1
    if more or len(lines) < found:
        notes.insert(0, f"[Only the first {len(lines)} of {'over ' * more}{found} are shown. Narrow the search.]")
    return "\n".join([*(lines if found or note else ["No matches."]), *notes])
