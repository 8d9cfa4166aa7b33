"""The git folders that a workspace relies on, which may lie outside it.

An agent can write the files that name them, so a name alone shares nothing. A folder is shared if it points back at
the checkout. One that cannot must lie under the roots, and have been named before any command ran in the workspace.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from gate.git import running
from gate.sandbox.paths import below, outermost, real, within
from gate.sandbox.site import Site

MOST_SUBMODULES = 100
MOST_ALTERNATES = 20
SMALL_FILE_BYTES = 1 << 18
GIT_SECONDS = 10


@dataclass(frozen=True)
class Checkout:
    own: tuple[Path, ...]  # each `.git` in the workspace, relative to it
    shared: tuple[Path, ...] = ()  # outside it, and read-only
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)  # a shared file, and what is mounted over it


@dataclass(frozen=True)
class Claim:
    folder: Path
    points_back: bool = False


def checkout_of(site: Site) -> Checkout:
    workspace = site.workspace
    tops = _with_submodules(workspace)
    own = tuple(top.relative_to(workspace) / ".git" for top in tops)
    if within(workspace, *site.hidden):
        return Checkout(own)  # the server made this workspace, and its files were uploaded or written by agents
    outer = None if os.path.lexists(workspace / ".git") else _repository_around(site)
    claims = [claim for top in filter(None, (outer, *tops)) for claim in _claims(top)]
    claims = [claim for claim in claims if not within(claim.folder, workspace)]
    first_seen = _first_seen(workspace, [claim.folder for claim in claims])
    shared = outermost(claim.folder for claim in claims if _holds(site, claim, claim.folder in first_seen))
    if not outer:
        return Checkout(own, tuple(shared))
    index = _git_folder(outer) / "index"
    if not within(real(index), *shared) or not (narrowed := _narrowed_index(site, outer, index)):
        return Checkout(own)
    folders = [folder for folder in workspace.parents if within(folder, outer)]
    files = [outer / ".git", *(folder / name for folder in folders for name in (".gitignore", ".gitattributes"))]
    return Checkout(
        own, (*shared, *(file for file in files if file.is_file() and real(file) == file)), {index: narrowed}
    )


def _holds(site: Site, claim: Claim, seen_first: bool) -> bool:
    folder = claim.folder
    if within(site.workspace, folder) or within(folder, settings.HOME) or below(folder, site.hidden):
        return False
    if site.hides(folder):  # two boards can work on two worktrees of one repository
        holder = next(path for path in (*site.hidden, site.private) if within(folder, path))
        return claim.points_back and seen_first and within(folder, holder / ".git") and within(folder, *site.roots)
    return claim.points_back or (seen_first and site.may_ask_for(folder))


def _claims(top: Path) -> Iterator[Claim]:
    """What git reads for the checkout at `top`, leaving out any repository that belongs to another checkout."""
    folder = common = _git_folder(top)
    if (back := _text(folder / "gitdir")) and folder.parent.name == "worktrees":
        common = folder.parent.parent
        if real((folder / back).parent) != top or within(folder, top):
            return
    if not _text(common / "HEAD"):
        return
    config = _text(common / "config")
    work_trees = [real(folder / path) for path in _values(config, "worktree")]
    if common != folder or folder == top / ".git" or top in work_trees:
        yield Claim(common, points_back=True)
    elif work_trees or folder.name == ".git" or "true" in _values(config, "bare"):
        return
    else:
        yield Claim(common)  # made with --separate-git-dir
    stores = [real(common / "objects")]
    for store in stores:
        named = _text(store / "info/alternates").splitlines()[: MOST_ALTERNATES - len(stores)]
        stores += [real(store / line) for line in named if not line.startswith("#")]
    yield from (Claim(store) for store in stores if store.name == "objects" and _text(store.parent / "HEAD"))


def _git_folder(top: Path) -> Path:
    return real(top / (_text(top / ".git").partition("gitdir: ")[2] or ".git"))


def _with_submodules(workspace: Path) -> list[Path]:
    tops = [workspace]
    for top in tops:
        for name in _values(_text(top / ".gitmodules"), "path")[: MOST_SUBMODULES + 1 - len(tops)]:
            if below(top, [real(top / name)]) == [top / name] and top / name not in tops:
                tops.append(top / name)
    return tops


def _repository_around(site: Site) -> Path | None:
    """Its history holds more than the workspace, so all of it must lie under the roots."""
    top = next((folder for folder in site.workspace.parents if os.path.lexists(folder / ".git")), None)
    return top if top and site.may_ask_for(top / ".git") else None


def _narrowed_index(site: Site, top: Path, index: Path) -> Path | None:
    """A copy of the index in which the files that commands cannot see do not count as deleted.

    None if the repository tracks nothing in the workspace, as when it holds the dotfiles of a home folder.
    """
    prefix = os.fsencode(f"{site.workspace.relative_to(top)}/")
    with tempfile.TemporaryDirectory(dir=site.private) as staging, suppress(OSError, running.GitError):
        # In an empty repository, since the real one's settings can name programs to run.
        def git(*arguments: str, given: bytes = b"") -> bytes:
            return running.run("-C", staging, *arguments, given=given, seconds=GIT_SECONDS).output

        formats = _values(_text(index.with_name("config")), "objectformat")
        git("init", "--template=", *(f"--object-format={name}" for name in formats))
        for file in (index, *index.parent.glob("sharedindex.*")):
            shutil.copyfile(file, Path(staging, ".git", file.name))
        tracked = git("ls-files", "-z").split(b"\0")[:-1]
        unseen = [path + b"\0" for path in tracked if not path.startswith(prefix)]
        if len(unseen) < len(tracked):
            git("update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin", given=b"".join(unseen))
            shutil.copystat(index, Path(staging, ".git/index"))  # git compares its time with those of the files
            return Path(staging, ".git/index").replace(site.private / "index")
    return None


def _first_seen(workspace: Path, named: list[Path]) -> list[Path]:
    record = settings.HOME / "checkouts" / hashlib.sha256(os.fsencode(workspace)).hexdigest()
    record.parent.mkdir(exist_ok=True)
    with suppress(FileExistsError), record.open("xb") as file:
        file.write(b"\0".join(map(os.fsencode, named)))
    return [Path(os.fsdecode(name)) for name in record.read_bytes().split(b"\0")]


def _values(config: str, key: str) -> list[str]:
    return re.findall(rf'^[ \t]*{key}[ \t]*=[ \t]*"?([^"\r\n]+)', config, re.MULTILINE | re.IGNORECASE)


def _text(path: Path) -> str:
    """Nothing for what is not a regular file, such as a pipe that would never answer."""
    with suppress(OSError):
        if path.is_file():
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return os.fsdecode(file.read(SMALL_FILE_BYTES) or b"").replace("\0", "").strip()
    return ""
