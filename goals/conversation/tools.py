"""The two tools that only the session agent has, and what stands between it and those that write."""

import json
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from pydantic import BaseModel, Field

from cybernetics.access import Actor
from cybernetics.audit import record
from cybernetics.errors import Alive, Conflict, Refusal
from gate.proof.results import Part
from gate.sandbox import Access, Site, lasting
from gate.tools import Picture, Tool, ToolError, parsed_as, schema_of
from goals import tool
from goals.actions import changes
from goals.actions.messages import add_message
from goals.agents.context import Context
from goals.models import AgentRun, Message, WorkspaceChange

SESSION_AGENT = Actor("agent", "session agent")
LISTED_GOALS = 50
LISTED_PARTS = 20
LISTED_FIELDS = ("goalId", "title", "status", "round", "depth", "paused", "after", "waitsFor", "supersededBy")
RESULT_FIELDS = ("proof", "report", "verdict", "harness", "triage", "warnings", "failed")
LONGEST_RESULT = 30_000


class ConversationTool(Tool):
    """It acts on the board, never on files, so the sandbox has nothing to grant it."""

    changes = False
    shape: type[BaseModel]

    def __init__(self, context: Context, actor: Actor, run: AgentRun) -> None:
        self.context, self.actor, self.agent_run = context, actor, run
        self.schema = schema_of(self.shape)

    def parse(self, arguments: dict[str, Any]) -> BaseModel:
        return parsed_as(self.shape, arguments)

    def needs(self, parsed: Any, site: Site) -> Access:
        return Access()


class GoalTool(ConversationTool):
    description = tool.DESCRIPTION
    shape = tool.ToolArguments

    def __init__(self, name: str, context: Context, actor: Actor, run: AgentRun) -> None:
        super().__init__(context, actor, run)
        self.name, self.schema = name, tool.schema_for_agents(tool.ToolArguments)

    def run(self, parsed: tool.ToolArguments, site: Site, *, access: Access, alive: Alive) -> str:
        try:
            with self.context.lease.writing():
                reply = tool.use_tool(self.context.board, parsed, actor=self.actor, may_wait=False)
        except Refusal as refusal:
            raise ToolError(str(refusal)) from None
        if "board" in reply:
            reply["board"] = [_in_short(goal) for goal in reply["board"][:LISTED_GOALS]]
        if "result" in reply:
            reply["result"] = _only(reply["result"], RESULT_FIELDS)
        for proof in filter(None, [reply.get("proof"), reply.get("result", {}).get("proof")]):
            # The whole map could crowd the report out of the reply.
            proof["parts"] = [part for part in proof["parts"] if Part.model_validate(part).is_to_read][:LISTED_PARTS]
        return json.dumps(reply, cls=DjangoJSONEncoder, ensure_ascii=False)[:LONGEST_RESULT]


class Question(BaseModel):
    question: str = Field(min_length=1, max_length=10_000)
    options: list[str] = Field(default=[], max_length=10, description="Likely answers, shown as buttons.")


class AskUserQuestion(ConversationTool):
    name = "ask_user_question"
    description = "Ask the people on the board. This ends your turn; the answer comes as their next message."
    shape = Question

    def run(self, parsed: Question, site: Site, *, access: Access, alive: Alive) -> str:
        fields: dict[str, Any] = {"options": parsed.options, "waiting": True, "run": self.agent_run}
        with self.context.lease.writing():
            add_message(self.context.board, Message.Kind.QUESTION, parsed.question, actor=self.actor, **fields)
        return "Asked. The answer will come as a message."


class Writing(Tool):
    """With the gate open, the session agent writes to the workspace as an upload does: one change at a time."""

    changes = True

    def __init__(self, inner: Tool, context: Context, run: AgentRun) -> None:
        self.inner, self.context, self.agent_run = inner, context, run
        self.name, self.description, self.schema = inner.name, inner.description, inner.schema

    def parse(self, arguments: dict[str, Any]) -> Any:
        return self.inner.parse(arguments)

    def needs(self, parsed: Any, site: Site) -> Access:
        return self.inner.needs(parsed, site)

    def run(self, parsed: Any, site: Site, *, access: Access, alive: Alive) -> str | Picture:
        board = self.context.board
        try:
            with self.context.lease.writing():
                change = changes.begin(board, WorkspaceChange.Kind.SESSION, actor=SESSION_AGENT)
                record(board, "gate.passed", {"tool": self.name, "runId": self.agent_run.pk}, actor=SESSION_AGENT)
        except Conflict as busy:
            raise ToolError(str(busy)) from None
        # A sandbox of its own, so that no process of the call goes on writing afterwards.
        with changes.holding(change):
            with lasting(site) as own:
                result = self.inner.run(parsed, own, access=access, alive=alive)
            changes.end(change)
        return result


def _in_short(goal: dict[str, Any]) -> dict[str, Any]:
    proof = {"proof": _only(goal["proof"], ("level", "summary"))} if "proof" in goal else {}
    return _only(goal, LISTED_FIELDS) | proof


def _only(shape: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: shape[key] for key in keys if key in shape}
