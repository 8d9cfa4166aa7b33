import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from pydantic import Field

from cybernetics.errors import Alive
from gate.sandbox import Site
from gate.tools import disk
from gate.tools.base import Arguments, PathText, Picture, ToolError
from gate.tools.pictures import is_picture, picture_of
from gate.tools.places import FileTool, on_disk, shown
from gate.tools.text import NUMBER_MARK, SNIFF_BYTES, Content, as_shown, content_of, with_lf
from gate.tools.walk import Clock

READ_LINES = 2000
READ_BYTES = 40_000
NOTE_ROOM = 100
NOT_UTF8 = "[This file is not UTF-8. Bytes that do not decode are shown as \\xNN, and only ASCII is sure to be right.]"


class ReadArguments(Arguments):
    path: PathText
    offset: int = Field(default=1, ge=0, le=10**12, description="First line, from 1")
    limit: int = Field(default=READ_LINES, ge=1, description="Number of lines")
    column: int = Field(default=1, ge=0, le=10**12)
    line_numbers: bool = False


class Read(FileTool[ReadArguments]):
    name = "read"
    description = "Read a text file or an image. Relative paths start at the workspace; ~ is your scratch folder."
    changes = False
    arguments = ReadArguments

    def work_on(self, path: Path, parsed: ReadArguments, site: Site, alive: Alive) -> str | Picture:
        with disk.open_file(on_disk(site, path)) as file:
            size = os.fstat(file.fileno()).st_size
            if not size:
                return "[The file is empty.]"
            if is_picture(os.pread(file.fileno(), SNIFF_BYTES, 0)):
                return picture_of(file, shown(site, path))
            content = content_of(file)
            if content in (Content.BINARY, Content.WIDE_TEXT):
                return f"[A binary file of {size:,} bytes, or text that is not UTF-8. Inspect it with bash.]"
            notes = "" if content is Content.UTF8 else f"{NOT_UTF8}\n"
            notes += f"[From column {parsed.column}.]\n" if parsed.column > 1 else ""
            try:
                return notes + _page(as_shown(file, site.masker), parsed, parsed.room - len(notes), Clock(alive))
            except TimeoutError:
                raise ToolError("The file is too large to read that far. Use bash.") from None


def _page(text: TextIO, parsed: ReadArguments, room: int, clock: Clock) -> str:
    first, column = max(parsed.offset, 1), max(parsed.column, 1)
    left = min(max(room - NOTE_ROOM, 20), READ_BYTES)
    page: list[str] = []
    for number, line in enumerate(_lines(text, first, column, clock), first):
        label = f"{number}{NUMBER_MARK}" if parsed.line_numbers else ""
        data = (label + with_lf(line)).encode()
        if page and (len(data) > left or len(page) == min(parsed.limit, READ_LINES)):
            return "".join(page) + f"[Lines {first} to {number - 1}. Read on with offset {number}.]"
        if len(data) > left:
            part = data[:left].decode(errors="ignore")
            following = column + len(part) - len(label)
            return f"{part}\n[A long line cut. Read on with offset {number} and column {following}.]"
        page.append(data.decode())
        left -= len(data)
    if not page and first > 1:
        raise ToolError(f"The file has fewer than {first} lines.")
    return "".join(page) or "[The file is empty.]"


def _lines(text: TextIO, first: int, column: int, clock: Clock) -> Iterator[str]:
    """The lines from that place on. One that is longer than a page comes in pieces."""
    number = 1
    while number < first and (piece := text.readline(READ_BYTES)):
        number += piece.endswith("\n")
        clock.remaining()
    skipped = 0
    while number == first and skipped < column - 1:
        piece = text.readline(min(column - 1 - skipped, READ_BYTES))
        if not piece or piece.endswith("\n"):
            raise ToolError(f"Line {first} has fewer than {column} characters.")
        skipped += len(piece)
        clock.remaining()
    while line := text.readline(2 * READ_BYTES):
        yield line
