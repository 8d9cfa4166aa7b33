"""What people do to a managed workspace's files: upload, delete, put back, and clone a git repository."""

import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from cybernetics import limits
from cybernetics.access import Actor, Right, authorise
from cybernetics.audit import changing, record
from cybernetics.errors import Conflict, Invalid, NotFound
from cybernetics.masking import storable
from cybernetics.models import Board
from gate import incoming
from gate.files import browsing
from gate.files.archives import Member
from gate.files.staging import StagedFiles
from gate.git.remotes import Remote
from gate.removal import remove_tree
from gate.snapshots import Snapshot, SnapshotError, WorkspaceTooLarge, disk
from gate.workspace import store_of
from goals.actions import changes
from goals.models import WorkspaceChange

Kind = WorkspaceChange.Kind


class WouldReplace(Conflict):
    def __init__(self, paths: list[str]) -> None:
        message = ngettext(
            "Nothing has changed yet, because this would replace %(count)s file: %(paths)s",
            "Nothing has changed yet, because this would replace %(count)s files: %(paths)s",
            len(paths),
        )
        super().__init__(message % {"count": len(paths), "paths": changes.named(paths)})


class WouldLose(Conflict):
    def __init__(self, paths: list[str]) -> None:
        message = ngettext(
            "Nothing is deleted yet, because %(count)s file could not be put back: %(paths)s",
            "Nothing is deleted yet, because %(count)s files could not be put back: %(paths)s",
            len(paths),
        )
        super().__init__(message % {"count": len(paths), "paths": storable(changes.named(paths))})


def upload(
    board: Board,
    files: Sequence[UploadedFile[Any]],
    *,
    actor: Actor,
    archives: Sequence[UploadedFile[Any]] = (),
    folder: str = "",
    keep_top: bool = False,
    replace: bool = True,
) -> StagedFiles:
    """Adds all the files, or none. `archives` are unpacked, without their one top folder unless `keep_top`."""
    _authorise_change(board, actor, Right.DECIDE)
    if not files and not archives:
        raise Invalid(_("Choose at least one file."))
    names, inside = incoming.names_of([*files, *archives]), incoming.relative_path(folder)
    with _staged_files(board) as staged:
        for name, file in zip(names, files, strict=False):
            staged.add(inside / name, Member(name, stat.S_IFREG, file.chunks()))
        # A file that is sent by itself is stored even if ignored. A project's ignore rules hold for the project.
        chosen = staged.paths
        for archive in archives:
            staged.unpack(archive, inside, keep_top=keep_top)
        _deliver(board, staged, Kind.UPLOAD, "workspace.uploaded", actor, replace=replace, include=chosen)
    return staged


def delete_file(board: Board, path: str, *, actor: Actor, for_good: bool = False) -> bool:
    """Deletes a file or a folder, and returns whether all of it can be put back. If not, it needs `for_good`."""
    _authorise_change(board, actor, Right.DECIDE)
    with _reserved(board, Kind.DELETE, actor) as change, _staged_files(board) as bin:
        entry = browsing.entry_at(board, path)
        if not entry.path:
            raise Invalid(_("Choose a file or a folder in the workspace."))
        if entry.is_folder:
            # Not included: an ignored folder would be stored from now on, and be in every diff once it is built again.
            before, inside = _snapshot(board, []), browsing.files_under(board, entry)
            kept = _restorable(board, before, inside)
            unkept = sorted({each.path for each in inside} - set(kept))
        else:
            before = str(store_of(board).snapshot(board.workspace, include=[entry.path]))
            kept, unkept = [entry.path], []
        if unkept and not for_good:
            raise WouldLose(unkept)
        if kept:
            change.save(current=before, lost=kept)
        with disk.parent_of(board.workspace, entry.path) as (parent, name):
            os.rename(name, bin.folder / "deleted", src_dir_fd=parent)
        disk.remove_empty_parents(board.workspace, entry.path)
        _finish(change, "workspace.deleted", {"paths": [entry.path], "before": {"snapshot": before}}, actor)
    return bool(kept) and not unkept


