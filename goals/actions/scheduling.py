"""Opens rounds, and queues each once it has nothing left to wait for. All under the lock."""

from typing import Any

from django.db.models import Min
from django.utils import timezone

from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import record
from cybernetics.jobs.queue import enqueue
from cybernetics.models import Board
from goals.actions.order import Predecessor, waits_for
from goals.actions.state import move
from goals.models import Executor, Goal, Round, Status, WorkspaceChange

ROUND_TASK = "goals.work_on_round"
CHANGE_TO_FINISH = "a change to its files to finish ({})"


def open_round(goal: Goal, *, actor: Actor, **how: Any) -> Round:
    round = add_round(goal, actor=actor, **how)
    advance(goal.board)
    return round


def add_round(
    goal: Goal, *, actor: Actor, single: bool = False, in_terminal: bool = False, kind: Round.Kind = Round.Kind.WORK
) -> Round:
    """Saves the goal's next round, which stays blocked until `advance` is called."""
    goal.round_number += 1
    if goal.executor == Executor.PERSISTENT and not goal.member_name:
        goal.member_name = f"teammate-{goal.pk.removeprefix('cyb-')[:6]}-{goal.round_number}"
    direction = {name: getattr(goal, name) for name in ("subgoal", "role", "depth", "executor", "agent")}
    round = Round(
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
    round.save()
    move(goal, Status.PENDING, "round.opened", actor=actor, round=round.number, **direction)
    return round


def advance(board: Board) -> None:
    """Call after anything that may have freed the workspace or ended a wait: queues the rounds that can now run."""
    blocked = Round.objects.filter(board=board, state=Round.State.BLOCKED).select_related("goal__lineage")
    if not blocked:
        return
    changes = dict(board.changes.filter(state=WorkspaceChange.State.PENDING).values_list("copy", "kind"))
    still_open = Round.objects.filter(board=board, state__in=Round.OPEN)
    first_open = dict(still_open.order_by().values_list("goal__lineage").annotate(Min("pk")))
    predecessors = Predecessor.by_id(board, {each for round in blocked for each in round.goal.awaited or ()})
    landing = ""
    for round in blocked:
        round.board, lineage = board, round.goal.lineage
        if round.goal.awaited is not None:
            if owed := waits_for(predecessors[each] for each in round.goal.awaited):
                _keep_waiting(round, owed)
                continue
            _release(round)
        reason = ""
        if round.is_landing:
            reason = landing = landing or landing_waits_for(round)
        elif first_open[lineage.pk] != round.pk:
            reason = f"the last round of {round.goal.parent_id} to finish"
        elif lineage.copy in changes and (lineage.copy or not round.is_quick):
            reason = CHANGE_TO_FINISH.format(changes[lineage.copy])
        if reason:
            _keep_waiting(round, reason)
        else:
            queue(round)


def landing_waits_for(round: Round) -> str:
    """Says what keeps a met round from landing now, or nothing. A round that waits for a person holds up no other."""
    if change := round.board.changes.filter(copy="", state=WorkspaceChange.State.PENDING).first():
        return CHANGE_TO_FINISH.format(change.kind)
    at_work = round.board.rounds.filter(state__in=(Round.State.QUEUED, Round.State.RUNNING), stop_requested=False)
    if round.state != Round.State.BLOCKED and round.is_landing:
        return ""  # it was the first, and has caught up
    return "another goal to land" if at_work.filter(is_landing=True).exists() else ""


def queue(round: Round) -> None:
    """Offers the round to the workers. Whoever held it before can no longer write."""
    round.state, round.queued_at = Round.State.QUEUED, timezone.now()
    round.lease_until, round.waits_for, round.resume_at = None, "", None
    round.save(update_fields=["state", "queued_at", "lease_until", "waits_for", "resume_at"])
    if not round.in_terminal:
        enqueue(ROUND_TASK, round.pk)


def _release(round: Round) -> None:
    """Ends a goal's wait for the goals before it. Whatever becomes of those later, it does not wait again."""
    goal = round.goal
    Goal.objects.filter(pk=goal.pk).update(awaited=None)
    data = {"round": round.number, "waitedFor": goal.awaited, "isolated": goal.lineage.isolated}
    record(round.board, "goal.released", data, actor=CONTROLLER, goal_id=goal.pk)


def _keep_waiting(round: Round, reason: str) -> None:
    if round.waits_for != reason:
        Round.objects.filter(pk=round.pk).update(waits_for=reason)
