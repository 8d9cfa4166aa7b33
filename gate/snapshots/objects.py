"""Git's objects, read and written in this process, which is far quicker than starting git."""

import errno
import hashlib
import os
import stat
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

from gate.git import running
from gate.snapshots import disk, packs
from gate.snapshots.trees import EXECUTABLE, FILE, FOLDER, SYMLINK, Entry, Tree
from gate.snapshots.values import MAX_TEXT_BYTES, MissingObject, Status

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
FEWEST_PACKED = 200
LARGEST_BATCH = 32 * 2**20
GIT_SETTINGS = {
    "core.attributesFile": os.devnull,
    "core.quotePath": "false",
    "core.bigFileThreshold": str(MAX_TEXT_BYTES),
}

T = TypeVar("T")
CLOSED_FOLDER: Entry = (FILE, "0" * 40)
"""How a listing shows a folder that could not be read."""
Changes = dict[str, tuple[Entry | None, Entry | None]]


def git_mode(mode: int) -> int:
    if stat.S_ISLNK(mode):
        return SYMLINK
    return EXECUTABLE if mode & stat.S_IXUSR else FILE


def status_of(old: Entry | None, new: Entry | None) -> Status:
    return "modified" if old and new else "added" if new else "deleted"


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
        self._loose_folder = f"{git_dir}/objects"
        self._packs: list[packs.Pack] = []

    @property
    def pack_folder(self) -> Path:
        return self.git_dir / "objects/pack"

    @property
    def git_variables(self) -> dict[str, str]:
        return running.settings(GIT_SETTINGS) | {"GIT_DIR": str(self.git_dir)}

    def put(self, content: bytes, kind: bytes = b"blob") -> str:
        framed = _framed(kind, content)
        oid = digest(framed)
        return oid if self._is_loose(oid) else self._write(framed, kind)

    def put_path(self, folder: int, name: str, status: os.stat_result) -> str | None:
        """Store a file or symlink. None if it cannot be read; trouble with the store itself is raised."""
        mode, size = status.st_mode, status.st_size
        if stat.S_ISREG(mode) and size <= disk.CHUNK and (content := disk.read_exactly(folder, name, size)) is not None:
            return self.put(content)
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
            oid = digest(_framed_file(source, size))
            return oid if self._is_loose(oid) else self._write(_framed_file(source, size), b"blob")

    def read(self, oid: str) -> bytes:
        return b"".join(self.stream(oid))

    def stream(self, oid: str) -> Iterator[bytes]:
        chunks = self._inflate(oid)
        return chain([next(chunks)], chunks)  # so that a missing object fails now

    def tree(self, oid: str) -> Tree:
        return Tree(self.read(oid)) if oid != EMPTY_TREE else Tree()

    def put_tree(self, tree: Tree) -> str:
        return self.put(content, b"tree") if (content := bytes(tree)) else EMPTY_TREE

    def build(self, files: Mapping[str, Entry | None], *, onto: str = EMPTY_TREE) -> str:
        """Store the trees for files given by their whole paths. None takes a file out."""
        here, below = _by_first_name(files)
        tree, entries = self.tree(onto), {}
        olds = tree.take(names := {*here, *below})
        for name in names:
            file, inner = _file_or_tree(olds.get(name))
            inner = self.build(below[name], onto=inner) if name in below else inner
            if entry := (FOLDER, inner) if inner != EMPTY_TREE else here.get(name, file):
                entries[name] = entry
        tree.add(entries)
        return self.put_tree(tree)

    def entry(self, tree: str, path: str) -> Entry | None:
        """Of a file or a folder."""
        found: Entry | None = (FOLDER, tree)
        for name in path.split("/"):
            found = self.tree(_file_or_tree(found)[1]).take([name]).get(name)
        return found

    def files(self, tree: str) -> dict[str, Entry]:
        return {path: new for path, (_, new) in self.changes(EMPTY_TREE, tree).items() if new}

    def files_at(self, tree: str, paths: Iterable[str]) -> dict[str, Entry]:
        """Those at or under these paths, and those that stand where a folder above one would."""
        here, below = _by_first_name(dict.fromkeys(paths))
        found: dict[str, Entry] = {}
        for name, entry in self.tree(tree).take({*here, *below}).items():
            if entry[0] == FOLDER:
                inner = self.files(entry[1]) if name in here else self.files_at(entry[1], below[name])
                found |= {f"{name}/{path}": file for path, file in inner.items()}
            else:
                found[name] = entry
        return found

    def changes(self, before: str, after: str, parent: str = "") -> Changes:
        """The files that differ. Equal folders are not read."""
        if before == after:
            return {}
        found: Changes = {}
        old, new = self.tree(before), self.tree(after)
        olds, news = old.without(new), new.without(old)
        for name in sorted(olds | news):
            path = disk.join(parent, name)
            (old_file, old_tree), (new_file, new_tree) = _file_or_tree(olds.get(name)), _file_or_tree(news.get(name))
            if old_file != new_file:
                found[path] = (old_file, new_file)
            found |= self.changes(old_tree, new_tree, path)
        return found

    def _path(self, oid: str) -> str:
        return f"{self._loose_folder}/{oid[:2]}/{oid[2:]}"

    def _is_loose(self, oid: str) -> bool:
        """A power cut can leave an empty file."""
        return os.access(path := self._path(oid), os.F_OK, effective_ids=True) and os.lstat(path).st_size > 0

    def _inflate(self, oid: str) -> Iterator[bytes]:
        inflater, (file, has_header) = zlib.decompressobj(), self._open(oid)
        with file:
            while not inflater.eof:
                packed = inflater.unconsumed_tail or file.read(2**16)
                try:
                    chunk = inflater.decompress(packed, disk.CHUNK)
                except zlib.error as error:
                    raise MissingObject(oid) from error
                if not packed and not chunk and not inflater.eof:
                    raise MissingObject(oid)
                yield chunk.partition(b"\0")[2] if has_header else chunk
                has_header = False

    def _open(self, oid: str) -> tuple[BinaryIO, bool]:
        """Its compressed content, and whether it is loose."""
        with suppress(FileNotFoundError):
            if self._is_loose(oid):
                return disk.open_file(None, self._path(oid)), True
        raw_id = bytes.fromhex(oid)
        for look_again in (False, True):  # a snapshot or a prune may have written packs since
            if look_again:
                self._packs = list(packs.found_in(self.pack_folder))
            for pack in self._packs:
                if offset := pack.offset_of(raw_id):
                    with suppress(FileNotFoundError):
                        return pack.open_at(offset), False
        raise MissingObject(oid)

    def _write(self, chunks: Iterable[bytes], kind: bytes) -> str:
        hasher = hashlib.sha1(usedforsecurity=False)
        deflater = zlib.compressobj(0 if kind == b"tree" else 1)  # half of a tree is ids, which do not shrink
        with disk.drafting(self.drafts) as (draft, file):
            for chunk in chunks:
                hasher.update(chunk)
                file.write(deflater.compress(chunk))
            file.write(deflater.flush())
        disk.move_into_place(draft, self._path(hasher.hexdigest()))
        return hasher.hexdigest()


