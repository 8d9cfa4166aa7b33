"""A person accepts a met goal. For an isolated one, that merges its work into the workspace."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right
from cybernetics.audit import record
from cybernetics.config import settings_of
from cybernetics.errors import Conflict
from cybernetics.jobs.connections import release_connection
from gate.snapshots import MergeConflict, Snapshot, SnapshotError
from gate.workspace import store_of
from goals.actions import changes
from goals.actions.start import resume
from goals.actions.state import changing_goal, open_rounds_of, require_status
from goals.models import Depth, Goal, Lineage, Round, Status, WorkspaceChange
from goals.models.goals import folder_of

NAMED_FILES = 10


@dataclass(frozen=True)
class Drift:
    files: Snapshot | None
    """The goal's files now, if they could be read."""
    warnings: list[str]
    copy_is_behind: bool = False


def confirm_goal(goal: Goal, *, actor: Actor) -> list[str]:
    """Returns warnings about what has changed since the goal was verified."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE):
        require_status(goal, Status.MET)
        measured_round, copy = goal.round_number, goal.lineage.copy
    found = drift_of(goal)
    snapshot, warnings = found.files, found.warnings
    unmerged = changes.unmerged_ignored_paths(goal, snapshot) if copy and snapshot else []
    if unmerged:
        warnings.append(
            _("Ignored paths are not merged: %(paths)s. They are kept in %(folder)s.")
            % {"paths": _named(unmerged), "folder": folder_of(goal.board, copy)}
        )
    with changing_goal(goal, actor=actor, right=Right.DECIDE):
        require_status(goal, Status.MET)
        if (goal.round_number, goal.lineage.copy) != (measured_round, copy):
            raise Conflict(_("The goal ran again meanwhile. Look at its new result first."))
        if copy and snapshot is None:
            raise Conflict(" ".join(warnings))
        turn = None
        if copy and snapshot and snapshot.tree != Snapshot.parse(goal.lineage.copy_base).tree:
            turn = changes.take_turn(goal.board, WorkspaceChange.Kind.MERGE, actor=actor, goal=goal)
        else:
            changes.mark_confirmed(goal, str(snapshot or ""), warnings, actor=actor)
    if turn and snapshot:
        _merge(goal, turn, snapshot, warnings, actor)
    if not unmerged:
        changes.remove_copy(goal.board, copy)
    goal.refresh_from_db()
    return warnings


def drift_of(goal: Goal) -> Drift:
    """What a person should know before confirming. It changes nothing."""
    verified = goal.rounds.filter(number=goal.round_number).values_list("after", flat=True).first()
    board, store = goal.board, store_of(goal.board)
    copy, copy_base = goal.lineage.copy, goal.lineage.copy_base
    release_connection()
    warnings = []
    try:
        now = store.snapshot(folder_of(board, copy))
        since = store.diff(Snapshot.parse(verified), now) if verified else None
        if since and (since.files or since.ignored):
            paths = _named([*(change.path for change in since.files), *since.ignored])
            if copy:
                warning = _("The goal's copy of the workspace has changed since it was verified: %(paths)s.")
            else:
                warning = _("The workspace has changed since this goal was verified: %(paths)s.")
            warnings.append(warning % {"paths": paths})
        changed = store.diff(Snapshot.parse(copy_base), store.snapshot(board.workspace)).files if copy else []
        if changed:
            warnings.append(
                _("The workspace has changed since this goal's copy was made, so the merge is unverified: %(paths)s.")
                % {"paths": _named([change.path for change in changed])}
            )
    except SnapshotError as error:
        warning = _("The workspace could not be compared with what was verified. %(cause)s")
        return Drift(None, [warning % {"cause": error}])
    return Drift(now, warnings, copy_is_behind=bool(changed))


def recheck_goal(goal: Goal, *, actor: Actor) -> Round:
    """Measures a met goal again as the files now are: a round of the checks and the verifier, with no task agent."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE):
        require_status(goal, Status.MET)
        return resume(goal, settings_of(goal.board.organisation_id), actor=actor, single=True, kind=Round.Kind.RECHECK)


def resolve_conflict(goal: Goal, *, actor: Actor) -> Round:
    """A round that brings the workspace's changes into the goal's copy, for the task agent to reconcile."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE):
        require_status(goal, Status.MET)
        _require_copy(goal)
        goal.subgoal = "Reconcile this goal's work with what has changed in the workspace, keeping the intent of both."
        goal.depth = Depth.FULL
        return resume(goal, settings_of(goal.board.organisation_id), actor=actor, kind=Round.Kind.RESOLVE)


def discard_copy(goal: Goal, *, actor: Actor) -> None:
    """The only way in which unmerged work is dropped. Its diffs stay on the rounds."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE):
        require_status(goal, Status.CANCELLED)
        copy = _require_copy(goal)
        undoing = goal.board.changes.filter(copy=copy, state=WorkspaceChange.State.PENDING)
        if open_rounds_of(goal.lineage_id).exists() or undoing.exists():
            raise Conflict(_("The goal's last round is still stopping. Try again in a moment."))
        Lineage.objects.filter(pk=goal.lineage_id).update(copy="", copy_base="")
        record(goal.board, "goal.copy_discarded", {"copy": copy}, actor=actor, goal_id=goal.pk)
    changes.remove_copy(goal.board, copy)


def _merge(goal: Goal, turn: changes.Turn, work: Snapshot, warnings: list[str], actor: Actor) -> None:
    store = store_of(goal.board)
    base = Snapshot.parse(goal.lineage.copy_base)
    try:
        with changes.holding(turn):
            current = store.snapshot(goal.board.workspace)
            target = store.plan(base=base, ours=current, theirs=work)
            turn.save(current=str(current), target=str(target), warnings=warnings)
            changes.carry_out(turn, actor=actor)
    except MergeConflict as conflict:
        message = _("The merge conflicts with the workspace in: %(paths)s. Nothing changed. A round can resolve it.")
        raise changes.FilesConflict(message, conflict.paths) from None


def _require_copy(goal: Goal) -> str:
    if not goal.lineage.copy:
        raise Conflict(_("This goal has no unmerged copy of the workspace."))
    return goal.lineage.copy


def _named(paths: list[str]) -> str:
    return ", ".join(paths[:NAMED_FILES]) + ("…" if paths[NAMED_FILES:] else "")
