"""The git folders that a workspace relies on, which may lie outside it.

An agent can write the files that name them, so a name alone shares nothing. A folder is shared if it points back at
the checkout. One that cannot must lie under the roots, and have been named before any command ran in the workspace.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from gate.git import running
from gate.git.folders import INDEX_SECONDS, GitFolder, text, top_around, tracked_in, values
from gate.sandbox.paths import below, outermost, real, within
from gate.sandbox.site import Site

MOST_SUBMODULES = 100
MOST_ALTERNATES = 20


@dataclass(frozen=True)
class Checkout:
    own: tuple[Path, ...]  # each `.git` in the workspace, relative to it
    shared: tuple[Path, ...] = ()  # outside it, and read-only
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)  # a shared file, and what is mounted over it


def checkout_of(site: Site) -> Checkout:
    workspace = site.workspace
    tops = _with_submodules(workspace)
    own = tuple(top.relative_to(workspace) / ".git" for top in tops)
    if within(workspace, *site.hidden):
        return Checkout(own)  # the server made this workspace, and its files were uploaded or written by agents
    outer = None if os.path.lexists(workspace / ".git") else top_around(workspace)
    if outer and not site.may_ask_for(outer / ".git"):
        outer = None  # its history holds more than the workspace, so all of it must lie under the roots
    claims = [claim for top in filter(None, (outer, *tops)) for claim in _claims(top)]
    claims = [(folder, points_back) for folder, points_back in claims if not within(folder, workspace)]
    first_seen = _first_seen(workspace, [folder for folder, _ in claims])
    shared = outermost(folder for folder, back in claims if _may_share(site, folder, back, folder in first_seen))
    if not outer:
        return Checkout(own, tuple(shared))
    index = real(GitFolder.of(outer).path) / "index"
    if not within(real(index), *shared) or not (narrowed := _narrowed_index(site, outer, index)):
        return Checkout(own)
    folders = [folder for folder in workspace.parents if within(folder, outer)]
    files = [outer / ".git", *(folder / name for folder in folders for name in (".gitignore", ".gitattributes"))]
    shared += [file for file in files if file.is_file() and real(file) == file]
    return Checkout(own, tuple(shared), {index: narrowed})


def _may_share(site: Site, folder: Path, points_back: bool, seen_first: bool) -> bool:
    if within(site.workspace, folder) or within(folder, settings.HOME) or below(folder, site.hidden):
        return False
    if site.hides(folder):  # two boards can work on two worktrees of one repository
        holder = next(path for path in site.closed if within(folder, path))
        return points_back and seen_first and within(folder, holder / ".git") and within(folder, *site.roots)
    return points_back or (seen_first and site.may_ask_for(folder))


def _claims(top: Path) -> Iterator[tuple[Path, bool]]:
    """Yields each folder that git reads for `top`, and whether it points back. Another checkout's is left out."""
    folder = common = real(GitFolder.of(top).path)
    if (back := text(folder / "gitdir")) and folder.parent.name == "worktrees":
        common = folder.parent.parent
        if real((folder / back).parent) != top or within(folder, top):
            return
    if not text(common / "HEAD"):
        return
    config = text(common / "config")
    work_trees = [real(folder / path) for path in values(config, "worktree")]
    if common != folder or folder == top / ".git" or top in work_trees:
        yield common, True
    elif work_trees or folder.name == ".git" or "true" in values(config, "bare"):
        return
    else:
        yield common, False  # made with --separate-git-dir
    stores = [real(common / "objects")]
    for store in stores:
        named = text(store / "info/alternates").splitlines()[: MOST_ALTERNATES - len(stores)]
        stores += [real(store / line) for line in named if not line.startswith("#")]
    yield from ((store, False) for store in stores if store.name == "objects" and text(store.parent / "HEAD"))


def _with_submodules(workspace: Path) -> list[Path]:
    tops = [workspace]
    for top in tops:
        for name in values(text(top / ".gitmodules"), "path")[: MOST_SUBMODULES + 1 - len(tops)]:
            if below(top, [real(top / name)]) == [top / name] and top / name not in tops:
                tops.append(top / name)
    return tops


def _narrowed_index(site: Site, top: Path, index: Path) -> Path | None:
    """A copy of the index in which the files that commands cannot see do not count as deleted.

    None if the repository tracks nothing in the workspace, as when it holds the dotfiles of a home folder.
    """
    prefix = f"{site.workspace.relative_to(top)}/"
    with suppress(OSError, running.GitError), GitFolder(index.parent).index_copy(site.private) as copy:
        tracked = tracked_in(copy)
        unseen = [os.fsencode(f"{path}\0") for path in tracked if not path.startswith(prefix)]
        if len(unseen) < len(tracked):
            options = ("--no-split-index", "--skip-worktree", "-z", "--stdin")
            variables = {"GIT_DIR": str(copy), "GIT_WORK_TREE": str(copy)}
            running.run("update-index", *options, variables=variables, given=b"".join(unseen), seconds=INDEX_SECONDS)
            shutil.copystat(index, copy / "index")  # git compares its time with those of the files
            return (copy / "index").replace(site.private / "index")
    return None


def _first_seen(workspace: Path, named: list[Path]) -> list[Path]:
    record = settings.HOME / "checkouts" / hashlib.sha256(os.fsencode(workspace)).hexdigest()
    record.parent.mkdir(exist_ok=True)
    with suppress(FileExistsError), record.open("xb") as file:
        file.write(b"\0".join(map(os.fsencode, named)))
    return [Path(os.fsdecode(name)) for name in record.read_bytes().split(b"\0")]
