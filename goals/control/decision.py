"""What happens after a round, and to the round that is open when its goal is revised."""

from dataclasses import dataclass, field
from typing import Literal

from django.utils.translation import gettext_noop

from goals.control.results import Triage, Verdict

Reason = Literal["budget", "failed", "goal-questionable", "met", "human-input", "stalled", "round-cap", "cancelled"]


@dataclass(frozen=True)
class Result:
    subgoal: str
    verdict: Verdict | None = None
    """As measured: see `measuring.measured`."""
    triage: Triage = field(default_factory=Triage)
    quick: bool = False
    question: str = ""
    """The task agent's. Nothing was measured."""
    harness_question: str = ""
    """Only changes to the harness stand in the way."""
    check_question: str = ""
    """A check fails for a cause that is not the work's."""
    to_strengthen: bool = False
    setback: str = ""
    """Why a round to strengthen the tests left the earlier result standing."""
    exam_set_aside: bool = False
    out_of_budget: str = ""
    failed: str = ""
    not_landed: str = ""
    """Why met work that would land by itself is still in its copy."""
    fallbacks: tuple[str, ...] = ()


@dataclass(frozen=True)
class History:
    """The counts include this round."""

    rounds_since_driven: int
    rounds_in_all: int
    rounds_per_subgoal: int
    max_rounds: int
    stall: str = ""

    @property
    def has_rounds_left(self) -> bool:
        return self.rounds_in_all < self.max_rounds and self.rounds_since_driven < self.rounds_per_subgoal


@dataclass(frozen=True)
class Decision:
    reason: Reason | None
    """Why the goal pauses; none if it continues."""
    note: str
    subgoal: str = ""
    """What a next round would work on, whether or not one follows at once."""

    def to_json(self) -> dict[str, str]:
        if self.reason:
            return {"action": "pause", "reason": self.reason, "note": self.note}
        return {"action": "continue", "subgoal": self.subgoal, "note": self.note}


def decide(result: Result, history: History) -> Decision:
    reason, note = _first_that_applies(result, history)
    return Decision(reason, "\n".join([note, *result.fallbacks]), _next_subgoal(result))


def _first_that_applies(result: Result, history: History) -> tuple[Reason | None, str]:
    verdict = result.verdict
    if result.out_of_budget:
        return "budget", result.out_of_budget
    if result.question and not result.failed:
        return "human-input", result.question
    if result.failed or verdict is None:
        return "failed", result.failed or gettext_noop("The round ended without a verdict.")
    if verdict.goal_itself_questionable:
        return "goal-questionable", _listed(gettext_noop("The verifier questions the goal itself."), verdict.gaps)
    if verdict.met and result.quick:
        return "met", gettext_noop("The task agent reports it done. It was not verified.")
    if verdict.met and result.to_strengthen:
        return None, gettext_noop("Met, but no test holds some of the changed code. The agent gets one round for that.")
    if verdict.met:
        exam = gettext_noop("It fails an exam that was set aside.") if result.exam_set_aside else ""
        notes = [gettext_noop("Measured as met."), exam, result.setback, result.not_landed]
        return "met", " ".join(filter(None, notes))
    if result.check_question:
        return "human-input", result.check_question
    if result.harness_question:
        choice = gettext_noop("A person can allow these changes on the goal's page, or send the goal back.")
        return "human-input", f"{result.harness_question}\n{choice}"
    if result.triage.human:
        return "human-input", "\n".join(item.question or item.step for item in result.triage.human)
    if history.stall:
        return "stalled", history.stall
    if result.quick:
        return "round-cap", gettext_noop("A quick goal has one round, and this one did not meet it.")
    if history.rounds_in_all >= history.max_rounds:
        return "round-cap", f"Not met after {history.rounds_in_all} rounds in all (maxRounds)."
    if history.rounds_since_driven >= history.rounds_per_subgoal:
        return "round-cap", f"Not met after {history.rounds_since_driven} rounds in a row (roundsPerSubgoal)."
    return None, gettext_noop("Not met yet.")


def _next_subgoal(result: Result) -> str:
    if result.verdict and not result.verdict.met and not result.quick:
        if result.verdict.gaps:
            return _listed("Close these gaps:", result.verdict.gaps)
        if result.triage.auto:
            return _listed("Do these next:", [item.step for item in result.triage.auto])
    return result.subgoal


def _listed(heading: str, items: list[str]) -> str:
    return "\n".join([heading, *(f"- {item}" for item in items)])


@dataclass(frozen=True)
class Abort:
    abort: bool
    mode: Literal["explicit", "auto"]
    basis: str


def abort_choice(*, given: bool | None, control_mode: bool, round_open: bool, redirected: bool) -> Abort:
    """Decides whether a revision aborts the open round. It is `redirected` if the objective or the depth changed."""
    if given is not None:
        return Abort(given, "explicit", f"abortPrevious was given as {str(given).lower()}.")
    if not control_mode:
        return Abort(False, "explicit", "Control mode is off, so abortPrevious has its default of false.")
    if not round_open:
        return Abort(False, "auto", "No round is open, so there is nothing to abort.")
    if redirected:
        return Abort(True, "auto", "The objective or the depth changed, so the open round works on the wrong thing.")
    return Abort(False, "auto", "The objective and the depth are the same, so the open round is still of use.")
