"""What the loop needs to know about an agent."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from django.template import Context, Engine, Template
from pydantic import BaseModel

from cybernetics import llm
from cybernetics.config import Settings
from cybernetics.providers import Model
from gate.sandbox import Access, Site
from gate.tools import Tool
from goals.agents.transcript import Transcript
from goals.agents.work import Work
from goals.models import AgentRun, Lineage


class AgentFailed(Exception):
    """The agent cannot finish. The message is the cause that people see."""


class OutOfBudget(Exception):
    pass


class Agent(ABC):
    kind: AgentRun.Agent
    max_requests: int
    result_tool: llm.ToolSpec | None = None
    """Calling it with a valid `result_shape` ends the run."""
    result_shape: type[BaseModel]
    must_call = True
    lineage: Lineage | None = None
    """Whose budget it spends."""
    goal_id = ""
    work: Work

    @abstractmethod
    def open(self) -> Transcript:
        """Its run as far as it has got, begun if need be."""

    @abstractmethod
    def instructions(self, settings: Settings) -> str:
        """The same from step to step unless a setting changes, so that providers can cache the prefix."""

    @abstractmethod
    def tools(self, settings: Settings) -> dict[str, Tool]:
        """What it is offered, and all that it can call."""

    @abstractmethod
    def model(self, settings: Settings) -> Model: ...

    @property
    @abstractmethod
    def site(self) -> Site: ...

    @abstractmethod
    def obtain(self, needed: Access, call: llm.ToolCall, arguments: dict[str, Any]) -> None:
        """Returns if the call may have this access. Otherwise raises ToolError, or leaves to wait for a person."""

    @abstractmethod
    def on_plain_reply(self, transcript: Transcript, reply: llm.Reply) -> None:
        """The model answered without calling a tool: end the run, or tell it what to do."""

    def is_finished(self, transcript: Transcript) -> bool:
        """Whether its last calls have ended the run, so that the model is not asked again."""
        return False

    def reminder(self) -> str:
        """What has to survive word for word when its history is summarised."""
        return ""

    def before_request(self, transcript: Transcript, settings: Settings) -> None:
        return

    def on_reply(self, transcript: Transcript, reply: llm.Reply) -> None:
        """Inside the transaction that stores the reply."""
        return

    def on_text(self, transcript: Transcript) -> Callable[[str], None] | None:
        """Where a reply is streamed to, if anywhere."""
        return None

    def on_going_in_circles(self, transcript: Transcript, cause: str) -> None:
        raise AgentFailed(f"The {self.kind} agent {cause}.")

    def on_missing_tool(self, name: str, settings: Settings) -> None:
        """May raise ToolError with a better reason than that the tool does not exist."""
        return

    def run_tool(self, tool: Tool, parsed: Any, access: Access) -> str:
        return tool.run(parsed, self.site, access=access, alive=self.work.lease.alive)

    def fall_back(self, error: llm.ModelUnavailable, settings: Settings) -> bool:
        """Whether it now has another model to try."""
        return False


def prompt(name: str, **values: Any) -> str:
    return _template(name).render(Context(values, autoescape=False, use_l10n=False)).strip()


@cache
def _template(name: str) -> Template:
    return Engine(dirs=[str(Path(__file__).parent / "prompts")], autoescape=False).get_template(f"{name}.md")
