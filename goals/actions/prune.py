"""Retention: old copies go by themselves, and the bulk of old work when the operator asks.

Rounds with their results and diffs, messages and the audit log stay.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from cybernetics.access import CONTROLLER, Actor, Right, authorise
from cybernetics.audit import locked, record
from cybernetics.jobs.connections import release_connection
from cybernetics.models import Board
from gate.removal import remove_tree
from gate.snapshots import SnapshotError, set_ups
from gate.workspace import store_of
from goals.actions.landing import release_copy, remove_copy
from goals.models import AgentRun, CheckRun, Goal, Lineage, Round, RoutineRun, Status, Step, WorkspaceChange
from goals.models.goals import folder_of
from goals.models.rounds import Progress
from goals.models.routines import watches_folder

logger = logging.getLogger(__name__)

COPY_DAYS = 7
# No upload or clone that is still alive leaves its files untouched for so long.
LEFTOVER_SECONDS = 6 * 3600
LEFTOVERS = ("tmp*.upload*", "boards/*/incoming/*", "boards/*/trash/*", "boards/*/mirror/tmp*", "boards/*/proofs/*")
CLOSED = (Status.CONFIRMED, Status.CANCELLED, Status.SUPERSEDED)
# The board is locked for one batch at a time.
ROUNDS_AT_ONCE = 100
# Covers a snapshot that has been taken, but not yet saved on its round.
GRACE_SECONDS = 3600


def free_disk() -> None:
    """Removes what killed processes left, old set-ups, and the copies that nobody has needed for `COPY_DAYS`."""
    for path in (path for pattern in LEFTOVERS for path in settings.HOME.glob(pattern)):
        with suppress(FileNotFoundError):
            if time.time() - path.lstat().st_mtime > LEFTOVER_SECONDS:
                remove_tree(path)
    before = timezone.now() - timedelta(days=COPY_DAYS)
    for board in Board.objects.all():
        if folders := list((board.data_folder / "copies").glob("*-*")):
            for lineage in _given_up(board, before):
                _shelve(board, lineage, before)
            _remove_released_copies(board, folders, before)
            set_ups.prune(board.data_folder / "copies")


def _given_up(board: Board, before: datetime) -> QuerySet[Lineage]:
    """Returns the idle lineages with a copy whose goal was cancelled, or was left unmet in a terminal."""
    in_terminal = Q(rounds__number=F("round_number"), rounds__in_terminal=True)
    goals = board.goals.filter(Q(status=Status.CANCELLED) | Q(in_terminal, status__in=(Status.PAUSED, Status.FAILED)))
    return board.lineages.filter(pk__in=goals.values("lineage")).exclude(copy="").exclude(_used_since(board, before))


def _shelve(board: Board, lineage: Lineage, before: datetime) -> None:
    """Releases a copy, and keeps its work as snapshots, which the lineage's next round brings back."""
    copy = lineage.copy
    release_connection()
    try:
        work = store_of(board).snapshot(folder_of(board, copy))
    except SnapshotError as error:
        logger.warning("The copy %s stays, since its work could not be stored: %s", copy, error)
        return
    with locked(board):
        if _given_up(board, before).filter(pk=lineage.pk, copy=copy).exists():
            board.lineages.filter(pk=lineage.pk, shelved=[]).update(shelved=[lineage.copy_base, str(work)])
            release_copy(lineage, has_landed=False)
            goal = lineage.goals.latest("created_at")
            record(board, "goal.copy_shelved", {"copy": copy}, actor=CONTROLLER, goal_id=goal.pk)


def _remove_released_copies(board: Board, folders: list[Path], before: datetime) -> None:
    """Removes the copies that were shelved, kept for ignored files or cut short, and the folders named after them."""
    idle = board.lineages.exclude(_used_since(board, before))
    copy_by_goal = dict(board.goals.filter(lineage__in=idle).values_list("pk", "lineage__copy"))
    for folder in folders:
        goal_id, _, rest = folder.name.removeprefix(".").rpartition("-")
        if goal_id in copy_by_goal and copy_by_goal[goal_id] != f"{goal_id}-{rest.partition('.')[0]}":
            remove_copy(board, folder.name)


def prune_board(board: Board, before: datetime, *, actor: Actor, dry_run: bool = False) -> Counter[str]:
    """Returns how many `rounds`, `steps` and `snapshotObjects` went. A dry run cannot count the last."""
    authorise(actor, board, Right.OPERATE)
    removed = Counter[str]()
    old = board.rounds.exclude(goal__lineage__in=_live_lineages(board, before))
    keys = list(old.values_list("pk", flat=True))
    for start in range(0, len(keys), ROUNDS_AT_ONCE):
        removed += _prune_rounds(board, old.filter(pk__in=keys[start : start + ROUNDS_AT_ONCE]), actor, dry_run)
    with locked(board):
        forgotten = _summarised_steps(board, before)
        steps = forgotten.count()
        removed["steps"] += steps
        if steps and not dry_run:
            forgotten.delete()
            record(board, "retention.conversation_pruned", {"steps": steps}, actor=actor)
    if dry_run:
        return removed
    with locked(board):
        routine_runs = RoutineRun.objects.filter(routine__board=board, at__lt=before)
        if runs := routine_runs.exclude(outcome=RoutineRun.Outcome.CHECKING).delete()[0]:
            record(board, "retention.routine_runs_pruned", {"runs": runs}, actor=actor)
        closed = board.pull_proofs.filter(is_open=False, queued_at__lt=before).exclude(head="")
        if reports := closed.update(head="", report=""):  # the row stays, so that no command is obeyed twice
            record(board, "retention.pull_reports_pruned", {"reports": reports}, actor=actor)
        # Check runs only save running a check again, so the record loses nothing.
        CheckRun.objects.filter(lineage__board=board).exclude(lineage__in=_live_lineages(board, before)).delete()
    remove_dead_watches(board)
    removed["snapshotObjects"] = _prune_snapshots(board, before, actor)
    return removed


