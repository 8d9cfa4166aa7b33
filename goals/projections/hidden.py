"""The one way to read hidden checks and their results."""

from typing_extensions import TypedDict

from cybernetics.access import Actor, Right, authorise
from goals.checks.running import Run
from goals.models import Goal, HiddenCheck
from goals.projections.shapes import Json


class HiddenCheckJson(TypedDict):
    command: str
    files: dict[str, str]
    baseline: Json | None
    """Before any work: `pass`, `exitCode` and `output`."""
    result: Json | None
    """Its latest run after a round, as a check result with that `round`."""


def hidden_checks_for(goal: Goal, actor: Actor) -> list[HiddenCheckJson]:
    authorise(actor, goal.board, Right.READ_HIDDEN)
    return [
        {"command": check.command, "files": check.files, "baseline": _baseline(check), "result": check.result}
        for check in goal.hidden_checks.select_related("baseline")
    ]


def _baseline(check: HiddenCheck) -> Json | None:
    if not hasattr(check, "baseline"):
        return None
    run = Run.from_json(check.baseline.run)
    return {"pass": run.passes(), "exitCode": run.exit_code, "output": run.output}
