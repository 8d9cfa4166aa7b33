"""Confirming a met goal. A person only ever confirms the round, and the warnings, that they were shown."""

import hashlib
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django_htmx.http import reswap, retarget

from cybernetics.access import Actor, Right, authorise
from cybernetics.errors import Conflict
from goals.actions.changes import FilesConflict
from goals.actions.confirm import confirm_goal, discard_copy, drift_of, recheck_goal, resolve_conflict
from goals.actions.state import require_status
from goals.lookups import get_goal
from goals.models import Goal, Status
from goals.pages.responses import in_place, stay, view


@view("GET")
def drift(request: HttpRequest, actor: Actor, goal_id: str) -> HttpResponse:
    """Apart from the page, because it has to look at every file."""
    goal = _goal_to_decide(actor, goal_id)
    if goal.status != Status.MET or not (found := drift_of(goal)).warnings:
        return HttpResponse(status=204)
    return render(request, "pages/goal/confirm.html", {"goal": goal, "drift": found, "seen": _digest(found.warnings)})


@view("POST")
def confirm(request: HttpRequest, actor: Actor, goal_id: str) -> HttpResponse:
    goal = _goal_to_decide(actor, goal_id)
    require_status(goal, Status.MET)
    if request.POST.get("round") != str(goal.round_number):
        raise Conflict(_("The goal ran again meanwhile. Look at its new result first."))
    found = drift_of(goal)
    if found.warnings and request.POST.get("seen") != _digest(found.warnings):
        return _ask_again(request, goal, drift=found, seen=_digest(found.warnings))
    try:
        later_warnings = confirm_goal(goal, actor=actor)
    except FilesConflict as conflict:
        return _ask_again(request, goal, conflict=conflict)
    for warning in later_warnings:
        if warning not in found.warnings:
            messages.warning(request, warning)
    return stay(request, "goal", goal_id)


@view("POST")
def recheck(request: HttpRequest, actor: Actor, goal_id: str) -> HttpResponse:
    recheck_goal(get_goal(actor, goal_id), actor=actor)
    return stay(request, "goal", goal_id)


@view("POST")
def resolve(request: HttpRequest, actor: Actor, goal_id: str) -> HttpResponse:
    resolve_conflict(get_goal(actor, goal_id), actor=actor)
    return stay(request, "goal", goal_id)


@view("POST")
def discard(request: HttpRequest, actor: Actor, goal_id: str) -> HttpResponse:
    discard_copy(get_goal(actor, goal_id), actor=actor)
    return stay(request, "goal", goal_id)


def _goal_to_decide(actor: Actor, goal_id: str) -> Goal:
    goal = get_goal(actor, goal_id)
    authorise(actor, goal.board.organisation_id, Right.DECIDE)
    return goal


def _digest(warnings: list[str]) -> str:
    return hashlib.sha256("\n".join(warnings).encode()).hexdigest()


def _ask_again(request: HttpRequest, goal: Goal, **context: Any) -> HttpResponse:
    template = "pages/goal/confirm.html" if in_place(request) else "pages/goal/confirm_page.html"
    response = render(request, template, {"goal": goal, **context}, status=Conflict.status)
    return reswap(retarget(response, "[data-confirm]"), "innerHTML")
