"""What the engine's findings come to for a person's change, where nobody is asked to allow a changed test."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from gate.proof.engine import Command, Engine
from gate.proof.results import Judgement, Proof
from gate.proof.showing import Block

Outcome = Literal["pass", "review", "fail"]

HEADLINES = {
    "pass": Block("Pass: the checks pass.", "bold green"),
    "review": Block("Review: the checks pass only with changes to the tests, or to how they run.", "bold yellow"),
    "fail": Block("Fail: a check does not pass.", "bold red"),
}
AS_IF_ALLOWED = Block("What follows is how it would be once those changes are allowed.", "yellow")


def outcome_of(found: Judgement) -> Outcome:
    return "fail" if not found.passed else "review" if found.harness.needs_permission else "pass"


def prove_as_allowed(engine: Engine, found: Judgement, commands: Sequence[Command]) -> tuple[Engine, Proof]:
    """Returns the proof of checks that pass, and the engine to map it with.

    If they pass only on changed tests, a reviewer needs the map most, so both are as if that had been allowed.
    """
    if found.harness.needs_permission:
        lost = [name for check in found.checks for name in check.lost]
        engine = replace(engine, may_change=["**"], allowed_tests=lost)
        found = engine.outcome(commands)
    return engine, engine.prove(found, commands)
