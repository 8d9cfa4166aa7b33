"""The JSON of goals and rounds. Outside programs rely on it: add to it, but never remove or narrow."""

from datetime import datetime
from typing import Any, NotRequired

from typing_extensions import TypedDict

Json = dict[str, Any]


class Spending(TypedDict):
    requests: int
    inputTokens: int
    outputTokens: int
    cacheReadTokens: int
    tokens: int
    usd: float | None
    """Null if any request went to a model with no known price."""
    seconds: float


class Usage(Spending):
    roles: dict[str, Spending]
    agents: dict[str, Spending]
    """What each outside agent spent, of the role `task`."""


class Pause(TypedDict):
    reason: str
    note: str


class ProofJson(TypedDict):
    level: str
    """none, weak, self-tested, tested or held-out."""
    reasons: list[str]
    newTests: dict[str, list[str]]
    hiddenChecks: int


class DeliveryJson(TypedDict):
    state: str
    """pending, pushed, open, merged, closed or failed."""
    branch: str
    commit: str
    url: NotRequired[str]
    error: NotRequired[str]


class RoundJson(TypedDict):
    round: int
    state: str
    stage: str
    kind: str
    subgoal: str
    brief: str
    role: str
    depth: str
    executor: str
    agent: str
    """The outside agent that did the task step. Empty for our own."""
    briefChanges: list[str]
    report: Json | None
    artifacts: list[Json]
    checks: list[Json]
    verdict: Json | None
    harness: Json | None
    """What the lineage changed of the tests and of how they run: `changes`, `totalChanges`, `needsPermission`."""
    proof: ProofJson | None
    triage: Json | None
    diff: Json | None
    restored: list[str]
    refusedHosts: list[str]
    warnings: list[str]
    fallbacks: list[Json]
    models: dict[str, str]
    usage: Usage
    decision: Json | None
    undone: bool
    failed: NotRequired[str]


class GoalJson(TypedDict):
    goalId: str
    boardId: str
    title: str
    objective: str
    brief: str
    status: str
    running: bool
    round: int
    subgoal: str
    depth: str
    executor: str
    agent: str
    role: str
    checks: list[str]
    protect: list[str]
    after: list[str]
    isolated: bool
    createdAt: datetime
    updatedAt: datetime
    paused: NotRequired[Pause]
    waitsFor: NotRequired[str]
    mayChange: NotRequired[list[str]]
    proof: NotRequired[ProofJson]
    delivery: NotRequired[DeliveryJson]
    memberName: NotRequired[str]
    parentGoalId: NotRequired[str]
    supersededBy: NotRequired[str]
    confirmed: NotRequired[Json]
    leftToPeople: NotRequired[str]
    """Why the board's `autoConfirm` does not confirm it."""
    scripted: NotRequired[bool]
    imported: NotRequired[bool]


class GoalDetail(GoalJson):
    rounds: list[RoundJson]
    baseline: list[Json] | None
    amendments: list[Json]
    deferred: list[Json]
    revisions: list[Json]
    budget: Json
    spent: Json
    """By the whole lineage, which is what the budget counts."""
    usage: Usage
    unmerged: bool


class ConfirmedGoal(GoalDetail):
    warnings: list[str]


class UndoneGoal(GoalDetail):
    warnings: list[str]
