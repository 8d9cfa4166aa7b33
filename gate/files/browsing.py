"""Reads a workspace for people. A repository's own data and the server's are not there to be read."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath

from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.errors import NotFound, TooLarge
from cybernetics.masking import storable
from cybernetics.models import Board
from gate.incoming import is_in_git
from gate.snapshots import disk
from gate.workspace import excluded_from, masker_of


@dataclass(frozen=True)
class Entry:
    path: str
    status: os.stat_result

    @property
    def name(self) -> str:
        return disk.split(self.path)[1]

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.status.st_mode)

    @property
    def is_executable(self) -> bool:
        return self.is_file and bool(self.status.st_mode & stat.S_IXUSR)

    @property
    def changed_at(self) -> datetime:
        """When it last changed. Not by mtime, which a program can set to a year that no calendar has."""
        return datetime.fromtimestamp(self.status.st_ctime, UTC)


def entry_at(board: Board, given: str) -> Entry:
    limits.within("path", given, limits.PATH)
    path = "/".join(name for name in given.split("/") if name not in ("", "."))
    with _reading(given):
        if given != storable(given) or ".." in path.split("/") or _is_closed(path, _closed(board)):
            raise FileNotFoundError
        with disk.parent_of(board.workspace, path) as (parent, name):
            return Entry(path, os.lstat(name or ".", dir_fd=parent))


def entries_in(board: Board, folder: Entry) -> list[Entry]:
    """What people may see in a folder, by name, with folders first."""
    closed = _closed(board)
    shown = (entry for entry in _listed(board, folder.path) if not _is_closed(entry.path, closed))
    return sorted(shown, key=lambda entry: (not entry.is_folder, entry.name.casefold(), entry.name))


def files_under(board: Board, folder: Entry) -> list[Entry]:
    """All but folders, at any depth, and with a repository's own data: what deleting the folder would take."""
    found = [folder]
    for entry in found:  # grows as it goes
        if entry.is_folder:
            found += _listed(board, entry.path)
    return [entry for entry in found if not entry.is_folder]


def _listed(board: Board, path: str) -> list[Entry]:
    with _reading(path), disk.closing(disk.open_folder(board.workspace, path)) as opened:
        return [Entry(disk.join(path, name), status) for name, status in disk.list_folder(opened).items()]


def content_of(board: Board, file: Entry) -> bytes:
    """A file's whole content, with known secrets masked."""
    with (
        _reading(file.path),
        disk.parent_of(board.workspace, file.path) as (parent, name),
        disk.open_file(parent, name) as opened,
    ):
        content = opened.read(min(file.status.st_size, limits.UPLOAD_BYTES) + disk.CHUNK)
    if len(content) > limits.UPLOAD_BYTES:
        message = _("The file is over the limit of %(size)s MiB for a download.")
        raise TooLarge(message % {"size": limits.UPLOAD_BYTES >> 20})
    return masker_of(board).clean(content)


def target_of(board: Board, link: Entry) -> str:
    with _reading(link.path), disk.parent_of(board.workspace, link.path) as (parent, name):
        return masker_of(board).clean(os.readlink(name, dir_fd=parent))


def _closed(board: Board) -> set[str]:
    return {str(path.relative_to(board.workspace)).casefold() for path in excluded_from(board)}


def _is_closed(path: str, closed: set[str]) -> bool:
    folded = path.casefold()
    return is_in_git(PurePosixPath(path)) or not closed.isdisjoint([".", folded, *disk.parents(folded)])


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise NotFound(_("The workspace has nothing to read at “%(path)s”.") % {"path": storable(path)}) from None
