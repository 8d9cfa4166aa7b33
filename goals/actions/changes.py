"""Writes to a workspace or a copy that are no agent's work: one at a time, and safe from a crash."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.utils.translation import gettext as _

from cybernetics.access import Actor
from cybernetics.audit import record
from cybernetics.errors import Conflict
from cybernetics.jobs.connections import release_connection
from cybernetics.jobs.leases import Lease
from cybernetics.models import Board
from gate.snapshots import MergeConflict, Snapshot, SnapshotError
from gate.workspace import repository_of, store_of
from goals.actions.scheduling import advance
from goals.actions.state import Busy
from goals.models import WorkspaceChange

Change = Lease[WorkspaceChange]
NAMED_FILES = 20


class FilesConflict(Conflict):
    """A merge or an undo overlaps other edits. Nothing was changed."""


def named(paths: list[str]) -> str:
    return ", ".join(paths[:NAMED_FILES]) + ("…" if paths[NAMED_FILES:] else "")


def begin(board: Board, kind: WorkspaceChange.Kind, *, actor: Actor, copy: str = "", **fields: Any) -> Change:
    """Under the lock: reserves the workspace, or the copy of that name. Raises Busy if another change has it."""
    if not copy and repository_of(board):
        raise Conflict(_("This board's workspace mirrors its repository. Change the files there, or through a goal."))
    if other := board.changes.filter(copy=copy, state=WorkspaceChange.State.PENDING).first():
        raise Busy(_("The workspace is busy with another change (%(kind)s). Try again.") % {"kind": other.kind})
    made_by = {"kind": actor.kind, "name": actor.name}
    return Lease(WorkspaceChange.objects.create(board=board, kind=kind, copy=copy, made_by=made_by, **fields), board)


@contextmanager
def holding(change: Change) -> Iterator[None]:
    """Frees the folder at the end, unless the block stored an intent and broke off: a sweep finishes that."""
    release_connection()
    with change:
        try:
            yield
        except SnapshotError as error:
            raise Conflict(str(error)) from error
        finally:
            if change.row.state == WorkspaceChange.State.PENDING and not change.row.target:
                end(change, WorkspaceChange.State.FAILED)


def end(change: Change, state: WorkspaceChange.State = WorkspaceChange.State.DONE) -> None:
    """Frees the folder, and queues the rounds that waited for it."""
    with change.writing():
        change.save(state=state, lease_until=None)
        advance(change.board)


def write_files(change: Change) -> dict[str, Any]:
    """Brings the folder from the stored `current` to the stored `target`, and returns both for the audit event.

    It can be repeated after a crash. If a file is as in neither snapshot, it ends the change and raises MergeConflict.
    """
    row = change.row
    release_connection()
    try:
        store_of(change.board).apply(row.folder, current=Snapshot.parse(row.current), target=Snapshot.parse(row.target))
    except (MergeConflict, SnapshotError) as error:
        data = {"kind": row.kind, "cause": str(error), "snapshots": {"from": row.current, "to": row.target}}
        with change.writing():
            record(change.board, "workspace.change_failed", data, actor=row.actor, goal_id=row.goal_id or "")
            end(change, WorkspaceChange.State.FAILED)
        raise
    return {"before": {"snapshot": row.current}, "after": {"snapshot": row.target}}
