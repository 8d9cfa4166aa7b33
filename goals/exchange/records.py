"""What the plugin's files hold. The plugin ignores keys that it does not know, and so do we."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from cybernetics import limits
from cybernetics.config import Amount, CamelModel, Tokens
from gate.proof.results import Check as MeasuredCheck
from goals.control import results
from goals.inputs import Budget

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
LATEST = (datetime(3000, 1, 1, tzinfo=UTC) - EPOCH) // MILLISECOND
AS_SECONDS = range(10**9, 10**10)  # in milliseconds these would be early 1970
MOST_ROUNDS = 1_000_000
GOAL_ID = re.compile(r"[A-Za-z0-9](?=.{0,63}\Z)(\.?[A-Za-z0-9_-])*")


def milliseconds(moment: datetime) -> int:
    return (moment - EPOCH) // MILLISECOND


def _moment(value: object) -> datetime:
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        value = milliseconds(value if value.tzinfo else value.replace(tzinfo=UTC))
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= LATEST:
        raise PydanticCustomError("time", "Input should be epoch milliseconds or an ISO time, from 1970 to 2999")
    return EPOCH + int(value * 1000 if int(value) in AS_SECONDS else value) * MILLISECOND


def _fit_for_paths(text: str) -> str:
    if not GOAL_ID.fullmatch(text):
        raise PydanticCustomError("id", "An id has 1 to 64 ASCII letters, digits, hyphens, underscores or inner dots")
    return text


GoalId = Annotated[str, AfterValidator(_fit_for_paths)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
Text = Annotated[str, StringConstraints(max_length=limits.TEXT)]
Username = Annotated[str, StringConstraints(max_length=150)]
RoleName = Annotated[str, StringConstraints(max_length=limits.NAME)]
Depth = Literal["full", "quick"]
Executor = Literal["ephemeral", "persistent"]


class Record(CamelModel):
    """Null reads as absent, and what is absent is not written."""

    @model_validator(mode="before")
    @classmethod
    def without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class Report(Record, results.Report):
    summary: str = ""
    done: bool = False
    question: str | None = None  # type: ignore[assignment]
    undone: list[str] | None = Field(None, alias="leftUndone")
    skipped: str | None = None


class Criterion(Record, results.Criterion):
    pass


class Verdict(Record, results.Verdict):
    criteria: list[Criterion] = []  # type: ignore[assignment]
    concerns: list[str] | None = None  # type: ignore[assignment]
    verifier_met: bool | None = None
    quick: bool | None = None
    skipped: str | None = None


class Item(Record, results.Item):
    pass


class Triage(Record):
    auto: list[Item] = []
    defer: list[Item] = []
    reject: list[Item] = []
    human: list[Item] = []
    skipped: str | None = None


class Check(MeasuredCheck):
    exit_code: Annotated[int, Field(ge=-(2**32), le=2**32)] | None


class Model(Record):
    provider: str = ""
    model: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, [self.provider, self.model]))


class Fallback(Record):
    role: str = ""
    source: Model | str = Field("", alias="from")
    trigger: str = ""
    reason: str = ""


class Continue(Record):
    action: Literal["continue"]
    subgoal: str
    note: str


class Pause(Record):
    reason: str = ""
    note: str = ""


class PauseDecision(Pause):
    action: Literal["pause"]


class RoundExtras(Record):
    """What the plugin has no place for."""

    kind: Literal["work", "recheck", "resolve", "catch-up", "strengthen"] = "work"
    subgoal: str = ""
    brief: Text = ""
    role: RoleName
    depth: Depth
    decision: Continue | PauseDecision
    restored: list[str] = []
    created_at: Moment
    settled_at: Moment


class RoundRecord(Record):
    round: int = Field(ge=1, le=MOST_ROUNDS)
    executor: Executor = "ephemeral"
    report: Report | None = None
    verdict: Verdict | None = None
    triage: Triage | None = None
    failed: str | None = None
    fallbacks: list[Fallback] = []
    checks: list[Check] = []
    cybernetics: RoundExtras | None = None


class AmendmentRecord(Record):
    author: Username
    question: str = ""
    text: Text
    at: Moment


class GoalExtras(Record):
    first_brief: Text = ""
    changed_files: bool = False
    may_change: list[str] = []
    after: list[GoalId] = Field([], max_length=limits.LIST_ITEMS)
    awaited: list[GoalId] = []
    budget: Budget = Budget()
    amendments: list[AmendmentRecord] = []
    created_by: Username
    created_at: Moment
    updated_at: Moment


class GoalRecord(Record):
    goal_id: GoalId
    round: int = Field(0, ge=0, le=MOST_ROUNDS)
    done_summary: str = ""
    subgoal: str = ""
    role: RoleName = ""
    title: Text = ""
    objective: Text = ""
    brief: Text = ""
    depth: Depth = "full"
    executor: Executor = "ephemeral"
    member_name: Annotated[str, StringConstraints(max_length=100)] | None = None
    status: Literal["running", "paused", "met", "cancelled", "superseded"] = "paused"
    paused: Pause | None = None
    parent_goal_id: str | None = None
    superseded_by: str | None = None
    checks: list[str] = []
    protect: list[str] = []
    cybernetics: GoalExtras | None = None


class BoardExtras(Record):
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.TITLE)]
    standing_checks: list[str] = []
    private: bool = False


class BoardRecord(Record):
    version: Literal[1]
    session_id: Annotated[str, StringConstraints(min_length=1, max_length=limits.TITLE)]
    saved_at: Moment | None = None
    goals: list[Any]
    """Each is read by itself, so that one broken goal does not cost the board."""
    cybernetics: BoardExtras | None = None


class Abort(Record):
    abort: bool
    mode: Literal["explicit", "auto"]
    basis: str = ""


class Change(CamelModel):
    before: str | int | list[str] | dict[str, Tokens | Amount | None]
    after: str | int | list[str] | dict[str, Tokens | Amount | None]


class RevisionExtras(Record):
    by: Username
    changes: dict[str, Change] = {}


class RevisionRecord(Record):
    previous: str = Field(alias="from")
    successor: str = Field(alias="to")
    reason: Text
    at: Moment
    abort: Abort | None = None
    cybernetics: RevisionExtras | None = None


class RelayRecord(Record):
    ts: Moment
    root: str
    path: Literal["native-panel", "question-card", "next-passthrough"]
    outcome: Literal["allowed-once", "allowed-for-goal", "rejected", "cancelled", "unavailable"]
    elapsed_ms: float = Field(ge=0, le=LATEST)
