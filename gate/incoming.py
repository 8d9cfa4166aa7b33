"""Files that people send: their limits, their names, and a folder to hold them until they are accepted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.errors import Invalid, TooLarge
from cybernetics.masking import storable
from gate.removal import remove_tree
from gate.snapshots.values import MAX_DEPTH

NAME_BYTES = 255
MAX_FOLDERS = MAX_DEPTH - 1  # so that the file itself is within a snapshot's depth


def relative_path(given: str) -> PurePosixPath:
    """A path that stays inside whatever folder it is joined to, and out of its `.git`."""
    limits.within("path", given, limits.PATH)
    path = PurePosixPath(storable(given).replace("\\", "/"))
    if (longest := max((len(part.encode()) for part in path.parts), default=0)) > NAME_BYTES:
        message = _("A name in the path is too long: it has %(length)s bytes, and the limit is %(limit)s.")
        raise Invalid(message % {"length": longest, "limit": NAME_BYTES})
    if len(path.parts) > MAX_FOLDERS:
        message = _("The path is too deep: it has %(depth)s folders, and the limit is %(limit)s.")
        raise Invalid(message % {"depth": len(path.parts), "limit": MAX_FOLDERS})
    if path.is_absolute() or any(part.casefold() in ("..", ".git") for part in path.parts):
        raise Invalid(_("“%(path)s” is not a usable path inside the workspace.") % {"path": storable(given)})
    return path


@contextmanager
def staged(files: Sequence[UploadedFile[Any]], folder: Path) -> Iterator[list[str]]:
    """Writes the files to a new folder and gives their names. The folder is removed if the block fails."""
    limits.within("files", files, limits.LIST_ITEMS)
    if sum(file.size or 0 for file in files) > limits.UPLOAD_BYTES:
        raise TooLarge(_("The files are over the limit of %(size)s MiB in all.") % {"size": limits.UPLOAD_BYTES >> 20})
    names = [relative_path(file.name or "").name for file in files]
    if not all(names) or len(set(names)) < len(names):
        raise Invalid(_("Each file needs a name of its own."))
    try:
        for name, file in zip(names, files, strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as stored:
                stored.writelines(file.chunks())
        yield names
    except BaseException:
        remove_tree(folder)
        raise
