"""Taking a snapshot: walk and measure first, so that a refusal is quick, then store what changed.

Git's own `add` is no use here. It skips nested repositories, converts content as `.gitattributes` says, says nothing
of ignored files and compares times by the whole second.
"""

import hashlib
import marshal
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gate.snapshots import attributes, disk, values
from gate.snapshots.checkouts import INSTALLED, Checkout, Repository
from gate.snapshots.objects import CLOSED_FOLDER, EMPTY_TREE, FILE, FOLDER, Entry, Objects, digest, git_mode
from gate.snapshots.patterns import PACKAGE_FOLDERS, Rules, compile_rules, is_left_out, parse_ignore_file
from gate.snapshots.values import Snapshot

Files = dict[str, tuple[disk.Stamp | None, Entry]]
Tracked = tuple[disk.Stamp, dict[str, str]]


class Record(NamedTuple):
    """What one folder held at the last snapshot."""

    signature: bytes = b""
    subfolders: tuple[tuple[str, bool], ...] = ()  # with whether each is ignored
    stored: int = 0
    size: int = 0
    content: bytes = marshal.dumps(({}, {}, {}))  # a Work, unpacked only when something changed
    below: tuple[tuple[str, ...], ...] = ()  # each subfolder's name and its three trees
    tree: str = ""
    ignored: str = ""
    attributes: str = ""


@dataclass
class Index:
    """What the last snapshot of a workspace saw, so that the next one reads only what changed."""

    folder: str
    snapshot: str = ""
    records: dict[str, Record] = field(default_factory=dict)
    tracked: dict[str, Tracked] = field(default_factory=dict)

    def dump(self) -> bytes:
        records = {path: tuple(record) for path, record in self.records.items()}
        return marshal.dumps((self.folder, self.snapshot, records, self.tracked))

    @classmethod
    def load(cls, path: Path) -> "Index":
        try:
            folder, snapshot, records, tracked = marshal.loads(path.read_bytes())
            return cls(folder, snapshot, {name: Record(*record) for name, record in records.items()}, tracked)
        except (FileNotFoundError, EOFError, ValueError, TypeError):
            return cls("")


@dataclass
class Work:
    """A changed folder, sorted into what is stored, what is only listed and what has yet to be read."""

    files: Files = field(default_factory=dict)
    listed: dict[str, Entry] = field(default_factory=dict)
    revealed: dict[str, Entry] = field(default_factory=dict)
    """Stored only since an ignore rule went, and unchanged. If the rule comes back, they are ignored again."""
    notes: attributes.Notes = field(default_factory=dict)
    unread: dict[str, os.stat_result] = field(default_factory=dict)


