from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods

from cybernetics.access import Actor, boards_of
from cybernetics.accounts.pages import render_tab, signed_in
from cybernetics.audit import verify
from cybernetics.models import Board, Chain, Organisation
from goals.pages.audit.history import audited


@require_http_methods(["GET", "POST"])
@signed_in
def chains(request: HttpRequest, actor: Actor, slug: str) -> HttpResponse:
    """Loading it compares heads only. Reading every event takes a POST, for one `chain` or for all."""
    organisation = audited(actor, slug)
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
