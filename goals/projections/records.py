"""The JSON of boards, messages, approvals, proposals and events."""

from datetime import datetime
from typing import Annotated, Any, Self

from django.db.models import prefetch_related_objects
from pydantic import BeforeValidator

from cybernetics.access import Actor, Right, rights_of
from cybernetics.masking import MASK, Masker
from cybernetics.models import Board
from gate.sandbox import Access
from gate.workspace import environment_of, repository_of, why_no_proxy
from goals.actions.plans import planned_goals
from goals.models import Proposal
from goals.projections.shapes import IfAny, IsSet, Json, OrNull, Shape, source


class BoardJson(Shape):
    id: str
    organisation: str = source("organisation", "slug")
    title: str
    workspace: Annotated[str, BeforeValidator(str)]
    managed: bool = source("is_managed")
    control_override: bool | None
    standing_checks: list[str]
    isolate_goals: bool
    private: bool
    members: list[str]
    """Who sees it while it is private, besides admins and reviewers."""
    auto_confirm: OrNull
    scripted: bool = source("is_demo")
    archived: IsSet = source("archived_at")
    created_at: datetime

    @classmethod
    def of(cls, board: Board, /, **computed: Any) -> Self:
        prefetch_related_objects([board], "members__user")
        return super().of(board, members=sorted(each.user.username for each in board.members.all()), **computed)


class EnvironmentJson(Shape):
    """A secret's value is always `[masked]`, and so is a variable's to all but admins."""

    setup: str
    setup_network: bool
    variables: dict[str, str]
    secrets: dict[str, str]
    read_paths: list[str]
    network: bool
    hosts: list[str]


class RepositoryJson(Shape):
    url: str
    branch: str
    forge: OrNull
    api_url: OrNull
    token: Annotated[str | None, BeforeValidator(lambda token: MASK if token else None)]
    """`[masked]` if there is one."""
    deliver_on: str
    label: str
    prove_pull_requests: bool
    author: OrNull
    """Of commits. Null means the token's account."""
    sign_off: bool
    head: OrNull
    """The commit that the workspace shows."""
    problem: OrNull
    """Why the last look at it failed."""


class BoardDetail(BoardJson):
    repository: RepositoryJson | None
    environment: EnvironmentJson
    hosts_problem: OrNull
    """Why this server cannot hold commands to a list of hosts."""
    warnings: IfAny[list[str]]
    """In the reply that connects a repository: the permissions that its token lacks."""


class MessageJson(Shape):
    id: int
    kind: str
    author: OrNull = source("author", "username")
    text: str
    options: list[str]
    attachments: list[str]
    goal_id: str | None
    at: datetime = source("created_at")


class ApprovalJson(Shape):
    id: int
    goal_id: str
    agent: str
    tool: str
    args: Json
    reason: str
    access: Annotated[str, BeforeValidator(lambda stored: Access.from_json(stored).describe())]
    path: str
    outcome: OrNull
    decided_by: OrNull
    decision_reason: OrNull
    revoked: IsSet = source("revoked_at")
    at: datetime = source("created_at")
    expires_at: datetime


class ProposalJson(Shape):
    id: int
    goal_id: str
    """Empty for a plan."""
    title: IfAny[str]
    goals: IfAny[list[Json]]
    """A plan's. Once it is accepted, each has its `goalId`."""
    reason: str = source("arguments", "reason")
    cause: str
    changes: Json
    proposed_by: str
    state: str
    decided_by: OrNull
    decision_reason: OrNull
    at: datetime = source("created_at")

    @classmethod
    def of(cls, proposal: Proposal, /, **computed: Any) -> Self:
        if not proposal.is_plan:
            return super().of(proposal, **computed)
        goals = [each.model_dump() for each in planned_goals(proposal)]
        for goal, goal_id in zip(goals, proposal.arguments.get("started", ()), strict=False):
            goal["goalId"] = goal_id
        return super().of(proposal, goal_id="", title=proposal.arguments["title"], goals=goals, **computed)


class EventJson(Shape):
    # It reads an `InContext`.
    seq: int = source("event", "seq")
    at: datetime = source("event", "at")
    type: str = source("event", "type")
    actor: dict[str, str] = source("event", "actor")
    goal_id: OrNull = source("event", "goal_id")
    data: Json
    hash: str = source("event", "hash")


def board_detail(board: Board, reader: Actor, warnings: list[str] | None = None) -> BoardDetail:
    return BoardDetail.of(
        board,
        repository=repository_of(board),
        environment=environment_json(board, reader),
        hosts_problem=why_no_proxy(board),
        warnings=warnings,
    )


def environment_json(board: Board, reader: Actor) -> EnvironmentJson:
    environment, stored = environment_of(board), board.variables.all()
    # A value may have been made a secret after it was typed somewhere else.
    clean = Masker.of(board.organisation_id).clean
    is_admin = Right.MANAGE in rights_of(reader, board)
    variables = {each.name: clean(each.value) if is_admin else MASK for each in stored if not each.encrypted_key}
    secrets = {each.name: MASK for each in stored if each.encrypted_key}
    return EnvironmentJson.of(environment, setup=clean(environment.setup_command), variables=variables, secrets=secrets)
