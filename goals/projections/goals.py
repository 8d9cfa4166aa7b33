"""The JSON of goals and rounds, and the queries that load all that it reads."""

from dataclasses import asdict
from datetime import datetime
from typing import Any, Self

from django.db.models import Case, Exists, F, OuterRef, QuerySet, Subquery, Sum, When

from cybernetics import limits
from cybernetics.config import settings_of
from gate.proof.levels import unrecorded
from gate.proof.results import Proof
from goals import spending
from goals.actions.start import deferred_origin
from goals.models import AgentRun, Goal, PauseReason, Revision, Round, Status
from goals.projections.shapes import IfAny, IsSet, Json, Shape, source
from goals.projections.standing import AWAITS_APPROVAL, LATEST_ROUND, PLACE
from goals.projections.usage import Usage, usage_of
from goals.reverting import UNDONE

HARNESS_KEYS = ("path", "status", "files", "allowed")


class RoundJson(Shape):
    round: int = source("number")
    state: str
    stage: str
    kind: str
    subgoal: str
    brief: str
    role: str
    depth: str
    executor: str
    agent: str
    """The outside agent that did the task step. Empty for our own."""
    brief_changes: list[str]
    report: Json | None
    artifacts: list[Json]
    screenshots: list[str]
    checks: list[Json]
    verdict: Json | None
    harness: Json | None
    """What the lineage changed of the tests and of how they run: `changes`, `totalChanges`, `needsPermission`."""
    proof: Proof | None
    triage: Json | None
    diff: Json | None
    restored: list[str]
    refused_hosts: list[str]
    warnings: list[str]
    fallbacks: list[Json]
    models: dict[str, str]
    usage: Usage
    decision: Json | None
    undone: bool
    failed: IfAny[str]

    @classmethod
    def of(cls, round: Round, /, **computed: Any) -> Self:
        """`round` comes from `shown`."""
        runs, harness = round.runs.all(), round.harness
        if harness:
            changes = [{key: each[key] for key in HARNESS_KEYS} for each in harness["changes"]]
            harness = harness | {"changes": changes[: limits.LIST_ITEMS], "totalChanges": len(changes)}
        models = {run.agent: run.model for run in runs}
        return super().of(round, harness=harness, models=models, usage=usage_of(runs), **computed)


class Pause(Shape):
    reason: str = source("pause_reason")
    note: str = source("pause_note")


class DeliveryJson(Shape):
    state: str
    """pending, pushed, open, merged, closed or failed."""
    branch: str
    commit: str
    url: IfAny[str]
    error: IfAny[str]


class GoalJson(Shape):
    goal_id: str = source("pk")
    board_id: str
    title: str
    objective: str
    brief: str
    status: str
    running: bool = source("is_running")
    round: int = source("round_number")
    subgoal: str
    depth: str
    executor: str
    agent: str
    role: str
    checks: list[str]
    protect: list[str]
    after: list[str]
    isolated: bool = source("lineage", "isolated")
    created_at: datetime
    updated_at: datetime
    paused: IfAny[Pause]
    waits_for: IfAny[str]
    may_change: IfAny[list[str]]
    proof: IfAny[Proof]
    concerns: IfAny[list[str]]
    """The verifier's, in the latest round. They block nothing."""
    left_undone: IfAny[list[str]]
    """What the task agent says it left undone."""
    place: IfAny[str]
    """Where its work is: copy, landed, undone, discarded, unpushed, deleted, or the state of its delivery."""
    delivery: IfAny[DeliveryJson]
    member_name: IfAny[str]
    parent_goal_id: IfAny[str] = source("parent_id")
    superseded_by: IfAny[str]
    confirmed: IfAny[Json]
    left_to_people: IfAny[str]
    """Why the board's `autoConfirm` does not confirm it."""
    scripted: IfAny[bool] = source("board", "is_demo")
    imported: IfAny[bool]

    @classmethod
    def of(cls, goal: Any, /, **computed: Any) -> Self:
        """`goal` comes from `listed`."""
        delivery = getattr(goal.lineage, "delivery", None)
        confirmed = {"by": goal.confirmed_by, "at": goal.confirmed_at, "snapshot": goal.confirmed_snapshot}
        if goal.auto_confirmed:
            confirmed["standingDecision"] = True
        return super().of(
            goal,
            paused=goal if goal.is_paused else None,
            proof=proof_json(goal, goal.proof) if goal.status in (Status.MET, Status.CONFIRMED) else None,
            delivery=delivery if delivery and delivery.state else None,
            confirmed=confirmed if goal.confirmed_at else None,
            **computed,
        )


