"""One folder in git's format. A few entries among thousands are found and changed without reading the others."""

import os
import re
from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Mapping

FOLDER, FILE, EXECUTABLE, SYMLINK = 0o40000, 0o100644, 0o100755, 0o120000
ROW = re.compile(rb"[^\0]++.{21}", re.DOTALL)
"""A mode in octal, a space, a name, a NUL and 20 bytes of id."""
SEARCH_COST = 16
"""Searching for one row takes about as long as reading this many."""

Entry = tuple[int, str]
"""A git mode and an object id."""


class Tree:
    def __init__(self, content: bytes = b"") -> None:
        self._rows: list[bytes] = ROW.findall(content)

    def __bytes__(self) -> bytes:
        return b"".join(self._rows)

    def without(self, other: "Tree") -> dict[str, Entry]:
        """The entries that the other lacks, or has otherwise."""
        return _entries(set(self._rows).difference(other._rows))

    def take_all(self) -> dict[str, Entry]:
        rows, self._rows = self._rows, []
        return _entries(rows)

    def take(self, names: Collection[str]) -> dict[str, Entry]:
        """Removes the entries that have these names, and gives them."""
        if not self._rows:
            return {}
        wanted, taken = set(map(os.fsencode, names)), []
        if self._are_many(wanted):
            taken = [row for row in self._rows if _name(row) in wanted]
            self._rows = [row for row in self._rows if _name(row) not in wanted]
        else:
            for place in (name + end for name in wanted for end in (b"", b"/")):
                at = bisect_left(self._rows, place, key=_place)
                if at < len(self._rows) and _place(self._rows[at]) == place:
                    taken.append(self._rows.pop(at))
        return _entries(taken)

    def add(self, entries: Mapping[str, Entry]) -> None:
        """Their names must be free."""
        names = os.fsencode("/".join(entries)).split(b"/")
        rows = [
            b"%o %s\0%s" % (mode, name, bytes.fromhex(oid))
            for name, (mode, oid) in zip(names, entries.values(), strict=False)
        ]
        if self._are_many(rows):
            self._rows = sorted(self._rows + rows, key=_place)
        else:
            for row in rows:
                insort(self._rows, row, key=_place)

    def _are_many(self, some: Collection[bytes]) -> bool:
        return len(some) * SEARCH_COST > len(self._rows)


def _entries(rows: Iterable[bytes]) -> dict[str, Entry]:
    return {os.fsdecode(_name(row)): (int(row[:6], 8), row[-20:].hex()) for row in rows}


def _name(row: bytes) -> bytes:
    return row[:-21].partition(b" ")[2]


def _place(row: bytes) -> bytes:
    """Git sorts a folder as if its name ended in a slash. Only its mode has five digits."""
    return row[6:-21] + b"/" if row[5:6] == b" " else row[7:-21]
