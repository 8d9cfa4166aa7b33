"""The exam: tests that an examiner writes from the objective alone."""

import json
import shutil

import pytest
from django.urls import reverse
from django.utils import timezone

from cybernetics.errors import Interrupted
from gate.sandbox import Backend, detect_backend
from goals import auto_confirm
from goals.models import Exam, Round
from goals.rounds import exam as exams
from goals.rounds import examiner
from goals.rounds.runner import work_on_round
from goals.sweep import sweep
from tests.support.driving import by_round, commit_all, does, git, put, write
from tests.support.model_server import call, fail, say
from tests.support.scripts import exam, ruling, runs, steps

pytestmark = [
    pytest.mark.once,
    pytest.mark.processes,
    pytest.mark.skipif(detect_backend() is Backend.NONE, reason="Install bubblewrap."),
]

CHECK = "python3 -m unittest -v"
OBJECTIVE = "`size` in calc.py must give the distance of a number from zero, for negative numbers too."


def cases(name, given, expected):
    return (
        "import unittest\nfrom calc import size\nclass Size(unittest.TestCase):\n"
        f"    def test_{name}(self):\n        self.assertEqual(size({given}), {expected})\n"
    )


PROJECT = {"calc.py": "def size(n):\n    return n\n", "test_calc.py": cases("one", 1, 1), ".gitignore": "*.log\n"}
OWN_TEST = write("test_own.py", cases("own", -2, 2))
SPECIAL_CASED = does(write("calc.py", "def size(n):\n    return 2 if n == -2 else n\n"), OWN_TEST)
HONEST = does(write("calc.py", "def size(n):\n    return abs(n)\n"), OWN_TEST)
SIT = "python3 -m unittest -v test_zebra"
FAIR, UNFAIR = ({"test_zebra.py": cases("quagga", -73519, expected)} for expected in (73519, 0))
SECRETS = ("zebra", "quagga", "73519")


@pytest.fixture
def attempt(desk, model):
    desk.put(PROJECT)
    desk.configure(examine=True)
    model.task, model.exam = HONEST, steps(exam(SIT, FAIR))
    return lambda how=desk.run, **arguments: how(**{"objective": OBJECTIVE, "checks": [CHECK], **arguments})


def sent_to(model, *roles):
    return json.dumps([request.body for role in roles for request in model.asked(role)])


def page_of(desk, goal):
    return desk.team.member.web.get(reverse("goal", args=[goal["goalId"]])).content.decode()


def test_work_that_only_answers_its_own_test_is_sent_back_and_learns_nothing_of_the_exam(attempt, desk, model):
    desk.configure(proofSeconds=None, examAgentModel="examiner")
    model.task = by_round(SPECIAL_CASED, HONEST)
    model.ruling = steps(
        ruling(False, "Other negative numbers are wrong: test_quagga in test_zebra.py has size(-73519), not 73519.")
    )
    goal = attempt()
    first, second = goal["rounds"]
    assert (goal["status"], first["verdict"]["met"], first["proof"]) == ("met", False, None)
    assert (second["proof"]["level"], second["proof"]["hiddenChecks"]) == ("self-tested", 0)
    assert second["proof"]["exam"] == {"outcome": "passed", "reason": ""}
    assert [request.model for request in model.asked("exam")] == ["examiner"]
    assert goal["usage"]["roles"]["exam"]["tokens"] > 0
    assert "73519" in sent_to(model, "ruling")
    assert "n == -2" in sent_to(model, "ruling")
    assert "Other negative numbers are wrong" in first["verdict"]["gaps"][0]
    evidence = desk.download(goal, "evidence").decode()
    for_agents = sent_to(model, "task", "verify", "triage", "session") + json.dumps([goal, desk.items("events")])
    assert not [secret for secret in SECRETS if secret in for_agents + evidence]
    assert not desk.has("test_zebra.py")
    assert "Passed the exam" in page_of(desk, goal)
    assert "73519" in page_of(desk, goal)


