"""Protected paths: recording them, and putting them back. Ignore rules play no part here."""

import glob
import json
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NamedTuple

from gate.git.objects import Objects
from gate.snapshots import disk
from gate.snapshots.entries import entry_at, git_mode, put_path
from gate.snapshots.layers import Layers
from gate.snapshots.patterns import PACKAGE_FOLDERS, Rule, Rules, compile_rules, is_left_out, parse_globs
from gate.snapshots.values import MAX_DEPTH, check_size

MAX_LINK_HOPS = 8
NOT_WHOLLY = " (not wholly put back)"


class Original(NamedTuple):
    mode: int
    oid: str | None  # None for a folder, and for what cannot be read
    hard_linked: bool
    stamp: list[int]
    settled: bool

    @property
    def is_kept_whole(self) -> bool:
        """Whether it can be put back exactly. A history, a special file, a hard link and a set-id bit cannot."""
        return bool(self.oid) and not self.hard_linked and not self.mode & 0o7000


@dataclass
class Guard:
    rules: list[Rule]
    originals: dict[str, Original]

    def save(self, objects: Objects) -> str:
        return objects.put(json.dumps([[rule.segments for rule in self.rules], self.originals]).encode())

    @classmethod
    def load(cls, objects: Objects, oid: str) -> "Guard":
        rules, originals = json.loads(objects.read(oid))
        return cls([Rule(tuple(rule)) for rule in rules], {path: Original(*row) for path, row in originals.items()})


@dataclass
class Search:
    """Finds the protected paths, and the folders and symlinks on the way to them."""

    root: Path
    excluded: frozenset[str]
    known: dict[str, Original] | None = None
    """What the guard recorded, when restoring. A folder that was closed since is opened, lest it hide something."""
    found: dict[str, os.stat_result] = field(default_factory=dict)
    targets: list[Rule] = field(default_factory=list)
    too_deep: list[str] = field(default_factory=list)
    """Folders past the depth limit, when restoring. The guard would have refused them, so they are new."""

    def run(self, rules: Sequence[Rule]) -> None:
        with disk.closing(disk.open_folder(self.root)) as folder:
            self._walk(folder, "", compile_rules(tuple(rules)), protected=False)

    def _walk(self, folder: int, parent: str, rules: Rules, *, protected: bool) -> None:
        if self.known is None:  # or passing a limit would keep tampered files from being put back
            check_size(files=len(self.found), depth=parent.count("/") + 1)
        with os.scandir(folder) as entries:
            names = [(entry.name, entry.is_dir(follow_symlinks=False), entry.is_symlink()) for entry in entries]
        for name, is_folder, is_link in names:
            matched = protected or rules.matches(name)
            if not (matched or is_folder or (is_link and rules.lead_through(name))):
                continue
            with suppress(FileNotFoundError):
                path, status = disk.join(parent, name), os.lstat(name, dir_fd=folder)
                if name == ".git" and protected and self.known is None:
                    self.found[path] = status  # only to tell if it goes
                if path in self.excluded or is_left_out(parent, name, status.st_mode):
                    continue
                if matched or is_link:
                    self.found[path] = status
                if is_link and self.known is None:
                    self._follow(path, rules, matched=matched, files_only=protected)
                if is_folder:
                    self._enter(folder, path, status, _inside(rules, name), protected=matched)

    def _enter(self, folder: int, path: str, status: os.stat_result, rules: Rules, *, protected: bool) -> None:
        if not protected and not rules.rules:
            return
        if self.known is not None and path.count("/") + 1 > MAX_DEPTH:
            self.too_deep.append(path)
            return
        name, before = disk.split(path)[1], len(self.found)
        try:
            if self.known is not None and path not in self.known and status.st_mode & 0o500 != 0o500:
                os.chmod(name, status.st_mode | 0o500, dir_fd=folder)
            with disk.closing(disk.open_child(folder, name)) as inner:
                self._walk(inner, path, rules, protected=protected)
        except PermissionError:
            self.found[path] = status
        if len(self.found) > before:
            self.found[path] = status

    def _follow(self, link: str, rules: Rules, *, matched: bool, files_only: bool) -> None:
        """Protect what a symlink leads to inside the workspace, since an edit there changes what the link reads."""
        path = self.root / link
        # A folder that is only linked from within a protected one is often the source that the goal is to change.
        if files_only and os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a closed folder)
            return
        rests = [()] if matched else [rule.segments for rule in rules.inside(path.name).rules]
        for target in {Path(os.path.normpath(path.parent / path.readlink())), Path(os.path.realpath(path))}:
            if self.root in target.parents and target not in path.parents:
                prefix = tuple(glob.escape(part) for part in target.relative_to(self.root).parts)
                self.targets += [Rule(prefix + rest) for rest in rests]


def _inside(rules: Rules, name: str) -> Rules:
    """Returns the rules in a subfolder. `**` enters no packages unnamed, or installing would count as tampering."""
    if name in PACKAGE_FOLDERS:
        reaching = (rule for rule in rules.rules if not rule.floats or not PACKAGE_FOLDERS.isdisjoint(rule.segments))
        rules = compile_rules(tuple(reaching))
    return rules.inside(name)


def flatten_protected(layers: Layers, globs: Sequence[str]) -> None:
    """Makes a plain folder of each layered one that has protected paths, since a guard does not look beneath."""
    rules = parse_globs(globs)
    for folder in layers.holding() if rules else ():
        search = Search(layers.lower(folder, wait=False), frozenset())
        search.run(rules)
        if folder in search.found:
            layers.flatten(folder)


