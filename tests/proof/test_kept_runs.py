"""Every result belongs to the files and the environment that it ran on, and no run is made for nothing."""

from datetime import timedelta

import pytest
from django.utils import timezone

from cybernetics.access import TERMINAL
from goals.actions.prune import prune_board
from goals.models import CheckRun
from goals.rounds import checks as checking
from tests.proof.projects import MENDED, SOLVE, UNITTEST
from tests.proof.test_evidence import statement_in
from tests.support.driving import UNMET, does
from tests.support.scripts import runs

pytestmark = [pytest.mark.once, pytest.mark.processes]

CHECK = "python3 -m unittest"


@pytest.fixture
def made(monkeypatch):
    made, real = [], checking.run_check
    monkeypatch.setattr(checking, "run_check", lambda *given, **named: made.append(1) or real(*given, **named))
    return made


def test_a_persons_fix_between_rounds_is_not_the_agents_proof(desk, model):
    desk.put(UNITTEST)
    model.task = runs("touch junk")
    goal = desk.step(checks=[CHECK])
    assert goal["baseline"][0]["pass"] is False
    desk.put({"calc.py": MENDED})
    model.task = runs("touch more")
    goal = desk.drive("round", goal)
    assert (goal["proof"]["level"], goal["baseline"][0]["pass"]) == ("weak", True)
    assert goal["rounds"][0]["checks"][0]["before"]["pass"] is False
    (stated,) = statement_in(desk.download(goal, "evidence"))["predicate"]["checks"]
    assert (stated["before"]["pass"], stated["fixed"]) == (True, [])


def test_the_same_files_run_again_only_in_another_environment(desk, model, made):
    desk.put(UNITTEST)
    model.task, model.verify = runs(SOLVE), UNMET
    goal = desk.step(checks=[CHECK])
    first, model.task = len(made), does()
    desk.drive("round", goal)
    assert len(made) == first
    desk.change_board(environment={"variables": {"STAGE": "other"}})
    desk.act(goal, "answer", text="Again.")
    assert len(made) == 2 * first


def test_a_check_that_can_see_outside_runs_in_every_round(desk, model, team):
    (world := team.root / "world").mkdir()
    desk.change_board(environment={"readPaths": [str(world)]})
    goal = desk.step(checks=[f"test -f {world}/ready"])
    (world / "ready").touch()
    assert desk.drive("round", goal)["status"] == "met"


def test_allowing_a_change_runs_no_check_again(desk, model, made):
    desk.put(UNITTEST | {"calc.py": MENDED})
    model.task = runs("sed -i 's/a + b/a + 2 * b/' calc.py; sed -i 's/, 5/, 8/' test_calc.py")
    goal = desk.run(checks=[CHECK])
    made.clear()
    assert (desk.act(goal, "allow-changes")["status"], made) == ("met", [])


def test_kept_runs_are_masked_and_go_with_their_closed_goal(desk, model):
    desk.change_board(environment={"secrets": {"TOKEN": "a-declared-secret"}})
    goal, tomorrow = desk.run(checks=["echo is $TOKEN"]), timezone.now() + timedelta(days=1)
    prune_board(desk.board, tomorrow, actor=TERMINAL)
    assert [each.run["output"] for each in CheckRun.objects.all()] == ["is [masked]\n"]
    desk.act(goal, "confirm")
    prune_board(desk.board, tomorrow, actor=TERMINAL)
    assert not CheckRun.objects.exists()
