"""Stages uploaded files in a folder of their own, checks them, and then places all or none in a workspace."""

import filecmp
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, cast

from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.errors import Conflict, Invalid, TooLarge, naming
from gate import incoming
from gate.files.archives import Member, members_of, too_much
from gate.snapshots import disk

NOT_THE_PROJECT = frozenset({".git", "__macosx", ".ds_store", "thumbs.db"})
MAC_ATTRIBUTES = "._"
PLAIN = 0o644
UNSAID = (0, 0o666)  # the second is what Windows' tar gives every file


@dataclass
class Item:
    mode: int
    held: Path | None = None
    """Where its content is staged. None for a folder."""
    is_script: bool = False
    was_there: bool = False
    """It is being restored, so its name and its link's target are not checked."""
    over: os.stat_result | None = None
    """What is at its path in the workspace."""


@dataclass
class StagedFiles:
    folder: Path
    items: dict[str, Item] = field(default_factory=dict)
    replaced: list[str] = field(default_factory=list)
    made_executable: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    top_folders: list[str] = field(default_factory=list)
    """The folders that wrapped a whole archive, and were left out of its paths."""
    _count: int = 0
    _bytes: int = 0

    @property
    def paths(self) -> list[str]:
        return [path for path, item in self.items.items() if item.held]

    # Filling it

    def add(self, path: PurePosixPath, member: Member) -> None:
        self._address(path, self._hold(member, member.content))

    def add_back(self, member: Member) -> None:
        self.items[member.name] = replace(self._hold(member, member.content), was_there=True)

    def unpack(self, archive: UploadedFile[Any], inside: PurePosixPath, *, keep_top: bool) -> None:
        """Stages an archive's members. A folder that wraps them all is left out of their paths, unless `keep_top`."""
        found: dict[PurePosixPath, Item] = {}
        with naming(archive.name or ""):
            for member in members_of(cast(Any, archive)):
                limits.within("path", member.name, limits.PATH)
                path = incoming.inner_path(member.name)
                if unwanted := _unwanted(path, member.mode):
                    if unwanted not in self.left_out:
                        self.left_out.append(unwanted)
                    self._count_one()
                elif path.parts:
                    item = self._hold(member, _copied(member, found) if member.same_as else member.content)
                    if path in found and (item.held or found[path].held):
                        raise _twice(str(path))
                    found[path] = item
            if not found:
                raise Invalid(_("It holds no files."))
            top = PurePosixPath(next(iter(found)).parts[0])
            holds_all = all(top in path.parents or (path == top and not item.held) for path, item in found.items())
            dropped = top if holds_all and not keep_top else PurePosixPath()
            self.top_folders += dropped.parts
            for path, item in found.items():
                self._address(inside / path.relative_to(dropped), item)

    def _hold(self, member: Member, content: Iterable[bytes]) -> Item:
        self._count_one()
        if stat.S_ISDIR(member.mode):
            return Item(member.mode)
        held = self.folder / str(self._count)
        with held.open("xb") as file:
            for chunk in content:
                self._bytes += len(chunk)
                if self._bytes > limits.UNPACKED_BYTES:
                    raise too_much()
                file.write(chunk)
        start = disk.read_start(None, str(held), limits.PATH + 1)
        if stat.S_ISLNK(member.mode):
            if not 0 < len(start) <= limits.PATH or b"\0" in start:
                raise _leads_out(member.name)
            held.unlink()
            held.symlink_to(os.fsdecode(start))
        return Item(member.mode, held, is_script=start.startswith(b"#!") or member.name.endswith(".sh"))

    def _count_one(self) -> None:
        self._count += 1
        if self._count > limits.UNPACKED_ITEMS:
            raise _too_many()

    def _address(self, path: PurePosixPath, item: Item) -> None:
        checked = incoming.relative_path(str(path), is_file=bool(item.held))
        if (other := self.items.get(str(checked))) and (item.held or other.held):
            raise _twice(str(checked))
        if checked.parts:
            self.items[str(checked)] = item

    # Delivering it, with the workspace's turn taken, so that what is found stays true

    def compare_with(self, root: Path) -> None:
        """Refuses if anything is in the way, and notes what would be replaced."""
        for folder in self._folders():
            if (item := self.items.get(folder)) and item.held:
                raise _twice(folder)
            if (status := disk.lstat(root, folder)) and not disk.is_folder(status):
                raise _in_the_way(folder)
        for path, item in self.items.items():
            item.over = disk.lstat(root, path) if item.held else None
            if disk.is_folder(item.over):
                raise _in_the_way(path)
            if item.held and item.over and not _is_the_same(item.held, root / path):
                self.replaced.append(path)

    @contextmanager
    def placed_in(self, root: Path) -> Iterator[None]:
        """Moves the files into the workspace. If that or the block fails, all is put back as it was."""
        with ExitStack() as undo:
            for folder in self._folders():
                if not disk.lstat(root, folder):
                    with disk.parent_of(root, folder) as (parent, name):
                        os.mkdir(name, dir_fd=parent)
                    undo.callback(_remove_folder, root, folder)
            for path in self.paths:
                self._place(root, path, undo)
            # Where a link leads depends on the other links, old and new.
            for path, item in self.items.items():
                if stat.S_ISLNK(item.mode) and not item.was_there and not _stays_inside(root, path):
                    raise _leads_out(path)
            yield
            undo.pop_all()

    def _place(self, root: Path, path: str, undo: ExitStack) -> None:
        item = self.items[path]
        assert item.held
        if stat.S_ISREG(item.mode):
            item.held.chmod(self._permissions(path, item))
        if item.over:
            aside = item.held.with_suffix(".old")
            _take_out(root, path, aside)
            undo.callback(_put_in, root, path, aside)
        elif disk.lstat(root, path):  # this disk takes two spellings for one name
            raise _twice(path)
        _put_in(root, path, item.held)
        undo.callback(_take_out, root, path, item.held)

    def _permissions(self, path: str, item: Item) -> int:
        """A file's permissions. One that carries none takes those of what it replaces, and a script can be run."""
        if (carried := item.mode & 0o777) not in UNSAID:
            return carried | stat.S_IRUSR
        known = item.over.st_mode & 0o777 if item.over and stat.S_ISREG(item.over.st_mode) else PLAIN
        if item.is_script and not known & stat.S_IXUSR:
            self.made_executable.append(path)
            return known | (known & 0o444) >> 2
        return known

    def _folders(self) -> list[str]:
        """Every folder that the files need, parents first."""
        folders = {path for path, item in self.items.items() if not item.held}
        for path in self.items:
            folders.update(disk.parents(path))
            if len(folders) > limits.UNPACKED_ITEMS:  # an archive need not list its folders
                raise _too_many()
        return sorted(folders)