def remove_dead_watches(board: Board) -> None:
    """Removes the folders that killed workers left. It lists them first, so that it spares one made meanwhile."""
    folders = list(watches_folder(board).glob("*"))
    checking = RoutineRun.objects.filter(routine__board=board, outcome=RoutineRun.Outcome.CHECKING)
    in_use = {run.folder_name for run in checking}
    for folder in folders:
        if folder.name not in in_use:
            remove_tree(folder)


def _live_lineages(board: Board, before: datetime) -> QuerySet[Lineage]:
    """Returns the lineages to keep: recent ones, and however old, those that can still go on or be confirmed."""
    unfinished = Q(pk__in=board.goals.exclude(status__in=CLOSED).values("lineage"))
    return board.lineages.filter(~Q(copy="") | ~Q(shelved=[]) | unfinished | _used_since(board, before))


def _used_since(board: Board, before: datetime) -> Q:
    """Of a lineage: something happened to it since then, or is happening now."""
    rounds = board.rounds.filter(Q(state__in=Round.OPEN) | Q(settled_at__gte=before))
    return (
        Q(pk__in=board.goals.filter(updated_at__gte=before).values("lineage"))
        | Q(pk__in=rounds.values("goal__lineage"))
        | Q(pk__in=_live_changes(board, before).exclude(goal=None).values("goal__lineage"))
    )


def _live_changes(board: Board, before: datetime) -> QuerySet[WorkspaceChange]:
    return board.changes.filter(Q(state=WorkspaceChange.State.PENDING) | Q(created_at__gte=before))


def _prune_rounds(board: Board, old: QuerySet[Round], actor: Actor, dry_run: bool) -> Counter[str]:
    with locked(board):
        found = list(old.only("board", "goal", "number", "copy"))
        steps = Step.objects.filter(run__round__in=found)
        with_steps = set(steps.order_by().values_list("run__round", flat=True).distinct())
        rounds = [round for round in found if round.pk in with_steps or round.data_folder.exists()]
        removed = Counter(rounds=len(rounds), steps=steps.count())
        if dry_run or not rounds:
            return removed
        steps.delete()
        data = {
            "steps": removed["steps"],
            "rounds": [{"goalId": each.goal_id, "round": each.number} for each in rounds],
        }
        record(board, "retention.rounds_pruned", data, actor=actor)
    for round in rounds:
        remove_tree(round.data_folder)
        remove_copy(board, round.copy)  # one that was kept for its ignored files
    return removed


def _summarised_steps(board: Board, before: datetime) -> QuerySet[Step]:
    """Returns the session agent's old steps from before its latest summary, which it never reads again."""
    steps = Step.objects.filter(run__board=board, run__agent=AgentRun.Agent.SESSION)
    summary = steps.filter(kind=Step.Kind.SUMMARY).last()
    through = summary.data["through"] if summary else 0
    return steps.filter(pk__lte=through, at__lt=before).exclude(run__state=AgentRun.State.OPEN)


def _prune_snapshots(board: Board, before: datetime, actor: Actor) -> int:
    store = store_of(board)
    if not store.git_dir.exists():
        return 0
    with locked(board):
        needed = set(_needed_snapshots(board, before))
    release_connection()
    if objects := store.prune(needed, grace_seconds=GRACE_SECONDS):
        with locked(board):
            record(board, "retention.snapshots_pruned", {"objects": objects, "olderThan": before}, actor=actor)
    return objects


def _needed_snapshots(board: Board, before: datetime) -> Iterator[str]:
    live = _live_lineages(board, before)
    for copy_base, shelved in live.values_list("copy_base", "shelved"):
        yield from (copy_base, *shelved)
    for pair in Goal.objects.filter(lineage__in=live).values_list("confirmed_snapshot", "ignored_harness"):
        yield from pair
    for pair in _live_changes(board, before).values_list("current", "target"):
        yield from pair
    rounds = board.rounds.filter(goal__lineage__in=live)
    for *snapshots, progress in rounds.values_list("guard", "before", "after", "base", "progress"):
        so_far = Progress.of(progress)
        yield from (*snapshots, so_far.before_set_up)
        yield from (so_far.incoming.get(name, "") for name in ("shared", "files", "base", "copy"))
