"""read, write and edit."""

import os
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from pydantic import Field

from cybernetics.errors import Interrupted
from gate.sandbox import Access, Site
from gate.sandbox.paths import within
from gate.tools import disk
from gate.tools.base import Alive, Arguments, BuiltinTool, PathText, ToolError
from gate.tools.places import locate, on_disk, reach, shown, to_read, to_write

READ_LINES = 2000
READ_BYTES = 40_000
READ_SECONDS = 10
MAX_FILE_BYTES = 10_000_000


class ReadArguments(Arguments):
    path: PathText
    offset: int = Field(default=1, ge=0, le=10**12, description="First line, from 1")
    limit: int = Field(default=READ_LINES, ge=1, description="Number of lines")


class Read(BuiltinTool[ReadArguments]):
    name = "read"
    description = "Read a text file. Relative paths start at the workspace; ~ is your scratch folder."
    changes = False
    arguments = ReadArguments

    def requires(self, parsed: ReadArguments, site: Site) -> Access:
        return to_read(site, locate(site, parsed.path))

    def perform(self, parsed: ReadArguments, site: Site, access: Access, alive: Alive) -> str:
        with disk.open_file(on_disk(site, reach(site, parsed.path, access))) as file:
            size = os.fstat(file.fileno()).st_size
            if disk.is_binary(file):
                return f"[A binary file of {size:,} bytes, or text that is not UTF-8. Inspect it with bash.]"
            if not size:
                return "[The file is empty.]"
            return _page(_lines(file, alive), max(parsed.offset, 1), min(parsed.limit, READ_LINES))


def _lines(file: BinaryIO, alive: Alive) -> Iterator[bytes]:
    """The file's lines, each cut to what one reply can hold."""
    deadline = time.monotonic() + READ_SECONDS
    continued, unchecked = False, 0
    while piece := file.readline(READ_BYTES):
        cut = len(piece) == READ_BYTES and not piece.endswith(b"\n")
        if not continued:
            yield piece + b" [line cut; see the rest with bash]\n" if cut else piece
        continued = cut
        if (unchecked := unchecked + len(piece)) > 200_000:
            unchecked = 0
            if not alive():
                raise Interrupted
            if time.monotonic() > deadline:
                raise ToolError("The file is too large to read that far. Use bash.")


def _page(lines: Iterator[bytes], first: int, limit: int) -> str:
    page: list[bytes] = []
    size, note = 0, ""
    for line in islice(lines, first - 1, None):
        size += len(line)
        if page and (len(page) == limit or size > READ_BYTES):
            following = first + len(page)
            note = f"[Lines {first} to {following - 1}. Read on with offset {following}.]"
            break
        page.append(line)
    if not page:
        raise ToolError(f"The file has fewer than {first} lines.")
    return b"".join(page).decode("utf-8-sig", errors="replace").replace("\r\n", "\n") + note


class WriteArguments(Arguments):
    path: PathText
    content: str = Field(max_length=MAX_FILE_BYTES)


class Write(BuiltinTool[WriteArguments]):
    name = "write"
    description = "Create or replace a file, and any folders above it."
    changes = True
    arguments = WriteArguments

    def requires(self, parsed: WriteArguments, site: Site) -> Access:
        return to_write(site, locate(site, parsed.path))

    def perform(self, parsed: WriteArguments, site: Site, access: Access, alive: Alive) -> str:
        path = reach(site, parsed.path, access, write=True)
        data = parsed.content.encode()
        _save(site, path, data, alive)
        return f"Wrote {len(data):,} bytes to {shown(site, path)}."


class EditArguments(Arguments):
    path: PathText
    old: str = Field(min_length=1, max_length=MAX_FILE_BYTES)
    new: str = Field(max_length=MAX_FILE_BYTES)
    replace_all: bool = False


class Edit(BuiltinTool[EditArguments]):
    name = "edit"
    description = "Replace the exact text `old` with `new` in a file. It must occur once, unless replaceAll."
    changes = True
    arguments = EditArguments

    def requires(self, parsed: EditArguments, site: Site) -> Access:
        return to_write(site, locate(site, parsed.path))

    def perform(self, parsed: EditArguments, site: Site, access: Access, alive: Alive) -> str:
        path = reach(site, parsed.path, access, write=True)
        with disk.open_file(on_disk(site, path)) as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"edit takes files of up to {MAX_FILE_BYTES:,} bytes. Use bash.")
        edited, count = _replace(data, _unix(parsed.old.encode()), _unix(parsed.new.encode()), parsed.replace_all)
        _save(site, path, edited, alive)
        return f"Replaced {count} {'match' if count == 1 else 'matches'} in {shown(site, path)}."


def _unix(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _replace(data: bytes, old: bytes, new: bytes, every: bool) -> tuple[bytes, int]:
    """Works on bytes, so that a BOM, line endings and other encodings outside the match stay as they are."""
    plain = _unix(data)
    count = plain.count(old)
    if count == 0:
        near = b"".join(old.split()) in b"".join(plain.split())
        hint = "It is there with different spacing or indentation." if near else "Read the file and copy it exactly."
        raise ToolError(f"`old` was not found, so nothing changed. {hint}")
    if count > 1 and not every:
        starts = [match.start() for match in islice(re.finditer(re.escape(old), plain), 10)]
        lines = ", ".join(str(plain.count(b"\n", 0, start) + 1) for start in starts)
        raise ToolError(
            f"`old` occurs {count} times (lines {lines}), so nothing changed. "
            "Include more of the text around it, or set replaceAll."
        )
    if len(data) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise ToolError(f"The file would grow past {MAX_FILE_BYTES:,} bytes, so nothing changed.")
    if data.count(b"\r\n") * 2 > data.count(b"\n"):
        new = new.replace(b"\n", b"\r\n")
    return re.subn(rb"\r?\n".join(map(re.escape, old.split(b"\n"))), lambda _: new, data)


def _save(site: Site, path: Path, data: bytes, alive: Alive) -> None:
    if not within(path, site.scratch):
        site.ensure_view(alive)
    if not alive():
        raise Interrupted
    disk.replace_file(on_disk(site, path), data)