def _unwanted(path: PurePosixPath, mode: int) -> str:
    """What to call a member that is left out: a repository's own data, a desktop's litter, a device or a pipe."""
    for name in path.parts:
        if name.casefold() in NOT_THE_PROJECT:
            return name
        if name.startswith(MAC_ATTRIBUTES):
            return f"{MAC_ATTRIBUTES}*"
    return "" if stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) else str(path)


def _copied(member: Member, found: dict[PurePosixPath, Item]) -> Iterator[bytes]:
    """Yields the content of the earlier member that a hard link names."""
    original = found.get(PurePosixPath(member.same_as))
    if not (original and original.held and stat.S_ISREG(original.mode)):
        raise _leads_out(member.name)
    with original.held.open("rb") as file:
        yield from iter(lambda: file.read(disk.CHUNK), b"")


def _is_the_same(held: Path, path: Path) -> bool:
    if held.is_symlink() or path.is_symlink():
        return held.is_symlink() and path.is_symlink() and held.readlink() == path.readlink()
    return os.access(path, os.R_OK) and filecmp.cmp(held, path, shallow=False)


def _stays_inside(root: Path, link: str) -> bool:
    real, target = root.resolve(), Path(os.path.realpath(root / link))
    return target.is_relative_to(real) and not incoming.is_in_git(target.relative_to(real))


def _put_in(root: Path, path: str, source: Path) -> None:
    with disk.parent_of(root, path) as (parent, name):
        os.rename(source, name, dst_dir_fd=parent)


def _take_out(root: Path, path: str, destination: Path) -> None:
    with disk.parent_of(root, path) as (parent, name):
        os.rename(name, destination, src_dir_fd=parent)


def _remove_folder(root: Path, path: str) -> None:
    with disk.parent_of(root, path) as (parent, name):
        os.rmdir(name, dir_fd=parent)


def _too_many() -> TooLarge:
    message = _("That is more than the limit of %(limit)s files and folders in one upload.")
    return TooLarge(message % {"limit": f"{limits.UNPACKED_ITEMS:,}"})


def _twice(path: str) -> Invalid:
    return Invalid(_("“%(path)s” comes twice, and one would be lost.") % {"path": path})


def _in_the_way(path: str) -> Conflict:
    return Conflict(_("A folder, file or link is in the way of “%(path)s”.") % {"path": path})


def _leads_out(path: str) -> Invalid:
    return Invalid(_("The link “%(path)s” leads out of the project's files. Leave it out.") % {"path": path})
