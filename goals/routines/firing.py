"""A routine's run, from its time or a call to its outcome. Each step is taken under the board's lock."""

from datetime import datetime
from typing import Any

from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_noop

from cybernetics.access import CONTROLLER, Actor, Right, rights_of
from cybernetics.audit import locked, record
from cybernetics.errors import Refusal
from cybernetics.jobs.lanes import surviving
from cybernetics.jobs.queue import enqueue
from goals.actions.prune import CLOSED
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from goals.models import Delivery, Lineage, Routine, RoutineRun, Status
from goals.repositories.writing import as_material
from goals.routines.schedule import times_after

Outcome = RoutineRun.Outcome

WATCH_TASK = "goals.watch"
RUNS_KEPT = 100
STILL_CHECKING = gettext_noop("An earlier run is still checking.")
GOAL_IS_OPEN = gettext_noop("Its last goal is unfinished, or waits for confirmation.")
FIX_IS_OPEN = gettext_noop("The pull request of its last goal is still open.")
FIX_IS_UNMERGED = gettext_noop(
    "A check still fails, but the branch of its last goal is not merged. Merge or delete it."
)
FIX_WAS_REJECTED = gettext_noop(
    "A check still fails, but the pull request of its last goal was closed. Revise that goal to try again."
)
OVERTAKEN = gettext_noop("The routine was changed or stopped while it was checking.")
NO_OWNER = gettext_noop("Its owner can no longer start goals here.")


def sweep() -> None:
    """Fires the routines that are due. A time fires once however many workers sweep, and missed ones make one run."""
    now = timezone.now()
    due = Routine.objects.filter(next_at__lte=now).order_by("next_at")
    for found in due.only("board").select_related("board"):
        with surviving(f"Firing {found.pk}"), locked(found.board):
            if routine := due.filter(pk=found.pk).select_related("board__organisation", "owner").first():
                due_at, routine.next_at = routine.next_at, next_time(routine, timezone.now())
                routine.save(update_fields=["next_at"])
                fire(RoutineRun(routine=routine), actor=CONTROLLER, dueAt=due_at)


def next_time(routine: Routine, after: datetime) -> datetime | None:
    return next(times_after(routine.cron, routine.zone, after), None) if routine.enabled else None


def fire(run: RoutineRun, *, actor: Actor, **data: Any) -> RoutineRun:
    """Under the lock. Starts the routine's goal or skips it. A watch is left `checking`, for a worker."""
    routine = run.routine
    data |= {"routineId": routine.pk, "title": str(routine), "note": run.note or None}
    record(routine.board, "routine.fired", data, actor=actor)
    if routine.runs.filter(outcome=Outcome.CHECKING).exists():
        end(run, Outcome.SKIPPED, STILL_CHECKING)
    elif not routine.watch:
        start_goal(run)
    elif obstacle := _obstacle(routine):
        end(run, Outcome.SKIPPED, obstacle)
    else:
        run.save()
        enqueue(WATCH_TASK, run.pk)
    old = routine.runs.values_list("pk", flat=True)[RUNS_KEPT:]
    routine.runs.filter(pk__in=list(old)).exclude(outcome=Outcome.CHECKING).delete()
    return run


def start_goal(run: RoutineRun, detail: str = "") -> None:
    """Under the lock. Ends the run by starting its goal, or with the reason why none can start."""
    routine = run.routine
    if obstacle := _obstacle(routine):
        return end(run, Outcome.SKIPPED, obstacle)
    if routine.watch and (reason := _why_no_second_fix(routine)):
        return end(run, Outcome.SKIPPED, reason)
    given = GoalInput(**routine.arguments | {"hidden_checks": routine.hidden_checks})
    owner = Actor("routine", routine.owner.username)
    try:
        goal = create_goal(routine.board, given, actor=owner, origin=routine.origin).goal
    except Refusal as refusal:
        return end(run, Outcome.FAILED, str(refusal))
    if run.note:
        quoted = as_material(f"a note that {run.called_by} sent when starting this goal", run.note)
        Lineage.objects.filter(pk=goal.lineage_id).update(material=quoted)
    run.goal = goal
    return end(run, Outcome.STARTED, detail)


def end(run: RoutineRun, outcome: RoutineRun.Outcome, detail: str = "") -> None:
    """Under the lock. A worker that still holds the run loses it, and its commands are killed."""
    run.outcome, run.detail, run.lease_until = outcome, detail, None
    run.save()
    data = {"routineId": run.routine_id, "title": str(run.routine), "reason": detail, "after": {"outcome": outcome}}
    record(run.routine.board, "routine.ran", data, actor=CONTROLLER, goal_id=run.goal_id or "")


def end_watch(routine: Routine) -> None:
    """Under the lock. Skips the run that is still checking, if there is one."""
    for run in routine.runs.filter(outcome=Outcome.CHECKING):
        end(run, Outcome.SKIPPED, OVERTAKEN)


def owner_has_access(routine: Routine) -> bool:
    return routine.owner.is_active and Right.DECIDE in rights_of(Actor.person(routine.owner), routine.board)


def stop_if_it_must(routine: Routine, *, actor: Actor) -> None:
    """Under the lock. Disables the routine if its board is archived, or its owner has lost access."""
    board = routine.board
    archived = Routine.objects.filter(pk=routine.pk).exclude(board__archived_at=None).exists()
    if not archived and owner_has_access(routine):
        return
    routine.enabled, routine.next_at = False, None
    routine.stopped_because = Routine.Stop.ARCHIVED if archived else Routine.Stop.OWNER
    routine.save(update_fields=["enabled", "next_at", "stopped_because"])
    data = {"routineId": routine.pk, "title": str(routine), "because": routine.stopped_because}
    record(board, "routine.stopped", data | {"before": {"enabled": True}, "after": {"enabled": False}}, actor=actor)
    end_watch(routine)


def _obstacle(routine: Routine) -> str:
    """Why no goal may start now. An earlier one counts too if it was taken up again, and so does a successor."""
    if not owner_has_access(routine):
        return NO_OWNER
    own = Q(lineage__goals__origin=routine.origin, board=routine.board)
    if routine.board.goals.filter(own, status__in=set(Status) - set(CLOSED)).exists():
        return GOAL_IS_OPEN
    # Until it is merged, the checks go on failing on the followed branch.
    if routine.watch and Delivery.objects.filter(own, state=Delivery.State.OPEN).exists():
        return FIX_IS_OPEN
    return ""


def _why_no_second_fix(routine: Routine) -> str:
    """Names an earlier fix that is on its way, or was rejected. It stops counting once the checks have passed."""
    fixes = routine.board.deliveries.filter(lineage__goals__origin=routine.origin)
    if passed := routine.runs.filter(outcome=Outcome.PASSED).first():
        fixes = fixes.filter(changed_at__gt=passed.at)
    if fixes.filter(state__in=(Delivery.State.PENDING, Delivery.State.FAILED, Delivery.State.PUSHED)).exists():
        return FIX_IS_UNMERGED
    return FIX_WAS_REJECTED if fixes.filter(state=Delivery.State.CLOSED, number__isnull=False).exists() else ""
