"""How a round ends, and what that does to its goal. All under the lock."""

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext_noop

from cybernetics.access import CONTROLLER
from cybernetics.audit import record
from cybernetics.jobs.queue import enqueue
from cybernetics.models import Board
from gate.removal import remove_tree
from goals.actions.deliver import deliver_if_unasked
from goals.actions.messages import give_notice
from goals.actions.order import Predecessor
from goals.actions.scheduling import advance, open_round
from goals.actions.state import move
from goals.control.decision import Decision
from goals.models import AgentRun, Goal, PauseCause, PauseReason, Round, Status

PAUSED_AS = {"met": (Status.MET, "goal.met"), "failed": (Status.FAILED, "goal.failed")}
STOPPED = Decision("cancelled", "The round was stopped before it finished. Its edits stay in the goal's copy.")
AUTO_CONFIRM_TASK = "goals.auto_confirm"
WITHOUT_THEM = gettext_noop(
    "Answer or continue, and it goes on without that work. Continue or revise that goal, and this one waits again."
)


def settle(round: Round, goal: Goal, decision: Decision) -> None:
    following = Round.Kind.STRENGTHEN if round.so_far.to_strengthen else Round.Kind.WORK
    _close(round, goal, decision)
    if goal.status == Status.SUPERSEDED:
        advance(goal.board)
        return
    goal.subgoal = decision.subgoal
    if decision.reason:
        _pause(goal, PauseReason(decision.reason), decision.note, round)
    elif round.single:
        _pause(goal, PauseReason.STEPPED, decision.note)
    else:
        open_round(goal, actor=CONTROLLER, in_terminal=round.in_terminal, kind=following)


def settle_stopped(round: Round) -> None:
    _close(round, current_goal(round), STOPPED)
    advance(round.board)


def follow_order(board: Board) -> None:
    """Call when a goal has ended, or begun to wait. Those that wait in vain pause, and those that need not, start."""
    waiting = list(board.rounds.filter(state=Round.State.BLOCKED, goal__awaited__isnull=False).select_related("goal"))
    predecessors = Predecessor.by_id(board, {each for round in waiting for each in round.goal.awaited or ()})
    for round in waiting:
        if lost := [predecessors[each] for each in round.goal.awaited or () if predecessors[each].is_given_up]:
            lines = [f"It comes after {each}, {each.fate}." for each in lost]
            decision = Decision("human-input", "\n".join([*lines, WITHOUT_THEM]), round.subgoal)
            goal = current_goal(round)
            goal.pause_cause = PauseCause.GIVEN_UP
            settle(round, goal, decision)
    if waiting:
        advance(board)


def restore_order(board: Board) -> None:
    """Call when a goal that was given up may be back. Those that paused for lack of it wait for it again."""
    paused = board.goals.filter(status=Status.PAUSED, pause_cause=PauseCause.GIVEN_UP)
    for goal in paused.select_related("lineage"):
        if not any(each.is_given_up for each in Predecessor.by_id(board, goal.awaited or ()).values()):
            goal.driven_at_round = goal.round_number + 1
            open_round(goal, actor=CONTROLLER, single=goal.rounds.get(number=goal.round_number).single)


def suspend(round: Round, goal: Goal, decision: Decision) -> None:
    """Out of budget: the round stays open, and goes on from its last step when a person raises it."""
    if goal.status == Status.SUPERSEDED:
        settle(round, goal, decision)
        return
    round.state, round.decision, round.lease_until = Round.State.SUSPENDED, decision.to_json(), None
    round.save()
    _pause(goal, PauseReason.BUDGET, decision.note)


def _close(round: Round, goal: Goal, decision: Decision) -> None:
    now = timezone.now()
    round.state, round.decision, round.settled_at = Round.State.SETTLED, decision.to_json(), now
    round.lease_until, round.resume_at, round.waits_for, round.progress = None, None, "", {}
    round.save()
    ended = AgentRun.State.FAILED if round.failed else AgentRun.State.STOPPED
    round.runs.filter(state=AgentRun.State.OPEN).update(state=ended, activity="", finished_at=now)
    if round.started_at and round.kind != Round.Kind.RECHECK:
        goal.lineage.rounds_counted += 1
        goal.lineage.save(update_fields=["rounds_counted"])
    data = {
        "round": round.number,
        "decision": round.decision,
        "met": round.verdict["met"] if round.verdict and not round.failed else None,
        "checks": [{"command": check["command"], "pass": check["pass"]} for check in round.checks],
        "restored": round.restored,
        "snapshots": {"before": round.before, "after": round.after},
    }
    record(goal.board, "round.settled", data, actor=CONTROLLER, goal_id=goal.pk)
    transaction.on_commit(lambda: remove_tree(round.data_folder / "sites"), robust=True)


def current_goal(round: Round) -> Goal:
    """Reads the round's goal again, since people may have changed it while the round ran."""
    goal = Goal.objects.select_related("lineage").get(pk=round.goal_id)
    goal.board = round.board
    return goal


def _pause(goal: Goal, reason: PauseReason, note: str, round: Round | None = None) -> None:
    goal.pause_reason, goal.pause_note = reason, note
    proof = round.proof if round else None
    status, event = PAUSED_AS.get(reason, (Status.PAUSED, "goal.paused"))
    told = {key: proof[key] for key in ("summary", "level", "reasons") if key in proof} if proof else {}
    level = {"proof": told} if told and status == Status.MET else {}
    move(goal, status, event, actor=CONTROLLER, round=goal.round_number, reason=reason, note=note, **level)
    if status == Status.MET and goal.lineage.copy:
        deliver_if_unasked(goal)
    # The board is read again, since an admin may have changed it while the round ran.
    standing = Board.objects.filter(pk=goal.board_id, auto_confirm_since__isnull=False)
    may_be_confirmed = round and (round.confirm_as_id or (goal.board.auto_confirm and standing.exists()))
    if status == Status.MET and round and not round.in_terminal and may_be_confirmed:
        enqueue(AUTO_CONFIRM_TASK, goal.board_id)  # the notice comes once it is known whether a person is needed
    else:
        give_notice(goal)
    advance(goal.board)
