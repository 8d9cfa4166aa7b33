"""An agent as data: all that the loop needs to know about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from cybernetics import llm
from cybernetics.config import Settings
from gate.sandbox import Site
from gate.tools import Tool


class AgentFailed(Exception):
    """The agent cannot finish. The message is the cause that people see."""


class GoingInCircles(AgentFailed):
    pass


class OutOfBudget(Exception):
    pass


@dataclass(frozen=True)
class ResultTool:
    """Calling it, alone and with a valid `shape`, ends the run."""

    name: str
    description: str
    shape: type[BaseModel]


def _nothing(*_arguments: Any) -> None:
    return


@dataclass(frozen=True)
class Agent:
    name: str
    site: Site
    max_requests: int
    instructions: Callable[[Settings], str]
    """The same from step to step unless a setting changes, so that providers can cache the prefix."""
    tools: Callable[[Settings], dict[str, Tool]]
    """All that it can call."""
    withholds: Callable[[Settings, str], bool] = lambda settings, tool: False
    """Whether a tool is left out of what the model is offered."""
    result: ResultTool | None = None
    may_end_in_text: bool = False
    ending_tool: str = ""
    """Once a call of it has worked, the model is not asked again."""
    assignment: Callable[[], str] = str
    """What has to survive word for word when its history is summarised."""
    before_request: Callable[[Settings], None] = _nothing
    on_text: Callable[[str], None] | None = None
    """With this, replies are streamed."""
    on_reply: Callable[[llm.Reply], None] | None = None
    """Inside the transaction that stores the reply."""
