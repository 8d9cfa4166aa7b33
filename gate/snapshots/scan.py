"""Taking a snapshot: walk and measure first, so that a refusal is quick, then store what changed.

Git's own `add` is no use here. It skips nested repositories, converts content as `.gitattributes` says, says nothing
of ignored files and compares times by the whole second. Nor are a repository's objects: only reading a file shows
that they have its bytes, and a command in the workspace can rewrite them.
"""

import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from gate.snapshots import attributes, disk, values
from gate.snapshots.checkouts import INSTALLED, Checkout, Repository
from gate.snapshots.index import Changed, Index, Record, Seen, Trees
from gate.snapshots.objects import CLOSED_FOLDER, EMPTY_TREE, Objects, digest, git_mode
from gate.snapshots.patterns import PACKAGE_FOLDERS, Rules, compile_rules, is_left_out, parse_ignore_file
from gate.snapshots.trees import FILE, FOLDER, Entry, Tree
from gate.snapshots.values import Snapshot

NEW_FOLDER, UNCHANGED = Record(), Changed({}, {})


@dataclass
class Work:
    """A changed folder: its three trees less what changed, and what they are to get."""

    trees: list[Tree]
    files: dict[str, Entry] = field(default_factory=dict)
    listed: dict[str, Entry] = field(default_factory=dict)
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

    def run(self) -> None:
        rules = compile_rules(INSTALLED)
        if enclosing := self.checkout.enclosing():
            repository, under, rules = enclosing
            self._read_tracked(repository, under=under)
        with disk.closing(disk.open_folder(self.root)) as folder:
            self._walk(folder, "", os.fstat(folder).st_mode, rules, ignored=False)
        self.index.snapshot = str(Snapshot(*self._store("")))

    def _walk(self, folder: int, path: str, mode: int, rules: Rules, *, ignored: bool) -> None:
        """`mode` is the folder's own, or 0 if it is not to be noted."""
        names = os.listdir(folder)
        ignored = ignored or bool(path and "pyvenv.cfg" in names)  # Python 3.12 and older write no ignore rule
        if not ignored:
            rules = self._read_rules(folder, path, rules, names)
        context = (mode, rules.key, ignored, self.kept.get(path), self._tracked.get(path), self.excluded)
        record = self.previous.records.get(path, NEW_FOLDER)
        whole = record.context != context or bool(self.include and self._holds_included(path))
        found = disk.list_folder(folder, names) if whole else {}
        seen = Seen.of(found) if whole else Seen.in_folder(folder, names)
        if whole or record.seen != seen or record.doubtful:
            changed = UNCHANGED if record is NEW_FOLDER else Seen(*record.seen).changed_in(seen, record.doubtful)
            found = found or disk.list_folder(folder, changed.now)
            record = self._sort(path, found, rules, ignored, record, changed, whole=whole)
            record = record._replace(context=context, seen=(seen.names, seen.stamps))
            self._note(path, mode, found, has_repository=not ignored and ".git" in names)
        self.index.records[path] = record
        self._paths += len(names)
        self._files += record.stored
        self._size += record.size
        values.check_size(files=self._files, size=self._size, paths=self._paths, depth=path.count("/") + 1)
        for name, (inner_ignored, inner_mode) in record.subfolders.items():
            inner_path = disk.join(path, name)
            try:
                inner = disk.open_child(folder, name)
                try:
                    self._walk(inner, inner_path, inner_mode, rules.inside(name), ignored=inner_ignored)
                finally:
                    os.close(inner)
            except OSError as error:
                if not isinstance(error, PermissionError) and error.errno not in disk.GONE:
                    raise

    def _read_rules(self, folder: int, path: str, rules: Rules, names: list[str]) -> Rules:
        if ".git" in names and (repository := self.checkout.repository_at(path)).exists:
            rules = self.checkout.rules_of(repository)
            self._read_tracked(repository, at=path)
        if ".gitignore" in names:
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

    def _note(self, path: str, mode: int, found: dict[str, os.stat_result], *, has_repository: bool) -> None:
        work = self._work[path]
        for name in (*work.files, *work.unread):
            if stat.S_ISREG(found[name].st_mode) and (note := attributes.of_file(found[name])):
                work.notes[name] = note
        work.trees[2].take([attributes.FOLDER_NOTE, attributes.REPOSITORY_NOTE])
        if mode:
            work.notes[attributes.FOLDER_NOTE] = attributes.of_folder(mode)
        if has_repository:
            work.notes[attributes.REPOSITORY_NOTE] = attributes.of_repository(self.objects, self.root, path)

    def _holds_included(self, path: str) -> bool:
        return self._is_included(path) or any(disk.split(included)[0] == path for included in self.include)

    def _is_included(self, path: str) -> bool:
        return bool(self.include) and not self.include.isdisjoint([path, *disk.parents(path)])

    def _sort(
        self,
        path: str,
        found: dict[str, os.stat_result],
        rules: Rules,
        ignored: bool,
        old: Record,
        changed: Changed,
        *,
        whole: bool,
    ) -> Record:
        """Takes the entries that changed, or all, out of the folder's record and trees, and decides on them anew."""
        work = self._work[path] = Work([self.objects.tree(oid) for oid in old.trees])
        taken, once_listed, _ = (tree.take_all() if whole else tree.take(changed.before) for tree in work.trees)
        known = {name: entry for name, entry in taken.items() if entry[0] != FOLDER}
        once_listed |= old.revealed
        rest = NEW_FOLDER if whole else old.without(changed.before, stored=known)
        subfolders, revealed, size = dict(rest.subfolders), dict(rest.revealed), rest.size
        kept, tracked = set(self.kept.get(path, ())), cache(lambda: set(self._tracked.get(path, "").split("/")))
        excluded = {name for parent, name in map(disk.split, self.excluded) if parent == path}
        for name, status in found.items():
            mode = status.st_mode
            if name in excluded or is_left_out(path, name, mode):
                continue
            if stat.S_ISDIR(mode):
                # A folder that git tracks is a submodule.
                hidden = (ignored or rules.matches(name, folder=True)) and name not in tracked()
                subfolders[name] = (hidden, 0 if (ignored and hidden) or name in PACKAGE_FOLDERS else mode)
                continue
            fits = status.st_size <= values.MAX_FILE_BYTES
            wanted = name in kept or (fits and (not (ignored or rules.matches(name)) or name in tracked()))
            # As in git, a new ignore rule does not drop a file that is already stored.
            as_listed = name in once_listed and once_listed[name] == _listing_entry(status)
            if not wanted and ((fits and name in known and not as_listed) or self._is_included(disk.join(path, name))):
                self.newly_kept.add(disk.join(path, name))
                wanted = True
            if not wanted or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                work.listed[name] = _listing_entry(status)
                continue
            size += changed.now.get(name, status.st_size)  # as in its stamp, which is what is taken off again
            if as_listed:
                revealed[name] = once_listed[name]
            if name in known and name not in changed.now:
                work.files[name] = known[name]
            else:
                work.unread[name] = status
        stored = rest.stored + len(work.files) + len(work.unread)
        return Record(revealed=revealed, subfolders=subfolders, below=rest.below, stored=stored, size=size)

    def _store(self, path: str) -> Trees:
        record = self.index.records[path]
        below = {}
        for name in record.subfolders:
            below[name] = self._store(inner) if (inner := disk.join(path, name)) in self.index.records else ()
        work = self._work.pop(path, None)
        if not work and record.below == below:
            return record.trees
        work = work or Work([self.objects.tree(oid) for oid in record.trees])
        record = self._read(path, work, record) if work.unread else record
        moved = {name: trees for name, trees in below.items() if record.below.get(name) != trees}
        for name, oids in moved.items():
            if not oids:
                work.listed[name], work.notes[name] = CLOSED_FOLDER, (FOLDER, self.objects.build(attributes.CLOSED))
        for place, (tree, entries) in enumerate(zip(work.trees, (work.files, work.listed, work.notes), strict=True)):
            held = {name: (FOLDER, oids[place]) for name, oids in moved.items() if oids and oids[place] != EMPTY_TREE}
            tree.take(moved)
            tree.add(entries | held)
        trees = tuple(map(self.objects.put_tree, work.trees))
        self.index.records[path] = record._replace(below=below, trees=trees)
        return trees

    def _read(self, path: str, work: Work, record: Record) -> Record:
        """Store the unread files."""
        oids = {}
        with suppress(FileNotFoundError, NotADirectoryError), disk.closing(disk.open_folder(self.root, path)) as folder:
            oids = {name: self.objects.put_path(folder, name, status) for name, status in work.unread.items()}
        doubtful, stored, size = [], record.stored, record.size
        for name, status in work.unread.items():
            if oid := oids.get(name):
                work.files[name] = (git_mode(status.st_mode), oid)
            else:
                work.listed[name] = _listing_entry(status)
                stored, size = stored - 1, size - status.st_size
            if not oid or status.st_ctime_ns >= self._settled:
                doubtful.append(name)
        return record._replace(doubtful=tuple(doubtful), stored=stored, size=size)


def _listing_entry(status: os.stat_result) -> Entry:
    """A listing has the form of a tree, with a digest of each stamp where the id of the content would be."""
    return FILE, digest([repr(disk.stamp_of(status)).encode()])
