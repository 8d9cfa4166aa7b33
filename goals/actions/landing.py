"""The one merge by which a goal's work enters a workspace: as soon as it is met, or when it is confirmed."""

import os
from dataclasses import replace
from pathlib import Path

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import record
from cybernetics.models import Board
from gate.snapshots import Edit, Snapshot, discard_copy
from gate.snapshots.apply import add_files
from gate.snapshots.summaries import folded, not_installed
from gate.snapshots.values import printable
from gate.workspace import store_of
from gate.workspace_secrets import DOTENV
from goals.actions import changes
from goals.actions.end_round import follow_order
from goals.actions.messages import give_notice
from goals.actions.state import move
from goals.models import Goal, Lineage, Round, Status
from goals.models.goals import folder_of

BY_STANDING_DECISION = gettext_noop("The board confirmed it by itself.")


def has_work(round: Round) -> bool:
    """Whether landing this measured round could change the workspace."""
    started_from = Snapshot.parse(round.goal.lineage.copy_base)
    return not Snapshot.parse(round.after).has_same_files(started_from) or bool(_new_ignored_files(round))


def land(change: changes.Change, round: Round, workspace: Snapshot) -> None:
    """Merges the files that the round measured into the workspace. On a MergeConflict, nothing has changed."""
    store = store_of(change.board)
    work = store.without(Snapshot.parse(round.after), _overwritten_ignored_files(round, workspace))
    target = store.plan(base=Snapshot.parse(round.goal.lineage.copy_base), ours=workspace, theirs=work)
    change.save(current=str(workspace), target=str(target))  # stored first, so that a sweep can finish it
    finish(change)


def finish(change: changes.Change) -> None:
    """Carries out a stored merge. Unless the controller began it, that confirms the goal."""
    board, actor = change.board, change.row.actor
    goal = Goal.objects.select_related("lineage", "board").get(pk=change.row.goal_id or "")
    round = goal.rounds.defer("patch").get(number=goal.round_number)
    is_whole = not left_behind(round, Snapshot.parse(change.row.current))
    snapshots = changes.write_files(change)
    if ignored := _new_ignored_files(round):
        add_files(round.folder, board.workspace, ignored)
        listing = store_of(board).snapshot(board.workspace).ignored
        change.save(target=str(replace(Snapshot.parse(change.row.target), ignored=listing)))
    with change.writing():
        goal.refresh_from_db()
        record(board, "goal.merged", snapshots, actor=actor, goal_id=goal.pk)
        release_copy(goal.lineage, has_landed=True)
        if actor.kind != CONTROLLER.kind:
            mark_confirmed(goal, change.row.target, change.row.warnings, actor=actor)
        changes.end(change)
    if is_whole:
        remove_copy(board, round.copy)


def mark_confirmed(goal: Goal, snapshot: str, warnings: list[str], *, actor: Actor) -> None:
    """Under the lock."""
    goal.confirmed_by, goal.confirmed_at, goal.confirmed_snapshot = actor.name, timezone.now(), snapshot
    goal.auto_confirmed = actor.kind == "standing"
    goal.member_name = goal.pause_reason = goal.pause_note = ""
    standing = {"standingDecision": True} if goal.auto_confirmed else {}
    move(goal, Status.CONFIRMED, "goal.confirmed", actor=actor, snapshot=snapshot, warnings=warnings, **standing)
    if goal.auto_confirmed:
        give_notice(goal, BY_STANDING_DECISION)
    follow_order(goal.board)


def release_copy(lineage: Lineage, *, has_landed: bool) -> None:
    """Under the lock. The lineage's next round gets a new copy. The folder stays until `remove_copy`."""
    if lineage.copy and has_landed:
        lineage.landed = [*lineage.landed, lineage.copy]
    lineage.copy = lineage.copy_base = ""
    lineage.save(update_fields=["landed", "copy", "copy_base"])


def remove_copy(board: Board, copy: str) -> None:
    if copy:
        discard_copy(folder_of(board, copy), trash=board.data_folder / "trash")


# Ignored files


def left_behind(round: Round, workspace: Snapshot | None) -> list[str]:
    """Returns the warning if the copy holds work that will not land, and so is kept. Installs are no such work."""
    paths = set(_changed_ignored_files(round))
    if workspace:
        paths.difference_update(_new_ignored_files(round))
        paths.update(edit.path for edit in _overwritten_ignored_files(round, workspace))
    histories = round.whole_diff.get("repositories", [])
    if not (paths or histories):
        return []
    warning = _("Ignored paths are not merged: %(paths)s. They are kept in %(folder)s for a week.")
    return [warning % {"paths": changes.named(histories + folded(paths)), "folder": round.folder}]


def spared_files(round: Round) -> list[str]:
    """Returns the ignored files that the work changed or deleted, and that stay as they are in the workspace."""
    stored = (edit.path for edit in _overwritten_ignored_files(round, Snapshot.parse(round.base)))
    return [path for path in (*_changed_ignored_files(round), *stored) if (round.board.workspace / path).is_file()]


def _changed_ignored_files(round: Round) -> dict[str, str]:
    """Returns the status of each ignored path that the work changed, outside installs."""
    base, work = Snapshot.parse(round.base), Snapshot.parse(round.after)
    changed = store_of(round.board).diff(base, work).ignored_paths if base.ignored != work.ignored else {}
    return {path: changed[path] for path in not_installed(changed)}


def _new_ignored_files(round: Round) -> list[str]:
    """Returns the ignored files that land too, such as a build's: they replace nothing, and decide no check."""
    harness = tuple(change["path"] for change in (round.harness or {}).get("changes", []))
    added = (path for path, status in _changed_ignored_files(round).items() if status == "added")
    free = (path for path in added if not os.path.lexists(round.board.workspace / path))
    # The values in a `.env` file are masked everywhere, so an agent could hide code behind one.
    return [path for path in free if not (printable(path).startswith(harness) or DOTENV.fullmatch(Path(path).name))]


def _overwritten_ignored_files(round: Round, workspace: Snapshot) -> list[Edit]:
    """Returns the work's edits of people's ignored files that are in snapshots, as uploads are."""
    store = store_of(round.board)
    if not (stored := set(store.kept_in(workspace))):
        return []
    edits = store.edits(Snapshot.parse(round.goal.lineage.copy_base), Snapshot.parse(round.after))
    if not (touched := [edit for edit in edits if edit.path in stored]):
        return []
    others = round.board.rounds.filter(diff__totalFiles__gt=0).exclude(copy=round.copy)
    files = (file for diff in others.values_list("diff", flat=True) if diff for file in diff["files"])
    made_by_goals = {file["path"] for file in files if file["status"] == "added"}
    ignored = store.ignored_among(round.board.workspace, [edit.path for edit in touched])
    return [edit for edit in touched if edit.path in ignored and printable(edit.path) not in made_by_goals]
