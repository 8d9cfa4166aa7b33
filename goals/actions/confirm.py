"""A person accepts a met goal, and its work lands. Or they have it measured again, reconciled or dropped."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right
from cybernetics.audit import record
from cybernetics.errors import Conflict
from cybernetics.jobs.connections import release_connection
from gate.snapshots import MergeConflict, Snapshot, SnapshotError
from gate.snapshots.values import printable
from gate.workspace import repository_of, store_of
from goals.actions import changes, landing
from goals.actions.deliver import deliver, deliverable, pushes_outside_code
from goals.actions.start import resume
from goals.actions.state import ANY_STATE, Busy, Seen, changing_goal, open_rounds_of, require_status
from goals.models import Depth, Goal, Round, Status, WorkspaceChange
from goals.models.goals import folder_of
from goals.reverting import rounds_of_work

RECONCILE = "Reconcile this goal's work with what has changed in the workspace, keeping the intent of both."


@dataclass
class Drift:
    """What a person should know before confirming."""

    stale: list[str] = field(default_factory=list)
    """The warnings that measuring again would end."""
    risks: list[str] = field(default_factory=list)
    """The warnings about the work itself."""
    copy_is_behind: bool = False
    cannot_be_confirmed: bool = False
    workspace: Snapshot | None = None
    """The workspace as it was compared. None on a board that follows a repository."""

    @property
    def warnings(self) -> list[str]:
        return self.stale + self.risks

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(self.warnings).encode()).hexdigest()


class Unwarned(Conflict):
    """Confirming has warnings that the person has not accepted, or that nobody can accept."""

    def __init__(self, drift: Drift) -> None:
        super().__init__(" ".join(drift.warnings))
        self.drift = drift


def confirm_goal(
    goal: Goal,
    *,
    actor: Actor,
    seen: Seen = ANY_STATE,
    accepts: Callable[[Drift], bool] = lambda drift: False,
    last_word: Callable[[list[str]], None] = lambda warnings: None,
) -> list[str]:
    """Confirms a met goal, lands the work that was measured if it has not landed yet, and returns all warnings.

    Raises Unwarned if there is a drift that the person does not `accept`. `last_word` gets the warnings under the
    lock, and can still refuse.
    """
    with changing_goal(goal, actor=actor, right=Right.ANSWER, seen=seen):
        require_status(goal, Status.MET)
        seen, copy, undone = Seen(goal.round_number, goal.status), goal.lineage.copy, _changes_made(goal)
        round = _measured_round(goal)

    # Reading the files is slow, so it happens between two locks, and the second makes sure that nobody came between.
    drift = drift_of(goal)
    if drift.cannot_be_confirmed or (drift.warnings and not accepts(drift)):
        raise Unwarned(drift)
    unlanded = round if copy else None
    left_behind = landing.left_behind(unlanded, drift.workspace) if unlanded else []
    merges = unlanded is not None and not repository_of(goal.board) and landing.has_work(unlanded)
    warnings = drift.warnings + left_behind

    with changing_goal(goal, actor=actor, right=Right.ANSWER, seen=seen):
        _changes_made(goal, at_most=undone)
        last_word(warnings)
        if merges:
            merge = changes.begin(goal.board, WorkspaceChange.Kind.MERGE, actor=actor, goal=goal, warnings=warnings)
        else:
            deliver(goal, actor=actor)  # a worker pushes it, if it is for a repository
            landing.release_copy(goal.lineage, has_landed=bool(unlanded))
            accepted = drift.workspace or (round.after if round else "")
            landing.mark_confirmed(goal, str(accepted), warnings, actor=actor)

    if merges and unlanded:
        _merge(merge, unlanded, was_behind=drift.copy_is_behind)
    elif unlanded and not left_behind:
        landing.remove_copy(goal.board, copy)
    goal.refresh_from_db()
    return warnings


def drift_of(goal: Goal) -> Drift:
    """Compares a met goal with the files and the board as they are now. It changes nothing."""
    drift, round = Drift(), _measured_round(goal)
    if round is None:
        if goal.lineage.copy:
            warning = _("A quick round verifies nothing, so earlier work is left out. %(folder)s keeps it for a week.")
            drift.risks.append(warning % {"folder": folder_of(goal.board, goal.lineage.copy)})
        return drift
    if added := round.lacks(goal.board.standing_checks):
        warning = _("These standing checks came later, and have not run on this work: %(checks)s.")
        drift.stale.append(warning % {"checks": changes.named(added)})
    drift.risks += _risks_of_pushing(goal)
    undos = goal.board.changes.filter(round__in=rounds_of_work(goal, round), state=WorkspaceChange.State.DONE)
    if undos.filter(created_at__gt=round.settled_at).exists():
        drift.stale.append(_("Some of this work was undone, so nothing is delivered until it is measured again."))
        drift.cannot_be_confirmed = True
    try:
        if goal.lineage.copy and not drift.cannot_be_confirmed:
            _compare_with_copy(round, drift)
        if not repository_of(goal.board):
            _compare_with_workspace(round, drift)
    except SnapshotError as error:
        warning = _("The workspace could not be compared with what was verified. %(cause)s")
        drift.risks.append(warning % {"cause": error})
    return drift


def recheck_goal(goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE) -> Round:
    """Measures a met goal again as the files now are: a round of the checks and the verifier, with no task agent."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        require_status(goal, Status.MET)
        return resume(goal, actor=actor, single=True, kind=Round.Kind.RECHECK)