def record(objects: Objects, root: Path, globs: Sequence[str], excluded: frozenset[str]) -> str:
    search = Search(root, excluded)
    rules: list[Rule] = []
    fresh = list(parse_globs(globs))
    for _ in range(MAX_LINK_HOPS):
        search.run(fresh)
        rules += fresh
        if not (fresh := sorted(set(search.targets) - set(rules))):
            break
    check_size(files=len(search.found), size=sum(status.st_size for status in search.found.values()))
    originals = {}
    for path, status in sorted(search.found.items()):
        settled = disk.is_settled(status)
        oid, stamp = put_path(objects, root, path, status), list(disk.stamp_of(status))
        originals[path] = Original(status.st_mode, oid, status.st_nlink > 1, stamp, settled)
    return Guard(rules, originals).save(objects)


@dataclass
class Restoration:
    objects: Objects
    root: Path
    guard: Guard
    excluded: frozenset[str]
    keep_in: Path
    journal: Path
    """Each path is written here before it is put back, so that a crash cannot hide that it was changed."""

    def run(self) -> list[str]:
        originals = self.guard.originals
        folders = {path: original for path, original in originals.items() if _is_plain_folder(path, original)}
        self._restore_folders(folders)
        search = Search(self.root, self.excluded, known=originals)
        search.run(self.guard.rules)
        added = [path for path, now in search.found.items() if path not in originals and not stat.S_ISDIR(now.st_mode)]
        added += search.too_deep
        changed = [path for path in originals if path not in folders and not self._is_intact(path)]
        noted = self._note(added + changed)
        for path in added:
            self._move_away(path)
            disk.remove_empty_parents(self.root, path, spare=originals)
        for path in changed:
            if oid := originals[path].oid:
                self._move_away(path)
                with self._writable_parent(path) as (folder, name):
                    disk.place(folder, name, self.objects.stream(oid), originals[path].mode, exact=True)
        drafts = {disk.join(parent, disk.draft_name(name)) for parent, name in map(disk.split, noted)}
        partly = {path for path in noted & originals.keys() - folders.keys() if not originals[path].is_kept_whole}
        return sorted(path + NOT_WHOLLY if path in partly else path for path in noted - drafts)

    def _restore_folders(self, folders: dict[str, Original]) -> None:
        filled = {disk.split(path)[0] for path in self.guard.originals}
        for path, original in folders.items():  # a parent sorts before what it holds
            status = disk.lstat(self.root, path)
            if status and status.st_mode == original.mode:
                continue
            if status or path not in filled:  # a deleted folder is named through its files
                self._note([path])
            if not disk.is_folder(status):
                self._move_away(path)
            with self._writable_parent(path) as (folder, name):
                with suppress(FileExistsError):
                    os.mkdir(name, original.mode & 0o777, dir_fd=folder)
                os.chmod(name, stat.S_IMODE(original.mode), dir_fd=folder)

    def _is_intact(self, path: str) -> bool:
        original, status = self.guard.originals[path], disk.lstat(self.root, path)
        if stat.S_ISDIR(original.mode):  # a repository
            return disk.is_folder(status)
        if not status or status.st_mode != original.mode or (status.st_nlink > 1 and not original.hard_linked):
            return False
        untouched = list(disk.stamp_of(status)) == original.stamp
        if not original.oid or (untouched and original.settled):
            return untouched
        return entry_at(self.root, path) == (git_mode(original.mode), original.oid)

    def _note(self, paths: list[str]) -> set[str]:
        noted = set(json.loads(self.journal.read_bytes()) if self.journal.exists() else ()) | set(paths)
        if paths:
            disk.write_atomically(self.journal, json.dumps(sorted(noted)).encode(), drafts=self.objects.drafts)
        return noted

    def _move_away(self, path: str) -> None:
        if not (status := disk.lstat(self.root, path)):
            return
        with self._writable_parent(path) as (folder, name):
            if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                os.unlink(name, dir_fd=folder)  # a FIFO or a socket has no content to keep
                return
            needed = 0o700 if stat.S_ISDIR(status.st_mode) else 0o400
            if status.st_mode & needed != needed:
                os.chmod(name, status.st_mode | needed, dir_fd=folder)
            shutil.move(self.root / path, self._free_place(path), copy_function=_copy_regular)

    def _free_place(self, path: str) -> Path:
        """Where to keep a tampered path: never over something kept earlier, nor through a symlink that was kept."""
        self.keep_in.mkdir(parents=True, exist_ok=True)
        attempts = count(1)
        place = path
        while disk.lstat(self.keep_in, place) or any(map(self._is_kept_file, disk.parents(place))):
            place = f"~{next(attempts)}/{path}"
        os.close(disk.open_folder(self.keep_in, disk.split(place)[0], create=True))
        return self.keep_in / place

    def _is_kept_file(self, place: str) -> bool:
        status = disk.lstat(self.keep_in, place)
        return status is not None and not stat.S_ISDIR(status.st_mode)

    @contextmanager
    def _writable_parent(self, path: str) -> Iterator[tuple[int, str]]:
        with disk.parent_of(self.root, path, create=True) as (folder, name):
            mode = stat.S_IMODE(os.fstat(folder).st_mode)
            if mode & stat.S_IWUSR:
                yield folder, name
                return
            os.fchmod(folder, mode | stat.S_IWUSR)
            try:
                yield folder, name
            finally:
                os.fchmod(folder, mode)


def _is_plain_folder(path: str, original: Original) -> bool:
    return stat.S_ISDIR(original.mode) and disk.split(path)[1] != ".git"


def _copy_regular(source: str, destination: str) -> None:
    if Path(source).is_file():
        shutil.copy2(source, destination)
