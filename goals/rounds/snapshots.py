"""What a round does with its files: the isolated copy, snapshots, protection and the diff."""

import os
import re
from dataclasses import replace
from typing import Any

from cybernetics.jobs.connections import release_connection
from gate import artifacts
from gate.sandbox import Backend, Mode, detect_backend
from gate.snapshots import MergeConflict, Snapshot, SnapshotError, WorkspaceTooLarge, copy_workspace
from gate.snapshots.merge import OURS, THEIRS
from gate.snapshots.values import MAX_TEXT_BYTES
from gate.workspace import excluded_from
from goals.actions.scheduling import advance
from goals.models import Lineage, Round
from goals.models.goals import folder_of
from goals.rounds.context import Parked, RoundContext, RoundFailed
from goals.rounds.conventions import text_in_workspace

MARKER = re.compile(rf"^(<{{7}} {OURS}|>{{7}} {THEIRS})\s*$", re.M)
GIT_CHANGED = "The workspace's .git changed during this round. This sandbox can only report that, not prevent it."
HOLDS_A_SECRET = "The changes hold a secret. It is in the files, and shows as [masked] here and in downloads."
EDITS_OVERLAP = (
    "Files that this round had changed were edited while it was suspended or being measured. "
    "Its diff and its undo cover only what it did afterwards."
)


def choose_folder(context: RoundContext) -> None:
    lineage, board = context.goal.lineage, context.board
    if not board.workspace.is_dir():
        raise RoundFailed(f"The workspace {board.workspace} does not exist.")
    if lineage.isolated and not lineage.copy and not context.round.is_quick:
        _make_copy(context)
    elif lineage.copy != context.round.copy:
        context.save(copy=lineage.copy)


def absorb_workspace(context: RoundContext) -> None:
    """Merges the workspace into the copy, leaving conflicts for the task agent."""
    round, lineage = context.round, context.goal.lineage
    if round.conflicts is not None:
        return
    if not round.so_far.absorbing:
        # An ignored file in the way of the merge has to be in the snapshot to count as a conflict.
        theirs = context.store.snapshot(round.folder)
        touched = [change.path for change in context.store.diff(Snapshot.parse(lineage.copy_base), theirs).files]
        ours = context.store.snapshot(context.board.workspace, include=touched)
        context.save_progress(absorbing=[str(ours), str(theirs)])
    ours, theirs = map(Snapshot.parse, round.so_far.absorbing)
    base = Snapshot.parse(lineage.copy_base)
    conflicts = context.store.absorb(round.folder, base=base, ours=ours, theirs=theirs)
    with context.lease.writing():
        lineage.copy_base = str(replace(ours, ignored=base.ignored))
        lineage.save(update_fields=["copy_base"])
        context.save(conflicts=conflicts)


def begin_work(context: RoundContext) -> None:
    """Notes how the files are before the task agent starts, or goes on after a suspension."""
    round = context.round
    release_connection()
    guard = context.store.guard(round.folder, context.goal.protect)
    fields: dict[str, Any] = {"before": "", "base": ""}
    if now := _snapshot(context):
        before, base = _starting_points(context, now)
        fields = {"before": str(before), "base": str(base)}
    git = "" if detect_backend() is Backend.BUBBLEWRAP else context.store.git_fingerprint(round.folder)
    context.note(
        **fields, after="", guard=guard, at_work=True, progress=round.progress | {"git": git, "gave_up_turn": False}
    )


def measure(context: RoundContext, reported: list[str]) -> dict[str, Any]:
    """Puts protected paths back, and returns the round's fields for what changed. Also for a round cut short."""
    round, fields = context.round, {}
    if round.at_work:
        if round.guard:
            context.save()  # a worker that has lost the round must not touch its files
        release_connection()
        keep_in = round.data_folder / "replaced" / str(round.so_far.measured)
        restored = context.store.restore(round.folder, context.goal.protect, round.guard, keep_in=keep_in)
        progress = round.progress | {"measured": round.so_far.measured + 1}
        fields = {"at_work": False, "guard": "", "restored": sorted({*round.restored, *restored}), "progress": progress}
        if (
            detect_backend() is not Backend.BUBBLEWRAP
            and context.store.git_fingerprint(round.folder) != round.so_far.git
        ):
            context.warn(GIT_CHANGED)
    found = artifacts.collect(context.site("task", Mode.READ_ONLY), reported, round.data_folder / "artifacts")
    if round.at_work and round.before:
        kept = [each["path"] for each in found if each["place"] == "workspace" and each["file"]]
        fields |= _differences(context, round.before, round.base, _snapshot(context, include=kept))
    deleted = {change["path"] for change in fields.get("diff", {}).get("files", []) if change["status"] == "deleted"}
    return fields | {"artifacts": [each | {"exists": None} if each["path"] in deleted else each for each in found]}


def note_measurement(context: RoundContext, fields: dict[str, Any]) -> None:
    round = context.round
    was_at_work, restored_before = round.at_work, round.restored
    context.note(**fields)
    if round.patch != fields.get("patch", round.patch) and HOLDS_A_SECRET not in round.warnings:
        context.note(warnings=[*round.warnings, HOLDS_A_SECRET])
    # With no snapshot, nobody can say that nothing changed.
    if was_at_work and (round.changed_files or not round.after) and not context.goal.changed_files:
        context.note_on_goal(changed_files=True)
    if round.restored != restored_before:
        with context.lease.writing():
            context.record("round.protected_paths_restored", paths=round.restored[:100])


def as_they_are(context: RoundContext, earlier_artifacts: list[dict[str, Any]]) -> dict[str, Any]:
    """The fields of a round that measures again without working."""
    release_connection()
    paths = [each["path"] for each in earlier_artifacts if each["place"] == "workspace" and each["exists"] is not None]
    fields = measure(context, paths)
    now = _snapshot(context)
    if now is None:
        return fields
    base = str(_base(context, now))
    return fields | {"before": str(now), "base": base} | _differences(context, str(now), base, now)