@dataclass
class Scan:
    objects: Objects
    root: Path
    checkout: Checkout
    previous: Index
    excluded: frozenset[str]
    include: frozenset[str]
    kept: dict[str, list[str]]
    """By folder, the names that are stored although they are ignored."""

    def __post_init__(self) -> None:
        self.index = Index(str(self.root))
        self.newly_kept: set[str] = set()
        self._work: dict[str, Work] = {}
        self._tracked: dict[str, str] = {}
        self._settled = time.time_ns() - disk.SETTLE_NS
        self._paths = self._files = self._size = 0

    def run(self) -> Snapshot:
        rules = compile_rules(INSTALLED)
        if enclosing := self.checkout.enclosing():
            repository, under, rules = enclosing
            self._read_tracked(repository, under=under)
        with disk.closing(disk.open_folder(self.root)) as folder:
            self._walk(folder, "", os.fstat(folder).st_mode, rules, ignored=False)
        record = self._store("")
        snapshot = Snapshot(record.tree, record.ignored, record.attributes)
        self.index.snapshot = str(snapshot)
        return snapshot

    def _walk(self, folder: int, path: str, mode: int, rules: Rules, *, ignored: bool) -> None:
        """`mode` is the folder's own, or 0 if it is not to be noted."""
        found = disk.list_folder(folder)
        ignored = ignored or bool(path and "pyvenv.cfg" in found)  # Python 3.12 and older write no ignore rule
        if not ignored:
            rules = self._read_rules(folder, path, rules, found)
        stamps = list(map(disk.stamp_of, found.values()))
        context = (mode, rules.key, ignored, self.kept.get(path), self._tracked.get(path), sorted(self.excluded))
        signature = hashlib.sha256(marshal.dumps(("/".join(found), stamps, context), 2)).digest()
        record = self.previous.records.get(path) or Record()
        if record.signature != signature or (self.include and self._holds_included(path)):
            record = self._sort(path, found, rules, ignored, record)._replace(signature=signature)
            self._note(path, mode, found, ignored=ignored)
        self.index.records[path] = record
        self._paths += len(found)
        self._files += record.stored
        self._size += record.size
        values.check_size(files=self._files, size=self._size, paths=self._paths, depth=path.count("/") + 1)
        for name, inner_ignored in record.subfolders:
            inner_path = disk.join(path, name)
            inner_mode = 0 if (ignored and inner_ignored) or name in PACKAGE_FOLDERS else found[name].st_mode
            try:
                with disk.closing(disk.open_child(folder, name)) as inner:
                    self._walk(inner, inner_path, inner_mode, rules.inside(name), ignored=inner_ignored)
            except OSError as error:
                if not isinstance(error, PermissionError) and error.errno not in disk.GONE:
                    raise

    def _read_rules(self, folder: int, path: str, rules: Rules, found: dict[str, os.stat_result]) -> Rules:
        if ".git" in found and (repository := self.checkout.repository_at(path)).exists:
            rules = self.checkout.rules_of(repository)
            self._read_tracked(repository, at=path)
        if ".gitignore" in found:
            rules = compile_rules(rules.rules + parse_ignore_file(disk.read_start(folder, ".gitignore")))
        return rules

    def _read_tracked(self, repository: Repository, *, under: str = "", at: str = "") -> None:
        try:
            stamp = disk.stamp_of((repository.own / "index").lstat())
        except OSError:
            return
        key = f"{at}/.git"
        known = self.previous.tracked.get(key)
        if not known or known[0] != stamp:
            known = (stamp, repository.tracked_names(under=under, at=at))
        self.index.tracked[key] = known
        self._tracked |= known[1]

    def _note(self, path: str, mode: int, found: dict[str, os.stat_result], *, ignored: bool) -> None:
        work = self._work[path]
        for name in (*work.files, *work.unread):
            if stat.S_ISREG(found[name].st_mode) and (note := attributes.of_file(found[name])):
                work.notes[name] = note
        if mode:
            work.notes[attributes.FOLDER_NOTE] = attributes.of_folder(mode)
        if ".git" in found and not ignored:
            work.notes[attributes.REPOSITORY_NOTE] = attributes.of_repository(self.objects, self.root, path)

    def _holds_included(self, path: str) -> bool:
        return self._is_included(path) or any(disk.split(included)[0] == path for included in self.include)

    def _is_included(self, path: str) -> bool:
        return bool(self.include) and not self.include.isdisjoint([path, *disk.parents(path)])

    def _sort(self, path: str, found: dict[str, os.stat_result], rules: Rules, ignored: bool, old: Record) -> Record:
        last = Work(*marshal.loads(old.content))
        known, once_listed = last.files, last.listed | last.revealed
        kept, tracked = set(self.kept.get(path, ())), set(self._tracked.get(path, "").split("/"))
        excluded = {name for parent, name in map(disk.split, self.excluded) if parent == path}
        work = self._work[path] = Work()
        subfolders, size = [], 0
        for name, status in found.items():
            mode, stamp = status.st_mode, disk.stamp_of(status)
            if name in excluded or is_left_out(path, name, mode):
                continue
            if stat.S_ISDIR(mode):
                # A folder that git tracks is a submodule.
                subfolders.append((name, name not in tracked and (ignored or rules.matches(name, folder=True))))
                continue
            fits = status.st_size <= values.MAX_FILE_BYTES
            wanted = name in kept or (fits and (name in tracked or not (ignored or rules.matches(name))))
            # As in git, a new ignore rule does not drop a file that is already stored.
            revealed = name in once_listed and once_listed[name] == _listing_entry(stamp)
            if not wanted and ((fits and name in known and not revealed) or self._is_included(disk.join(path, name))):
                self.newly_kept.add(disk.join(path, name))
                wanted = True
            if not wanted or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                work.listed[name] = _listing_entry(stamp)
                continue
            size += status.st_size
            if revealed:
                work.revealed[name] = once_listed[name]
            if name in known and known[name][0] == stamp:
                work.files[name] = known[name]
            else:
                work.unread[name] = status
        return Record(subfolders=tuple(subfolders), stored=len(work.files) + len(work.unread), size=size)

    def _store(self, path: str) -> Record:
        record = self.index.records[path]
        below, closed = [], []
        for name, _ in record.subfolders:
            if (inner_path := disk.join(path, name)) in self.index.records:
                inner = self._store(inner_path)
                below.append((name, inner.tree, inner.ignored, inner.attributes))
            else:
                closed.append(name)
        work = self._work.pop(path, None)
        if not work and record.below == tuple(below):
            return record
        work = work or Work(*marshal.loads(record.content))
        if work.unread and not self._read(path, work):
            record = record._replace(signature=b"")
        entries = {name: entry for name, (_, entry) in work.files.items()}
        entries |= {name: (FOLDER, tree) for name, tree, _, _ in below if tree != EMPTY_TREE}
        listing = work.listed | {name: (FOLDER, tree) for name, _, tree, _ in below if tree != EMPTY_TREE}
        listing |= dict.fromkeys(closed, CLOSED_FOLDER)
        notes = work.notes | {name: (FOLDER, tree) for name, _, _, tree in below if tree != EMPTY_TREE}
        notes |= {name: (FOLDER, self.objects.put_tree(attributes.CLOSED)) for name in closed}
        record = self.index.records[path] = record._replace(
            content=marshal.dumps((work.files, work.listed, work.revealed, work.notes)),
            below=tuple(below),
            tree=self.objects.put_tree(entries) if entries else EMPTY_TREE,
            ignored=self.objects.put_tree(listing) if listing else EMPTY_TREE,
            attributes=self.objects.put_tree(notes) if notes else EMPTY_TREE,
        )
        return record

    def _read(self, path: str, work: Work) -> bool:
        """Store the unread files, and tell whether their stamps can stand for their content next time."""
        oids = {}
        with suppress(FileNotFoundError, NotADirectoryError), disk.closing(disk.open_folder(self.root, path)) as folder:
            oids = {name: self.objects.put_path(folder, name, status.st_mode) for name, status in work.unread.items()}
        trusted = True
        for name, status in work.unread.items():
            oid, settled = oids.get(name), status.st_ctime_ns < self._settled
            if oid:
                work.files[name] = (disk.stamp_of(status) if settled else None, (git_mode(status.st_mode), oid))
            else:
                work.listed[name] = _listing_entry(disk.stamp_of(status))
            trusted = trusted and settled and oid is not None
        return trusted


def _listing_entry(stamp: disk.Stamp) -> Entry:
    """A listing has the form of a tree, with a digest of each stamp where the id of the content would be."""
    return FILE, digest([repr(stamp).encode()])