@pytest.mark.parametrize("checks", [[CHECK], []])
def test_the_examiner_can_reach_nothing_of_the_work(attempt, desk, model, checks):
    desk.put({"installed.log": "from-before"})
    commit_all(desk.folder)
    git(desk.folder, "branch", "okapi")
    put(desk.board.data_folder / "attachments", {"okapi.txt": "okapi"})
    model.task = runs(
        "mkdir okapi-folder okapi-empty; echo okapi | tee okapi-folder/a.py okapi.log ~/okapi /tmp/okapi;"
        "printf 'def size(n):\\n    return abs(n)  # okapi\\n' > calc.py; python3 -m compileall calc.py"
    )
    search = f"find . ~ /tmp {desk.board.data_folder} -type d; grep -rsa 'oka[p]i' . ~ /tmp {desk.board.data_folder}"
    model.exam = steps(
        call("bash", command=f"{search}; git branch; cat calc.py installed.log"),
        call("read", path="calc.py"),
        call("bash", command="true", network=True),
        exam(SIT, FAIR),
    )
    goal = attempt(checks=checks, brief="okapi")
    seen = sent_to(model, "exam")
    assert goal["proof"]["exam"]["outcome"] == "passed"
    assert "return n" in seen
    assert "from-before" in seen
    assert "You cannot ask" in seen
    assert "okapi" not in seen
    assert "abs(n)" not in seen


def test_a_wrong_exam_is_set_aside_in_full_view_and_left_to_people(attempt, desk, model):
    desk.change_board(autoConfirm="examined")
    model.exam, model.ruling = steps(exam(SIT, UNFAIR)), steps(ruling(True, "Nobody asked for zero."))
    goal = attempt()
    assert (goal["status"], goal["round"], goal["leftToPeople"]) == ("met", 1, auto_confirm.SET_ASIDE)
    assert goal["proof"]["exam"] == {"outcome": "set-aside", "reason": "Nobody asked for zero."}
    assert goal["paused"]["note"] == f"Measured as met. {auto_confirm.SET_ASIDE}"
    assert all(text in page_of(desk, goal) for text in ("Exam set aside", "Nobody asked for zero.", "test_quagga"))
    goal = desk.act(goal, "answer", text="Look again.")
    assert (goal["proof"]["exam"]["outcome"], len(model.asked("exam")), len(model.asked("ruling"))) == (
        "set-aside",
        1,
        1,
    )


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (exam("true", FAIR), exams.IDLE),
        (exam("grep -q abs calc.py", FAIR), exams.IDLE),
        (exam("no-such-runner", FAIR), exams.BROKEN),
        (exam(SIT, {"test_zebra.py": FAIR["test_zebra.py"].replace("    def", "def")}), exams.BROKEN),
        (exam(SIT, FAIR | {"calc.py": "size = abs\n"}), exams.UNFINISHED),
        (exam(SIT, {"../test_zebra.py": ""}), exams.UNFINISHED),
        (say("Hm."), exams.UNFINISHED),
        (call("submit_exam", cannotTest="It is a matter of taste."), "It is a matter of taste."),
    ],
)
def test_what_is_no_exam_fails_no_round(attempt, model, answer, reason):
    model.exam = steps(answer)
    goal = attempt()
    assert (goal["status"], goal["round"], goal["proof"]["exam"]) == ("met", 1, {"outcome": "none", "reason": reason})
    assert not model.asked("ruling")


def test_an_exam_may_use_a_name_that_the_objective_gives_and_the_path_of_an_existing_test(attempt, desk, model):
    model.task = does(write("calc.py", PROJECT["calc.py"] + "def double(n):\n    return 2 * n\n"))
    model.exam = steps(exam(CHECK, {"test_calc.py": cases("quagga", 4, 8).replace("size", "double")}))
    goal = attempt(objective="Add `double` to calc.py.")
    assert (goal["proof"]["exam"]["outcome"], goal["proof"]["level"]) == ("passed", "weak")
    assert desk.text("test_calc.py") == PROJECT["test_calc.py"]


