"""What a plan's page shows: its goals as they are planned, and once it is accepted, as they now are."""

from dataclasses import dataclass

from django.db.models import QuerySet

from cybernetics.models import Board
from goals.actions.order import in_order, newest_of
from goals.actions.plans import planned_goals
from goals.inputs import PlannedGoal
from goals.models import Goal, Proposal, Status
from goals.projections.goals import listed

UNDER_WAY = (Status.PENDING, Status.RUNNING, Status.PAUSED, Status.FAILED, Status.MET)


@dataclass(frozen=True)
class Node:
    number: int
    stage: int
    """Goals of one stage do not wait for each other."""
    after: list[int]
    planned: PlannedGoal
    goal: Goal | None

    @property
    def shown(self) -> Goal | PlannedGoal:
        return self.goal or self.planned


def nodes_of(plan: Proposal) -> list[Node]:
    """Numbered so that each comes after all that it waits for."""
    planned = {each.key: each for each in planned_goals(plan)}
    earlier = {key: each.after for key, each in planned.items()}
    goals: dict[str, Goal] = {}
    if started := plan.arguments.get("started"):
        current = listed(Goal.objects.filter(lineage__plan=plan).exclude(status=Status.SUPERSEDED))
        by_lineage = {goal.lineage_id: goal for goal in current}
        newest = newest_of(plan.board, [*started, *(each for goal in current for each in goal.after)])
        goals = {key: by_lineage[newest[first].lineage_id] for key, first in zip(planned, started, strict=True)}
        # A revision may have changed the order.
        keys = {goal.lineage_id: key for key, goal in goals.items()}
        lineages = {key: [newest[each].lineage_id for each in goal.after] for key, goal in goals.items()}
        earlier = {key: [keys[each] for each in before if each in keys] for key, before in lineages.items()}
    stages: dict[str, int] = {}
    for key in in_order(earlier):
        stages[key] = max((stages[each] + 1 for each in earlier[key]), default=0)
    numbers = {key: number for number, key in enumerate(sorted(planned, key=stages.__getitem__), 1)}
    return [
        Node(number, stages[key], sorted({numbers[each] for each in earlier[key]}), planned[key], goals.get(key))
        for key, number in numbers.items()
    ]


def under_way(board: Board) -> QuerySet[Proposal]:
    unfinished = board.goals.filter(status__in=UNDER_WAY, lineage__plan__isnull=False).order_by()
    return Proposal.objects.filter(pk__in=unfinished.values("lineage__plan")).order_by("-id")
