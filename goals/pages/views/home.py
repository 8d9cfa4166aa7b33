"""The pages that span boards: the list of them, and the inbox."""

import json
from typing import Any

from django.db.models import Count, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse

from cybernetics.access import Actor, Right, boards_of, get_organisation, organisations_of, rights_of
from cybernetics.actions.boards import create_board
from cybernetics.config import settings_of
from cybernetics.models import Organisation
from cybernetics.providers import Catalogue
from gate.sandbox import SandboxUnavailable, detect_backend
from gate.workspace import shell_refusal
from goals.demo.board import start_demo
from goals.models import Goal, Status
from goals.pages.responses import go, live_page, number, view
from goals.projections import chains
from goals.projections.inbox import boards_deciding, inbox_of
from goals.projections.paging import page_of

BOARDS = 30


@view("GET")
def home(request: HttpRequest, actor: Actor) -> HttpResponse:
    context = _across_boards(actor)
    if organisation := _chosen_organisation(request, actor):
        rights = rights_of(actor, organisation.pk)
        seen = boards_of(actor).filter(organisation=organisation)
        boards = seen.filter(archived_at__isnull="archived" not in request.GET).annotate(
            running=_goals_that_are(Status.PENDING, Status.RUNNING),
            paused=_goals_that_are(Status.PAUSED, Status.FAILED),
            met=_goals_that_are(Status.MET),
        )
        context |= {
            "organisation": organisation,
            "boards": page_of(boards.select_related("repository"), number(request.GET.get("page")), BOARDS),
            "has_archived": seen.exclude(archived_at=None).exists(),
            "catalogue": Catalogue(organisation.pk, settings_of(organisation.pk)),
            "sandbox": _sandbox,
            "can_decide": Right.DECIDE in rights,
            "can_manage": Right.MANAGE in rights,
            "can_audit": Right.AUDIT in rights,
        }
    return live_page(request, "pages/home/page.html", ["pages/home/boards.html"], context)


@view("GET")
def inbox(request: HttpRequest, actor: Actor) -> HttpResponse:
    assert actor.user
    context = _across_boards(actor)
    waiting = inbox_of(boards_deciding(actor.user), number(request.GET.get("page")))
    context |= {"inbox": waiting, "can_decide": True, "with_board": True}
    return live_page(request, "pages/inbox/page.html", ["pages/inbox/items.html"], context)


@view("POST")
def new_board(request: HttpRequest, actor: Actor) -> HttpResponse:
    organisation = get_organisation(actor, request.POST.get("organisation", ""))
    workspace = request.POST.get("workspace", "").strip() or None
    board = create_board(organisation, request.POST.get("title", ""), actor=actor, workspace=workspace)
    return go(request, "board", board.pk)


@view("POST")
def demo(request: HttpRequest, actor: Actor) -> HttpResponse:
    round = start_demo(get_organisation(actor, request.POST.get("organisation", "")), actor=actor)
    return go(request, "goal", round.goal_id)


def _across_boards(actor: Actor) -> dict[str, Any]:
    total = sum(chains.board_lengths(boards_of(actor)).values())
    return {"chains": json.dumps({chains.ALL_BOARDS: total})}


def _chosen_organisation(request: HttpRequest, actor: Actor) -> Organisation | None:
    """The one in the address, else the one chosen last, else the first that is not the terminal's."""
    if slug := request.GET.get("organisation"):
        organisation = get_organisation(actor, slug)
        if request.session.get("organisation") != slug:
            request.session["organisation"] = slug
        return organisation
    last = request.session.get("organisation")
    return min(organisations_of(actor), key=lambda each: (each.slug != last, each.is_local), default=None)


def _goals_that_are(*statuses: Status) -> Subquery:
    goals = Goal.objects.filter(board=OuterRef("pk"), status__in=statuses).order_by()
    return Subquery(goals.values("board").annotate(count=Count("*")).values("count"))


def _sandbox() -> dict[str, str]:
    try:
        return {"backend": detect_backend(), "problem": shell_refusal()}
    except SandboxUnavailable as error:
        return {"problem": str(error)}
