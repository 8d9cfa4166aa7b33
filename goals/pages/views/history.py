"""What has happened in an organisation: its audit history, and what it has spent."""

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import get_language
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters

from cybernetics.access import Actor, Right, boards_of
from cybernetics.accounts.pages import render_tab
from cybernetics.actions import redaction
from cybernetics.audit import export, verify
from cybernetics.errors import Conflict, NotFound, Refusal
from cybernetics.models import Board, Chain, Organisation
from goals.models import AgentRun
from goals.pages.history_text import as_sheet
from goals.pages.responses import view
from goals.projections.history.filters import EventFilter
from goals.projections.payoff import payoff_of

PAGE = 50
CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}


@view("GET", needs=Right.AUDIT)
def events(request: HttpRequest, actor: Actor, organisation: Organisation) -> HttpResponse:
    form = EventFilter(actor, organisation, request.GET)
    if not form.is_valid():
        return render_tab(request, actor, organisation, "audit/events.html", {"form": form, "narrowed": True}, 422)
    found = form.newest(PAGE + 1, before=request.GET.get("before", ""))
    context = {
        "form": form,
        "narrowed": form.chosen.keys() - {"q"},
        "rows": form.rows(found[:PAGE]),
        "older": found[PAGE - 1].pk if len(found) > PAGE else None,
        "chain": verify.with_last_hash(Chain.objects.filter(pk=form.chain_ids[0])).first(),
        "broken": [(chain, form.boards.get(chain.pk)) for chain in form.chains.filter(broken__isnull=False)],
        "suggestions": form.suggestions(),
    }
    return render_tab(request, actor, organisation, "audit/events.html", context)


@view("GET", needs=Right.AUDIT)
def event(request: HttpRequest, actor: Actor, organisation: Organisation, chain_id: str, seq: int) -> HttpResponse:
    form = EventFilter(actor, organisation, {})
    found = form.event(chain_id=chain_id, seq=seq)
    context = {"event": found, "row": form.rows([found])[0]}
    return render_tab(request, actor, organisation, "audit/event.html", context)


@view("GET", needs=Right.AUDIT)
def download(request: HttpRequest, actor: Actor, organisation: Organisation, format: str) -> StreamingHttpResponse:
    form = EventFilter(actor, organisation, request.GET)
    if format not in CONTENT_TYPES:
        raise NotFound(_("An export is csv or jsonl."))
    form.require_valid()
    # The heads first, so that the index has caught up with all that is exported.
    chains, chosen, now = list(form.chains.order_by("pk")), form.exported(), timezone.now()
    if form.unindexed:
        raise Conflict(_("The history is still being indexed, so this export would miss events. Try again later."))
    if format == "csv":
        batches = (batch for chain in chains for batch in export.along(chain, chosen))
        chunks = as_sheet(form, batches, request.build_absolute_uri("/").removesuffix("/"), get_language())
    else:
        description = {
            "organisation": organisation.slug,
            "at": now.isoformat(),
            "by": actor.name,
            "filters": form.chosen,
            "wholeChains": form.chosen.keys() <= {"board"},
        }
        chunks = export.as_json_lines(export.batches(chains, chosen, description))
    disposition = content_disposition_header(True, f"audit-{organisation.slug}-{now:%Y%m%d-%H%M%S}.{format}")
    headers = {"Content-Disposition": disposition, "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(export.streamed(chunks), content_type=CONTENT_TYPES[format], headers=headers)


@view("GET", "POST", needs=Right.AUDIT)
def chains(request: HttpRequest, actor: Actor, organisation: Organisation) -> HttpResponse:
    """Loading it compares heads only. Reading every event takes a POST, for one `chain` or for all."""
    boards = boards_of(actor).filter(organisation=organisation).order_by("title")
    scopes: list[Organisation | Board] = [organisation, *boards]
    heads = verify.with_last_hash(Chain.objects.all()).in_bulk([scope.chain_id for scope in scopes])
    rows = []
    for scope in scopes:
        chain = heads.get(scope.chain_id)
        asked = request.method == "POST" and request.POST.get("chain", scope.chain_id) == scope.chain_id
        whole = asked and chain is not None and not verify.verify(chain)
        rows.append({"board": scope if isinstance(scope, Board) else None, "chain": chain, "whole": whole})
    return render_tab(request, actor, organisation, "audit/chains.html", {"rows": rows})


@sensitive_post_parameters()
@view("GET", "POST", needs=Right.OPERATE)
def redact(request: HttpRequest, actor: Actor, organisation: Organisation) -> HttpResponse:
    """The secret is never sent back to the browser."""
    context: dict[str, object] = {"out_of_reach": redaction.OUT_OF_REACH}
    status = 200
    if request.method == "POST":
        dry_run = request.POST.get("do") != "replace"
        try:
            result = redaction.redact(organisation, request.POST.get("secret", ""), actor=actor, dry_run=dry_run)
            context |= {"done": True, "dry_run": dry_run}
            context |= {"replaced": sorted(result.replaced.items()), "left": sorted(result.left.items())}
        except Refusal as refusal:
            context["error"], status = str(refusal), refusal.status
    return render_tab(request, actor, organisation, "audit/redact.html", context, status)


@view("GET")
def usage(request: HttpRequest, actor: Actor, organisation: Organisation) -> HttpResponse:
    report = payoff_of(actor, organisation, request.GET.get("by", "board"), request.GET.get("year"))
    runs = AgentRun.objects.filter(board__in=boards_of(actor).filter(organisation=organisation))
    context = {
        "report": report,
        "earlier": report.year - 1 if runs.filter(started_at__year__lt=report.year).exists() else None,
        "later": report.year + 1 if report.year < timezone.localdate().year else None,
    }
    return render_tab(request, actor, organisation, "audit/usage.html", context)
