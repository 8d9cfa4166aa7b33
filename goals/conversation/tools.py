import json
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from pydantic import BaseModel, Field

from cybernetics.access import Actor
from cybernetics.errors import Refusal
from gate.sandbox import Access, Site
from gate.tools import Tool, ToolError
from gate.tools.base import Alive
from goals import tool
from goals.actions.messages import add_message
from goals.agents.schemas import parsed_as, schema_of
from goals.agents.work import Work
from goals.models import AgentRun, Message

LISTED_GOALS = 50
LISTED_FIELDS = ("goalId", "title", "status", "round", "depth", "paused", "waitsFor", "supersededBy")
RESULT_FIELDS = ("report", "verdict", "triage", "warnings", "failed")
LONGEST_RESULT = 30_000


class ConversationTool(Tool):
    """It acts on the board, never on files, so the sandbox has nothing to grant it."""

    changes = False
    shape: type[BaseModel]

    def __init__(self, work: Work, actor: Actor, run: AgentRun) -> None:
        self.work, self.actor, self.agent_run = work, actor, run
        self.schema = schema_of(self.shape)

    def parse(self, arguments: dict[str, Any]) -> BaseModel:
        return parsed_as(self.shape, arguments)

    def needs(self, parsed: Any, site: Site) -> Access:
        return Access()


class GoalTool(ConversationTool):
    description = tool.DESCRIPTION
    shape = tool.ToolArguments

    def __init__(self, name: str, work: Work, actor: Actor, run: AgentRun) -> None:
        super().__init__(work, actor, run)
        self.name = name

    def run(self, parsed: tool.ToolArguments, site: Site, *, access: Access, alive: Alive) -> str:
        try:
            with self.work.lease.writing():
                reply = tool.use_tool(self.work.board, parsed, actor=self.actor, may_wait=False)
        except Refusal as refusal:
            raise ToolError(str(refusal)) from None
        if "board" in reply:
            reply["board"] = [_only(goal, LISTED_FIELDS) for goal in reply["board"][:LISTED_GOALS]]
        if "result" in reply:
            reply["result"] = _only(reply["result"], RESULT_FIELDS)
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
        with self.work.lease.writing():
            add_message(self.work.board, Message.Kind.QUESTION, parsed.question, actor=self.actor, **fields)
        return "Asked. The answer will come as a message."


def _only(shape: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: shape[key] for key in keys if key in shape}