def changed_since_measured(context: RoundContext) -> dict[str, Any] | None:
    """If the files are no longer those that the round measures, its fields for them as they are now."""
    round = context.round
    unattended = round.so_far.gave_up_turn
    if not round.after:
        return {} if unattended else None
    release_connection()
    measured, now = Snapshot.parse(round.after), _snapshot(context)
    if now is None:
        return {"after": ""}
    # While the round has the turn, ignored files may still move, as the log of someone's running server does.
    if now.tree == measured.tree and not (unattended and now != measured):
        return None
    before, base = map(str, _starting_points(context, now))
    return {"before": before, "base": base} | _differences(context, before, base, now)


def unresolved_conflicts(context: RoundContext) -> list[str]:
    """The files that still hold markers of ours, or are the versions that a merge set aside."""
    round = context.round
    if not round.copy:
        return []
    rounds = [*context.earlier_rounds().filter(copy=round.copy).only("conflicts", "diff"), round]
    conflicts = {path for each in rounds for path in each.conflicts or ()}
    if not conflicts:
        return []
    site = context.site("task", Mode.READ_ONLY)
    changed = {change["path"] for each in rounds for change in (each.diff or {}).get("files", [])}
    marked = {path for path in conflicts | changed if MARKER.search(text_in_workspace(site, path, MAX_TEXT_BYTES))}
    aside = (f"{path}~{side}" for path in conflicts for side in (OURS, THEIRS))
    return sorted(marked.union(path for path in aside if os.path.lexists(round.folder / path)))


def before_any_work(context: RoundContext) -> tuple[Snapshot, Snapshot] | None:
    """The files without the lineage's work, and as they are."""
    release_connection()
    now = _snapshot(context)
    return (_base(context, now), now) if now else None


def has_new_copy(round: Round) -> bool:
    return round.copy == copy_name(round)


def copy_name(round: Round) -> str:
    return f"{round.goal_id}-{round.number}"


def _make_copy(context: RoundContext) -> None:
    board, lineage, name = context.board, context.goal.lineage, copy_name(context.round)
    release_connection()
    try:
        context.store.snapshot(board.workspace)
    except WorkspaceTooLarge as error:
        with context.lease.writing():
            context.warn(f"{error} A copy could not be merged, so this goal is not isolated, and takes its turn.")
            Lineage.objects.filter(pk=lineage.pk).update(isolated=False)
            context.lease.save(state=Round.State.BLOCKED, lease_until=None)
            advance(board)
        raise Parked from None
    copy_workspace(board.workspace, folder_of(board, name), exclude=excluded_from(board))
    adopt_copy(context, name, context.store.snapshot(folder_of(board, name)))


def adopt_copy(context: RoundContext, name: str, base: Snapshot) -> None:
    lineage = context.goal.lineage
    with context.lease.writing():
        lineage.copy, lineage.copy_base = name, str(base)
        lineage.save(update_fields=["copy", "copy_base"])
        context.save(copy=name)


def _snapshot(context: RoundContext, include: list[str] | None = None) -> Snapshot | None:
    try:
        return context.store.snapshot(context.round.folder, include=include or ())
    except WorkspaceTooLarge as error:
        context.warn(f"{error} So this round has no snapshot, no diff and no undo.")
        return None


def _starting_points(context: RoundContext, now: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Of the round's diff and of the goal's. Edits made while the round was suspended are not its to undo."""
    round = context.round
    if round.conflicts and not round.before:
        # The markers that it starts with were never anyone's work, so its diff begins at the workspace's side.
        base = _base(context, now)
        return context.store.resolved(now, round.conflicts, workspace=base), base
    before = _without_our_work(context, round.before, round.after, now) if round.before and round.after else now
    if before is None:
        context.warn(EDITS_OVERLAP)
        return now, Snapshot.parse(round.base)
    return before, _base(context, before)


def _base(context: RoundContext, before: Snapshot) -> Snapshot:
    """The files as they would be without the lineage's unconfirmed work: where the goal's own diff starts."""
    round = context.round
    if round.conflicts is not None and round.base:  # it has taken in others' work, which is none of the lineage's
        taken_in = round.before or round.after
        return _without_our_work(context, round.base, taken_in, before) or Snapshot.parse(round.base)
    if round.conflicts is not None:
        return Snapshot.parse(context.goal.lineage.copy_base)
    last = None if context.is_first else context.earlier_rounds().exclude(after="").exclude(base="").last()
    if last is None or last.copy != context.round.copy or last.goal.confirmed_at:
        return before
    return _without_our_work(context, last.base, last.after, before) or Snapshot.parse(last.base)


def _without_our_work(context: RoundContext, start: str, end: str, now: Snapshot) -> Snapshot | None:
    """`now` with the changes from `start` to `end` taken out, if they can be told from later ones."""
    first, last = Snapshot.parse(start), Snapshot.parse(end)
    if now.has_same_files(last):
        return first
    try:
        return replace(context.store.plan(base=last, ours=now, theirs=first), ignored=first.ignored)
    except MergeConflict:
        return None
    except SnapshotError:
        return now  # they are past the retention period


def _differences(context: RoundContext, before: str, base: str, after: Snapshot | None) -> dict[str, Any]:
    if after is None:
        return {}
    diff = context.store.diff(Snapshot.parse(before), after).to_json()
    whole = context.store.diff(Snapshot.parse(base), after).to_json() if base != before else None
    return {"after": str(after), "patch": diff.pop("patch"), "diff": diff, "goal_diff": whole}
