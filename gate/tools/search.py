"""glob and grep."""

import math
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import regex  # unlike `re`, it takes a time limit and lets other threads run
from pydantic import Field

from gate.sandbox import Access, Site
from gate.tools import disk
from gate.tools.base import Alive, Arguments, BuiltinTool, PathText, ToolError
from gate.tools.places import locate, on_disk, reach, shown, to_read
from gate.tools.walk import Clock, matches

MAX_RESULTS = 200
MAX_REPEATS = 100_000
MATCH_SECONDS = 1.0
EXCERPT_CHARACTERS = 200
BLOCK_BYTES = 1 << 18


class GlobArguments(Arguments):
    pattern: PathText


class Glob(BuiltinTool[GlobArguments]):
    name = "glob"
    description = "List paths that match a pattern such as src/**/*.py. ** skips .git, .venv and node_modules."
    changes = False
    arguments = GlobArguments

    def requires(self, parsed: GlobArguments, site: Site) -> Access:
        return to_read(site, locate(site, _split(parsed.pattern)[0]))

    def perform(self, parsed: GlobArguments, site: Site, access: Access, alive: Alive) -> str:
        folder, glob = _split(parsed.pattern)
        start = reach(site, folder, access)
        if not glob and on_disk(site, start).is_file():
            return shown(site, start)
        found = matches(site, start, glob or "*", Clock(alive)) if on_disk(site, start).is_dir() else iter(())
        return _report(shown(site, path) + "/" * is_folder for path, is_folder in found)


def _split(pattern: str) -> tuple[str, str]:
    """The plain path that a pattern starts with, and the rest."""
    parts = Path(pattern).parts
    plain = list(takewhile(lambda part: not set(part) & set("*?[{"), parts))
    return str(Path(*plain)), "/".join(parts[len(plain) :])


class GrepArguments(Arguments):
    pattern: str = Field(min_length=1, max_length=2000)
    path: str = Field(default=".", max_length=4096, pattern=r"^[^\x00]*$", description="File or folder")
    glob: str = Field(default="", max_length=4096, description="Only files like *.py")


class Grep(BuiltinTool[GrepArguments]):
    name = "grep"
    description = "Find lines that match a regular expression. Start it with (?i) to ignore case."
    changes = False
    arguments = GrepArguments

    def requires(self, parsed: GrepArguments, site: Site) -> Access:
        return to_read(site, locate(site, parsed.path))

    def perform(self, parsed: GrepArguments, site: Site, access: Access, alive: Alive) -> str:
        pattern = _compile(parsed.pattern)
        start = reach(site, parsed.path, access)
        clock = Clock(alive)
        if not on_disk(site, start).is_dir():
            return _report(_search_file(site, start, pattern, clock))
        return _report(_search_folder(site, start, f"**/{parsed.glob}", pattern, clock))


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


def _search_folder(site: Site, start: Path, glob: str, pattern: "regex.Pattern[str]", clock: Clock) -> Iterator[str]:
    for path, is_folder in matches(site, start, glob, clock):
        try:
            if not is_folder:
                yield from _search_file(site, path, pattern, clock)
        except TimeoutError:
            raise
        except OSError:
            continue  # a link, a device, or a file that is unreadable or has gone


def _search_file(site: Site, path: Path, pattern: "regex.Pattern[str]", clock: Clock) -> Iterator[str]:
    with disk.open_file(on_disk(site, path)) as file:
        if disk.is_binary(file):
            return
        first = 1
        for block in _blocks(file):
            for index, excerpt in _matching_lines(block, pattern, clock):
                yield f"{shown(site, path)}:{first + index}:{excerpt}"
            first += block.count("\n")


def _matching_lines(block: str, pattern: "regex.Pattern[str]", clock: Clock) -> Iterator[tuple[int, str]]:
    def search(text: str, position: int = 0) -> "regex.Match[str] | None":
        return pattern.search(text, position, concurrent=True, timeout=min(clock.remaining(), MATCH_SECONDS))

    # One search over the block finds a candidate much faster than one a line, but may match across lines.
    block = block.removesuffix("\n")
    position = 0
    while position <= len(block) and (candidate := search(block, position)):
        begin = block.rfind("\n", 0, candidate.start()) + 1
        position = block.find("\n", candidate.start()) + 1 or len(block) + 1
        line = block[begin : position - 1]
        if match := search(line):
            yield block.count("\n", 0, begin), _excerpt(line, match.start())


def _blocks(file: BinaryIO) -> Iterator[str]:
    """The file in pieces that end with a line, unless a line is longer than a piece."""
    while data := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
        yield data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _excerpt(line: str, column: int) -> str:
    if len(line) <= EXCERPT_CHARACTERS:
        return line
    start = max(0, column - EXCERPT_CHARACTERS // 4)
    end = start + EXCERPT_CHARACTERS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _report(results: Iterator[str]) -> str:
    lines: list[str] = []
    try:
        for result in results:
            if len(lines) == MAX_RESULTS:
                lines.append(f"[Only the first {MAX_RESULTS} are shown. Narrow the search.]")
                break
            lines.append(result)
    except (TimeoutError, MemoryError):
        lines.append("[The search took too long and is incomplete. Use a simpler pattern or a narrower path.]")
    return "\n".join(lines) or "No matches."
