"""A person accepts a met goal, and its work is delivered. Or they have it measured again, reconciled or dropped."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right
from cybernetics.audit import record
from cybernetics.config import settings_of
from cybernetics.errors import Conflict
from cybernetics.jobs.connections import release_connection
from gate.snapshots import Snapshot, SnapshotError, Store
from gate.workspace import repository_of, store_of
from goals.actions import changes
from goals.actions.deliver import deliver, deliverable
from goals.actions.end_round import follow_order
from goals.actions.start import resume
from goals.actions.state import ANY_STATE, Busy, Seen, changing_goal, open_rounds_of, require_status
from goals.models import Depth, Goal, Lineage, Round, Status, WorkspaceChange
from goals.models.goals import folder_of

RECONCILE = "Reconcile this goal's work with what has changed in the workspace, keeping the intent of both."


@dataclass(frozen=True)
class Drift:
    files: Snapshot | None
    """The goal's files now, if they could be read."""
    warnings: list[str]
    copy_is_behind: bool = False
    is_as_verified: bool = False
    """Whether the warnings are about the work itself, so that measuring again would not end them."""
    workspace: Snapshot | None = None

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(self.warnings).encode()).hexdigest()


class Unwarned(Conflict):
    """The files have changed in ways that the person has not been shown."""

    def __init__(self, drift: Drift) -> None:
        super().__init__(" ".join(drift.warnings))
        self.drift = drift


def confirm_goal(
    goal: Goal,
    *,
    actor: Actor,
    seen: Seen = ANY_STATE,
    warned: str | None = None,
    last_word: Callable[[list[str]], None] = lambda warnings: None,
) -> list[str]:
    """Returns warnings that the person has not seen. `warned` is the digest of the drift that a page showed.

    `last_word` gets all the warnings under the lock, and can still refuse.
    """
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        require_status(goal, Status.MET)
        seen, copy, undone = Seen(goal.round_number, goal.status), goal.lineage.copy, _changes_made(goal)
        history = changes.history_length(goal.board)

    # Reading the files is slow, so it happens between two locks, and the second makes sure that nobody came between.
    drift = drift_of(goal)
    if drift.warnings and warned not in (None, drift.digest):
        raise Unwarned(drift)
    if copy and drift.files is None:
        raise Conflict(" ".join(drift.warnings))
    left_behind = _left_behind(goal, drift.files)
    warnings = drift.warnings + left_behind

    # Accept. Work that is already in the workspace needs no delivery.
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        _changes_made(goal, at_most=undone)
        last_word(warnings)
        merge, workspace = None, drift.workspace if changes.history_length(goal.board) == history else None
        if repository_of(goal.board):
            changes.mark_confirmed(goal, _verified(goal) or str(drift.files or ""), warnings, actor=actor)
            deliver(goal, actor=actor)
        elif copy and drift.files and not drift.files.has_same_files(Snapshot.parse(goal.lineage.copy_base)):
            merge = changes.take_turn(goal.board, WorkspaceChange.Kind.MERGE, actor=actor, goal=goal, warnings=warnings)
        else:
            changes.mark_confirmed(goal, str(drift.files or ""), warnings, actor=actor)
        follow_order(goal.board)

    # Deliver. A worker pushes to a repository. With a merge, the goal is confirmed once that has succeeded.
    if merge and drift.files:
        unwarned = warned is not None and not drift.copy_is_behind
        _merge(merge, Snapshot.parse(goal.lineage.copy_base), drift.files, workspace, actor, only_onto_base=unwarned)
    if not left_behind:
        changes.remove_copy(goal.board, copy)
    goal.refresh_from_db()
    return warnings if warned is None else left_behind


def drift_of(goal: Goal) -> Drift:
    """What a person should know before confirming. It changes nothing."""
    verified, board, store = _verified(goal), goal.board, store_of(goal.board)
    copy, copy_base = goal.lineage.copy, goal.lineage.copy_base
    merges = bool(copy) and not repository_of(board)
    risks = _risks_of_pushing(goal) if copy and not merges else []
    release_connection()
    warnings = []
    try:
        now = store.snapshot(folder_of(board, copy))
        since = store.diff(Snapshot.parse(verified), now) if verified else None
        if since and (since.files or since.ignored):
            paths = changes.named([*(change.path for change in since.files), *since.ignored])
            if copy:
                warning = _("The goal's copy of the workspace has changed since it was verified: %(paths)s.")
            else:
                warning = _("The workspace has changed since this goal was verified: %(paths)s.")
            warnings.append(warning % {"paths": paths})
        workspace = store.snapshot(board.workspace) if merges else now
        changed = store.diff(Snapshot.parse(copy_base), workspace).files if merges else []
        if changed:
            warnings.append(
                _("The workspace has changed since this goal's copy was made, so the merge is unverified: %(paths)s.")
                % {"paths": changes.named([change.path for change in changed])}
            )
        if merges and (ties := store.ties(base=Snapshot.parse(copy_base), ours=workspace, theirs=now)):
            warning = _("The merge writes these files without their hard links or set-id bits: %(paths)s.")
            warnings.append(warning % {"paths": changes.named(ties)})
    except SnapshotError as error:
        warning = _("The workspace could not be compared with what was verified. %(cause)s")
        return Drift(None, [warning % {"cause": error}])
    return Drift(now, warnings + risks, copy_is_behind=bool(changed), is_as_verified=not warnings, workspace=workspace)


