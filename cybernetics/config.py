"""An organisation's settings. A change applies from their next use, in every process."""

from typing import Annotated, Any, Literal

from django.utils.translation import gettext as _
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator
from pydantic.alias_generators import to_camel

from cybernetics import limits
from cybernetics.models import Board, Config

BUILTIN_TOOL_NAMES = ("read", "glob", "grep", "write", "edit", "bash", "ask_user_question")
LARGEST = 10**12


ToolName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
ToolNames = Annotated[list[ToolName], Field(max_length=1000)]
RoleName = Annotated[str, StringConstraints(pattern=r"^[\w][\w .-]*$", max_length=limits.NAME)]
ModelName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]*$", max_length=200)]
Axiom = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00]+$", max_length=2000)]
Tokens = Annotated[int, Field(ge=1, le=LARGEST)]
Amount = Annotated[float, Field(gt=0, le=LARGEST, allow_inf_nan=False)]


class CamelModel(BaseModel):
    """JSON is camelCase everywhere; Python names are snake_case."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class RoleModel(CamelModel):
    model_config = ConfigDict(extra="forbid")

    provider: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{0,64}$")] = ""
    model: ModelName = ""


class Settings(CamelModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    hard_gate: bool = True
    gate_mode: Literal["allowlist", "denylist"] | None = None
    gated_tools: ToolNames = ["bash", "edit", "write"]
    gate_allowlist: ToolNames = ["read", "glob", "grep", "ask_user_question"]
    gate_allowlist_extra: ToolNames = []
    gate_approval_relay: bool = True
    approval_timeout_minutes: Annotated[float, Field(gt=0, le=525_600)] = 1440

    all_goals_mode: bool = False
    input_policy: Literal["insert", "queue"] = "insert"
    implicit_trigger: bool = True
    tool_name: ToolName = "cybernetics"

    session_model: ModelName = ""
    task_agent_model: ModelName = ""
    verify_agent_model: ModelName = ""
    exam_agent_model: ModelName = ""
    triage_agent_model: ModelName = ""
    max_output_tokens: Annotated[int, Field(ge=16, le=1_000_000)] | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    outage_minutes: Annotated[float, Field(ge=0, le=525_600)] = 60
    roles: Annotated[dict[RoleName, RoleModel], Field(max_length=limits.LIST_ITEMS)] = {}

    rounds_per_subgoal: Annotated[int, Field(ge=1, le=10_000)] = 3
    max_rounds: Annotated[int, Field(ge=1, le=10_000)] = 30
    max_concurrent_rounds: Annotated[int, Field(ge=0, le=100_000)] = 0
    depth: Literal["full", "quick"] = "full"
    executor: Literal["ephemeral", "persistent"] = "ephemeral"
    task_agent: Annotated[str, StringConstraints(max_length=limits.NAME)] = ""
    axioms: Annotated[list[Axiom], Field(max_length=limits.LIST_ITEMS)] = []
    check_timeout_seconds: Annotated[int, Field(ge=1, le=86_400)] = 600
    guard_harness: bool = True
    check_runs: Annotated[int, Field(ge=1, le=100)] = 2
    proof_seconds: Annotated[int, Field(ge=0, le=86_400)] | None = None
    strengthen: bool = True
    examine: bool = True

    goal_budget_tokens: Tokens = 10_000_000
    goal_budget_usd: Amount | None = None
    goal_budget_minutes: Amount = 240
    monthly_budget_tokens: Tokens | None = None
    monthly_budget_usd: Amount | None = None
    monthly_budget_minutes: Amount | None = None

    @field_validator("tool_name")
    @classmethod
    def is_free(cls, name: str) -> str:
        if name in BUILTIN_TOOL_NAMES:
            raise ValueError(_("Another tool has that name."))
        return name

    def control_mode(self, board: Board) -> bool:
        return self.all_goals_mode if board.control_override is None else board.control_override


def stored_values(organisation_id: int) -> dict[str, Any]:
    """What the organisation has set, by camelCase key. A key that is absent has its default."""
    config = Config.objects.filter(pk=organisation_id)
    rows = list(config.values_list("values", "roles__name", "roles__provider", "roles__model"))
    roles = {name: {"provider": provider, "model": model} for _, name, provider, model in rows if name}
    return {**rows[0][0], **({"roles": roles} if roles else {})}


def settings_of(organisation_id: int) -> Settings:
    return Settings.model_validate(stored_values(organisation_id))
