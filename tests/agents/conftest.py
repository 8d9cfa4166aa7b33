import sys
from pathlib import Path

import pytest

from cybernetics.access import TERMINAL
from gate.acp.actions import register_agent
from gate.sandbox import Backend, problem_with

PROGRAM = Path(__file__).with_name("program.py")


@pytest.fixture(autouse=True)
def bubblewrap():
    if problem := problem_with(Backend.BUBBLEWRAP):
        pytest.skip(problem)


@pytest.fixture
def mine(desk, model, monkeypatch):
    """The small agent, registered. `model.task` is its script."""
    monkeypatch.setattr("gate.acp.session.GRACE_SECONDS", 0.3)
    model.respond = lambda request: model.task(request) if "shell" in request.tools else model.by_role(request)
    command = f"{Path(sys._base_executable).resolve()} -IS {PROGRAM}"
    return register_agent("mine", command=command, paths=[PROGRAM], actor=TERMINAL)
