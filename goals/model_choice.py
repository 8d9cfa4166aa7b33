"""Which model an agent of a board gets."""

from contextlib import suppress

from django.utils.translation import gettext as _

from cybernetics import llm
from cybernetics.config import Settings
from cybernetics.errors import Conflict
from cybernetics.models import Board, OutsideAgent
from cybernetics.providers import Catalogue, Model
from gate.acp.presets import obstacle
from goals.demo import script
from goals.models import Depth, Goal


def model_for(board: Board, settings: Settings, agent: str, role: str = "default") -> Model:
    if board.is_demo:
        return script.MODEL
    catalogue = Catalogue(board.organisation_id, settings)
    return catalogue.model(*catalogue.choice(agent, role))


def require_session_model(board: Board, settings: Settings) -> None:
    if not board.is_demo and (problem := Catalogue(board.organisation_id, settings).problem()):
        raise Conflict(problem)


def require_model(goal: Goal, settings: Settings) -> None:
    require_session_model(goal.board, settings)
    if goal.agent:
        agent = OutsideAgent.named(goal.agent)
        with suppress(llm.ModelUnavailable):  # it will fall back, and that model is tested then
            if problem := obstacle(agent, model_for(goal.board, settings, "task", goal.role)):
                raise Conflict(problem)
    if goal.board.is_demo and not script.knows(goal):
        raise Conflict(
            _("The demo board's model is scripted, and only plays the demo's own goal. For others, use a new board.")
        )


def unpriced_model(goal: Goal, settings: Settings, *, fallen_back: bool = False) -> Model | None:
    """Returns a model with no known price that the goal's agents would use, if there is one."""
    agents = ["task"] if goal.depth == Depth.QUICK else ["task", "verify", "triage"]
    if settings.examine and goal.depth != Depth.QUICK:
        agents.append("exam")
    if fallen_back:
        agents.append("session")
    for agent in agents:
        try:
            model = model_for(goal.board, settings, agent, goal.role)
        except llm.ModelUnavailable:
            continue  # it will fall back, and that model's price is tested before the call
        if model.price is None:
            return model
    return None
