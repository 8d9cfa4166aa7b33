"""Opens rounds, and hands out the turn on a workspace. All under the lock."""

from django.db.models import Exists, Min, OuterRef
from django.utils import timezone

from cybernetics.access import Actor
from cybernetics.jobs.queue import enqueue
from cybernetics.models import Board
from goals.actions.state import move
from goals.models import Depth, Executor, Goal, Lineage, Round, Status, WorkspaceChange

ROUND_TASK = "goals.work_on_round"


def open_round(
    goal: Goal, *, actor: Actor, single: bool = False, in_terminal: bool = False, kind: Round.Kind = Round.Kind.WORK
) -> Round:
    goal.round_number += 1
    if goal.executor == Executor.PERSISTENT and not goal.member_name:
        goal.member_name = f"teammate-{goal.pk.removeprefix('cyb-')[:6]}-{goal.round_number}"
    direction = {name: getattr(goal, name) for name in ("subgoal", "role", "depth", "executor")}
    round = Round.objects.create(
        board=goal.board,
        goal=goal,
        number=goal.round_number,
        kind=kind,
        single=single,
        in_terminal=in_terminal,
        brief=goal.brief,
        member_name=goal.member_name if goal.executor == Executor.PERSISTENT else "",
        **direction,
    )
    move(goal, Status.PENDING, "round.opened", actor=actor, round=round.number, **direction)
    advance(goal.board)
    return round


def advance(board: Board) -> None:
    """Call after anything that may have freed the workspace: queues, in order, the rounds that can now run."""
    writing = Round.objects.filter(goal__lineage=OuterRef("pk"), state__in=Round.ACTIVE, depth=Depth.FULL)
    Lineage.objects.filter(~Exists(writing), board=board, holds_turn=True).update(holds_turn=False)
    blocked = list(board.rounds.filter(state=Round.State.BLOCKED).select_related("goal__lineage"))
    if not blocked:
        return
    holder = turn_holder(board)
    changes = {change.copy: change for change in board.changes.filter(state=WorkspaceChange.State.PENDING)}
    still_open = Round.objects.filter(
        goal__lineage__in={round.goal.lineage_id for round in blocked}, state__in=Round.OPEN
    )
    first_open = dict(still_open.order_by().values_list("goal__lineage").annotate(Min("pk")))
    for round in blocked:
        lineage = round.goal.lineage
        needs_turn = not (round.is_quick or lineage.isolated)
        change = changes.get(lineage.copy) if needs_turn or lineage.copy else None
        if first_open[lineage.pk] != round.pk:
            _keep_waiting(round, f"the last round of {round.goal.parent_id} to finish")
        elif change:
            _keep_waiting(round, f"a change to its files to finish ({change.kind})")
        elif needs_turn and holder and holder.lineage_id != lineage.pk:
            _keep_waiting(round, f"its turn on the workspace, which “{holder.title}” ({holder.pk}) has")
        else:
            if needs_turn and not holder:
                Lineage.objects.filter(pk=lineage.pk).update(holds_turn=True)
                holder = round.goal
            queue(round)


def turn_holder(board: Board) -> Goal | None:
    """The newest goal of the lineage that has the turn."""
    holding = Lineage.objects.filter(board=board, holds_turn=True)
    return Goal.objects.filter(lineage__in=holding).order_by("-created_at").first()


def queue(round: Round) -> None:
    """Offers the round to the workers. Whoever held it before can no longer write."""
    round.state, round.queued_at = Round.State.QUEUED, timezone.now()
    Round.objects.filter(pk=round.pk).update(
        state=round.state, queued_at=round.queued_at, lease_until=None, waits_for=""
    )
    if not round.in_terminal:
        enqueue(ROUND_TASK, round.pk)


def _keep_waiting(round: Round, reason: str) -> None:
    if round.waits_for != reason:
        Round.objects.filter(pk=round.pk).update(waits_for=reason)
