"""The board page, what can be done from it, and the transcripts of its agents."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.functional import SimpleLazyObject
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import Actor
from cybernetics.actions.boards import set_control_mode
from cybernetics.errors import Invalid
from cybernetics.masking import storable
from cybernetics.models import Board
from cybernetics.providers import Catalogue
from goals.actions.messages import OVERRIDES, post_message, send_again
from goals.actions.start import create_goal
from goals.models import AgentRun, Depth, Message, Status
from goals.pages.forms import NewGoalForm
from goals.pages.responses import board_context, feed_position, go, live_page, number, stay, view
from goals.projections.board_view import Choice, board_view, messages_of
from goals.projections.paging import feed_of

REGIONS = [
    f"pages/board/{name}.html"
    for name in ("head", "suggestions", "suggested_checks", "messages", "requests", "hint", "panel")
]
STEPS = 40


@view("GET")
def board_page(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    context = board_context(board, actor)
    tab = request.GET["tab"] if request.GET.get("tab") in ("control", "routines", "pulls") else "goals"
    shown = board_view(board, actor.user, _choice(request), tab)
    context |= {
        "shown": shown,
        "feed": messages_of(board, after=feed_position(request, board)),
        "tab": tab,
        "model_problem": "" if board.is_demo else Catalogue(board.organisation_id, shown["settings"]).problem(),
        "form": SimpleLazyObject(lambda: NewGoalForm(task_agent=shown["settings"].task_agent)),
        "statuses": Status.choices,
        "depths": Depth.choices,
    }
    return live_page(request, "pages/board/page.html", REGIONS, context)


@view("GET")
def earlier_messages(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    feed = messages_of(board, before=number(request.GET.get("before")))
    return render(request, "pages/board/message_items.html", {"board": board, "feed": feed})


@view("POST")
def say(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    files, answers = request.FILES.getlist("files"), number(request.POST.get("answers"))
    post_message(board, request.POST.get("text", ""), actor=actor, files=files, answers=answers)
    return stay(request, "board", board.pk)


@view("POST")
def say_again(request: HttpRequest, actor: Actor, message: Message) -> HttpResponse:
    send_again(message, actor=actor)
    return stay(request, "board", message.board_id)


@view("POST")
def control_mode(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    mode = request.POST.get("mode", "")
    if mode not in OVERRIDES:
        raise Invalid(_("mode must be on, off or inherit."))
    set_control_mode(board, OVERRIDES[mode], actor=actor)
    return stay(request, "board", board.pk)


@view("POST")
def new_goal(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    posted = request.POST.copy()
    posted["checks"] = "\n".join([*posted.getlist("suggested_check"), posted.get("checks", "")])
    round = create_goal(board, NewGoalForm(posted, request.FILES).given(), actor=actor)
    return go(request, "goal", round.goal_id)


def _choice(request: HttpRequest) -> Choice:
    search, status, depth = (storable(request.GET.get(name, "")).strip() for name in ("q", "status", "depth"))
    limits.within("q", search, limits.TITLE)
    return Choice(search, status, depth, number(request.GET.get("page")), number(request.GET.get("turns")))


@view("GET")
def run_page(request: HttpRequest, actor: Actor, run: AgentRun) -> HttpResponse:
    regions = ["pages/run/head.html", "pages/run/steps.html"]
    context = board_context(run.board, actor)
    feed = feed_of(run.steps.all(), STEPS, after=feed_position(request, run.board))
    return live_page(request, "pages/run/page.html", regions, {**context, "run": run, "feed": feed})


@view("GET")
def earlier_steps(request: HttpRequest, actor: Actor, run: AgentRun) -> HttpResponse:
    feed = feed_of(run.steps.all(), STEPS, before=number(request.GET.get("before")))
    return render(request, "pages/run/step_items.html", {"run": run, "feed": feed})
