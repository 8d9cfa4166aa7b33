"""What the views share: who is asking, how a refusal is shown, and how a page is sent whole or in part."""

import json
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, cast

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views import defaults
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from cybernetics import limits
from cybernetics.access import Actor, Right, rights_of
from cybernetics.accounts.pages import View, refused, signed_in
from cybernetics.errors import Forbidden, Refusal
from cybernetics.models import Board, User
from cybernetics.web.forms import placed
from goals.actions.state import Seen
from goals.projections import chains, inbox

LONGEST_NUMBER = 15


def view(*methods: str) -> Callable[[View], View]:
    """Like `signed_in`, but a request made from within a page gets its refusal as a piece of that page."""

    def decorate(function: View) -> View:
        as_page = signed_in(function)

        @require_http_methods([*methods, "HEAD"] if "GET" in methods else methods)
        @never_cache
        @wraps(function)
        def respond(request: HttpRequest, **route: Any) -> HttpResponseBase:
            if not in_place(request):
                return as_page(request, **route)
            try:
                if not isinstance(request.user, User):
                    raise Forbidden(_("You are signed out. Sign in again in another tab."))
                return function(request, Actor.person(request.user), **route)
            except Refusal as refusal:
                field, message = placed(refusal, request.POST)
                shown = {"refusal": message, "field": field}
                return render(request, "pages/parts/refusal.html", shown, status=refusal.status)

        return respond

    return decorate


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """A form over one of Django's limits is refused before any view sees it."""
    if not (refusal := limits.refusal_of(exception)) or request.path.startswith("/api/"):
        return defaults.bad_request(request, exception)
    if in_place(request):
        return render(request, "pages/parts/refusal.html", {"refusal": refusal}, status=refusal.status)
    return refused(request, refusal)


def ask_first(request: HttpRequest, refusal: Refusal, form: str, button: str) -> HttpResponse:
    """A refusal with a button that sends the form again, with `anyway`."""
    if not in_place(request):
        raise refusal
    shown = {"refusal": refusal, "form": form, "button": button}
    return render(request, "pages/parts/anyway.html", shown, status=refusal.status)


def in_place(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers or is_update(request)


def is_update(request: HttpRequest) -> bool:
    return "Live-Since" in request.headers


def stay(request: HttpRequest, route: str, *arguments: object) -> HttpResponse:
    """After an action. A live page stays as it is and updates itself; a plain form is sent to the route."""
    return HttpResponse(status=204) if in_place(request) else redirect(route, *arguments)


def go(request: HttpRequest, route: str, *arguments: object) -> HttpResponse:
    response = redirect(route, *arguments)
    return HttpResponseClientRedirect(response.url) if in_place(request) else response


def live_page(request: HttpRequest, template: str, regions: Sequence[str], context: dict[str, Any]) -> HttpResponse:
    """The whole page, or for an update only its regions, which are the very templates that the page includes."""
    if is_update(request):
        cards = [card.partition("-") for card in request.headers.get("Live-Cards", "").split()]
        actor = Actor.person(cast(User, request.user))
        ended = inbox.ended(actor, [(kind, number(key)) for kind, _dash, key in cards])
        return render(request, "pages/update.html", {**context, "regions": regions, "ended": ended})
    return render(request, template, context)


def board_context(board: Board, actor: Actor) -> dict[str, Any]:
    """Call it before reading what the page shows: then a change made meanwhile leaves the page known to be behind."""
    lengths = chains.lengths_of(board.chain_id, board.organisation.chain_id)
    rights = rights_of(actor, board)
    return {
        "board": board,
        "chains": json.dumps(lengths, sort_keys=True),
        "can_decide": Right.DECIDE in rights and not board.archived_at,
        "is_admin": Right.MANAGE in rights,
        "can_audit": Right.AUDIT in rights,
    }


def feed_position(request: HttpRequest, board: Board) -> int:
    """The last message or step that an open page has, unless what it has can no longer be trusted."""
    after, since = (number(request.headers.get(name)) for name in ("Live-After", "Live-Since"))
    return 0 if after and chains.redacted_since(board.organisation, since) else after


def seen_in(request: HttpRequest) -> Seen:
    """The state that a form was shown for. See the template tag `state_of`."""
    if "round" not in request.POST or "anyway" in request.POST:
        return Seen()
    return Seen(number(request.POST["round"]), request.POST.get("status", ""))


def number(text: str | None) -> int:
    """From an address or a header, where nonsense reads as nothing."""
    return int(text) if text and text.isdecimal() and len(text) <= LONGEST_NUMBER else 0