def resolve_conflict(goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE) -> Round:
    """Opens a round that brings the workspace's changes into the goal's copy, for the task agent to reconcile."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        require_status(goal, Status.MET)
        _require_copy(goal)
        if repository_of(goal.board):
            raise Conflict(_("This board follows a repository. Revise the goal, which brings in the moved branch."))
        goal.subgoal = RECONCILE
        goal.depth = Depth.FULL
        return resume(goal, actor=actor, kind=Round.Kind.RESOLVE)


def discard_copy(goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE) -> None:
    """Deletes a cancelled goal's copy, which nothing else does to unmerged work. Its diffs stay on the rounds."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        require_status(goal, Status.CANCELLED)
        copy = goal.lineage.copy if goal.lineage.shelved else _require_copy(goal)
        undoing = goal.board.changes.filter(copy=copy, state=WorkspaceChange.State.PENDING)
        if open_rounds_of(goal.lineage_id).exists() or undoing.exists():
            raise Conflict(_("The goal's last round is still stopping. Try again in a moment."))
        landing.release_copy(goal.lineage, has_landed=False)
        goal.lineage.shelved = []
        goal.lineage.save(update_fields=["shelved"])
        record(goal.board, "goal.copy_discarded", {"copy": copy}, actor=actor, goal_id=goal.pk)
    landing.remove_copy(goal.board, copy)


def _measured_round(goal: Goal) -> Round | None:
    """Returns the goal's latest round, or None if that recorded no files, as a quick one does not."""
    return goal.rounds.defer("patch", "goal_diff").filter(number=goal.round_number).exclude(after="").first()


def _compare_with_copy(round: Round, drift: Drift) -> None:
    store = store_of(round.board)
    release_connection()
    if edits := store.edits(Snapshot.parse(round.after), store.snapshot(round.folder)):
        warning = _("The goal's copy has changed since it was verified, and confirming drops these changes: %(paths)s.")
        drift.stale.append(warning % {"paths": changes.named([printable(edit.path) for edit in edits])})


