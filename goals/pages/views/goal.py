"""The goal page, and what can be done from it."""

from collections.abc import Callable
from functools import partial

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right
from cybernetics.accounts.pages import View
from cybernetics.config import settings_of
from goals.actions import budgets, start
from goals.actions.allow import accept_failures, allow_changes, allow_work_in_place
from goals.actions.cancel import cancel_goal
from goals.actions.changes import FilesConflict
from goals.actions.confirm import Unwarned, confirm_goal, discard_copy, drift_of, recheck_goal, resolve_conflict
from goals.actions.revise import revise_goal
from goals.actions.state import Late, open_rounds_of, refuse_if_superseded
from goals.actions.undo import undo_goal, undo_round
from goals.control.decision import abort_choice
from goals.evidence import why_no_evidence
from goals.inputs import GoalInput
from goals.lookups import get_goal
from goals.models import Goal, PauseReason, Revision, Round, Status
from goals.pages import charts
from goals.pages.forms import BudgetForm, RevisionForm, line_notes_in
from goals.pages.responses import ask_first, board_context, go, live_page, number, seen_in, show_in, stay, view
from goals.projections.goal_view import goal_view
from goals.projections.hidden import exam_for, hidden_checks_for
from goals.projections.review import Review, next_to_review

NO_CHANGES = GoalInput.model_validate({})


@view("GET")
def goal_page(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    context = board_context(goal.board, actor)
    goal = get_goal(actor, goal.pk)  # again, now that the chains' lengths are known
    shown = goal_view(goal, number(request.GET.get("page")))
    hidden = hidden_checks_for(goal, actor)
    exam = None if hidden else exam_for(goal, actor)
    context |= {
        "goal": goal,
        "shown": shown,
        "review": Review(goal, shown["latest"]),
        "next": context["can_decide"] and actor.user and next_to_review(goal, actor.user),
        "has_evidence": not why_no_evidence(goal),
        "exam": exam,
        "hidden_checks": [
            {**check, "results": [check["result"]], "files": sorted(check["files"].items())}
            for check in ([vars(exam)] if exam else hidden)
        ],
        **charts.charts_of(goal),
        "budget_form": BudgetForm(),
        "month_is_spent": goal.pause_reason == PauseReason.BUDGET and budgets.month_is_spent(goal.board),
    }
    return live_page(request, "pages/goal/page.html", ["pages/goal/body.html"], context)


@view("POST")
def answer(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    text = request.POST.get("text", "").replace("\r\n", "\n")
    if "continue" in request.POST and not text.strip():
        start.drive_goal(goal, NO_CHANGES, actor=actor, seen=seen_in(request))
    else:
        start.answer_goal(goal, text, notes=line_notes_in(request.POST), actor=actor, seen=seen_in(request))
    return stay(request, "goal", goal.pk)


@view("POST")
def cancel(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    cancel_goal(goal, actor=actor)
    return stay(request, "goal", goal.pk)


@view("POST")
def budget(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    budgets.set_budget(goal, BudgetForm(request.POST).budget(), actor=actor)
    return stay(request, "goal", goal.pk)


@view("POST")
def undo(request: HttpRequest, actor: Actor, goal: Goal, round: Round | None = None) -> HttpResponse:
    if round:
        warnings = undo_round(round, actor=actor)
        messages.success(request, _("The changes of round %(number)s are undone.") % {"number": round.number})
    else:
        warnings = undo_goal(goal, actor=actor, seen=seen_in(request))
        messages.success(request, _("All of the changes are undone."))
    for warning in warnings:
        messages.warning(request, warning)
    return stay(request, "goal", goal.pk)


@view("POST")
def start_deferred(request: HttpRequest, actor: Actor, goal: Goal, round: Round, index: int) -> HttpResponse:
    start.start_deferred(round, index, actor=actor)
    return stay(request, "goal", goal.pk)


@view("GET", "POST", needs=Right.DECIDE)
def revise(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    hidden = hidden_checks_for(goal, actor)
    if request.method == "POST":
        given = RevisionForm(goal, hidden, request.POST, request.FILES).given()
        try:
            revision = revise_goal(goal, given, actor=actor, seen=seen_in(request))
        except Late as late:
            # This page does not follow the goal, so its form would stay late for ever.
            return ask_first(request, late, "pages/goal/late_revision.html", goal=goal)
        assert isinstance(revision, Revision), "a person's revision is never a proposal"
        return go(request, "goal", revision.successor_id)
    refuse_if_superseded(goal)
    control_mode = settings_of(goal.board.organisation_id).control_mode(goal.board)
    context = {
        "goal": goal,
        "board": goal.board,
        "form": RevisionForm(goal, hidden),
        "round_open": open_rounds_of(goal.lineage_id).exists(),
        "if_redirected": abort_choice(given=None, control_mode=control_mode, round_open=True, redirected=True),
    }
    return render(request, "pages/goal/revise.html", context)


@view("GET", needs=Right.DECIDE)
def drift(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    """Shows the warnings for confirming. The page asks for them apart, because that has to look at every file."""
    if goal.status != Status.MET or not (found := drift_of(goal)).warnings:
        return HttpResponse(status=204)
    return render(request, "pages/goal/confirm.html", {"goal": goal, "drift": found})


@view("POST")
def confirm(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
    shown = request.POST.get("seen", "")
    try:
        warnings = confirm_goal(goal, actor=actor, seen=seen_in(request), accepts=lambda drift: drift.digest == shown)
    except Unwarned as unwarned:
        return show_in(request, "[data-confirm]", "pages/goal/confirm", {"goal": goal, "drift": unwarned.drift}, 409)
    except FilesConflict as conflict:
        return show_in(request, "[data-confirm]", "pages/goal/confirm", {"goal": goal, "conflict": conflict}, 409)
    for warning in warnings:
        messages.warning(request, warning)
    return stay(request, "goal", goal.pk)


def button(action: Callable[..., object], *options: str) -> View:
    """Returns the view for a button that only calls an action on the goal, in the state that the page showed.

    Each of the action's `options` is true if the form sends it.
    """

    @view("POST")
    def press(request: HttpRequest, actor: Actor, goal: Goal) -> HttpResponse:
        action(goal, actor=actor, seen=seen_in(request), **{name: name in request.POST for name in options})
        return stay(request, "goal", goal.pk)

    return press


carry_on = button(partial(start.drive_goal, given=NO_CHANGES))
allow = button(allow_changes, "confirm")
accept = button(accept_failures, "confirm")
work_in_place = button(allow_work_in_place)
recheck = button(recheck_goal)
resolve = button(resolve_conflict)
discard = button(discard_copy)
