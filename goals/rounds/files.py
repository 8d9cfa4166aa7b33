"""What a round does with its files: the isolated copy, snapshots, protection and the diff."""

from typing import Any

from cybernetics.access import CONTROLLER
from cybernetics.audit import record
from cybernetics.jobs.connections import release_connection
from gate import artifacts
from gate.sandbox import Backend, Mode, detect_backend
from gate.snapshots import MergeConflict, Snapshot, SnapshotError, WorkspaceTooLarge, copy_workspace
from gate.workspace import excluded_from
from goals.actions.scheduling import advance
from goals.models import Goal, Lineage, Round
from goals.models.goals import folder_of
from goals.rounds.work import Parked, RoundFailed, RoundWork

GIT_CHANGED = "The workspace's .git changed during this round. This sandbox can only report that, not prevent it."
EDITS_OVERLAP = (
    "Files that this round had changed were edited while it was suspended. "
    "Its diff and its undo cover only what it did afterwards."
)


def choose_folder(work: RoundWork) -> None:
    lineage, board = work.goal.lineage, work.board
    if not board.workspace.is_dir():
        raise RoundFailed(f"The workspace {board.workspace} does not exist.")
    if lineage.isolated and not lineage.copy and not work.round.is_quick:
        _make_copy(work)
    elif lineage.copy != work.round.copy:
        work.save(copy=lineage.copy)


def absorb_workspace(work: RoundWork) -> None:
    """Merges the workspace into the copy, leaving conflicts for the task agent."""
    round, lineage = work.round, work.goal.lineage
    if round.conflicts is not None:
        return
    if "absorbing" not in round.progress:
        # An ignored file in the way of the merge has to be in the snapshot to count as a conflict.
        theirs = work.store.snapshot(round.folder)
        touched = [change.path for change in work.store.diff(Snapshot.parse(lineage.copy_base), theirs).files]
        work.note_progress(absorbing=[str(work.store.snapshot(work.board.workspace, include=touched)), str(theirs)])
    ours, theirs = map(Snapshot.parse, round.progress["absorbing"])
    base = Snapshot.parse(lineage.copy_base)
    conflicts = work.store.absorb(round.folder, base=base, ours=ours, theirs=theirs)
    with work.lease.writing():
        lineage.copy_base = str(Snapshot(ours.tree, base.ignored))
        lineage.save(update_fields=["copy_base"])
        work.save(conflicts=conflicts)


def begin_work(work: RoundWork) -> None:
    """Notes how the files are before the task agent starts, or goes on after a suspension."""
    round = work.round
    release_connection()
    guard = work.store.guard(round.folder, work.goal.protect)
    fields: dict[str, Any] = {"before": "", "base": ""}
    if now := _snapshot(work):
        before, base = _starting_points(work, now)
        fields = {"before": str(before), "base": str(base)}
    git = "" if detect_backend() is Backend.BUBBLEWRAP else work.store.git_fingerprint(round.folder)
    work.save(**fields, after="", guard=guard, at_work=True, progress=round.progress | {"git": git})


def measure(work: RoundWork, reported: list[str]) -> dict[str, Any]:
    """Puts protected paths back, and returns the round's fields for what changed. Also for a round cut short."""
    round, fields = work.round, {}
    if round.at_work:
        work.save()  # a worker that has lost the round must not touch its files
        release_connection()
        keep_in = round.data_folder / "replaced" / str(round.progress.get("measured", 0))
        restored = work.store.restore(round.folder, work.goal.protect, round.guard, keep_in=keep_in)
        progress = round.progress | {"measured": round.progress.get("measured", 0) + 1}
        fields = {"at_work": False, "guard": "", "restored": sorted({*round.restored, *restored}), "progress": progress}
        if detect_backend() is not Backend.BUBBLEWRAP and work.store.git_fingerprint(round.folder) != progress["git"]:
            work.warn(GIT_CHANGED)
    found = artifacts.collect(work.site("task", Mode.READ_ONLY), reported, round.data_folder / "artifacts")
    if round.at_work and round.before:
        kept = [each["path"] for each in found if each["place"] == "workspace" and each["file"]]
        fields |= _differences(work, round.before, round.base, _snapshot(work, include=kept))
    deleted = {change["path"] for change in fields.get("diff", {}).get("files", []) if change["status"] == "deleted"}
    return fields | {"artifacts": [each | {"exists": None} if each["path"] in deleted else each for each in found]}


