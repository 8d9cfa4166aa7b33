"""A check that fails for a cause that is not the work's stops the goal early, and the pause names the cause."""

import pytest

from goals.models import Goal
from tests.support.driving import UNMET, by_round, refused
from tests.support.scripts import runs

pytestmark = [pytest.mark.once, pytest.mark.processes]

CHECK = "python3 -m unittest -v"
TESTS = """\
import unittest
import calc

class Calc(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(calc.add(2, 3), 5)

    def test_zero(self):
        self.assertEqual(calc.add(0, 0), 0)

    def test_unrelated(self):
        self.fail()
"""
MEND = "sed -i 's/a - b/a + b/' calc.py"


@pytest.fixture
def project(desk, model):
    desk.put({"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": TESTS})
    model.task = runs(MEND)


def test_a_person_accepts_an_old_failure_and_nothing_is_asked_again(project, desk, model):
    goal = desk.run(checks=[CHECK])
    assert (goal["round"], goal["paused"]["reason"]) == (1, "human-input")
    assert "test_unrelated" in goal["paused"]["note"]
    assert "failed before the work too" in model.asked("verify")[0].user_texts[0]
    goal = desk.act(goal, "accept-failures", round=1)
    assert (goal["status"], goal["proof"]["level"], len(model.asked("verify"))) == ("met", "tested", 1)
    [event] = desk.events("goal.failures_accepted")
    assert (event["actor"]["name"], Goal.objects.get().allowed["failuresBy"]) == ("member", "member")
    assert event["data"]["tests"] == goal["rounds"][1]["checks"][0]["stillFailing"]


def test_it_pauses_once_and_not_while_the_verifier_has_gaps(project, desk, model):
    agrees, model.verify = model.verify, UNMET
    goal = desk.step(checks=[CHECK])
    assert goal["paused"]["reason"] == "stepped"
    model.task, model.verify = by_round(runs("touch a"), runs("touch b")), agrees
    goal = desk.drive("start", goal)
    assert (goal["round"], goal["paused"]["reason"]) == (2, "human-input")
    assert desk.act(goal, "answer", text="Mend that one too.")["paused"]["reason"] == "stalled"


def test_a_new_failure_cannot_be_accepted_and_the_gap_tells_the_two_apart(project, desk, model):
    model.task = runs("sed -i 's/a - b/5/' calc.py")
    goal = desk.step(checks=[CHECK])
    failing, _, old = goal["rounds"][0]["verdict"]["gaps"][0].partition("Its output")[0].partition("before the work")
    assert ("test_zero" in failing, "test_zero" in old, "test_unrelated" in old) == (True, False, True)
    assert "were there before" in refused(desk.post(goal, "accept-failures"), 409)


@pytest.mark.parametrize("check", ["pytset -q", "python3 -m pytset", "python3 tests/pytset.py"])
def test_a_mistyped_check_stops_after_one_round(desk, model, check):
    goal = desk.run(checks=[check])
    assert (goal["round"], goal["paused"]["reason"], model.asked("verify")) == (1, "human-input", [])
    cause = goal["paused"]["note"].removeprefix(f"The check `{check}` cannot run")
    assert ("pytset" in cause, "mistyped" in cause) == (True, True)
