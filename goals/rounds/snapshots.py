"""What a round records of its files: snapshots, protected paths, artifacts and the diff."""

import os
import re
from collections.abc import Iterable
from typing import Any

from cybernetics.jobs.connections import release_connection
from gate import artifacts
from gate.sandbox import Backend, Mode, detect_backend
from gate.snapshots import Snapshot, WorkspaceTooLarge
from gate.snapshots.merge import OURS, THEIRS
from gate.snapshots.values import MAX_TEXT_BYTES
from goals.models import AgentRun, Round
from goals.rounds.context import RoundContext
from goals.rounds.conventions import text_in_workspace

MARKER = re.compile(rf"^(<{{7}} {OURS}|>{{7}} {THEIRS})\s*$", re.M)
GIT_CHANGED = "The workspace's .git changed during this round. This sandbox can only report that, not prevent it."
HOLDS_A_SECRET = "The changes hold a secret. It is in the files, and shows as [masked] here and in downloads."


def take(context: RoundContext, include: Iterable[str] = ()) -> Snapshot | None:
    """Returns a snapshot of the round's copy. None if it works in place, or if the copy has grown too large."""
    if not context.round.copy:
        return None
    release_connection()
    try:
        return context.store.snapshot(context.round.folder, include=include)
    except WorkspaceTooLarge as error:
        context.warn(f"{error} So this round has no snapshot, no diff and no undo.")
        return None


def begin_work(context: RoundContext) -> None:
    """Records the protected paths before the task agent starts, or goes on after a suspension."""
    round = context.round
    release_connection()
    guard = context.store.guard(round.folder, context.goal.protect)
    git = "" if detect_backend() is Backend.BUBBLEWRAP else context.store.git_fingerprint(round.folder)
    context.save(after="", guard=guard, at_work=True, progress=round.progress | {"git": git})


def record_work(context: RoundContext, reported: list[str], **fields: Any) -> None:
    """Puts protected paths back, and stores what changed together with `fields`. Also for a round cut short."""
    round = context.round
    was_at_work, restored_before = round.at_work, round.restored
    if was_at_work:
        fields |= end_work(context)
    found = artifacts.collect(context.site("task", Mode.READ_ONLY), reported, round.data_folder / "artifacts")
    after = take(context, include=_artifacts_to_store(context, found)) if round.before else None
    if after or round.after:
        fields |= differences(context, after or Snapshot.parse(round.after))
    deleted = {change["path"] for change in fields.get("diff", {}).get("files", []) if change["status"] == "deleted"}
    with context.lease.writing():
        context.save(
            **fields, artifacts=[each | {"exists": None} if each["path"] in deleted else each for each in found]
        )
        if round.patch != fields.get("patch", round.patch):
            context.warn(HOLDS_A_SECRET)
        # With no snapshot, nobody can say that nothing changed.
        if was_at_work and (round.changed_files or not round.after):
            context.save_goal(changed_files=True)
        if round.restored != restored_before:
            context.record("round.protected_paths_restored", paths=round.restored[:100])


def differences(context: RoundContext, after: Snapshot) -> dict[str, Any]:
    """Returns the round's fields for these files: its own diff, and the goal's if that is another."""
    round = context.round
    diff = context.store.diff(Snapshot.parse(round.before), after).to_json()
    whole = context.store.diff(Snapshot.parse(round.base), after).to_json() if round.base != round.before else None
    return {"after": str(after), "patch": diff.pop("patch"), "diff": diff, "goal_diff": whole}


def measure_again(context: RoundContext, files: dict[str, Any]) -> None:
    """Stores the round's new files, and sends it back to its checks. Call it inside `lease.writing`."""
    round = context.round
    context.record("round.measurement_dropped", before={"snapshot": round.after}, after={"snapshot": files["after"]})
    context.save(**files)
    context.save_progress(catch_ups=round.so_far.catch_ups + 1)
    drop_measurement(context)


def drop_measurement(context: RoundContext) -> None:
    """Forgets what was measured, and sends the round back to its checks. Call it inside `lease.writing`."""
    context.save(checks=[], verdict=None, harness=None, proof=None, triage=None, stage=Round.Stage.CHECKS)
    context.save_progress(set_up_failure="")
    context.round.runs.exclude(agent=AgentRun.Agent.TASK).update(state=AgentRun.State.STOPPED)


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


def end_work(context: RoundContext) -> dict[str, Any]:
    """Puts protected paths back, and returns the round's fields."""
    round = context.round
    context.save()  # a worker that has lost the round must not touch its files
    release_connection()
    keep_in = round.data_folder / "replaced" / str(round.so_far.measured)
    restored = context.store.restore(round.folder, context.goal.protect, round.guard, keep_in=keep_in)
    if detect_backend() is not Backend.BUBBLEWRAP and context.store.git_fingerprint(round.folder) != round.so_far.git:
        context.warn(GIT_CHANGED)
    progress = round.progress | {"measured": round.so_far.measured + 1}
    return {"at_work": False, "guard": "", "restored": sorted({*round.restored, *restored}), "progress": progress}


def _artifacts_to_store(context: RoundContext, found: list[dict[str, Any]]) -> list[str]:
    """Returns the artifacts to store and land even if ignored: those that replace no file in the workspace."""
    paths = (each["path"] for each in found if each["place"] == "workspace" and each["file"])
    return [path for path in paths if not os.path.lexists(context.board.workspace / path)]
