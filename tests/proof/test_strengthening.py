"""The map in a round, and the one round in which the agent tests what it finds untested."""

import pytest

from cybernetics.errors import Interrupted
from goals.models import CheckRun, Round
from goals.rounds import checks, strengthening
from goals.rounds.runner import work_on_round
from tests.proof.projects import SOLVE, UNITTEST
from tests.support.driving import by_round, does, ok, write
from tests.support.scripts import runs

pytestmark = [pytest.mark.once, pytest.mark.processes]

CHECK = "python3 -m unittest -v"
FIX_AND_MORE = f"{SOLVE}; echo 'LIMIT = 9' >> calc.py"
TEST_IT = """printf 'import unittest, calc
class More(unittest.TestCase):
    def test_limit(self):
        self.assertEqual(vars(calc).get("LIMIT"), 9)
' > test_more.py"""


@pytest.fixture
def attempt(desk, model):
    """Runs a goal whose first round adds an untested line beside the fix, and whose next does as it is told."""
    desk.put(UNITTEST | {".gitignore": "*.log\n"})
    desk.configure(proofSeconds=None)

    def run(second=None, how=desk.run, **arguments):
        model.task = by_round(runs(FIX_AND_MORE), second or does())
        return how(**{"checks": [CHECK], **arguments})

    return run


def kinds(goal):
    return [round["kind"] for round in goal["rounds"]]


def to_read(round):
    return [(part["path"], part["start"]) for part in round["proof"]["parts"] if part["state"] not in ("held", "inert")]


def test_the_agent_tests_the_line_before_the_work_lands(attempt, desk, model):
    goal = attempt(runs(TEST_IT))
    first, second = goal["rounds"]
    assert (goal["status"], kinds(goal)) == ("met", ["work", "strengthen"])
    assert (to_read(first), to_read(second)) == ([("calc.py", 3)], [])
    assert "- calc.py:3" in model.asked("task")[-1].user_texts[0]
    assert (len(desk.events("goal.merged")), desk.has("test_more.py")) == (1, True)


@pytest.mark.parametrize("edits", [[], [write("calc.py", "broken(")]])
def test_its_question_stands_beside_the_met_result(attempt, desk, edits):
    goal = attempt(does(*edits, question="Is LIMIT needed?"))
    assert (goal["status"], goal["leftUndone"]) == ("met", ["Is LIMIT needed?"])
    assert "a + b" in desk.text("calc.py")


def test_it_may_say_why_not_and_is_not_asked_again(attempt, desk, model):
    goal = attempt(does(summary="No test can reach it."))
    assert goal["rounds"][1]["report"]["summary"] == "Done.\n\nNo test can reach it."
    assert (goal["rounds"][1]["proof"], len(model.asked("verify"))) == (goal["rounds"][0]["proof"], 1)
    goal = desk.act(goal, "answer", text="Look again.")
    assert (kinds(goal), to_read(goal["rounds"][2])) == (["work", "strengthen", "work"], [("calc.py", 3)])


@pytest.mark.parametrize(
    ("work", "setback"),
    [
        ("echo 'add = None' >> calc.py", strengthening.UNMET),
        ("echo 'OTHER = 1' >> calc.py", strengthening.WORSE),
        ("sed -i 's/1, 0), 1/2, 0), 2/' test_calc.py", strengthening.CHANGED_HARNESS),
    ],
)
def test_the_earlier_result_stands_if_it_gets_worse(attempt, desk, model, work, setback):
    goal = attempt(runs(f"{work}; touch notes.md run.log"))
    first, second = goal["rounds"]
    assert (goal["status"], second["proof"], setback in goal["paused"]["note"]) == ("met", first["proof"], True)
    assert (desk.text("calc.py").endswith("LIMIT = 9\n"), desk.text("test_calc.py")) == (True, UNITTEST["test_calc.py"])
    assert (desk.has("notes.md"), desk.has("run.log"), second["diff"]["files"]) == (False, False, [])


def test_it_stands_too_if_the_budget_runs_out_in_mid_work(attempt, desk):
    goal = attempt(runs("echo 'add = None' >> calc.py"), how=desk.start)
    work_on_round(Round.objects.get().pk)
    assert desk.text("calc.py") == UNITTEST["calc.py"]
    ok(
        desk.post(
            goal,
            "budget",
            tokens=desk.goal(goal)["usage"]["inputTokens"] + desk.goal(goal)["usage"]["outputTokens"] + 1,
        )
    )
    goal = desk.settled(goal)
    assert (goal["status"], strengthening.UNFINISHED in goal["paused"]["note"]) == ("met", True)
    assert desk.text("calc.py").endswith("LIMIT = 9\n")


@pytest.mark.parametrize(
    "limit", [{"action": "round"}, {"maxRounds": 1}, {"roundsPerSubgoal": 1}, {"strengthen": False}]
)
def test_it_keeps_to_the_limits(attempt, desk, limit):
    if "action" not in limit:
        desk.configure(**limit)
    goal = attempt(action=limit.get("action", "start"))
    assert (goal["status"], kinds(goal), goal["proof"]["lines"]["toRead"]) == ("met", ["work"], 1)


def test_the_maps_runs_are_not_stored_and_it_names_no_hidden_test(attempt, desk, monkeypatch):
    real, stored = checks.with_map, []

    def counting(*given, **options):
        stored.append(CheckRun.objects.count())
        return real(*given, **options)

    monkeypatch.setattr(checks, "with_map", counting)
    test = TEST_IT.removeprefix("printf '").partition("' >")[0]
    goal = attempt(hiddenChecks=[{"command": f"{CHECK} test_more", "files": {"test_more.py": test}}])
    assert (goal["proof"]["lines"]["toRead"], "test_limit" in str(goal)) == (0, False)
    assert stored == [CheckRun.objects.count()]


def test_a_map_that_fails_fails_no_round_and_one_cut_short_begins_again(attempt, monkeypatch):
    errors = [ValueError("A fault in the map."), Interrupted()]

    def failing(*given, progress, **options):
        progress(1, 4)
        so_far = Round.objects.get().so_far
        raise errors.pop() if (so_far.mapped, so_far.to_map) == (1, 4) else SystemExit

    monkeypatch.setattr(checks, "with_map", failing)
    goal = attempt()
    assert (goal["status"], goal["proof"]["lines"], goal["rounds"][0]["warnings"]) == ("met", None, [checks.NO_MAP])
    assert errors == []
