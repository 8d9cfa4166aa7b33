"""The patch of a few small files that changed in one place each. Starting git takes ten times as long as this.

Where lines could be matched in more than one way, the choice is git's, so there is no answer here.
"""

import re
import stat
from itertools import takewhile
from operator import eq

from gate.snapshots.objects import Changes, Objects, status_of
from gate.snapshots.trees import Entry
from gate.snapshots.values import FileChange

MOST_FILES = 10
LARGEST_FILE = 2**16
CONTEXT = 3
PLAIN_PATH = re.compile(r"[\w./+@-]+", re.ASCII)
LINE = re.compile(rb"[^\n]*\n")
HEADING = re.compile(rb"[A-Za-z_$]")
NO_ID = "0" * 7


def simple_patch(objects: Objects, changes: Changes) -> tuple[list[FileChange], bytes] | None:
    if len(changes) > MOST_FILES:
        return None
    files, patch = [], b""
    for path in sorted(changes):
        old, new = changes[path]
        if not PLAIN_PATH.fullmatch(path) or (old and new and old[0] != new[0]):
            return None
        before, after = _lines(objects, old), _lines(objects, new)
        if before is None or after is None or not (hunk := _hunk(before, after)):
            return None
        added, removed, text = hunk
        files.append(FileChange(path, status_of(old, new), added, removed, binary=False))
        patch += _header(path, old, new).encode() + text
    return files, patch


def _lines(objects: Objects, entry: Entry | None) -> list[bytes] | None:
    """None unless it is absent, or a small text whose last line is ended."""
    if not entry:
        return []
    chunks = objects.stream(entry[1])
    content = next(chunks)
    is_text = stat.S_ISREG(entry[0]) and content.endswith(b"\n") and b"\0" not in content
    return LINE.findall(content) if is_text and len(content) <= LARGEST_FILE and not any(chunks) else None


def _hunk(before: list[bytes], after: list[bytes]) -> tuple[int, int, bytes] | None:
    """The numbers of lines added and removed, and its text."""
    start = sum(takewhile(bool, map(eq, before, after)))
    tail = sum(takewhile(bool, map(eq, reversed(before[start:]), reversed(after[start:]))))
    removed, added = before[start : len(before) - tail], after[start : len(after) - tail]
    if not (set(removed).isdisjoint(after) and set(added).isdisjoint(before)):
        return None
    first = max(start - CONTEXT, 0)
    above, below = before[first:start], before[len(before) - tail :][:CONTEXT]
    heading = next(filter(HEADING.match, reversed(before[:first])), b"")
    if not heading.isascii():  # git takes care not to cut a character in two
        return None
    ranges = (_range(first, len(above) + len(lines) + len(below)) for lines in (removed, added))
    title = b"@@ -%s +%s @@ %s" % (*ranges, heading[:80])
    parts = ((b" ", above), (b"-", removed), (b"+", added), (b" ", below))
    text = b"".join(mark + line for mark, lines in parts for line in lines)
    return len(added), len(removed), title.rstrip(b" \t\r\n") + b"\n" + text


def _range(first: int, length: int) -> bytes:
    return b"%d" % (first + 1) if length == 1 else b"%d,%d" % (first + bool(length), length)


def _header(path: str, old: Entry | None, new: Entry | None) -> str:
    mode = (old or new or (0,))[0]
    index = f"index {old[1][:7] if old else NO_ID}..{new[1][:7] if new else NO_ID}"
    about = f"{index} {mode:o}" if old and new else f"{'new' if new else 'deleted'} file mode {mode:o}\n{index}"
    source, target = f"a/{path}" if old else "/dev/null", f"b/{path}" if new else "/dev/null"
    return f"diff --git a/{path} b/{path}\n{about}\n--- {source}\n+++ {target}\n"