class GoalDetail(GoalJson):
    rounds: list[RoundJson]
    baseline: list[Json] | None
    amendments: list[Json]
    deferred: list[Json]
    revisions: list[Json]
    budget: Json
    spent: Json
    """By the whole lineage, which is what the budget counts."""
    usage: Usage
    unmerged: IsSet = source("lineage", "copy")

    @classmethod
    def read(cls, goal_id: str, **computed: Any) -> Self:
        goal = listed(Goal.objects.filter(pk=goal_id)).get()
        rounds = list(shown(goal.rounds.order_by("number")))
        return cls.of(
            goal,
            rounds=[RoundJson.of(round) for round in rounds],
            amendments=list(goal.lineage.amendments.values("author", "question", "text", at=F("created_at"))),
            deferred=deferred_items(goal, rounds),
            revisions=[_revision_json(each) for each in Revision.objects.filter(successor__lineage=goal.lineage)],
            budget=spending.budget_of(goal.lineage, settings_of(goal.board.organisation_id)).model_dump(),
            spent=asdict(spending.spent(spending.runs_of_lineage(goal.lineage_id))),
            usage=usage_of(run for round in rounds for run in round.runs.all()),
            **computed,
        )


def goal_detail(goal_id: str) -> Json:
    return GoalDetail.read(goal_id).model_dump()


def listed(goals: QuerySet[Goal]) -> QuerySet[Goal]:
    """Adds all that `GoalJson` and a list of goals read, so that they take one query."""
    return goals.select_related("board", "lineage__delivery", "successor").annotate(
        waits_for=Subquery(LATEST_ROUND.values("waits_for")),
        proof=Subquery(LATEST_ROUND.values("proof")),
        concerns=Subquery(LATEST_ROUND.values("verdict__concerns")),
        left_undone=Subquery(LATEST_ROUND.values("report__leftUndone")),
        awaits_approval=AWAITS_APPROVAL,
        place=PLACE,
    )


def as_rows(goals: QuerySet[Goal]) -> QuerySet[Goal]:
    """Adds all that a goal's row on a page reads. Its `cost` includes the goals that it revises, as its budget does."""
    asking = LATEST_ROUND.filter(harness__asks=True, decision__reason=PauseReason.HUMAN_INPUT.value)
    runs = AgentRun.objects.filter(round__goal__lineage=OuterRef("lineage"))
    return listed(goals).annotate(
        verdict=Subquery(LATEST_ROUND.values("verdict")),
        report=Subquery(LATEST_ROUND.values("report")),
        asks=Exists(asking),
        parent_title=F("parent__title"),
        cost=cost_of(runs, "round__goal__lineage"),
    )


def cost_of(runs: QuerySet[AgentRun], shared_field: str) -> Subquery:
    """Sums the dollars of runs that all share one field. It is null if there are none, or a price is unknown."""
    sums = runs.order_by().values(shared_field).alias(unpriced=Sum("unpriced_requests"))
    return Subquery(sums.annotate(cost=Case(When(unpriced=0, then=Sum("usd")))).values("cost"))


def shown(rounds: QuerySet[Round]) -> QuerySet[Round]:
    """Adds all that `RoundJson` reads. The patch is left out: it is large, and has its own route."""
    return rounds.defer("patch", "goal_diff", "progress").prefetch_related("runs").annotate(undone=UNDONE)


def proof_json(goal: Goal, stored: Json | None) -> Json:
    """Returns a met goal's proof: the `stored` one of its latest round, or what can be said if there is none."""
    return stored or unrecorded(has_checks=bool(goal.checks or goal.baseline)).model_dump()


def _revision_json(revision: Revision) -> Json:
    return {
        "from": revision.previous_id,
        "to": revision.successor_id,
        "reason": revision.reason,
        "changes": revision.changes,
        "abort": revision.abort,
        "by": revision.made_by,
        "messageId": revision.message_id,
        "at": revision.created_at,
    }


def deferred_items(goal: Goal, rounds: list[Round]) -> list[Json]:
    """Returns what triage deferred in these rounds, each with the goal that was started from it, if any."""
    items = {
        deferred_origin(round, index): {**item, "round": round.number, "index": index}
        for round in rounds
        for index, item in enumerate((round.triage or {}).get("defer", []))
    }
    started = dict(goal.board.goals.filter(origin__in=items).order_by().values_list("origin", "pk"))
    return [{**item, "goalId": started.get(origin)} for origin, item in items.items()]
