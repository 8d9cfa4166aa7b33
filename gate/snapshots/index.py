"""What the last snapshot of a folder saw, so that the next one reads only what changed."""

import marshal
import os
import re
import struct
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import compress, starmap
from operator import attrgetter, ne
from pathlib import Path
from typing import Any, NamedTuple

from gate.snapshots import disk
from gate.snapshots.objects import EMPTY_TREE
from gate.snapshots.trees import Entry

FORMAT = 2
# As `disk.stamp_of`. In nanoseconds, an mtime that a program set could overflow.
STAMP, STAMPED = struct.Struct("=qIdqQ"), attrgetter("st_size", "st_mode", "st_mtime", "st_ctime_ns", "st_ino")
NO_STAMP = bytes(STAMP.size)
EACH_STAMP = re.compile(rb".{%d}" % STAMP.size, re.DOTALL)

Trees = tuple[str, ...]
"""The ids of what is stored, of what is only listed, and of the notes."""
Tracked = tuple[disk.Stamp, dict[str, str]]


class Seen(NamedTuple):
    """A folder's entries, in a form that is quick to keep and to compare."""

    names: str = ""
    stamps: bytes = b""

    @classmethod
    def of(cls, found: dict[str, os.stat_result]) -> "Seen":
        return cls("/".join(found), b"".join(starmap(STAMP.pack, map(STAMPED, found.values()))))

    def changed_in(self, later: "Seen", doubtful: Collection[str]) -> dict[str, int]:
        """The names that came, went, changed or are doubtful, each with the size that it had."""
        names, olds, news = self.names.split("/"), EACH_STAMP.findall(self.stamps), EACH_STAMP.findall(later.stamps)
        if self.names == later.names:
            changed = dict(compress(zip(names, olds, strict=False), map(ne, olds, news)))
        else:
            changed = dict(zip(names, olds, strict=False))
            for name, stamp in zip(later.names.split("/"), news, strict=False):
                if changed.setdefault(name, NO_STAMP) == stamp:
                    del changed[name]
        if doubtful:
            changed |= compress(zip(names, olds, strict=True), map(set(doubtful).__contains__, names))
        return {name: STAMP.unpack(stamp)[0] for name, stamp in changed.items()}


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
