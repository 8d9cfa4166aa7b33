"""Files that people send: their limits, their names, and a folder to hold them until they are accepted."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.errors import Invalid, TooLarge
from cybernetics.masking import storable
from gate.removal import remove_tree
from gate.snapshots.values import MAX_DEPTH

MAX_FOLDERS = MAX_DEPTH - 1  # so that the file itself is within a snapshot's depth


def inner_path(given: str) -> PurePosixPath:
    """A path, written for any system, that stays inside whatever folder it is joined to."""
    path = PurePosixPath(given.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:[/\\]", given) or given != storable(given):
        raise _unusable(given)
    return path


def relative_path(given: str, *, is_file: bool = False) -> PurePosixPath:
    """An inner path that is within the limits, and stays out of any `.git`."""
    limits.within("path", given, limits.PATH)
    path = inner_path(given)
    for name in path.parts:
        if len(name.encode()) > limits.FILE_NAME_BYTES:
            raise limits.long_name(name)
    if (depth := len(path.parts) - is_file) > MAX_FOLDERS:
        message = _("The path is too deep: it has %(depth)s folders, and the limit is %(limit)s.")
        raise Invalid(message % {"depth": depth, "limit": MAX_FOLDERS})
    if is_in_git(path):
        raise _unusable(given)
    return path


def is_in_git(path: PurePath) -> bool:
    return any(part.casefold() == ".git" for part in path.parts)


def _unusable(given: str) -> Invalid:
    return Invalid(_("“%(path)s” is not a usable path inside the workspace.") % {"path": storable(given)[:200]})


def names_of(files: Sequence[UploadedFile[Any]]) -> list[str]:
    """Returns the files' names. Refuses files that are over the limits of one request."""
    limits.within("files", files, limits.LIST_ITEMS)
    if sum(file.size or 0 for file in files) > limits.UPLOAD_BYTES:
        raise TooLarge(_("The files are over the limit of %(size)s MiB in all.") % {"size": limits.UPLOAD_BYTES >> 20})
    names = [relative_path(file.name or "").name for file in files]
    if not all(names) or len(set(names)) < len(names):
        raise Invalid(_("Each file needs a name of its own."))
    return names


@contextmanager
def staged(files: Sequence[UploadedFile[Any]], folder: Path) -> Iterator[list[str]]:
    """Writes the files to a new folder and gives their names. The folder is removed if the block fails."""
    names = names_of(files)
    try:
        for name, file in zip(names, files, strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as stored:
                stored.writelines(file.chunks())
        yield names
    except BaseException:
        remove_tree(folder)
        raise
