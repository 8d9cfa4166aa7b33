"""Taking a snapshot: walk and measure first, so that a refusal is quick, then store what changed.

Git does not read the folder. It would open files by their paths, through any symlink that took a folder's place
meanwhile, and it compares times by the whole second. Nor are a repository's objects used: only reading a file shows
that they have its bytes, and a command in the workspace can rewrite them.
"""

import marshal
import os
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from gate.git.objects import EMPTY_TREE, FILE, Entry, MissingObject, Objects
from gate.snapshots import attributes, disk, values
from gate.snapshots.entries import CLOSED_FOLDER, digest, git_mode, is_storable, put_path
from gate.snapshots.ignoring import Ignoring, Tracked
from gate.snapshots.patterns import PACKAGE_FOLDERS, Rules, compile_rules, is_left_out, parse_ignore_file
from gate.snapshots.values import Snapshot


class Index(NamedTuple):
    """What the last snapshot of a folder saw, so that the next one reads only what changed.

    Its file always starts with the folder and the snapshot. The rest is only compared with what is found, so at worst
    it matches nothing, and every file is read again.
    """

    folder: str = ""
    snapshot: str = str(Snapshot(EMPTY_TREE, EMPTY_TREE))
    stamps: dict[str, disk.Stamp] = {}
    """The stored files that need not be read again while they have these stamps."""
    revealed: dict[str, Entry] = {}
    """The listing of each file that is stored only since its ignore rule went, in case the rule comes back."""

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(*marshal.loads(path.read_bytes())[: len(cls._fields)])
        except (FileNotFoundError, EOFError, ValueError, TypeError):
            return cls()

    def dump(self) -> bytes:
        return marshal.dumps(tuple(self))


