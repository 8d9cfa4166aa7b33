"""Git's loose objects and trees, read and written in this process, which is far quicker than starting git."""

import errno
import hashlib
import os
import re
import stat
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from gate.git import running
from gate.snapshots import disk
from gate.snapshots.values import MAX_TEXT_BYTES, SnapshotError

FOLDER, FILE, EXECUTABLE, SYMLINK = 0o40000, 0o100644, 0o100755, 0o120000
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
GIT_SETTINGS = {
    "core.attributesFile": os.devnull,
    "core.quotePath": "false",
    "core.bigFileThreshold": str(MAX_TEXT_BYTES),
}

Entry = tuple[int, str]
"""A git mode and an object id."""
CLOSED_FOLDER: Entry = (FILE, "0" * 40)
"""How a listing shows a folder that could not be read."""
Changes = dict[str, tuple[Entry | None, Entry | None]]


def git_mode(mode: int) -> int:
    if stat.S_ISLNK(mode):
        return SYMLINK
    return EXECUTABLE if mode & stat.S_IXUSR else FILE


def digest(chunks: Iterable[bytes]) -> str:
    hasher = hashlib.sha1(usedforsecurity=False)
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.hexdigest()


def identify(folder: int, name: str, mode: int) -> str:
    """The id that a file or symlink would be stored under."""
    if stat.S_ISLNK(mode):
        return digest(_framed(b"blob", os.readlink(os.fsencode(name), dir_fd=folder)))
    with disk.open_file(folder, name) as file:
        return digest(_framed_file(file, os.fstat(file.fileno()).st_size))


def _framed(kind: bytes, content: bytes) -> list[bytes]:
    return [b"%s %d\0" % (kind, len(content)), content]


def _framed_file(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Exactly `size` bytes, even from a file that is being written. Its stamp has it read again next time."""
    file.seek(0)
    yield b"blob %d\0" % size
    for offset in range(0, size, disk.CHUNK):
        wanted = min(disk.CHUNK, size - offset)
        yield file.read(wanted).ljust(wanted, b"\0")


class Objects:
    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir
        self.drafts = git_dir / "drafts"
        self.git_variables = running.settings(GIT_SETTINGS) | {"GIT_DIR": str(git_dir)}

    def put(self, content: bytes, kind: bytes = b"blob") -> str:
        framed = _framed(kind, content)
        oid = digest(framed)
        return oid if self._has(oid) else self._write(framed)

    def put_path(self, folder: int, name: str, mode: int) -> str | None:
        """Store a file or symlink. None if it cannot be read; trouble with the store itself is raised."""
        try:
            source = (
                os.readlink(os.fsencode(name), dir_fd=folder) if stat.S_ISLNK(mode) else disk.open_file(folder, name)
            )
        except OSError as error:
            if isinstance(error, PermissionError) or error.errno in (*disk.GONE, errno.EINVAL, errno.ENXIO):
                return None
            raise
        if isinstance(source, bytes):
            return self.put(source)
        with source:
            size = os.fstat(source.fileno()).st_size
            if size <= disk.CHUNK:
                return self.put(source.read(size))
            oid = digest(_framed_file(source, size))
            return oid if self._has(oid) else self._write(_framed_file(source, size))

    def read(self, oid: str) -> bytes:
        return b"".join(self.stream(oid))

    def stream(self, oid: str) -> Iterator[bytes]:
        chunks = self._inflate(oid)
        return chain([next(chunks).partition(b"\0")[2]], chunks)

    def put_tree(self, entries: Mapping[str, Entry]) -> str:
        rows = []
        for name, (mode, oid) in entries.items():
            raw = os.fsencode(name)
            rows.append((raw + b"/" if mode == FOLDER else raw, b"%o %s\0%s" % (mode, raw, bytes.fromhex(oid))))
        return self.put(b"".join([row for _, row in sorted(rows)]), b"tree")

    def tree(self, oid: str) -> dict[str, Entry]:
        rows = TREE_ENTRY.findall(self.read(oid)) if oid != EMPTY_TREE else []
        return {os.fsdecode(name): (int(mode, 8), raw.hex()) for mode, name, raw in rows}

    def folder(self, tree: str, path: str) -> dict[str, Entry]:
        """The entries of a folder in a tree: none if there is no such folder."""
        for name in path.split("/") if path else ():
            tree = _file_or_tree(self.tree(tree).get(name))[1]
        return self.tree(tree)

    def build(self, files: Mapping[str, Entry]) -> str:
        """Store the trees for files given by their whole paths."""
        entries: dict[str, Entry] = {}
        folders: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        for path, entry in files.items():
            name, _, rest = path.partition("/")
            if rest:
                folders[name][rest] = entry
            else:
                entries[name] = entry
        return self.put_tree(entries | {name: (FOLDER, self.build(inner)) for name, inner in folders.items()})

    def files(self, tree: str) -> dict[str, Entry]:
        return {path: new for path, (_, new) in self.changes(EMPTY_TREE, tree).items() if new}

    def changes(self, before: str, after: str, parent: str = "") -> Changes:
        """The files that differ. Equal folders are not read."""
        if before == after:
            return {}
        found: Changes = {}
        olds, news = self.tree(before), self.tree(after)
        for name in sorted({name for name, _ in olds.items() ^ news.items()}):
            path = disk.join(parent, name)
            (old_file, old_tree), (new_file, new_tree) = _file_or_tree(olds.get(name)), _file_or_tree(news.get(name))
            if old_file != new_file:
                found[path] = (old_file, new_file)
            found |= self.changes(old_tree, new_tree, path)
        return found

    def _path(self, oid: str) -> Path:
        return self.git_dir / f"objects/{oid[:2]}/{oid[2:]}"

    def _has(self, oid: str) -> bool:
        try:
            return self._path(oid).stat().st_size > 0  # a power cut can leave an empty file
        except FileNotFoundError:
            return False

    def _write(self, chunks: Iterable[bytes]) -> str:
        hasher, deflater = hashlib.sha1(usedforsecurity=False), zlib.compressobj(1)
        draft = self.drafts / uuid.uuid4().hex
        with draft.open("wb") as file:
            for chunk in chunks:
                hasher.update(chunk)
                file.write(deflater.compress(chunk))
            file.write(deflater.flush())
        disk.move_into_place(draft, self._path(hasher.hexdigest()))
        return hasher.hexdigest()

    def _inflate(self, oid: str) -> Iterator[bytes]:
        inflater = zlib.decompressobj()
        try:
            with self._path(oid).open("rb") as file:
                while not inflater.eof:
                    packed = inflater.unconsumed_tail or file.read(2**16)
                    chunk = inflater.decompress(packed, disk.CHUNK)
                    if not packed and not chunk and not inflater.eof:
                        raise zlib.error("cut short")
                    yield chunk
        except (FileNotFoundError, zlib.error) as error:
            raise SnapshotError(f"This snapshot is no longer stored: object {oid} is missing or damaged.") from error


def _file_or_tree(entry: Entry | None) -> tuple[Entry | None, str]:
    return (None, entry[1]) if entry and entry[0] == FOLDER else (entry, EMPTY_TREE)