def put_back(board: Board, change_id: int, *, actor: Actor, replace: bool = False) -> StagedFiles:
    """Brings back the files that a change deleted or replaced, as they were before it."""
    authorise(actor, board, Right.DECIDE)
    change = board.changes.filter(pk=change_id, lost__isnull=False).first()
    if change is None or change.lost is None:
        raise NotFound(_("Not found."))
    with _staged_files(board) as staged:
        try:
            stored = store_of(board).files(Snapshot.parse(change.current))
            for path in change.lost:
                if (version := stored.get(path)) and version.read:
                    staged.add_back(Member(path, version.mode, [version.read()]))
        except SnapshotError:
            staged.items.clear()
        if not staged.items:
            raise Conflict(_("Those files are no longer kept."))
        _deliver(board, staged, Kind.RESTORE, "workspace.restored", actor, replace=replace, include=staged.paths)
    return staged


def clone(board: Board, url: str, *, actor: Actor) -> None:
    """Clones a repository into an empty managed workspace. Credentials in the URL are used once, and stored nowhere."""
    _authorise_change(board, actor, Right.MANAGE)
    remote = Remote.at(limits.required("url", storable(url), limits.PATH), anywhere=actor.is_operator)
    with _reserved(board, Kind.CLONE, actor, Right.MANAGE) as change, _staged_files(board) as staged:
        if any(board.workspace.iterdir()):
            raise Conflict(_("The workspace is not empty. Clone into a new board."))
        remote.clone(staged.folder / "clone")
        (staged.folder / "clone").replace(board.workspace)
        _finish(change, "workspace.cloned", {"url": remote.shown}, actor)


def _authorise_change(board: Board, actor: Actor, right: Right) -> None:
    authorise(actor, board, right)
    if not board.is_managed:
        raise Conflict(_("This board works on an attached folder. Attach the files to a message instead."))
    if board.is_demo:
        raise Conflict(_("The demo board keeps its sample project. Use a new board."))


@contextmanager
def _reserved(board: Board, kind: Kind, actor: Actor, right: Right = Right.DECIDE) -> Iterator[changes.Change]:
    """Keeps other changes out of the workspace. The change counts as failed unless the block calls `_finish`."""
    with changing(board, actor=actor, right=right):
        change = changes.begin(board, kind, actor=actor)
    with changes.holding(change):
        yield change


def _finish(change: changes.Change, event: str, data: dict[str, Any], actor: Actor) -> None:
    with change.writing():
        record(change.board, event, data, actor=actor)
        changes.end(change)


@contextmanager
def _staged_files(board: Board) -> Iterator[StagedFiles]:
    staging = board.data_folder / "incoming" / secrets.token_hex(8)
    staging.mkdir(parents=True)
    try:
        yield StagedFiles(staging)
    except OSError as error:
        raise Conflict(_("The files could not be written: %(cause)s") % {"cause": error.strerror}) from error
    finally:
        remove_tree(staging)


def _deliver(
    board: Board, staged: StagedFiles, kind: Kind, event: str, actor: Actor, *, replace: bool, include: list[str]
) -> None:
    with _reserved(board, kind, actor) as change:
        staged.compare_with(board.workspace)
        if staged.replaced and not replace:
            raise WouldReplace(staged.replaced)
        before = _snapshot(board, staged.replaced)
        if before and staged.replaced:
            change.save(current=before, lost=staged.replaced)
        with staged.placed_in(board.workspace):
            data = {
                "paths": staged.paths[: limits.LIST_ITEMS],
                "count": len(staged.paths),
                "replaced": staged.replaced[: limits.LIST_ITEMS],
                "before": {"snapshot": before},
                "after": {"snapshot": _snapshot(board, include)},
            }
            _finish(change, event, data, actor)


def _snapshot(board: Board, paths: list[str]) -> str:
    with suppress(WorkspaceTooLarge):
        return str(store_of(board).snapshot(board.workspace, include=paths))
    return ""


def _restorable(board: Board, snapshot: str, files: list[browsing.Entry]) -> list[str]:
    """Returns the paths of those files that `put_back` could bring back from the snapshot."""
    stored = store_of(board).files(Snapshot.parse(snapshot)) if snapshot else {}
    kept = [each for each in files if each.path == storable(each.path) and (it := stored.get(each.path)) and it.read]
    fits = len(kept) <= limits.UNPACKED_ITEMS and sum(each.status.st_size for each in kept) <= limits.UNPACKED_BYTES
    return sorted(each.path for each in kept) if fits else []
