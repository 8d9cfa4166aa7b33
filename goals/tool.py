"""The goal tool: one definition for the API, MCP and the session agent."""

from typing import Any, Literal

from django.utils.translation import gettext as _
from pydantic import Field
from pydantic.alias_generators import to_camel

from cybernetics import limits
from cybernetics.access import Actor, Right, authorise
from cybernetics.audit import live
from cybernetics.errors import Conflict, Invalid, NotFound
from cybernetics.masking import storable
from cybernetics.models import Board
from gate.tools import schema_of
from goals.actions.cancel import cancel_goal, wait_until_stopped
from goals.actions.plans import propose_plan
from goals.actions.revise import revise_goal
from goals.actions.start import create_goal, drive_goal
from goals.actions.state import Seen
from goals.inputs import PEOPLE_ONLY, GoalInput, PlannedGoal
from goals.lookups import focus_of
from goals.models import Goal, Proposal, Round
from goals.projections.goals import GoalJson, RoundJson, listed, shown

DESCRIPTION = (
    "Hands work to agents and follows it. start: work round after round until the goal is met or needs a person. "
    "round: exactly one round. collect: the latest result. revise: replace a goal, with a reason. cancel: stop one. "
    "plan: propose goals with their checks and order, for a person to edit and accept; it starts nothing. "
    "list: the board's goals. A title without goalId creates a goal; with neither, the call addresses the goal that "
    "you drove last. Only a person can confirm a met goal, or allow changes to its tests."
)
ROUND_WAIT_SECONDS = 300
DECLINED_SHOWN = 5


class ToolArguments(GoalInput):
    action: Literal["start", "round", "collect", "revise", "cancel", "list", "plan"] = "round"
    goals: list[PlannedGoal] | None = Field(None, description=f"For plan: up to {limits.PLANNED_GOALS} goals.")
    goal_id: str | None = None
    wait_seconds: float | None = Field(None, ge=0, le=3600, description="How long round or collect may wait.")
    seen_round: int | None = Field(None, ge=0, description="Refuse to drive or revise if a later round has begun.")

    @property
    def patience(self) -> float:
        """The seconds to wait for an open round."""
        if self.wait_seconds is not None:
            return self.wait_seconds
        return ROUND_WAIT_SECONDS if self.action == "round" else 0

    def waits_on(self, reply: dict[str, Any]) -> bool:
        """Whether to go on waiting. For earlier goals it waits only if asked: the caller may have to confirm them."""
        return "pending" in reply and ("waitsFor" not in reply or self.wait_seconds is not None)


def schema_for_agents(shape: type[ToolArguments]) -> dict[str, Any]:
    def for_agents(node: dict[str, Any]) -> dict[str, Any]:
        return node | {"properties": {key: each for key, each in node["properties"].items() if key not in PEOPLE_ONLY}}

    schema = for_agents(schema_of(shape))
    goals = schema["properties"]["goals"]
    schema["properties"]["goals"] = goals | {"items": for_agents(goals["items"])}
    return schema


def use_tool(board: Board, arguments: ToolArguments, *, actor: Actor, may_wait: bool = True) -> dict[str, Any]:
    action = arguments.action
    authorise(actor, board, Right.READ if action in ("list", "collect") else Right.DRIVE)
    arguments.refuse_what_is_for_people(actor)
    if action == "plan":
        return _plan(board, arguments, actor)
    if arguments.goals:
        raise Invalid(_("goals: only the action plan takes them."))
    if action == "list":
        return {"board": [GoalJson.of(goal).model_dump() for goal in listed(board.goals.all())[: limits.LISTED_GOALS]]}
    if action == "revise":
        return _revise(_addressed(board, arguments, actor), arguments, actor)
    if action == "cancel":
        goal = _addressed(board, arguments, actor)
        cancel_goal(goal, actor=actor)
        if may_wait:
            wait_until_stopped(goal)
        return {"goalId": goal.pk, "round": goal.round_number, "cancelled": True}
    if action == "collect":
        goal = _addressed(board, arguments, actor)
        return round_result(goal.pk, goal.round_number, arguments.patience * may_wait) | _declined(goal)
    if arguments.title is not None and not arguments.goal_id:
        round = create_goal(board, arguments, actor=actor, single=action == "round")
    else:
        goal = _addressed(board, arguments, actor)
        round = drive_goal(goal, arguments, actor=actor, single=action == "round", seen=Seen(arguments.seen_round))
    if action == "start":
        return {"goalId": round.goal_id, "round": round.number, "started": True}
    if round.goal.awaited and not arguments.waits_on(at_once := round_result(round.goal_id, round.number, 0)):
        return at_once
    return round_result(round.goal_id, round.number, arguments.patience * may_wait)


