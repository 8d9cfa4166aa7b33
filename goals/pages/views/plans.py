"""A plan: reading it, editing its goals, and following it."""

from typing import Any, cast

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext_lazy as _

from cybernetics import limits
from cybernetics.access import Actor, Right, authorise
from cybernetics.errors import NotFound
from goals.actions import plans
from goals.inputs import PlannedGoal
from goals.lookups import get_on_a_board
from goals.models import Proposal, Status
from goals.pages.forms import GoalForm, InputForm
from goals.pages.plan_graph import graphs_of
from goals.pages.responses import board_context, go, live_page, view
from goals.projections.plans import nodes_of

FIELDS = ("title", "objective", "checks", "after", "brief", "protect", "may_change")


@view("GET")
def plan_page(request: HttpRequest, actor: Actor, plan_id: int) -> HttpResponse:
    context = board_context(_get_plan(actor, plan_id).board, actor)
    plan = _get_plan(actor, plan_id)  # again, now that the chains' lengths are known
    nodes = nodes_of(plan)
    context |= {
        "plan": plan,
        "nodes": nodes,
        "graphs": graphs_of(nodes),
        "version": plans.version_of(plan),
        "confirmed": sum(bool(node.goal and node.goal.status == Status.CONFIRMED) for node in nodes),
        "can_edit": context["can_decide"] and plan.state == Proposal.State.WAITING,
        "has_room": len(nodes) < limits.PLANNED_GOALS,
    }
    return live_page(request, "pages/plan/page.html", ["pages/plan/body.html"], context)


@view("GET", "POST")
def edit_goal(request: HttpRequest, actor: Actor, plan_id: int) -> HttpResponse:
    """With no key, it adds one."""
    plan, key = _get_plan(actor, plan_id), request.GET.get("key", "")
    authorise(actor, plan.board, Right.DECIDE)
    goal = plans.planned_goal(plan, key) if key else None
    form = PlannedGoalForm(plan, goal, request.POST if request.method == "POST" else None)
    if request.method != "POST":
        return render(request, "pages/plan/edit.html", {"board": plan.board, "plan": plan, "key": key, "form": form})
    if "remove" in request.POST:
        plans.remove_planned_goal(plan, key, actor=actor)
    elif goal:
        plans.change_planned_goal(plan, key, form.changes(), actor=actor)
    else:
        plans.add_planned_goal(plan, form.changes(), actor=actor)
    return go(request, "plan", plan.pk)


def _get_plan(actor: Actor, plan_id: int) -> Proposal:
    if (plan := get_on_a_board(actor, Proposal.objects.all(), plan_id)).is_plan:
        return plan
    raise NotFound(_("Not found."))


class PlannedGoalForm(InputForm):
    after = forms.MultipleChoiceField(label=_("Comes after"), required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(self, plan: Proposal, goal: PlannedGoal | None, data: Any) -> None:
        super().__init__(data, initial=goal.model_dump(by_alias=False) if goal else {})
        fields = GoalForm().fields | self.fields
        self.fields = {name: fields[name] for name in FIELDS}
        for field in self.fields.values():
            field.show_hidden_initial = True  # so that an old page does not undo a colleague's edit
        others = [node.planned for node in nodes_of(plan) if node.planned != goal]
        cast(forms.ChoiceField, self.fields["after"]).choices = [(each.key, each.title) for each in others]
