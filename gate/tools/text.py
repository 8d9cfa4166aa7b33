"""Agents see and send plain text. A file's BOM and line endings, and read's own marks, never cross over."""

import codecs
import io
import os
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from enum import Enum, auto
from typing import Any, BinaryIO

from cybernetics.masking import Masker, StreamMasker
from gate.tools.base import ToolError

MAX_FILE_BYTES = 10_000_000
SNIFF_BYTES = 8192
CHUNK_BYTES = 1 << 18
BOM = "\ufeff"
# Between a line's number and its text. No common format has it, so numbering that was copied can be told.
NUMBER_MARK = "┆"
ENDING = r"(?<!\r)\r*\n"  # CSV written on Windows often has two returns

_NUMBERS = re.compile(rf"^[ \t]*((?:\d+{NUMBER_MARK})+)", re.MULTILINE)
_READ_ON = re.compile(r"^\[[^\n]{1,80} Read on with offset \d+[^\n]{0,30}\]$", re.MULTILINE)


class Content(Enum):
    UTF8 = auto()
    OTHER_TEXT = auto()  # such as Latin-1 or GBK, in which ASCII is itself
    WIDE_TEXT = auto()  # UTF-16 or UTF-32, by its BOM
    BINARY = auto()


def content_of(file: BinaryIO) -> Content:
    start = os.pread(file.fileno(), SNIFF_BYTES, 0)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return Content.WIDE_TEXT
    if b"\0" in start:
        return Content.BINARY
    size = os.fstat(file.fileno()).st_size
    try:
        codecs.utf_8_decode(os.pread(file.fileno(), min(size, MAX_FILE_BYTES), 0), "strict", size <= MAX_FILE_BYTES)
    except UnicodeDecodeError:
        return Content.OTHER_TEXT
    return Content.UTF8


class _MaskedFile(io.RawIOBase):
    def __init__(self, file: BinaryIO, masker: Masker) -> None:
        self._file, self._masking, self._ready = file, StreamMasker(masker, keep_lines=True), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._ready.readinto(buffer)):
            chunk = self._file.read(CHUNK_BYTES)
            self._ready = io.BytesIO(self._masking.feed(chunk, last=not chunk))
            if not chunk:
                return self._ready.readinto(buffer)
        return count


def as_shown(file: BinaryIO, masker: Masker) -> io.TextIOWrapper:
    """The file's text with secrets masked, without a BOM, and with each byte that is not UTF-8 as an escape."""
    return io.TextIOWrapper(io.BufferedReader(_MaskedFile(file, masker)), "utf-8-sig", "backslashreplace", newline="\n")


def with_lf(text: str) -> str:
    return re.sub(ENDING, "\n", text) if "\r\n" in text else text


def usual_ending(text: str) -> str:
    return max((endings := Counter(re.findall(ENDING, text))), key=endings.__getitem__, default="\n")


def with_endings(new: str, old: str, usual: str) -> str:
    """`new`, each line ending as it did in `old`. A changed line ends as the one in its place, or else as is usual."""
    pieces = re.split(f"({ENDING})", old)
    endings = pieces[1::2]
    places = defaultdict(list)
    for index, line in enumerate(pieces[:-1:2]):
        places[line].append(index)
    *lines, last = with_lf(new).split("\n")
    ended, position = [], 0
    for line in lines:
        same = places.get(line, [])
        index = same[min(bisect_left(same, position), len(same) - 1)] if same else position
        ended.append(line + (endings[index] if index < len(endings) else usual))
        # A line that repeats, such as an empty one, says little about where we are unless it is close.
        if len(same) == 1 or (same and 0 <= index - position <= 3):
            position = index + 1
    return "".join(ended) + last


def refuse_marks(text: str, before: str, field: str, otherwise: str) -> None:
    """Refuses text with the line numbers or notes that `read` adds, unless the file had the like already."""

    def depth(text: str) -> int:
        found = _NUMBERS.findall(text) if NUMBER_MARK in text else []
        return max((numbers.count(NUMBER_MARK) for numbers in found), default=0)

    if depth(text) > depth(before):
        raise ToolError(
            f"`{field}` has read's line numbers (12{NUMBER_MARK}), so nothing changed. Leave them out.{otherwise}"
        )
    if _READ_ON.search(text) and not _READ_ON.search(before):
        raise ToolError(
            f"`{field}` has read's note that more follows, so nothing changed. Change a part with edit.{otherwise}"
        )
