"""What the last snapshot of a folder saw, so that the next one reads only what changed."""

import marshal
import os
import re
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from pathlib import Path
from typing import Any, NamedTuple

from gate.snapshots import disk
from gate.snapshots.objects import EMPTY_TREE
from gate.snapshots.trees import Entry

FORMAT = 2
STAMP = struct.Struct("=qIdqQ")
"""As `disk.stamp_of`, with the size first. In nanoseconds, an mtime that a program set could overflow."""
EACH_STAMP = re.compile(rb".{%d}" % STAMP.size, re.DOTALL)
COMPARED_AT_ONCE = 64 * STAMP.size

Trees = tuple[str, ...]
"""The ids of what is stored, of what is only listed, and of the notes."""
Tracked = tuple[disk.Stamp, dict[str, str]]


class Changed(NamedTuple):
    """The names that went, came, changed or are doubtful, with their sizes on the side that has them."""

    before: dict[str, int]
    now: dict[str, int]


class Seen(NamedTuple):
    """A folder's entries, in a form that is quick to keep and to compare."""

    names: str = ""
    stamps: bytes = b""

    @classmethod
    def of(cls, found: dict[str, os.stat_result]) -> "Seen":
        return cls("/".join(found), _stamps(found.values()))

    @classmethod
    def in_folder(cls, folder: int, names: list[str]) -> "Seen":
        """Holds one status at a time, which in a large folder is a third quicker."""
        try:
            return cls("/".join(names), _stamps(os.lstat(name, dir_fd=folder) for name in names))
        except FileNotFoundError:
            return cls.of(disk.list_folder(folder, names))

    def changed_in(self, later: "Seen", doubtful: Collection[str]) -> Changed:
        if self.names == later.names:
            names, doubted = self._names(), set(doubtful)
            places = [*self._differing(later), *compress(count(), map(doubted.__contains__, names if doubted else ()))]
            return Changed(*({names[at]: side._size(at) for at in places} for side in (self, later)))
        olds, news = (dict(zip(side._names(), EACH_STAMP.findall(side.stamps), strict=True)) for side in (self, later))
        olds |= {name: olds[name] + b"?" for name in doubtful}
        return Changed(_sizes_unlike(olds, news), _sizes_unlike(news, olds))

    def _names(self) -> list[str]:
        return self.names.split("/") if self.names else []

    def _size(self, place: int) -> int:
        return int(STAMP.unpack_from(self.stamps, place * STAMP.size)[0])

    def _differing(self, other: "Seen") -> Iterator[int]:
        for start in range(0, len(self.stamps), COMPARED_AT_ONCE):
            end = start + COMPARED_AT_ONCE
            ours, theirs = self.stamps[start:end], other.stamps[start:end]
            if ours != theirs:
                yield from compress(count(start // STAMP.size), map(ne, *map(EACH_STAMP.findall, (ours, theirs))))


def _stamps(statuses: Iterable[os.stat_result]) -> bytes:
    pack = STAMP.pack
    return b"".join([pack(it.st_size, it.st_mode, it.st_mtime, it.st_ctime_ns, it.st_ino) for it in statuses])


def _sizes_unlike(stamps: dict[str, bytes], others: dict[str, bytes]) -> dict[str, int]:
    return {name: STAMP.unpack_from(stamp)[0] for name, stamp in stamps.items() if others.get(name) != stamp}


class Record(NamedTuple):
    """What one folder held. Its parts are plain, for `marshal`, and are never changed in place."""

    context: tuple[Any, ...] = ()
    """All else that decides what becomes of an entry."""
    seen: tuple[str, bytes] = ("", b"")
    doubtful: tuple[str, ...] = ()
    """The files whose stamps cannot stand for their content: they were too new, or could not be read."""
    revealed: dict[str, Entry] = {}
    """Stored only since an ignore rule went, and unchanged. If the rule comes back, they are ignored again."""
    subfolders: dict[str, tuple[bool, int]] = {}
    """Whether each is ignored, and its mode, or 0 if that is not to be noted."""
    below: dict[str, Trees] = {}
    """What `trees` hold for each subfolder: nothing, if it could not be read."""
    stored: int = 0
    size: int = 0
    trees: Trees = (EMPTY_TREE,) * 3

    def without(self, changed: Mapping[str, int], *, stored: Collection[str]) -> "Record":
        """`stored` are those of the changed names that were."""
        return self._replace(
            revealed={name: entry for name, entry in self.revealed.items() if name not in changed},
            subfolders={name: how for name, how in self.subfolders.items() if name not in changed},
            below={name: trees for name, trees in self.below.items() if name not in changed},
            stored=self.stored - len(stored),
            size=self.size - sum(changed[name] for name in stored),
        )


@dataclass
class Index:
    folder: str
    snapshot: str = ""
    records: dict[str, Record] = field(default_factory=dict)
    tracked: dict[str, Tracked] = field(default_factory=dict)

    def dump(self) -> bytes:
        records = {path: tuple(record) for path, record in self.records.items()}
        return marshal.dumps((self.folder, self.snapshot, records, self.tracked, FORMAT))

    @classmethod
    def load(cls, path: Path) -> "Index":
        try:
            folder, snapshot, records, tracked, *version = marshal.loads(path.read_bytes())
            read = Record._make if version == [FORMAT] else _of_release_1_0
            return cls(folder, snapshot, {name: read(record) for name, record in records.items()}, tracked)
        except (FileNotFoundError, EOFError, ValueError, TypeError, IndexError):
            return cls("")


def _of_release_1_0(record: tuple[Any, ...]) -> Record:
    """Every file is read again, but one that was stored stays so."""
    return Record(revealed=marshal.loads(record[4])[2], trees=(record[6], record[7], EMPTY_TREE))
