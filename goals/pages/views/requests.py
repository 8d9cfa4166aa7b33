"""Answering what agents ask for: approvals and proposals."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from cybernetics.access import Actor
from cybernetics.errors import Invalid
from goals.actions.revise import decide_proposal
from goals.lookups import get_on_a_board
from goals.models import Proposal
from goals.pages.responses import seen_in, stay, view
from relay import approvals
from relay.models import Approval


@view("POST")
def answer_approval(request: HttpRequest, actor: Actor, approval_id: int) -> HttpResponse:
    approval = get_on_a_board(actor, Approval.objects.all(), approval_id)
    decision = _decision(request, "once", "goal", "reject")
    reason = request.POST.get("reason", "")
    approvals.answer(approval, actor=actor, allow=decision != "reject", for_goal=decision == "goal", reason=reason)
    return stay(request, "board", approval.board_id)


@view("POST")
def revoke_grant(request: HttpRequest, actor: Actor, approval_id: int) -> HttpResponse:
    grant = approvals.revoke(get_on_a_board(actor, Approval.objects.all(), approval_id), actor=actor)
    return stay(request, "goal", grant.goal_id)


@view("POST")
def answer_proposal(request: HttpRequest, actor: Actor, proposal_id: int) -> HttpResponse:
    proposal = get_on_a_board(actor, Proposal.objects.all(), proposal_id)
    accept = _decision(request, "accept", "decline") == "accept"
    reason, version = request.POST.get("reason", ""), request.POST.get("version", "")
    decide_proposal(proposal, actor=actor, accept=accept, reason=reason, seen=seen_in(request), version=version)
    if proposal.is_plan:
        return stay(request, "plan", proposal.pk)
    return stay(request, "board", proposal.board_id)


def _decision(request: HttpRequest, *choices: str) -> str:
    decision = request.POST.get("decision", "")
    if decision not in choices:
        raise Invalid(_("decision must be one of: %(choices)s.") % {"choices": ", ".join(choices)})
    return decision
