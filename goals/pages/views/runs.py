"""One agent's transcript."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from cybernetics.access import Actor
from goals.lookups import get_on_a_board
from goals.models import AgentRun
from goals.pages.responses import board_context, feed_position, live_page, number, view
from goals.projections.paging import feed_of

STEPS = 40
REGIONS = ["pages/run/head.html", "pages/run/steps.html"]


@view("GET")
def run_page(request: HttpRequest, actor: Actor, run_id: int) -> HttpResponse:
    run = get_on_a_board(
        actor, AgentRun.objects.select_related("round__goal").defer("round__patch", "round__goal_diff"), run_id
    )
    context = board_context(run.board, actor)
    feed = feed_of(run.steps.all(), STEPS, after=feed_position(request, run.board))
    return live_page(request, "pages/run/page.html", REGIONS, {**context, "run": run, "feed": feed})


@view("GET")
def earlier_steps(request: HttpRequest, actor: Actor, run_id: int) -> HttpResponse:
    run = get_on_a_board(actor, AgentRun.objects.all(), run_id)
    feed = feed_of(run.steps.all(), STEPS, before=number(request.GET.get("before")))
    return render(request, "pages/run/step_items.html", {"run": run, "feed": feed})