def recheck_goal(goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE) -> Round:
    """Measures a met goal again as the files now are: a round of the checks and the verifier, with no task agent."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        require_status(goal, Status.MET)
        return resume(goal, settings_of(goal.board.organisation_id), actor=actor, single=True, kind=Round.Kind.RECHECK)


def resolve_conflict(goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE) -> Round:
    """A round that brings the workspace's changes into the goal's copy, for the task agent to reconcile."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        require_status(goal, Status.MET)
        _require_copy(goal)
        if repository_of(goal.board):
            raise Conflict(_("This board follows a repository. Revise the goal, which brings in the moved branch."))
        goal.subgoal = RECONCILE
        goal.depth = Depth.FULL
        return resume(goal, settings_of(goal.board.organisation_id), actor=actor, kind=Round.Kind.RESOLVE)


def discard_copy(goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE) -> None:
    """The only way in which unmerged work is dropped. Its diffs stay on the rounds."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        require_status(goal, Status.CANCELLED)
        copy = _require_copy(goal)
        undoing = goal.board.changes.filter(copy=copy, state=WorkspaceChange.State.PENDING)
        if open_rounds_of(goal.lineage_id).exists() or undoing.exists():
            raise Conflict(_("The goal's last round is still stopping. Try again in a moment."))
        Lineage.objects.filter(pk=goal.lineage_id).update(copy="", copy_base="")
        record(goal.board, "goal.copy_discarded", {"copy": copy}, actor=actor, goal_id=goal.pk)
    changes.remove_copy(goal.board, copy)


def _verified(goal: Goal) -> str:
    return goal.rounds.filter(number=goal.round_number).values_list("after", flat=True).first() or ""


def _risks_of_pushing(goal: Goal) -> list[str]:
    if not (delivery := deliverable(goal)):
        return []
    ci = _("Confirming pushes changes to CI definitions, which run with the repository's secrets: %(paths)s.")
    secret = _("Confirming pushes a secret, which is masked here but not in the files: %(paths)s.")
    risks = [(ci, delivery.ci_files), (secret, delivery.secret_files)]
    return [warning % {"paths": changes.named(paths)} for warning, paths in risks if paths]


def _changes_made(goal: Goal, at_most: int | None = None) -> int:
    """Under the lock: how many undos and merges the lineage has had. It refuses while there is another."""
    begun = goal.board.changes.filter(goal__lineage=goal.lineage_id).exclude(state=WorkspaceChange.State.FAILED)
    made = list(begun.order_by("pk"))
    if made and (made[-1].state == WorkspaceChange.State.PENDING or at_most not in (None, len(made))):
        refusal = _("%(who)s came first, and is undoing a round. Look at the goal's files again.")
        raise Conflict(refusal % {"who": made[-1].made_by["name"]})
    return len(made)


def _left_behind(goal: Goal, work: Snapshot | None) -> list[str]:
    """The warning, if a merge would leave something in the goal's copy."""
    if goal.lineage.copy and goal.depth == Depth.QUICK and repository_of(goal.board):
        warning = _("A quick round verifies nothing, so earlier work is not pushed. It is kept in %(folder)s.")
        return [warning % {"folder": folder_of(goal.board, goal.lineage.copy)}]
    if not (goal.lineage.copy and work and (paths := changes.unmerged_ignored_paths(goal, work))):
        return []
    warning = _("Ignored paths are not merged: %(paths)s. They are kept in %(folder)s.")
    return [warning % {"paths": changes.named(paths), "folder": folder_of(goal.board, goal.lineage.copy)}]


def _merge(
    turn: changes.Turn, base: Snapshot, work: Snapshot, now: Snapshot | None, actor: Actor, *, only_onto_base: bool
) -> None:
    def plan(store: Store, files: Snapshot) -> Snapshot:
        if only_onto_base and store.diff(base, files).files:
            raise Busy(_("The workspace changed just now, so nothing was merged. Look at the goal again."))
        return store.plan(base=base, ours=files, theirs=work)

    conflict = _("The merge conflicts with the workspace in: %(paths)s. Nothing changed. A round can resolve it.")
    changes.apply(turn, plan, conflict, actor=actor, now=None if only_onto_base else now)


def _require_copy(goal: Goal) -> str:
    if not goal.lineage.copy:
        raise Conflict(_("This goal has no unmerged copy of the workspace."))
    return goal.lineage.copy
