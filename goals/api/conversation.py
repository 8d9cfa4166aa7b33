from typing import Any, Literal

from ninja import File, Form, UploadedFile
from pydantic import Field

from cybernetics.access import get_board
from cybernetics.audit import locked
from goals.actions import messages, plans, revise
from goals.api.base import Body, Limit, Number, OnRound, Page, Request, new_router, replies, window
from goals.inputs import PlannedGoal
from goals.lookups import get_on_a_board
from goals.models import Proposal
from goals.projections.records import (
    ApprovalJson,
    MessageJson,
    ProposalJson,
    approval_json,
    message_json,
    proposal_json,
)
from relay import approvals
from relay.models import Approval

router = new_router("conversation")

Id = Number | None


class NewMessage(Body):
    text: str


class ProposalDecision(Body, OnRound):
    decision: Literal["accept", "decline"]
    reason: str | None = None
    goals: list[PlannedGoal] | None = Field(None, description="To accept a plan with these in place of its own.")


class DecidedProposal(ProposalJson):
    successorId: str | None


class ApprovalDecision(Body):
    decision: Literal["allow", "reject"]
    scope: Literal["once", "goal"] = "once"
    reason: str | None = None


@router.post("/boards/{id}/messages", response=replies(MessageJson))
def post_message(request: Request, id: str, body: NewMessage) -> MessageJson:
    """People only. Returns at once; the session agent's reply follows."""
    return message_json(messages.post_message(get_board(request.auth, id), body.text, actor=request.auth))


@router.post("/boards/{id}/messages/with-files", response=replies(MessageJson))
def post_message_with_files(request: Request, id: str, text: Form[str], files: File[list[UploadedFile]]) -> MessageJson:
    """People only. The board's agents can read the files, which stay outside the workspace."""
    return message_json(messages.post_message(get_board(request.auth, id), text, actor=request.auth, files=files))


@router.get("/boards/{id}/messages", response=replies(Page[MessageJson]))
def list_messages(request: Request, id: str, after: Id = None, before: Id = None, limit: Limit = 100) -> Any:
    """Oldest first: those after an id, or else the latest."""
    rows = get_board(request.auth, id).messages.select_related("author")
    return {"items": [message_json(message) for message in window(rows, after, before, limit)]}


@router.get("/boards/{id}/proposals", response=replies(Page[ProposalJson]))
def list_proposals(request: Request, id: str, after: Id = None, before: Id = None, limit: Limit = 100) -> Any:
    rows = get_board(request.auth, id).proposals.all()
    return {"items": [proposal_json(proposal) for proposal in window(rows, after, before, limit)]}


@router.post("/proposals/{id}", response=replies(DecidedProposal))
def decide_proposal(request: Request, id: Number, body: ProposalDecision) -> DecidedProposal:
    """People only. The agent is told the `reason` for declining."""
    proposal = get_on_a_board(request.auth, Proposal.objects.all(), id)
    accept, reason = body.decision == "accept", body.reason or ""
    with locked(proposal.board):
        if body.goals is not None:
            plans.replace_planned_goals(proposal, body.goals, actor=request.auth)
        revision = revise.decide_proposal(proposal, actor=request.auth, accept=accept, reason=reason, seen=body.seen)
    return {**proposal_json(proposal), "successorId": revision.successor_id if revision else None}


@router.get("/boards/{id}/approvals", response=replies(Page[ApprovalJson]))
def list_approvals(
    request: Request, id: str, waiting: bool = False, after: Id = None, before: Id = None, limit: Limit = 100
) -> Any:
    """Oldest first: those after an id, or else the latest. `waiting` leaves out those that have ended."""
    rows = get_board(request.auth, id).approvals.filter(**({"outcome": ""} if waiting else {}))
    return {"items": [approval_json(approval) for approval in window(rows, after, before, limit)]}


@router.post("/approvals/{id}", response=replies(ApprovalJson))
def decide_approval(request: Request, id: Number, body: ApprovalDecision) -> ApprovalJson:
    """People only. The first answer wins, and a second gets 409. The agent is told the `reason` for rejecting."""
    approval = get_on_a_board(request.auth, Approval.objects.all(), id)
    allow, for_goal = body.decision == "allow", body.scope == "goal"
    approvals.answer(approval, actor=request.auth, allow=allow, for_goal=for_goal, reason=body.reason or "")
    return approval_json(approval)


@router.post("/approvals/{id}/revoke", response=replies(ApprovalJson))
def revoke_grant(request: Request, id: Number) -> ApprovalJson:
    """People only. Takes back a grant for a whole goal."""
    approval = get_on_a_board(request.auth, Approval.objects.all(), id)
    return approval_json(approvals.revoke(approval, actor=request.auth))