def _addressed(board: Board, arguments: ToolArguments, actor: Actor) -> Goal:
    if arguments.goal_id:
        if goal := board.goals.filter(pk=storable(arguments.goal_id)).first():
            return goal
        raise NotFound(_("This board has no goal “%(id)s”.") % {"id": storable(arguments.goal_id)})
    if arguments.title and arguments.action != "revise":
        raise Invalid(_("%(action)s needs a goalId; a title would create a goal.") % {"action": arguments.action})
    if arguments.action in ("cancel", "revise") and board.goals.filter(finished=False)[1:2]:
        raise Conflict(_("Several goals are unfinished, so %(action)s needs a goalId.") % {"action": arguments.action})
    if goal := focus_of(board, actor.user):
        return goal
    raise Conflict(_("You have no goal in focus. Give a goalId, or a title to create a goal."))


def _declined(goal: Goal) -> dict[str, Any]:
    """For an agent that has only the goal tool: the latest of its goal's proposals that people declined, and why."""
    latest = goal.proposals.filter(state=Proposal.State.DECLINED).order_by("-id")[:DECLINED_SHOWN]
    declined = [{"proposalId": each.pk, "by": each.decided_by, "reason": each.decision_reason} for each in latest]
    return {"declined": declined} if declined else {}


def _plan(board: Board, arguments: ToolArguments, actor: Actor) -> dict[str, Any]:
    for name in GoalInput.model_fields:
        if getattr(arguments, name) and name not in ("title", "reason", "objective"):
            refusal = _("%(field)s: a plan takes only a title, a reason and its goals.")
            raise Invalid(refusal % {"field": to_camel(name)})
    reason = arguments.reason or arguments.objective or ""
    plan = propose_plan(board, arguments.goals or [], actor=actor, title=arguments.title or "", reason=reason)
    return {"proposalId": plan.pk}


def _revise(goal: Goal, arguments: ToolArguments, actor: Actor) -> dict[str, Any]:
    made = revise_goal(goal, arguments, actor=actor, seen=Seen(arguments.seen_round))
    if isinstance(made, Proposal):
        return {"proposalId": made.pk, "note": f"{made.cause} A person has to accept or decline it."}
    return {
        "goalId": made.successor_id,
        "previousGoalId": goal.pk,
        "round": 1,
        "revised": True,
        "started": True,
        "abort": made.abort,
    }


def round_result(goal_id: str, number: int, seconds: float) -> dict[str, Any]:
    """Waits that long for the round to end. Returns its decision and result, or that it is pending."""
    this_round = Round.objects.filter(goal_id=goal_id, number=number)
    active = this_round.filter(state__in=Round.ACTIVE)
    if seconds:
        live.wait_until(lambda: not active.exists(), seconds)
    round = shown(this_round).first()
    if round is None:  # an imported goal can lack the file of its last round
        round = shown(Round.objects.filter(goal_id=goal_id)).order_by("number").last()
        if round is None:
            return {"goalId": goal_id, "round": number, "decision": None, "result": None}
        number = round.number
    if round.state in Round.ACTIVE:
        is_held_back = round.state == Round.State.BLOCKED and round.goal.awaited
        why = {"waitsFor": round.waits_for} if is_held_back else {}
        return {"goalId": goal_id, "round": number, "pending": True, **why}
    return {"goalId": goal_id, "round": number, "decision": round.decision, "result": RoundJson.of(round).model_dump()}
