"""The JSON of boards, messages, approvals, proposals and events."""

from datetime import datetime
from typing import NotRequired

from django.db.models import prefetch_related_objects
from typing_extensions import TypedDict

from cybernetics.access import Actor, Right, rights_of
from cybernetics.audit.context import data_of
from cybernetics.masking import MASK, Masker
from cybernetics.models import Board, Event
from gate.models import Repository
from gate.sandbox import Access
from gate.workspace import environment_of, repository_of, why_no_proxy
from goals.actions.plans import planned_goals
from goals.models import Goal, Message, Proposal
from goals.projections.shapes import Json
from relay.models import Approval

DECLINED_SHOWN = 5


class BoardJson(TypedDict):
    id: str
    organisation: str
    title: str
    workspace: str
    managed: bool
    controlOverride: bool | None
    standingChecks: list[str]
    isolateGoals: bool
    private: bool
    members: list[str]
    """Who sees it while it is private, besides admins and reviewers."""
    autoConfirm: str | None
    scripted: bool
    archived: bool
    createdAt: datetime


class EnvironmentJson(TypedDict):
    """A secret's value is always `[masked]`, and so is a variable's to all but admins."""

    setup: str
    setupNetwork: bool
    variables: dict[str, str]
    secrets: dict[str, str]
    readPaths: list[str]
    network: bool
    hosts: list[str]


class RepositoryJson(TypedDict):
    url: str
    branch: str
    forge: str | None
    apiUrl: str | None
    token: str | None
    """`[masked]` if there is one."""
    deliverOn: str
    label: str
    head: str | None
    """The commit that the workspace shows."""
    problem: str | None
    """Why the last look at it failed."""


class BoardDetail(BoardJson):
    repository: RepositoryJson | None
    environment: EnvironmentJson
    hostsProblem: str | None
    """Why this server cannot hold commands to a list of hosts."""
    warnings: NotRequired[list[str]]
    """In the reply that connects a repository: the permissions that its token lacks."""


class MessageJson(TypedDict):
    id: int
    kind: str
    author: str | None
    text: str
    options: list[str]
    attachments: list[str]
    goalId: str | None
    at: datetime


class ApprovalJson(TypedDict):
    id: int
    goalId: str
    agent: str
    tool: str
    args: Json
    reason: str
    access: str
    path: str
    outcome: str | None
    decidedBy: str | None
    decisionReason: str | None
    revoked: bool
    at: datetime
    expiresAt: datetime


class ProposalJson(TypedDict):
    id: int
    goalId: str
    """Empty for a plan."""
    title: NotRequired[str]
    goals: NotRequired[list[Json]]
    """A plan's. Once it is accepted, each has its `goalId`."""
    reason: str
    cause: str
    changes: Json
    proposedBy: str
    state: str
    decidedBy: str | None
    decisionReason: str | None
    at: datetime


class EventJson(TypedDict):
    seq: int
    at: datetime
    type: str
    actor: dict[str, str]
    goalId: str | None
    data: Json
    hash: str


def board_json(board: Board) -> BoardJson:
    prefetch_related_objects([board], "members__user")
    return {
        "id": board.pk,
        "organisation": board.organisation.slug,
        "title": board.title,
        "workspace": str(board.workspace),
        "managed": board.is_managed,
        "controlOverride": board.control_override,
        "standingChecks": board.standing_checks,
        "isolateGoals": board.isolate_goals,
        "private": board.private,
        "members": sorted(each.user.username for each in board.members.all()),
        "autoConfirm": board.auto_confirm or None,
        "scripted": board.is_demo,
        "archived": board.archived_at is not None,
        "createdAt": board.created_at,
    }


def board_detail(board: Board, reader: Actor) -> BoardDetail:
    return {
        **board_json(board),  # type: ignore[typeddict-item]  # it has no `warnings`
        "repository": repository_json(repository) if (repository := repository_of(board)) else None,
        "environment": environment_json(board, reader),
        "hostsProblem": why_no_proxy(board) or None,
    }


def repository_json(repository: Repository) -> RepositoryJson:
    return {
        "url": repository.url,
        "branch": repository.branch,
        "forge": repository.forge or None,
        "apiUrl": repository.api_url or None,
        "token": MASK if repository.token else None,
        "deliverOn": repository.deliver_on,
        "label": repository.label,
        "head": repository.head or None,
        "problem": repository.problem or None,
    }


def environment_json(board: Board, reader: Actor) -> EnvironmentJson:
    environment, variables = environment_of(board), board.variables.all()
    # A value may have been made a secret after it was typed somewhere else.
    clean = Masker.of(board.organisation_id).clean
    is_admin = Right.MANAGE in rights_of(reader, board)
    return {
        "setup": clean(environment.setup_command),
        "setupNetwork": environment.setup_network,
        "variables": {
            each.name: clean(each.value) if is_admin else MASK for each in variables if not each.encrypted_key
        },
        "secrets": {each.name: MASK for each in variables if each.encrypted_key},
        "readPaths": environment.read_paths,
        "network": environment.network,
        "hosts": environment.hosts,
    }


def message_json(message: Message) -> MessageJson:
    return {
        "id": message.pk,
        "kind": message.kind,
        "author": message.author.username if message.author else None,
        "text": message.text,
        "options": message.options,
        "attachments": message.attachments,
        "goalId": message.goal_id,
        "at": message.created_at,
    }


def approval_json(approval: Approval) -> ApprovalJson:
    return {
        "id": approval.pk,
        "goalId": approval.goal_id,
        "agent": approval.agent,
        "tool": approval.tool,
        "args": approval.args,
        "reason": approval.reason,
        "access": Access.from_json(approval.access).describe(),
        "path": approval.path,
        "outcome": approval.outcome or None,
        "decidedBy": approval.decided_by or None,
        "decisionReason": approval.decision_reason or None,
        "revoked": approval.revoked_at is not None,
        "at": approval.created_at,
        "expiresAt": approval.expires_at,
    }


def proposal_json(proposal: Proposal) -> ProposalJson:
    shape: ProposalJson = {
        "id": proposal.pk,
        "goalId": proposal.goal_id or "",
        "reason": proposal.arguments["reason"],
        "cause": proposal.cause,
        "changes": proposal.changes,
        "proposedBy": proposal.proposed_by,
        "state": proposal.state,
        "decidedBy": proposal.decided_by or None,
        "decisionReason": proposal.decision_reason or None,
        "at": proposal.created_at,
    }
    if proposal.is_plan:
        shape["title"] = proposal.arguments["title"]
        shape["goals"] = [each.model_dump() for each in planned_goals(proposal)]
        for goal, goal_id in zip(shape["goals"], proposal.arguments.get("started", ()), strict=False):
            goal["goalId"] = goal_id
    return shape


def declined_json(goal: Goal) -> Json:
    """For an agent that has only the goal tool: the latest of its goal's proposals that people declined, and why."""
    latest = goal.proposals.filter(state=Proposal.State.DECLINED).order_by("-id")[:DECLINED_SHOWN]
    declined = [{"proposalId": each.pk, "by": each.decided_by, "reason": each.decision_reason} for each in latest]
    return {"declined": declined} if declined else {}


def event_json(event: Event) -> EventJson:
    return {
        "seq": event.seq,
        "at": event.at,
        "type": event.type,
        "actor": event.actor,
        "goalId": event.goal_id or None,
        "data": data_of(event),
        "hash": event.hash,
    }