class Batch(Objects):
    """What is put can be read once its block has ended. The store stays open meanwhile, so no prune comes between."""

    def __init__(self, git_dir: Path) -> None:
        super().__init__(git_dir)
        self._waiting: dict[bytes, tuple[bytes, bytes]] = {}
        self._bytes = 0
        folder = self._loose_folder
        self._has_folder = cache(lambda name: os.access(f"{folder}/{name}", os.F_OK))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure:
            self._flush()

    def put(self, content: bytes, kind: bytes = b"blob") -> str:
        raw_id = hashlib.sha1(b"%s %d\0%s" % (kind, len(content), content), usedforsecurity=False).digest()
        for pack in self._earlier_packs:
            if pack.offset_of(raw_id):
                return raw_id.hex()
        oid = raw_id.hex()
        if not (self._has_folder(oid[:2]) and self._is_loose(oid)):
            self._waiting[raw_id] = (kind, content)
            self._bytes += len(content)
            if self._bytes > LARGEST_BATCH:
                self._flush()
        return oid

    def _flush(self) -> None:
        waiting, self._waiting, self._bytes = self._waiting, {}, 0
        if len(waiting) >= FEWEST_PACKED:
            packed = {raw_id: packs.packed(kind, content) for raw_id, (kind, content) in waiting.items()}
            packs.write(self.pack_folder, packed, drafts=self.drafts)
        else:
            for kind, content in waiting.values():
                self._write(_framed(kind, content), kind)

    @cached_property
    def _earlier_packs(self) -> list[packs.Pack]:
        return list(packs.found_in(self.pack_folder))


def _by_first_name(paths: Mapping[str, T]) -> tuple[dict[str, T], dict[str, dict[str, T]]]:
    """Those that are a single name, and the rest of the others under their first."""
    here: dict[str, T] = {}
    below: defaultdict[str, dict[str, T]] = defaultdict(dict)
    for path, value in paths.items():
        name, _, rest = path.partition("/")
        if rest:
            below[name][rest] = value
        else:
            here[name] = value
    return here, below


def _file_or_tree(entry: Entry | None) -> tuple[Entry | None, str]:
    return (None, entry[1]) if entry and entry[0] == FOLDER else (entry, EMPTY_TREE)
