"""Many objects in one file, since making a file takes far longer than filling it. See gitformat-pack(5).

The store reads only the packs that it wrote: they have no deltas, and an index of version 1.
"""

import hashlib
import os
import struct
import zlib
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO

from gate.snapshots import disk

KINDS = {b"tree": 2, b"blob": 3}
BLOCK = 4096
"""A loose object takes at least this much of the disk, so a smaller one is not worth the time to compress."""
HEADER, FAN_OUT, ROW = struct.Struct(">4sII"), struct.Struct(">256I"), struct.Struct(">I20s")
ID_BYTES = 20


class Pack:
    def __init__(self, index: Path) -> None:
        self._index_path, self._path, self._index = index, index.with_suffix(".pack"), index.read_bytes()
        self._bounds = [FAN_OUT.size + count * ROW.size for count in (0, *FAN_OUT.unpack_from(self._index))]

    def offset_of(self, raw_id: bytes) -> int | None:
        at, end = self._bounds[raw_id[0]], self._bounds[raw_id[0] + 1]
        while (at := self._index.find(raw_id, at + 1, end)) >= 0:
            if (end - at) % ROW.size == ID_BYTES:
                return int.from_bytes(self._index[at - 4 : at])
        return None

    def open_at(self, offset: int) -> BinaryIO:
        """Where the object's compressed content starts."""
        file = self._path.open("rb")
        file.seek(offset)
        while file.read(1) >= b"\x80":
            pass
        return file

    def keep_only(self, live: Container[str], *, drafts: Path) -> int:
        """Returns the number of objects that went."""
        rows = sorted(ROW.iter_unpack(self._index[FAN_OUT.size : self._bounds[-1]]))
        if all(raw_id.hex() in live for _, raw_id in rows):
            return 0
        content = self._path.read_bytes()
        spans = pairwise([*rows, (len(content) - ID_BYTES, b"")])
        kept = {raw_id: content[start:end] for (start, raw_id), (end, _) in spans if raw_id.hex() in live}
        if kept:
            write(self._path.parent, kept, drafts=drafts)
        self._index_path.unlink()
        self._path.unlink()
        return len(rows) - len(kept)


def found_in(folder: Path) -> Iterator[Pack]:
    with suppress(FileNotFoundError):
        for path in folder.iterdir():
            if path.suffix == ".idx":
                with suppress(FileNotFoundError, struct.error):  # what a damaged one held counts as missing
                    yield Pack(path)


def packed(kind: bytes, content: bytes) -> bytes:
    size = len(content)
    header = [KINDS[kind] << 4 | size & 15]
    size >>= 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header) + (zlib.compress(content, 1) if len(content) > BLOCK else _uncompressed(content))


def _uncompressed(content: bytes) -> bytes:
    """As `zlib.compress` at level 0, which takes fifty times as long to set itself up. See RFC 1950 and 1951."""
    lengths = struct.pack("<HH", len(content), len(content) ^ 0xFFFF)
    return b"\x78\x01\x01%s%s%s" % (lengths, content, zlib.adler32(content).to_bytes(4))


def write(folder: Path, objects: Mapping[bytes, bytes], *, drafts: Path) -> None:
    """`objects` are `packed`, by their raw ids. The index comes last, since a pack without one is not read."""
    content = b"".join([HEADER.pack(b"PACK", 2, len(objects)), *objects.values()])
    offsets = dict(zip(objects, accumulate(map(len, objects.values()), initial=HEADER.size), strict=False))
    counts = Counter(raw_id[0] for raw_id in objects)
    rows = [ROW.pack(offsets[raw_id], raw_id) for raw_id in sorted(objects)]
    checksum = _checksum(content)
    index = b"".join([FAN_OUT.pack(*accumulate(counts[first] for first in range(256))), *rows, checksum])
    for suffix, whole in (("pack", content + checksum), ("idx", index + _checksum(index))):
        disk.write_atomically(folder / f"pack-{checksum.hex()}.{suffix}", whole, drafts=drafts, durable=True)
    with disk.closing(disk.open_folder(folder)) as descriptor:
        os.fsync(descriptor)  # before a pack that this one replaces goes


def _checksum(content: bytes) -> bytes:
    return hashlib.sha1(content, usedforsecurity=False).digest()