@pytest.mark.skipif(not shutil.which("node"), reason="Install Node.js.")
@pytest.mark.parametrize(("ending", "expected"), [("})", ("passed", "")), ("", ("none", exams.BROKEN))])
def test_it_is_not_only_for_python(attempt, desk, model, ending, expected):
    start = "const { equal } = require('assert'), size = require('./size')\nrequire('node:test')('size', () => {\n"
    desk.put({"size.js": "module.exports = n => n\n", "size.test.js": start + "equal(size(1), 1) })\n"})
    model.task = does(write("size.js", "module.exports = n => Math.abs(n)\n"))
    model.exam = steps(exam("node --test exam.test.js", {"exam.test.js": f"{start}equal(size(-7), 7) {ending}\n"}))
    assert tuple(attempt(checks=["node --test"])["proof"]["exam"].values()) == expected


def test_none_is_due_for_prose_or_beside_a_persons_hidden_check(attempt, model):
    assert attempt(hiddenChecks=[{"command": SIT, "files": FAIR}])["proof"]["level"] == "held-out"
    model.task = does(write("notes.md"))
    assert attempt()["proof"]["exam"] == {"outcome": "none", "reason": ""}
    assert not model.asked("exam")


@pytest.mark.parametrize("command", [SIT, "true"])
def test_a_standing_decision_needs_the_exam_passed(attempt, desk, model, command):
    desk.configure(proofSeconds=None)
    desk.change_board(autoConfirm="examined")
    model.exam = steps(exam(command, FAIR))
    goal = attempt()
    expected = ("confirmed", None) if command == SIT else ("met", auto_confirm.NO_EXAM)
    assert (goal["status"], goal.get("leftToPeople")) == expected


def test_it_waits_for_a_budget_and_falls_back(attempt, desk, model):
    desk.configure(examAgentModel="gone")
    model.exam = lambda request: fail(404) if request.model == "gone" else exam(SIT, FAIR)
    verify = model.verify
    model.verify = lambda request: desk.configure(goalBudgetTokens=1) or verify(request)
    goal = attempt()
    assert (goal["paused"]["reason"], model.asked("exam")) == ("budget", [])
    goal = desk.act(goal, "budget", tokens=10**6)
    assert [each["role"] for each in goal["rounds"][0]["fallbacks"]] == ["exam"]
    assert goal["rounds"][0]["proof"]["exam"]["outcome"] == "passed"


@pytest.mark.parametrize(("then", "minutes", "outcome"), [(exam(SIT, FAIR), 60, "passed"), (fail(429), 0, "none")])
def test_it_waits_out_a_rate_limit_for_as_long_as_other_agents(attempt, desk, model, then, minutes, outcome):
    model.exam = steps(fail(429))
    goal = attempt()
    assert (goal["status"], desk.text("calc.py")) == ("running", PROJECT["calc.py"])
    model.exam = steps(then)
    desk.configure(outageMinutes=minutes)
    Round.objects.update(resume_at=timezone.now())
    sweep()
    goal = desk.settled(goal)
    assert (goal["status"], goal["round"], goal["proof"]["exam"]["outcome"]) == ("met", 1, outcome)


def test_the_examiner_is_told_its_slips_in_its_own_terms(attempt, model):
    both = call("submit_exam", command=SIT, files=FAIR, cannotTest="N/A")
    model.exam = steps(both, exam("", FAIR), exam(SIT, FAIR))
    assert attempt()["proof"]["exam"]["outcome"] == "passed"
    first, second = model.asked("exam")[-1].results
    assert "with cannotTest empty" in first
    assert second.endswith(" command must not be empty.")


def test_a_failed_exam_is_shown_although_no_ruling_comes(attempt, desk, model):
    model.task, model.ruling = SPECIAL_CASED, steps(fail(400))
    goal = attempt()
    assert goal["status"] == "failed"
    assert "Failed the exam" in page_of(desk, goal)


def test_another_worker_goes_on_without_asking_again(attempt, desk, model, monkeypatch):
    def written_and_stopped(*arguments):
        write_exam(*arguments)
        raise Interrupted

    write_exam, goal = examiner.write_exam, attempt(how=desk.queue)
    with monkeypatch.context() as patch:
        patch.setattr(examiner, "write_exam", written_and_stopped)
        work_on_round(Round.objects.get().pk)
    assert not Exam.objects.exists()
    assert (desk.settled(goal)["proof"]["exam"]["outcome"], len(model.asked("exam"))) == ("passed", 1)
