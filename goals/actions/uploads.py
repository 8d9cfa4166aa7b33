"""Files that people put into a managed workspace: uploads, and a clone of a git repository."""

import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import Actor, Right, authorise
from cybernetics.audit import changing, record
from cybernetics.errors import Conflict, Invalid
from cybernetics.masking import storable
from cybernetics.models import Board
from gate import incoming
from gate.git.remotes import Remote
from gate.removal import remove_tree
from gate.snapshots import WorkspaceTooLarge
from gate.workspace import store_of
from goals.actions import changes
from goals.models import WorkspaceChange


def upload(board: Board, files: Sequence[UploadedFile[Any]], *, actor: Actor, folder: str = "") -> list[str]:
    """Returns their paths in the workspace. A file that one replaces stays in the snapshot that the event names."""
    authorise(actor, board, Right.DECIDE)
    _require_managed(board)
    if not files:
        raise Invalid(_("Choose at least one file."))
    inside, staging = incoming.relative_path(folder), _staging(board)
    with incoming.staged(files, staging) as names:
        paths = [str(inside / name) for name in names]
        with changing(board, actor=actor, right=Right.DECIDE):
            turn = changes.take_turn(board, WorkspaceChange.Kind.UPLOAD, actor=actor)
        with changes.holding(turn):
            for path in paths:
                _require_free(board.workspace, path)
            before = _snapshot(board, paths)
            (board.workspace / inside).mkdir(parents=True, exist_ok=True)
            for name, path in zip(names, paths, strict=True):
                (staging / name).replace(board.workspace / path)
            data = {"paths": paths, "before": {"snapshot": before}, "after": {"snapshot": _snapshot(board, paths)}}
            with turn.writing():
                record(board, "workspace.uploaded", data, actor=actor)
                changes.end(turn)
    remove_tree(staging)
    return paths


def clone(board: Board, url: str, *, actor: Actor) -> None:
    """Into an empty managed workspace. Credentials in the URL are used once, and stored nowhere."""
    authorise(actor, board, Right.MANAGE)
    _require_managed(board)
    remote = Remote.at(limits.required("url", storable(url), limits.PATH), anywhere=actor.is_operator)
    with changing(board, actor=actor, right=Right.MANAGE):
        turn = changes.take_turn(board, WorkspaceChange.Kind.CLONE, actor=actor)
    staging = _staging(board)
    with changes.holding(turn):
        if any(board.workspace.iterdir()):
            raise Conflict(_("The workspace is not empty. Clone into a new board."))
        try:
            staging.parent.mkdir(parents=True, exist_ok=True)
            remote.clone(staging)
            staging.replace(board.workspace)
        finally:
            remove_tree(staging)
        with turn.writing():
            record(board, "workspace.cloned", {"url": remote.shown}, actor=actor)
            changes.end(turn)


def _require_managed(board: Board) -> None:
    if not board.is_managed:
        raise Conflict(_("This board works on an attached folder. Attach the files to a message instead."))
    if board.is_demo:
        raise Conflict(_("The demo board keeps its sample project. Use a new board."))


def _staging(board: Board) -> Path:
    return board.data_folder / "incoming" / secrets.token_hex(8)


def _require_free(workspace: Path, path: str) -> None:
    """Nothing else writes while we hold the turn, so what is found here stays true."""
    target = workspace / path
    above = [parent for parent in target.parents if parent.is_relative_to(workspace) and os.path.lexists(parent)]
    if target.is_dir() or any(parent.is_symlink() or not parent.is_dir() for parent in above):
        raise Conflict(_("A folder, file or link is in the way of “%(path)s”.") % {"path": path})


def _snapshot(board: Board, paths: list[str]) -> str:
    with suppress(WorkspaceTooLarge):
        return str(store_of(board).snapshot(board.workspace, include=paths))
    return ""
