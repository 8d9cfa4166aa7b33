"""A person lets a goal's work change the tests, leave old failures as they are, or do without a copy."""

from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right
from cybernetics.audit import record
from cybernetics.errors import Conflict
from goals.actions.start import resume
from goals.actions.state import ANY_STATE, Seen, changing_goal, require_status
from goals.models import Goal, Lineage, PauseCause, Round, Status


def has_changes_to_allow(round: Round) -> bool:
    """Whether a paused goal's latest round changed or lost tests in a way that a person can allow."""
    asks = round.found_harness.needs_permission or any(check.lost for check in round.results)
    return asks and round.state == Round.State.SETTLED


def allow_changes(
    goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE, in_terminal: bool = False, confirm: bool = False
) -> Round:
    """Allows the versions that its latest round recorded, whatever is on disk by now, and finishes measuring it.

    With `confirm`, the actor also confirms the goal, if those very files are then met and there is no warning.
    """
    with changing_goal(goal, actor=actor, right=Right.ANSWER, seen=seen):
        round = _paused_round(goal)
        if not has_changes_to_allow(round):
            raise Conflict(_("This goal is not waiting for changes to its tests to be allowed."))
        changes = round.found_harness.changes
        lost = sorted({name for check in round.results for name in check.lost})
        goal.allowed |= {
            "by": actor.name,
            "files": {change.path: change.id for change in changes},
            "tests": sorted({*goal.allowed.get("tests", ()), *lost}),
        }
        data = {"round": round.number, "paths": [each.path for each in changes if not each.allowed], "tests": lost}
        record(goal.board, "goal.changes_allowed", data, actor=actor, goal_id=goal.pk)
        return _finish_measuring(goal, round, actor, in_terminal=in_terminal, confirm=confirm)


def accept_failures(
    goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE, in_terminal: bool = False, confirm: bool = False
) -> Round:
    """Accepts its latest round's `old_failures` as known, and finishes measuring it. See `allow_changes`."""
    with changing_goal(goal, actor=actor, right=Right.ANSWER, seen=seen):
        round = _paused_round(goal)
        if not (tests := round.old_failures) or round.state != Round.State.SETTLED:
            raise Conflict(_("Failures can be accepted only if all that are left were there before the work."))
        goal.allowed |= {"failuresBy": actor.name, "failures": sorted({*goal.allowed.get("failures", ()), *tests})}
        data = {"round": round.number, "tests": tests}
        record(goal.board, "goal.failures_accepted", data, actor=actor, goal_id=goal.pk)
        return _finish_measuring(goal, round, actor, in_terminal=in_terminal, confirm=confirm)


def allow_work_in_place(goal: Goal, *, actor: Actor, seen: Seen = ANY_STATE, in_terminal: bool = False) -> Round:
    """Lets a goal whose workspace is too large to copy go on in the workspace itself, with no undo and no proof."""
    with changing_goal(goal, actor=actor, right=Right.DECIDE, seen=seen):
        require_status(goal, Status.PAUSED)
        if goal.pause_cause != PauseCause.TOO_LARGE:
            raise Conflict(_("This goal's workspace is not too large to copy, so it does not work in place."))
        Lineage.objects.filter(pk=goal.lineage_id).update(in_place=True)
        record(goal.board, "goal.in_place_allowed", {"round": goal.round_number}, actor=actor, goal_id=goal.pk)
        single = goal.rounds.get(number=goal.round_number).single
        return resume(goal, actor=actor, single=single, in_terminal=in_terminal)


def _paused_round(goal: Goal) -> Round:
    """Returns a paused goal's latest round. One that was imported may have none, and gets an empty one."""
    require_status(goal, Status.PAUSED)
    return goal.rounds.defer("patch", "goal_diff").filter(number=goal.round_number).first() or Round()


def _finish_measuring(goal: Goal, round: Round, actor: Actor, *, in_terminal: bool, confirm: bool) -> Round:
    # The gap that the person has just decided on is closed, and so is any stall over it.
    goal.subgoal, goal.answered_at_round = round.subgoal, round.number + 1
    recheck = resume(goal, actor=actor, single=round.single, in_terminal=in_terminal, kind=Round.Kind.RECHECK)
    if confirm:
        recheck.confirm_as = actor.user
        recheck.save(update_fields=["confirm_as"])
    return recheck
