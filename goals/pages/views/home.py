"""The pages that span boards: the home page and the inbox."""

import json
from datetime import datetime
from difflib import get_close_matches
from functools import partial
from typing import Any

from django.db.models import OuterRef, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics import limits, llm
from cybernetics.access import Actor, Right, boards_of, get_organisation, organisations_of, rights_of
from cybernetics.actions.boards import create_board
from cybernetics.actions.config import update_settings
from cybernetics.actions.providers import add_provider
from cybernetics.config import settings_of
from cybernetics.errors import Invalid
from cybernetics.jobs.connections import release_connection
from cybernetics.masking import Masker
from cybernetics.models import Chain, Organisation, Provider, Visit
from cybernetics.providers import Catalogue
from gate.sandbox import SandboxUnavailable, detect_backend
from gate.workspace import shell_refusal
from goals.demo.board import start_demo
from goals.models import AgentRun, Goal
from goals.pages.responses import ALL_BOARDS, ask_first, go, is_update, live_page, number, view
from goals.projections.first_steps import first_steps
from goals.projections.goals import cost_of
from goals.projections.home import PERIODS, news_of
from goals.projections.inbox import boards_deciding, count_label, inbox_of, waiting_count
from goals.projections.paging import page_of

BOARDS = 30
WAITING_OF_A_KIND = 5
NEAREST_MODELS = 5


class Doubt(Invalid):
    """Not a certain fault, since a provider may answer to a model that it does not list."""


@view("GET")
def home(request: HttpRequest, actor: Actor) -> HttpResponse:
    assert actor.user
    context = _across_boards(actor)
    if organisation := _chosen_organisation(request, actor):
        rights = rights_of(actor, organisation.pk)
        seen = boards_of(actor).filter(organisation=organisation)
        since = _start_of_period(request, actor, organisation)
        runs = AgentRun.objects.filter(board=OuterRef("pk"), started_at__gte=since)
        boards = seen.filter(archived_at__isnull="archived" not in request.GET).annotate(cost=cost_of(runs, "board"))
        deciding = boards_deciding(actor.user).filter(organisation=organisation)
        catalogue = Catalogue(organisation.pk, settings_of(organisation.pk))
        context |= {
            "organisation": organisation,
            "since": since,
            "has_work": Goal.objects.filter(board__in=seen).exists(),
            "inbox": inbox_of(deciding, 1, WAITING_OF_A_KIND),
            "waiting": count_label(waiting_count(deciding)),
            "news": news_of(seen, since),
            "boards": page_of(boards.select_related("repository"), number(request.GET.get("page")), BOARDS),
            "has_archived": seen.exclude(archived_at=None).exists(),
            "catalogue": catalogue,
            "steps": first_steps(organisation, catalogue, seen),
            "provider_kinds": Provider.KINDS,
            "is_operator": actor.is_operator,
            "sandbox": _sandbox,
            "can_decide": Right.DECIDE in rights,
            "can_manage": Right.MANAGE in rights,
            "can_audit": Right.AUDIT in rights,
        }
    return live_page(request, "pages/home/page.html", ["pages/home/body.html"], context)


@view("GET")
def inbox(request: HttpRequest, actor: Actor) -> HttpResponse:
    assert actor.user
    context = _across_boards(actor)
    waiting = inbox_of(boards_deciding(actor.user), number(request.GET.get("page")))
    context |= {"inbox": waiting, "can_decide": True}
    return live_page(request, "pages/inbox/page.html", ["pages/inbox/items.html"], context)


@view("POST", needs=Right.MANAGE)
def connect_model(request: HttpRequest, actor: Actor, organisation: Organisation) -> HttpResponse:
    """Adds a provider, unless one that exists is chosen, and makes a model of it the one that all agents use."""
    given = request.POST
    model = limits.required(_("Model"), given.get("model"), limits.TITLE)
    provider = given.get("provider") or given.get("kind", "").removeprefix("openai-")
    model = model.removeprefix(f"{provider}/")
    test = None if "anyway" in given else partial(_require_listed, organisation, model)
    try:
        if not given.get("provider"):
            values = {name: given.get(name, "").strip() for name in ("kind", "base_url", "api_key")}
            if not values["api_key"] and not values["base_url"] and values["kind"] != "ollama":
                raise Invalid(_("Enter the API key, or the address of a server that needs none."))
            private = "allow_private" in given
            add_provider(organisation, provider, actor=actor, test=test, allow_private=private, **values)
        elif test and (endpoint := Catalogue(organisation.pk, settings_of(organisation.pk)).endpoints.get(provider)):
            test(endpoint)
    except Doubt as doubt:
        form = "connect-model" if given.get("provider") else "connect-provider"
        return ask_first(request, doubt, "pages/parts/anyway.html", form=form, button=_("Connect anyway"))
    update_settings(organisation, {"sessionModel": f"{provider}/{model}"}, actor=actor)
    return go(request, "home")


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


def _require_listed(organisation: Organisation, model: str, endpoint: llm.Endpoint) -> None:
    masker = Masker.of(organisation.pk)
    release_connection()
    try:
        names = llm.list_models(endpoint)
    except llm.ModelError as error:
        message = _("Nothing is saved yet, because the provider did not pass a test. %(cause)s")
        raise Doubt(message % {"cause": masker.clean(error.in_my_language())}) from None
    if names and model not in names:
        nearest = get_close_matches(model, [name[: limits.TITLE] for name in names], NEAREST_MODELS, cutoff=0)
        message = _("Nothing is saved yet, because the provider does not list “%(model)s”. The nearest: %(nearest)s")
        raise Doubt(message % {"model": model, "nearest": masker.clean(", ".join(nearest))})


def _across_boards(actor: Actor) -> dict[str, Any]:
    """Like `board_context`, for a page that shows all the actor's boards."""
    total = Chain.objects.filter(pk__in=boards_of(actor).values("pk")).aggregate(all=Sum("length", default=0))["all"]
    return {"chains": json.dumps({ALL_BOARDS: total}), "with_board": True}


def _chosen_organisation(request: HttpRequest, actor: Actor) -> Organisation | None:
    """The one in the address, else the one chosen last, else the first that is not the terminal's."""
    if slug := request.GET.get("organisation"):
        organisation = get_organisation(actor, slug)
        if request.session.get("organisation") != slug:
            request.session["organisation"] = slug
        return organisation
    last = request.session.get("organisation")
    return min(organisations_of(actor), key=lambda each: (each.slug != last, each.is_local), default=None)


def _start_of_period(request: HttpRequest, actor: Actor, organisation: Organisation) -> datetime:
    """Returns the start of the period in the address, or else when the reader last looked before this visit."""
    first = {"since": timezone.now() - PERIODS["day"]}
    visit, _created = Visit.objects.get_or_create(user=actor.user, organisation=organisation, defaults=first)
    if not is_update(request):  # a page that was left open overnight has not been looked at
        visit.look()
    period = PERIODS.get(request.GET.get("period", ""))
    return timezone.now() - period if period else visit.since


def _sandbox() -> dict[str, str]:
    try:
        return {"backend": detect_backend(), "problem": shell_refusal()}
    except SandboxUnavailable as error:
        return {"problem": str(error)}