def store_measurement(work: RoundWork, fields: dict[str, Any]) -> None:
    with work.lease.writing():
        was_at_work, restored_before = work.round.at_work, work.round.restored
        work.save(**fields)
        # With no snapshot, nobody can say that nothing changed.
        if was_at_work and (work.round.changed_files or not work.round.after) and not work.goal.changed_files:
            Goal.objects.filter(pk=work.goal.pk).update(changed_files=True)
        if work.round.restored != restored_before:
            data = {"round": work.round.number, "paths": work.round.restored[:100]}
            record(work.board, "round.protected_paths_restored", data, actor=CONTROLLER, goal_id=work.goal.pk)


def as_they_are(work: RoundWork, earlier_artifacts: list[dict[str, Any]]) -> dict[str, Any]:
    """The fields of a round that measures again without working."""
    release_connection()
    paths = [each["path"] for each in earlier_artifacts if each["place"] == "workspace" and each["exists"] is not None]
    fields = measure(work, paths)
    now = _snapshot(work)
    if now is None:
        return fields
    base = str(_base(work, now))
    return fields | {"before": str(now), "base": base} | _differences(work, str(now), base, now)


def has_new_copy(round: Round) -> bool:
    return round.copy == _copy_name(round)


def _copy_name(round: Round) -> str:
    return f"{round.goal_id}-{round.number}"


def _make_copy(work: RoundWork) -> None:
    board, lineage, name = work.board, work.goal.lineage, _copy_name(work.round)
    release_connection()
    try:
        work.store.snapshot(board.workspace)
    except WorkspaceTooLarge as error:
        with work.lease.writing():
            work.warn(f"{error} A copy could not be merged, so this goal is not isolated, and takes its turn.")
            Lineage.objects.filter(pk=lineage.pk).update(isolated=False)
            work.lease.set(state=Round.State.BLOCKED, lease_until=None)
            advance(board)
        raise Parked from None
    copy_workspace(board.workspace, folder_of(board, name), exclude=excluded_from(board))
    base = work.store.snapshot(folder_of(board, name))
    with work.lease.writing():
        lineage.copy, lineage.copy_base = name, str(base)
        lineage.save(update_fields=["copy", "copy_base"])
        work.save(copy=name)


def _snapshot(work: RoundWork, include: list[str] | None = None) -> Snapshot | None:
    try:
        return work.store.snapshot(work.round.folder, include=include or ())
    except WorkspaceTooLarge as error:
        work.warn(f"{error} So this round has no snapshot, no diff and no undo.")
        return None


def _starting_points(work: RoundWork, now: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Of the round's diff and of the goal's. Edits made while the round was suspended are not its to undo."""
    round = work.round
    before = _without_our_work(work, round.before, round.after, now) if round.before and round.after else now
    if before is None:
        work.warn(EDITS_OVERLAP)
        return now, Snapshot.parse(round.base)
    return before, _base(work, before)


def _base(work: RoundWork, before: Snapshot) -> Snapshot:
    """The files as they would be without the lineage's unconfirmed work: where the goal's own diff starts."""
    if work.round.kind == Round.Kind.RESOLVE:
        return Snapshot.parse(work.goal.lineage.copy_base)
    last = work.earlier_rounds().exclude(after="").exclude(base="").last()
    if last is None or last.copy != work.round.copy or last.goal.confirmed_at:
        return before
    return _without_our_work(work, last.base, last.after, before) or Snapshot.parse(last.base)


def _without_our_work(work: RoundWork, start: str, end: str, now: Snapshot) -> Snapshot | None:
    """`now` with the changes from `start` to `end` taken out, if they can be told from later ones."""
    first, last = Snapshot.parse(start), Snapshot.parse(end)
    if now.tree == last.tree:
        return first
    try:
        return Snapshot(work.store.plan(base=last, ours=now, theirs=first).tree, first.ignored)
    except MergeConflict:
        return None
    except SnapshotError:
        return now  # they are past the retention period


def _differences(work: RoundWork, before: str, base: str, after: Snapshot | None) -> dict[str, Any]:
    if after is None:
        return {}
    diff = work.store.diff(Snapshot.parse(before), after).to_json()
    whole = work.store.diff(Snapshot.parse(base), after).to_json() if base != before else None
    return {"after": str(after), "patch": diff.pop("patch"), "diff": diff, "goal_diff": whole}