def _compare_with_workspace(round: Round, drift: Drift) -> None:
    store, lineage = store_of(round.board), round.goal.lineage
    release_connection()
    workspace = drift.workspace = store.snapshot(round.board.workspace)
    if not lineage.copy:
        diff = store.diff(_workspace_after_landing(round, workspace), workspace)
        if changed := [change.path for change in diff.files] + diff.ignored:
            warning = _("The workspace has changed since this goal was verified: %(paths)s.")
            drift.stale.append(warning % {"paths": changes.named(changed)})
        return
    taken_in = Snapshot.parse(lineage.copy_base)
    if changed := [printable(edit.path) for edit in store.edits(taken_in, workspace)]:
        warning = _("The workspace has changed since this goal's copy was made, so the merge is unverified: %(paths)s.")
        drift.copy_is_behind = True
        try:
            store.plan(base=taken_in, ours=workspace, theirs=Snapshot.parse(round.after))
            drift.stale.append(warning % {"paths": changes.named(changed)})
        except MergeConflict as error:
            drift.stale.append(str(_conflict(error)))
            drift.cannot_be_confirmed = True
    if ties := store.ties(base=taken_in, ours=workspace, theirs=Snapshot.parse(round.after)):
        warning = _("The merge writes these files without their hard links or set-id bits: %(paths)s.")
        drift.risks.append(warning % {"paths": changes.named(ties)})


def _workspace_after_landing(round: Round, now: Snapshot) -> Snapshot:
    merges = round.goal.changes.filter(kind=WorkspaceChange.Kind.MERGE, state=WorkspaceChange.State.DONE)
    if merge := merges.filter(created_at__gt=round.created_at).first():
        return Snapshot.parse(merge.target)
    # There was nothing to merge. A copy's listing of ignored files does not compare with the workspace's.
    return replace(Snapshot.parse(round.after), ignored=now.ignored)


def _risks_of_pushing(goal: Goal) -> list[str]:
    if not (delivery := deliverable(goal)):
        return []
    ci = _("Confirming pushes changes to CI definitions, which run with the repository's secrets: %(paths)s.")
    secret = _("Confirming pushes a secret, which is masked here but not in the files: %(paths)s.")
    risks = [(ci, delivery.ci_files), (secret, delivery.secret_files)]
    warnings = [warning % {"paths": changes.named(paths)} for warning, paths in risks if paths]
    if pushes_outside_code(delivery):
        warnings.append(_("Confirming pushes an outsider's code to a branch where CI has the repository's secrets."))
    return warnings


def _changes_made(goal: Goal, at_most: int | None = None) -> int:
    """Under the lock: how many undos and merges the lineage has had. It refuses while there is another."""
    begun = goal.board.changes.filter(goal__lineage=goal.lineage_id).exclude(state=WorkspaceChange.State.FAILED)
    made = list(begun.order_by("pk"))
    if made and (made[-1].state == WorkspaceChange.State.PENDING or at_most not in (None, len(made))):
        refusal = _("%(who)s came first, and is undoing a round. Look at the goal's files again.")
        raise Conflict(refusal % {"who": made[-1].made_by["name"]})
    return len(made)


def _merge(merge: changes.Change, round: Round, *, was_behind: bool) -> None:
    store = store_of(merge.board)
    try:
        with changes.holding(merge):
            workspace = store.snapshot(merge.board.workspace)
            if not was_behind and store.edits(Snapshot.parse(round.goal.lineage.copy_base), workspace):
                raise Busy(_("The workspace changed just now, so nothing was merged. Look at the goal again."))
            landing.land(merge, round, workspace)
    except MergeConflict as error:
        raise _conflict(error) from None


def _conflict(error: MergeConflict) -> changes.FilesConflict:
    conflict = _("The merge conflicts with the workspace in: %(paths)s. Nothing changed. A round can resolve it.")
    return changes.FilesConflict(conflict % {"paths": changes.named(error.paths)})


def _require_copy(goal: Goal) -> str:
    if not goal.lineage.copy:
        raise Conflict(_("This goal has no unmerged copy of the workspace."))
    return goal.lineage.copy
