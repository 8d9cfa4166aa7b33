"""The one way to read hidden checks, the exam and their results."""

from typing_extensions import TypedDict

from cybernetics.access import Actor, Right, authorise
from goals.models import Exam, Goal
from goals.projections.shapes import Json


class HiddenCheckJson(TypedDict):
    command: str
    files: dict[str, str]
    baseline: Json | None
    """On the latest round's base: `pass`, `exitCode` and `output`."""
    result: Json | None
    """Its latest run after a round, as a check result with that `round`."""


def exam_for(goal: Goal, actor: Actor) -> Exam | None:
    """Returns the exam of the goal's objective, if the examiner wrote tests."""
    authorise(actor, goal.board, Right.READ_HIDDEN)
    exam = Exam.of(goal)
    return exam if exam and exam.files else None


def hidden_checks_for(goal: Goal, actor: Actor) -> list[HiddenCheckJson]:
    authorise(actor, goal.board, Right.READ_HIDDEN)
    return [
        {"command": check.command, "files": check.files, "baseline": check.baseline, "result": check.result}
        for check in goal.hidden_checks.all()
    ]
