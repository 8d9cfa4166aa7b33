"""The audit history: its list, one event, the export, and the state of its chains."""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from django.views.decorators.http import require_GET, require_http_methods

from cybernetics.access import Actor, Right, authorise, boards_of, get_organisation
from cybernetics.accounts.pages import render_tab, signed_in
from cybernetics.audit import export, verify
from cybernetics.errors import Invalid, NotFound
from cybernetics.models import Board, Chain, Event, Organisation
from goals.pages.audit.filters import EventFilter
from goals.pages.audit.payloads import read

PAGE = 50
FORMATS = {"csv": (export.as_csv, "text/csv; charset=utf-8"), "jsonl": (export.as_json_lines, "application/jsonl")}


def _audited(actor: Actor, slug: str) -> Organisation:
    organisation = get_organisation(actor, slug)
    authorise(actor, organisation.pk, Right.AUDIT)
    return organisation


@require_GET
@signed_in
def events(request: HttpRequest, actor: Actor, slug: str) -> HttpResponse:
    organisation = _audited(actor, slug)
    form = EventFilter(actor, organisation, request.GET)
    if not form.is_valid():
        return render_tab(request, actor, organisation, "audit/events.html", {"form": form}, 422)
    found = list(form.events(_cursor(organisation, request.GET.get("before", "")))[: PAGE + 1])
    context = {
        "form": form,
        "rows": [(read(event), form.boards.get(event.board_id or "")) for event in found[:PAGE]],
        "older": found[PAGE - 1].pk if len(found) > PAGE else None,
        "chain": verify.with_last_hash(Chain.objects.filter(pk=form.chain_ids[0])).first(),
        "suggestions": form.suggestions(),
    }
    return render_tab(request, actor, organisation, "audit/events.html", context)


@require_GET
@signed_in
def event(request: HttpRequest, actor: Actor, slug: str, chain_id: str, seq: int) -> HttpResponse:
    organisation = _audited(actor, slug)
    found = Event.objects.select_related("board", "chain").filter(chain_id=chain_id, seq=seq).first()
    if found is None or found.organisation_id != organisation.pk:
        raise NotFound(_("There is no such event."))
    context = {"event": found, "reading": read(found), "state": verify.state_of(found)}
    return render_tab(request, actor, organisation, "audit/event.html", context)


@require_GET
@signed_in
def download(request: HttpRequest, actor: Actor, slug: str, format: str) -> StreamingHttpResponse:
    form = EventFilter(actor, _audited(actor, slug), request.GET)
    if format not in FORMATS:
        raise NotFound(_("An export is csv or jsonl."))
    if not form.is_valid():
        raise Invalid(" ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items()))
    chains = list(Chain.objects.filter(pk__in=form.chain_ids).order_by("pk"))
    # The chains already keep it to the organisation or the board.
    goal = Q(goal_id=form.chosen["goal"]) if "goal" in form.chosen else Q()
    now = timezone.now()
    description = {
        "organisation": slug,
        "at": now.isoformat(),
        "by": actor.name,
        "filters": form.chosen,
        "wholeChains": form.chosen.keys() <= {"board"},
    }
    write, content_type = FORMATS[format]
    chunks = write(export.batches(chains, Event.objects.filter(form.conditions(), goal), description))
    disposition = content_disposition_header(True, f"audit-{slug}-{now:%Y%m%d-%H%M%S}.{format}")
    headers = {"Content-Disposition": disposition, "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(export.streamed(chunks), content_type=content_type, headers=headers)


@require_http_methods(["GET", "POST"])
@signed_in
def chains(request: HttpRequest, actor: Actor, slug: str) -> HttpResponse:
    """Loading it compares heads only. Reading every event takes a POST, for one `chain` or for all."""
    organisation = _audited(actor, slug)
    boards = boards_of(actor).filter(organisation=organisation).order_by("title")
    scopes: list[Organisation | Board] = [organisation, *boards]
    heads = verify.with_last_hash(Chain.objects.all()).in_bulk([scope.chain_id for scope in scopes])
    rows = []
    for scope in scopes:
        chain = heads.get(scope.chain_id)
        verified = request.method == "POST" and request.POST.get("chain", scope.chain_id) == scope.chain_id
        broken = verify.first_break(chain) if chain and verified else None
        board = scope if isinstance(scope, Board) else None
        rows.append({"board": board, "chain": chain, "verified": verified, "broken": broken})
    return render_tab(request, actor, organisation, "audit/chains.html", {"rows": rows})


def _cursor(organisation: Organisation, before: str) -> Event | None:
    if not before:
        return None
    found = organisation.events.filter(pk=before).first() if before.isdecimal() and len(before) < 19 else None
    if found is None:
        raise NotFound(_("There is no such event."))
    return found
