"""The turn for writes that are not rounds, and the crash-safe way in which a merge or an undo is applied."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from cybernetics.access import Actor
from cybernetics.audit import locked, record
from cybernetics.errors import Conflict
from cybernetics.jobs.connections import release_connection
from cybernetics.jobs.leases import Lease, expired
from cybernetics.models import Board, Chain
from gate.removal import discard_tree
from gate.snapshots import MergeConflict, Snapshot, SnapshotError, Store
from gate.workspace import repository_of, store_of
from goals.actions.messages import give_notice
from goals.actions.scheduling import advance, turn_holder
from goals.actions.state import Busy, move
from goals.models import Goal, Lineage, Round, Status, WorkspaceChange
from goals.models.goals import folder_of

logger = logging.getLogger(__name__)

Turn = Lease[WorkspaceChange]
NAMED_FILES = 20
BY_STANDING_DECISION = gettext_noop("The board confirmed it by itself.")


class FilesConflict(Conflict):
    """A merge or an undo overlaps other edits. Nothing was changed."""


def named(paths: list[str]) -> str:
    return ", ".join(paths[:NAMED_FILES]) + ("…" if paths[NAMED_FILES:] else "")


def take_turn(board: Board, kind: WorkspaceChange.Kind, *, actor: Actor, copy: str = "", **fields: Any) -> Turn:
    """Under the lock. Someone is waiting for the answer, so a busy workspace is refused instead of queued for."""
    if not copy and repository_of(board):
        raise Conflict(_("This board's workspace mirrors its repository. Change the files there, or through a goal."))
    if copy:
        holder = Goal.objects.filter(board=board, lineage__copy=copy, rounds__state__in=Round.ACTIVE).first()
    else:
        holder = turn_holder(board)
    if holder:
        raise Busy(
            _("The workspace is busy: “%(title)s” (%(goal)s) is working in it. Try again when that goal pauses.")
            % {"title": holder.title, "goal": holder.pk}
        )
    if other := board.changes.filter(copy=copy, state=WorkspaceChange.State.PENDING).first():
        raise Busy(_("The workspace is busy with another change (%(kind)s). Try again.") % {"kind": other.kind})
    made_by = {"kind": actor.kind, "name": actor.name}
    return Lease(WorkspaceChange.objects.create(board=board, kind=kind, copy=copy, made_by=made_by, **fields), board)


@contextmanager
def holding(turn: Turn) -> Iterator[None]:
    """Gives the turn up at the end, unless the block stored an intent and broke off: a sweep finishes that."""
    release_connection()
    with turn:
        try:
            yield
        except SnapshotError as error:
            raise Conflict(str(error)) from error
        finally:
            if turn.row.state == WorkspaceChange.State.PENDING and not turn.row.target:
                with turn.writing():
                    end(turn, WorkspaceChange.State.FAILED)


def end(turn: Turn, state: WorkspaceChange.State = WorkspaceChange.State.DONE) -> None:
    """Inside `turn.writing`."""
    turn.save(state=state, lease_until=None)
    advance(turn.board)


def history_length(board: Board) -> int:
    """Under the lock. While it stays the same, no round, merge, undo or upload has ended."""
    return Chain.objects.values_list("length", flat=True).get(pk=board.chain_id)


def apply(
    turn: Turn, plan: Callable[[Store, Snapshot], Snapshot], conflict: str, *, actor: Actor, now: Snapshot | None = None
) -> None:
    """With the turn taken: a merge or an undo. `plan` says what the files should become, which is stored first.

    `now` saves reading the folder, if the caller just has.
    """
    store = store_of(turn.board)
    try:
        with holding(turn):
            current = now or store.snapshot(turn.row.folder)
            turn.save(current=str(current), target=str(plan(store, current)))
            carry_out(turn, actor=actor)
    except MergeConflict as error:
        raise FilesConflict(conflict % {"paths": named(error.paths)}) from None


def carry_out(turn: Turn, *, actor: Actor) -> None:
    """With the turn taken: applies the stored intent. It can be repeated after a crash."""
    change = turn.row
    release_connection()
    try:
        current, target = Snapshot.parse(change.current), Snapshot.parse(change.target)
        store_of(turn.board).apply(change.folder, current=current, target=target)
    except (MergeConflict, SnapshotError) as error:
        with turn.writing():
            data = {
                "kind": change.kind,
                "cause": str(error),
                "snapshots": {"from": change.current, "to": change.target},
            }
            record(turn.board, "workspace.change_failed", data, actor=actor, goal_id=change.goal_id or "")
            end(turn, WorkspaceChange.State.FAILED)
        raise
    with turn.writing():
        goal = Goal.objects.select_related("lineage", "board").get(pk=change.goal_id or "")
        snapshots = {"before": {"snapshot": change.current}, "after": {"snapshot": change.target}}
        if change.round:
            record(
                turn.board,
                "round.undone",
                {"round": change.round.number, "warnings": change.warnings, **snapshots},
                actor=actor,
                goal_id=goal.pk,
            )
        else:
            record(turn.board, "goal.merged", snapshots, actor=actor, goal_id=goal.pk)
            mark_confirmed(goal, change.target, change.warnings, actor=actor)
        end(turn)


def mark_confirmed(goal: Goal, snapshot: str, warnings: list[str], *, actor: Actor) -> None:
    """Under the lock."""
    goal.confirmed_by, goal.confirmed_at, goal.confirmed_snapshot = actor.name, timezone.now(), snapshot
    goal.auto_confirmed = actor.kind == "standing"
    goal.member_name = goal.pause_reason = goal.pause_note = ""
    Lineage.objects.filter(pk=goal.lineage_id).update(copy="", copy_base="")
    standing = {"standingDecision": True} if goal.auto_confirmed else {}
    move(goal, Status.CONFIRMED, "goal.confirmed", actor=actor, snapshot=snapshot, warnings=warnings, **standing)
    if goal.auto_confirmed:
        give_notice(goal, BY_STANDING_DECISION)


def unmerged_ignored_paths(goal: Goal, work: Snapshot) -> list[str]:
    """What a merge leaves behind in the goal's copy, which is then kept. What can be installed again is not."""
    diff = store_of(goal.board).diff(Snapshot.parse(goal.lineage.copy_base), work)
    return diff.repositories + ([] if diff.only_installed else diff.ignored)


def remove_copy(board: Board, copy: str) -> None:
    if copy:
        discard_tree(folder_of(board, copy), trash=board.data_folder / "trash")


def remove_merged_copy(goal: Goal) -> None:
    """`goal` was read before it was confirmed, since that makes the lineage forget its copy."""
    if copy := goal.lineage.copy:
        work = store_of(goal.board).snapshot(folder_of(goal.board, copy))
        if not unmerged_ignored_paths(goal, work):
            remove_copy(goal.board, copy)


def finish_abandoned() -> None:
    abandoned = WorkspaceChange.objects.filter(expired(), state=WorkspaceChange.State.PENDING)
    for found in abandoned.select_related("board"):
        with locked(found.board):
            change = abandoned.filter(pk=found.pk).first()
            if change is None:
                continue
            turn = Lease(change, found.board)
        try:
            with holding(turn):
                if change.target:
                    _finish(turn)
        except (MergeConflict, Conflict) as error:
            logger.warning("An interrupted %s could not be finished: %s", change, error)


def _finish(turn: Turn) -> None:
    goal = Goal.objects.select_related("lineage", "board").get(pk=turn.row.goal_id or "")
    carry_out(turn, actor=Actor(**turn.row.made_by))
    if turn.row.kind == WorkspaceChange.Kind.MERGE:
        remove_merged_copy(goal)
