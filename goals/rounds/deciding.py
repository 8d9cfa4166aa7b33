"""Gathers what the pure decision needs from a round and its goal's history."""

from django.db.models import QuerySet

from cybernetics.config import settings_of
from cybernetics.jobs.prepared import prepared
from gate.snapshots import Snapshot
from goals.control import stalls
from goals.control.decision import Decision, History, Result, decide
from goals.control.results import Triage, Verdict
from goals.models import Goal, Round
from goals.rounds.work import RoundWork


def decision_for(work: RoundWork, *, out_of_budget: str = "") -> Decision:
    """Under the lock."""
    round, settings = work.round, settings_of(work.board.organisation_id)
    [goal] = _goal_now(round.goal_id)
    verdict = Verdict.model_validate(round.verdict) if round.verdict else None
    result = Result(
        subgoal=round.subgoal,
        verdict=verdict,
        triage=Triage.model_validate(round.triage or {}),
        quick=round.is_quick,
        out_of_budget=out_of_budget,
        failed=round.failed,
        fallbacks=tuple(
            "The {role} agent fell back from {from} to the session model ({trigger}): {reason}".format_map(fallback)
            for fallback in round.fallbacks
        ),
    )
    history = History(
        rounds_since_driven=round.number - goal.driven_at_round + 1,
        rounds_in_all=goal.lineage.rounds_counted + 1,
        rounds_per_subgoal=settings.rounds_per_subgoal,
        max_rounds=settings.max_rounds,
        stall=_stall(work, goal) if verdict and not verdict.met else "",
    )
    return decide(result, history)


@prepared
def _goal_now(goal_id: str) -> QuerySet[Goal]:
    return Goal.objects.filter(pk=goal_id).select_related("lineage")


def _stall(work: RoundWork, goal: Goal) -> str:
    if within_round := work.round.progress.get("stall"):
        return str(within_round)
    if work.round.is_quick:
        return ""
    earlier = work.earlier_rounds().filter(goal=goal, number__gte=goal.answered_at_round, failed="", verdict__met=False)
    return stalls.stall(_trace(work.round), [_trace(round) for round in earlier])


def _trace(round: Round) -> stalls.Trace:
    before, after = (Snapshot.parse(each).tree if each else "" for each in (round.before, round.after))
    return stalls.Trace(
        number=round.number,
        before=before,
        after=after,
        failing=frozenset(check["command"] for check in round.failing_checks),
        has_checks=bool(round.checks),
        gaps=tuple(Verdict.model_validate(round.verdict).gaps),
    )