@dataclass
class Scan:
    objects: Objects
    root: Path
    attached: Path | None
    exclude: Sequence[Path]
    previous: Index = field(default_factory=Index)
    kept: Set[str] = frozenset()
    """The files that are stored although they are ignored."""
    include: Set[str] = frozenset()

    def __post_init__(self) -> None:
        try:
            self._read_last()
        except MissingObject:  # a power cut took a tree that the last snapshot wrote
            self.previous = Index()
            self._read_last()
        self.ignoring, self.excluded = Ignoring(self.root, self.attached), disk.relative_paths(self.root, self.exclude)
        self.newly_kept: set[str] = set()
        self._passed_by: list[str] | None = None
        self._stored: dict[str, Entry] = {}
        self._listed: dict[str, Entry] = {}
        self._notes: attributes.Notes = {}
        self._stamps: dict[str, disk.Stamp] = {}
        self._revealed: dict[str, Entry] = {}
        self._unread: dict[str, os.stat_result] = {}
        self._paths = self._files = self._size = 0

    def run(self) -> Index:
        self._walk_root()
        for path, status in self._unread.items():
            self._read(path, status)
        snapshot = Snapshot(
            self._build(self._last.tree, self._last_stored, self._stored),
            self._build(self._last.ignored, self._last_listed, self._listed),
            self._build(self._last.attributes, self._last_notes, self._notes),
        )
        return Index(str(self.root), str(snapshot), self._stamps, self._revealed)

    def ignored_folders(self) -> list[str]:
        """Returns the folders in which everything is ignored. It enters none of them, and reads no file."""
        self._passed_by = []
        self._walk_root()
        return self._passed_by

    def _walk_root(self) -> None:
        with disk.closing(disk.open_folder(self.root)) as folder:
            self._notes[attributes.FOLDER_NOTE] = attributes.of_folder(os.fstat(folder).st_mode)
            self._walk(folder, "", *self.ignoring.from_around(), ignored=False)

    def _read_last(self) -> None:
        self._last = Snapshot.parse(self.previous.snapshot)
        self._last_stored = self.objects.files(self._last.tree)
        self._last_listed = self.objects.files(self._last.ignored)
        self._last_notes = self.objects.files(self._last.attributes or EMPTY_TREE)

    def _walk(self, folder: int, parent: str, rules: Rules, tracked: Tracked, *, ignored: bool) -> None:
        found = disk.list_folder(folder)
        self._paths += len(found)
        if parent and "pyvenv.cfg" in found:  # Python 3.12 and older write no ignore rule
            ignored = True
        if ignored and self._passed_by is not None and not self._has_stored(parent, tracked):
            self._passed_by.append(parent)
            return
        if ".git" in found and not ignored:
            rules, tracked = self.ignoring.of_repository(parent) or (rules, tracked)
            note = attributes.of_repository(self.objects, folder, nested=bool(parent))
            self._notes[disk.join(parent, attributes.REPOSITORY_NOTE)] = note
        if ".gitignore" in found and not ignored:
            rules = compile_rules(rules.rules + parse_ignore_file(disk.read_start(folder, ".gitignore")))
        values.check_size(paths=self._paths, depth=parent.count("/") + 1)
        for name, status in found.items():
            path, is_folder = disk.join(parent, name), disk.is_folder(status)
            if path in self.excluded or is_left_out(parent, name, status.st_mode):
                continue
            # A folder that git tracks is a submodule.
            hidden = (ignored or rules.matches(name, folder=is_folder)) and path not in tracked
            if not is_folder:
                self._add_file(path, status, ignored=hidden)
                continue
            if not (ignored and hidden) and name not in PACKAGE_FOLDERS:
                self._notes[disk.join(path, attributes.FOLDER_NOTE)] = attributes.of_folder(status.st_mode)
            try:
                with disk.closing(disk.open_child(folder, name)) as inner:
                    self._walk(inner, path, rules.inside(name), tracked, ignored=hidden)
            except OSError as error:
                if not isinstance(error, PermissionError) and error.errno not in disk.GONE:
                    raise
                self._listed[path] = CLOSED_FOLDER
                self._notes[disk.join(path, attributes.FOLDER_NOTE)] = attributes.of_folder(0)

    def _has_stored(self, folder: str, tracked: Tracked) -> bool:
        return tracked.has_under(folder) or any(path.startswith(f"{folder}/") for path in self.kept)

    def _add_file(self, path: str, status: os.stat_result, *, ignored: bool) -> None:
        listing = _listing_entry(status)
        is_as_listed = listing in (self._last_listed.get(path), self.previous.revealed.get(path))
        fits = status.st_size <= values.MAX_FILE_BYTES
        is_wanted = path in self.kept or (fits and not ignored)
        # As in git, a new ignore rule does not drop a file that is already stored.
        stays = fits and path in self._last_stored and not is_as_listed
        if not is_wanted and (stays or self._is_included(path)):
            self.newly_kept.add(path)
            is_wanted = True
        if not is_wanted or not is_storable(status):
            self._listed[path] = listing
            return
        self._files += 1
        self._size += status.st_size
        values.check_size(files=self._files, size=self._size)
        if is_as_listed:
            self._revealed[path] = listing
        if note := attributes.of_file(status):
            self._notes[path] = note
        if self.previous.stamps.get(path) == disk.stamp_of(status):
            self._stored[path], self._stamps[path] = self._last_stored[path], disk.stamp_of(status)
        else:
            self._unread[path] = status

    def _is_included(self, path: str) -> bool:
        return bool(self.include) and not self.include.isdisjoint([path, *disk.parents(path)])

    def _read(self, path: str, status: os.stat_result) -> None:
        """Stores a file. One that cannot be read is only listed."""
        is_settled = disk.is_settled(status)
        oid = put_path(self.objects, self.root, path, status)
        if not oid:
            self._listed[path] = _listing_entry(status)
            return
        self._stored[path] = (git_mode(status.st_mode), oid)
        if is_settled:
            self._stamps[path] = disk.stamp_of(status)

    def _build(self, tree: str, before: dict[str, Entry], now: dict[str, Entry]) -> str:
        """Turns a tree that holds `before` into one that holds `now`."""
        changed = {path: now.get(path) for path, _ in before.items() ^ now.items()}
        return self.objects.build(changed, onto=tree)


def _listing_entry(status: os.stat_result) -> Entry:
    """A listing has the form of a tree, with a digest of each stamp where the id of the content would be."""
    return FILE, digest([repr(disk.stamp_of(status)).encode()])
