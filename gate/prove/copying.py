"""Copies of a person's checkout. What is installed there is large, so a copy has links to it."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gate.snapshots import copier, disk

# One link a package, and none for the whole folder: the links in it that lead to the project must lead to the copy.
PACKAGE = re.compile(r"(^|/)node_modules/(@[^/]+/)?(?!\.bin$)[^/@]+$")
NAMING_THEIR_FOLDER = ("bin/*", "lib/*/site-packages/*.pth", "lib/*/site-packages/__editable__*.py")


def copy_project(source: Path, target: Path, tracked: Iterable[str]) -> list[str]:
    """Copies all but `.git`, tool caches and installed folders, and returns the paths of those folders."""
    own = {step for path in tracked for step in (path, *disk.parents(path))}
    installed: list[str] = []

    def is_installed(found: copier.Found) -> bool:
        if found.path in own:
            return False
        is_package = PACKAGE.search(found.path) if found.is_folder else found.name == "node_modules"
        return bool(is_package) or os.path.exists(f"{source}/{found.path}/pyvenv.cfg")  # noqa: PTH110 (never raises)

    def is_left_out(found: copier.Found) -> bool:
        return found.name == ".git" or found.is_cache or source / found.path == target.parent

    def to_copy() -> Iterator[copier.Found]:
        for found in copier.walk(source, skip=lambda found: is_left_out(found) or is_installed(found)):
            if is_left_out(found):
                continue
            if is_installed(found):
                installed.append(found.path)
            else:
                yield found

    target.mkdir()
    copier.copy(to_copy(), target, as_view=True)
    return installed


def link_installed(source: Path, target: Path, installed: Iterable[str]) -> None:
    """Links the installed folders into a copy, and turns its links to the project's own files towards the copy."""
    for found in copier.walk(target):
        link = target / found.path
        if link.is_symlink() and link.readlink().is_relative_to(source):
            relative = os.path.relpath(link.readlink(), (source / found.path).parent)
            link.unlink()
            link.symlink_to(relative)
    for path in installed:
        with suppress(FileExistsError):  # the commit that is proved has files of its own there
            (target / path).symlink_to((source / path).resolve())


def copy_installed(source: Path, target: Path, installed: Iterable[str]) -> None:
    """Copies the installed folders too, for a set-up to write in. A virtual environment is told that it has moved."""
    for path in installed:
        shutil.copytree(source / path, target / path, symlinks=True)
        for pattern in NAMING_THEIR_FOLDER if (target / path / "pyvenv.cfg").exists() else ():
            for file in (target / path).glob(pattern):
                if file.is_file() and not file.is_symlink() and b"\0" not in (text := file.read_bytes()):
                    text = text.replace(bytes((source / path).resolve()), bytes(target / path))
                    file.write_bytes(text.replace(bytes(source), bytes(target)))
