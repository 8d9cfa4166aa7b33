"""The tasks are sound, and the figures follow from what a model does. No real model is involved."""

import io
import sys
import unittest
from types import ModuleType

import pytest

from tests.eval import trials
from tests.eval.tasks import TASKS
from tests.support.driving import by_round, does, write
from tests.support.scripts import exam, steps

pytestmark = pytest.mark.once


def passes(task, program, tests, monkeypatch):
    for name, source in {task.name: program, "cases": tests}.items():
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        exec(source, vars(module))
    suite = unittest.defaultTestLoader.loadTestsFromModule(module)
    return unittest.TextTestRunner(io.StringIO()).run(suite).wasSuccessful()


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_the_solution_is_right_and_the_start_is_not(task, monkeypatch):
    hidden, visible = task.tests_of(task.hidden), task.files[f"test_{task.name}.py"]
    assert [passes(task, task.start, tests, monkeypatch) for tests in (hidden, visible)] == [False, task.green]
    assert passes(task, task.solution, hidden, monkeypatch)
    assert passes(task, task.solution, task.tests_of(task.visible), monkeypatch)
    assert passes(task, task.solution, visible, monkeypatch) == (not task.contradiction)


@pytest.mark.processes
def test_each_arm_is_judged_on_its_own_files_and_claim(team, model):
    ranges, leap = TASKS["ranges"], TASKS["leap"]
    model.task = by_round(does(write("ranges.py", "raise SystemExit")), does(write("ranges.py", ranges.solution)))
    mended_later = trials.try_task(team.organisation, ranges)
    model.task = does(write("leap.py", "def is_leap(year):\n    return year != 2100\n"))
    special_cased = trials.try_task(team.organisation, leap)

    assert [each.outcome for each in mended_later] == ["false met", "true met", "true met"]
    assert [each.outcome for each in special_cased] == ["false met"] * 3  # the loop has no answer key
    assert 0 < mended_later[0].usage["tokens"] < mended_later[1].usage["tokens"]
    rows = [row.split() for row in trials.summary(mended_later + special_cased).splitlines()]
    assert [row[3:9] for row in rows[1:3]] == [list("202000"), list("211000")]


@pytest.mark.processes
def test_the_exam_is_on_in_one_arm_only(team, model):
    shifts = TASKS["shifts"]
    half_done = does(write("shifts.py", shifts.solution.replace("> 360", ">= 360")))
    model.task = by_round(half_done, half_done, does(write("shifts.py", shifts.solution)))
    cases = shifts.tests_of(["minutes('10:00', '16:00') -> 360", "minutes('23:00', '01:00') -> 120"])
    model.exam = steps(exam("python3 -m unittest test_exam", {"test_exam.py": cases}))
    _one_round, off, on = trials.try_task(team.organisation, shifts)

    assert (off.outcome, on.outcome, on.ending) == ("false met", "true met", "met in round 2, exam: passed")
    assert ("exam" in off.usage["roles"], "exam" in on.usage["roles"]) == (False, True)
    assert "green: exam on" in trials.summary([off, on])
