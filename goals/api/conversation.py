from typing import Any, Literal

from ninja import File, Form, UploadedFile
from pydantic import Field

from cybernetics.access import get_board
from cybernetics.audit import locked
from goals.actions import messages, plans, revise
from goals.api.base import Limit, Number, OnRound, Page, Request, new_router, replies, window
from goals.inputs import Input, PlannedGoal
from goals.lookups import get_on_a_board
from goals.models import Proposal
from goals.projections.records import ApprovalJson, MessageJson, ProposalJson
from relay import approvals
from relay.models import Approval

router = new_router("conversation")

Id = Number | None


class NewMessage(Input):
    text: str
    answers: Id = Field(None, description="The question that it replies to. By default, those that were put to you.")


class ProposalDecision(Input, OnRound):
    decision: Literal["accept", "decline"]
    reason: str | None = None
    goals: list[PlannedGoal] | None = Field(None, description="To accept a plan with these in place of its own.")


class DecidedProposal(ProposalJson):
    successor_id: str | None


class ApprovalDecision(Input):
    decision: Literal["allow", "reject"]
    scope: Literal["once", "goal"] = "once"
    reason: str | None = None


@router.post("/boards/{id}/messages", response=replies(MessageJson))
def post_message(request: Request, id: str, body: NewMessage) -> MessageJson:
    """People only. Returns at once; the session agent's reply follows."""
    board = get_board(request.auth, id)
    return MessageJson.of(messages.post_message(board, body.text, actor=request.auth, answers=body.answers))


@router.post("/boards/{id}/messages/with-files", response=replies(MessageJson))
def post_message_with_files(request: Request, id: str, text: Form[str], files: File[list[UploadedFile]]) -> MessageJson:
    """People only. The board's agents can read the files, which stay outside the workspace."""
    return MessageJson.of(messages.post_message(get_board(request.auth, id), text, actor=request.auth, files=files))


@router.get("/boards/{id}/messages", response=replies(Page[MessageJson]))
def list_messages(request: Request, id: str, after: Id = None, before: Id = None, limit: Limit = 100) -> Any:
    """Oldest first: those after an id, or else the latest."""
    rows = get_board(request.auth, id).messages.select_related("author")
    return window(MessageJson, rows, after, before, limit)


@router.get("/boards/{id}/proposals", response=replies(Page[ProposalJson]))
def list_proposals(request: Request, id: str, after: Id = None, before: Id = None, limit: Limit = 100) -> Any:
    return window(ProposalJson, get_board(request.auth, id).proposals.all(), after, before, limit)


@router.post("/proposals/{id}", response=replies(DecidedProposal))
def decide_proposal(request: Request, id: Number, body: ProposalDecision) -> DecidedProposal:
    """People only. The agent is told the `reason` for declining."""
    proposal = get_on_a_board(request.auth, Proposal.objects.all(), id)
    accept, reason = body.decision == "accept", body.reason or ""
    with locked(proposal.board):
        if body.goals is not None:
            plans.replace_planned_goals(proposal, body.goals, actor=request.auth)
        revision = revise.decide_proposal(proposal, actor=request.auth, accept=accept, reason=reason, seen=body.seen)
    return DecidedProposal.of(proposal, successor_id=revision.successor_id if revision else None)


@router.get("/boards/{id}/approvals", response=replies(Page[ApprovalJson]))
def list_approvals(
    request: Request, id: str, waiting: bool = False, after: Id = None, before: Id = None, limit: Limit = 100
) -> Any:
    """Oldest first: those after an id, or else the latest. `waiting` leaves out those that have ended."""
    rows = get_board(request.auth, id).approvals.all()
    return window(ApprovalJson, rows.filter(outcome="") if waiting else rows, after, before, limit)


@router.post("/approvals/{id}", response=replies(ApprovalJson))
def decide_approval(request: Request, id: Number, body: ApprovalDecision) -> ApprovalJson:
    """People only. The first answer wins, and a second gets 409. The agent is told the `reason` for rejecting."""
    approval = get_on_a_board(request.auth, Approval.objects.all(), id)
    allow, for_goal = body.decision == "allow", body.scope == "goal"
    approvals.answer(approval, actor=request.auth, allow=allow, for_goal=for_goal, reason=body.reason or "")
    return ApprovalJson.of(approval)


@router.post("/approvals/{id}/revoke", response=replies(ApprovalJson))
def revoke_grant(request: Request, id: Number) -> ApprovalJson:
    """People only. Takes back a grant for a whole goal."""
    approval = get_on_a_board(request.auth, Approval.objects.all(), id)
    return ApprovalJson.of(approvals.revoke(approval, actor=request.auth))
