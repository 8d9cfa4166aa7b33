"""A plan: goals with their checks and order. Anyone proposes one, and a person edits it and accepts it once."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from cybernetics import limits
from cybernetics.access import Actor, Right
from cybernetics.audit import changing, record
from cybernetics.config import settings_of
from cybernetics.errors import Conflict, Invalid, NotFound, TooFast, naming
from cybernetics.models import Board
from gate.workspace import masker_of
from goals.actions.order import in_order
from goals.actions.scheduling import add_round, advance
from goals.actions.start import make_goal, title_from
from goals.inputs import GoalInput, PlannedGoal
from goals.models import Lineage, Proposal

MOST_WAITING_PLANS = 10
CAUSE = gettext_noop("It is a plan.")


def propose_plan(
    board: Board, goals: list[PlannedGoal], *, actor: Actor, title: str = "", reason: str = ""
) -> Proposal:
    with changing(board, actor=actor, right=Right.DRIVE):
        about = GoalInput(title=title, reason=reason).checked(masker_of(board))
        stored = _valid(board, goals, actor)
        if board.proposals.filter(goal=None, state=Proposal.State.WAITING).count() >= MOST_WAITING_PLANS:
            raise TooFast(_("%(count)s plans already wait for a person on this board.") % {"count": MOST_WAITING_PLANS})
        arguments = {
            "title": about.title or title_from(", ".join(each["title"] for each in stored)),
            "reason": about.reason or "",
            "goals": stored,
        }
        proposer = {"proposed_by": actor.name, "by_agent_token": actor.kind == "token"}
        plan = board.proposals.create(arguments=arguments, changes={}, cause=CAUSE, **proposer)
        record(board, "plan.proposed", {"proposalId": plan.pk, **arguments}, actor=actor)
        return plan


def replace_planned_goals(plan: Proposal, goals: list[PlannedGoal], *, actor: Actor) -> None:
    with _editing(plan, actor) as planned:
        planned[:] = goals


def add_planned_goal(plan: Proposal, fields: dict[str, Any], *, actor: Actor) -> None:
    with _editing(plan, actor) as planned:
        keys = (f"goal-{number}" for number in range(len(planned) + 1, 2 * len(planned) + 2))
        unused = next(key for key in keys if all(key != each.key for each in planned))
        planned.append(PlannedGoal(key=unused, **fields))


def change_planned_goal(plan: Proposal, key: str, changes: dict[str, Any], *, actor: Actor) -> None:
    """Changes only these fields, so that it does not undo a colleague's edit."""
    with _editing(plan, actor) as planned:
        goal = planned_goal(plan, key)
        planned[planned.index(goal)] = goal.model_copy(update=changes)


def remove_planned_goal(plan: Proposal, key: str, *, actor: Actor) -> None:
    """What came after it now comes after what it came after, so the rest keep their order."""
    with _editing(plan, actor) as planned:
        gone = planned_goal(plan, key)
        planned.remove(gone)
        for each in planned:
            if key in each.after:
                each.after = [earlier for earlier in (*each.after, *gone.after) if earlier != key]


def start_plan(plan: Proposal, *, actor: Actor) -> None:
    """Under the lock. Each goal gets a copy of its own, so that none builds on work that is not yet confirmed."""
    # On SQLite every other board waits meanwhile, so whatever is about the whole board is done once.
    board, masker, settings = plan.board, masker_of(plan.board), settings_of(plan.board.organisation_id)
    planned, made = {each.key: each for each in planned_goals(plan)}, dict[str, str]()
    for key in in_order({key: each.after for key, each in planned.items()}):
        after = [made[earlier] for earlier in planned[key].after]
        given = planned[key].as_input().model_copy(update={"after": after, "depth": "full", "isolated": True})
        goal = make_goal(board, given.checked(masker), settings, actor=actor)
        made[key] = add_round(goal, actor=actor).goal_id
    advance(board)
    Lineage.objects.filter(goals__in=made.values()).update(plan=plan)
    plan.arguments["started"] = [made[key] for key in planned]
    plan.save(update_fields=["arguments"])


def planned_goals(plan: Proposal) -> list[PlannedGoal]:
    return [PlannedGoal(**each) for each in plan.arguments["goals"]]


def planned_goal(plan: Proposal, key: str) -> PlannedGoal:
    if goal := next((each for each in planned_goals(plan) if each.key == key), None):
        return goal
    raise NotFound(_("This plan has no such goal. Someone may have removed it."))


def require_waiting(proposal: Proposal) -> None:
    if proposal.state == Proposal.State.LAPSED:
        raise Conflict(_("This proposal has lapsed: its goal is already superseded."))
    if proposal.state != Proposal.State.WAITING:
        refusal = _("This proposal was already %(state)s by %(who)s.")
        raise Conflict(refusal % {"state": proposal.state, "who": proposal.decided_by})


def version_of(plan: Proposal) -> str:
    """Returns a hash of its goals. A page sends that along, so that nobody accepts checks that they were not shown."""
    return hashlib.sha256(json.dumps(plan.arguments.get("goals"), sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def _editing(plan: Proposal, actor: Actor) -> Iterator[list[PlannedGoal]]:
    with changing(plan.board, actor=actor, right=Right.DECIDE):
        plan.refresh_from_db()
        if not plan.is_plan:
            raise Invalid(_("goals: this proposal is a revision, not a plan."))
        require_waiting(plan)
        before, planned = plan.arguments["goals"], planned_goals(plan)
        yield planned
        if (after := _valid(plan.board, planned, actor)) != before:
            plan.arguments["goals"] = after
            plan.save(update_fields=["arguments"])
            change = {
                "title": plan.arguments["title"],
                "before": {"goals": [each for each in before if each not in after]},
                "after": {"goals": [each for each in after if each not in before]},
            }
            record(plan.board, "plan.edited", {"proposalId": plan.pk, **change}, actor=actor)


def _valid(board: Board, goals: list[PlannedGoal], actor: Actor) -> list[dict[str, Any]]:
    """Checks the goals and their order, and returns them as they are stored."""
    if not 1 <= len(goals) <= limits.PLANNED_GOALS:
        refusal = _("goals: a plan has from 1 to %(limit)s goals, and this has %(count)s.")
        raise Invalid(refusal % {"limit": limits.PLANNED_GOALS, "count": len(goals)})
    masker, by_key = masker_of(board), dict[str, PlannedGoal]()
    for place, given in enumerate(goals):
        with naming(f"goals[{place}]"):
            given.as_input().refuse_what_is_for_people(actor)
            goal = given.checked(masker)
            if by_key.setdefault(goal.key, goal) is not goal:
                raise Invalid(_("Two goals have the key “%(key)s”.") % {"key": goal.key})
    for goal in by_key.values():
        if unknown := [each for each in goal.after if each not in by_key]:
            raise Invalid(_("after: this plan has no goal with the key “%(key)s”.") % {"key": unknown[0]})
    in_order({key: goal.after for key, goal in by_key.items()}, lambda key: f"“{by_key[key].title}” ({key})")
    return [goal.model_dump(by_alias=False) for goal in by_key.values()]
