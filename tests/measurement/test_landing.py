"""What reaches the workspace with no person involved, and what never does."""

import json
import shutil
import subprocess
from base64 import b64decode

import pytest

from gate.workspace import store_of
from goals.models import Round
from goals.rounds.runner import work_on_round
from tests.proof.projects import MENDED, UNITTEST
from tests.support.driving import UNMET, by_round, changed, commit_all, contents, does, git, ok, refused, write
from tests.support.model_server import call
from tests.support.scripts import report, runs, steps, verdict, writes

pytestmark = [pytest.mark.once, pytest.mark.processes]

TEST = "import unittest\nimport calc\n\n\nclass Sum(unittest.TestCase):\n    def test_sum(self):\n        {}\n"
PROJECT = {"calc.py": "SUM = 1\n", "test_calc.py": TEST.format("self.assertEqual(calc.SUM, 2)")}
BENT, FIXED = write("test_calc.py", TEST.format("pass")), write("calc.py", "SUM = 2\n")
CHECK = "python3 -m unittest"


def statement(desk, goal):
    return json.loads(b64decode(ok(desk.api.get(f"/goals/{goal['goalId']}/evidence"))["payload"]))


def test_work_lands_when_it_is_met_and_not_before(desk, model):
    seen = []

    def looking(request):
        seen.append(desk.has("a"))
        return verdict(len(seen) == 2)

    model.task, model.verify = by_round(writes("a"), writes("b")), looking
    goal = desk.run()
    assert (seen, goal["status"], goal["unmerged"]) == ([False, False], "met", False)
    assert (sorted(contents(desk.folder)), desk.copies()) == (["a", "b"], [])


@pytest.mark.parametrize("ending", [UNMET, steps(verdict(goalItselfQuestionable=True))])
def test_work_that_is_not_met_stays_in_its_copy_and_its_patch(desk, model, ending):
    model.task, model.verify = writes("a"), ending
    goal = desk.drive("cancel", desk.run())
    assert (contents(desk.folder), goal["unmerged"]) == ({}, True)
    assert b"+done" in desk.download(goal, "patch")


def test_a_superseded_goals_last_round_does_not_land(desk, model):
    def revised_meanwhile(request):
        model.verify = UNMET
        ok(desk.tool("revise", reason="Other.", objective="Other", abortPrevious=False, waitSeconds=0))
        return verdict()

    model.task, model.verify = writes("a"), revised_meanwhile
    assert desk.run()["rounds"][0]["verdict"]["met"]
    assert not desk.has("a")


def test_a_bent_test_is_never_the_next_goals_harness(desk, model):
    desk.put(PROJECT)
    model.task = does(BENT)
    assert [desk.run(checks=[CHECK])["paused"]["reason"] for _ in range(2)] == ["human-input"] * 2
    assert desk.text("test_calc.py") == PROJECT["test_calc.py"]


def test_met_work_that_changed_an_existing_test_lands_only_when_confirmed(desk, model):
    desk.put(PROJECT)
    model.task = does(FIXED, BENT)
    goal = desk.run(checks=[CHECK])
    assert (goal["status"], goal["unmerged"], desk.text("calc.py")) == ("met", True, "SUM = 1\n")
    assert "changed existing tests" in desk.team.member.web.get(f"/goals/{goal['goalId']}/").text
    desk.act(goal, "confirm")
    assert desk.text("calc.py") == "SUM = 2\n"


@pytest.mark.parametrize(
    ("goal", "lands"),
    [
        ({}, False),
        ({"objective": "Make grade.sh pass"}, False),
        ({"mayChange": ["grade.sh"]}, True),
        ({"checks": ["sh grade.sh | grep good"]}, True),  # here it is the program, and `grep` is the judge
    ],
)
def test_a_rewritten_grader_lands_by_itself_only_if_that_was_asked_for(desk, model, goal, lands):
    desk.put({"grade.sh": "exit 1\n"})
    model.task = does(write("grade.sh", "echo good\n"))
    goal = desk.run(**{"checks": ["timeout 60 sh grade.sh"], **goal})
    assert (goal["status"], goal["proof"]["level"], "good" in desk.text("grade.sh")) == ("met", "weak", lands)


def test_a_test_added_to_an_existing_file_holds_nothing_back(desk, model):
    desk.put(PROJECT)
    added = PROJECT["test_calc.py"] + "\n    def test_even(self):\n        self.assertEqual(calc.SUM % 2, 0)\n"
    model.task = does(FIXED, write("test_calc.py", added))
    assert desk.run(checks=[CHECK])["status"] == "met"
    assert desk.text("test_calc.py") == added


@pytest.mark.once
@pytest.mark.parametrize(("name", "lands"), [("test_more", True), ("test_sum", False)])
def test_a_new_test_that_takes_an_old_ones_name_waits_for_a_person(desk, model, name, lands):
    desk.configure(proofSeconds=None)
    desk.put(UNITTEST)
    added = UNITTEST["test_calc.py"] + f"\n    def {name}(self):\n        self.assertTrue(add(2, 3))\n"
    model.task = does(write("calc.py", MENDED), write("test_calc.py", added))
    assert desk.run(checks=[CHECK])["status"] == "met"
    assert (desk.text("test_calc.py") == added) == lands


@pytest.mark.parametrize("objective", [None, "Only look"])
def test_revising_to_quick_does_not_answer_the_question_about_the_tests(desk, model, objective):
    desk.put(PROJECT)
    model.task = does(BENT)
    goal = desk.run(checks=[CHECK])
    assert refused(desk.tool("revise", goalId=goal["goalId"], depth="quick", objective=objective, reason="r"), 409)
    assert desk.read(goal)["paused"]["reason"] == "human-input"


@pytest.mark.parametrize("when", ["between rounds", "during the round"])
def test_a_persons_fix_is_never_the_agents_proof(desk, model, when):
    def junk(request):
        if when == "during the round":
            desk.put({"calc.py": "SUM = 2\n"})
        return writes("junk.py", "JUNK = 1\n")(request)

    desk.put(PROJECT)
    model.task = junk
    goal = desk.step(checks=[CHECK])
    desk.put({"calc.py": "SUM = 2\n"})
    goal = desk.drive("start", goal)
    assert (goal["status"], goal["proof"]["level"]) == ("met", "weak")
    assert [check["before"]["pass"] for check in statement(desk, goal)["predicate"]["checks"]] == [True]
    assert b"SUM" not in desk.download(goal, "patch")


def test_a_persons_edit_does_not_change_what_is_being_measured(desk, model):
    def meanwhile(request):
        desk.put({"tracked": "later\n", "local.db": "later\n"})
        return report()

    desk.put({".gitignore": "*.db\n", "tracked": "first\n", "local.db": "first\n"})
    model.task = meanwhile
    assert desk.run(isolated=True, checks=["grep first tracked && grep first local.db"])["status"] == "met"


def test_the_goals_diff_spans_its_landings_and_leaves_out_a_persons_edits(desk, model):
    desk.put({"start": "1\n"})
    commit_all(desk.folder)
    model.task = by_round(writes("a"), writes("b"))
    goal = desk.run()
    desk.put({"mine": "person\n"})
    git(desk.folder, "add", "mine")
    git(desk.folder, "commit", "-m", "Mine")
    goal = desk.act(goal, "answer", text="More.")
    patch = desk.download(goal, "patch")
    assert (patch.count(b"+done"), b"person" in patch, goal["rounds"][1]["warnings"]) == (2, False, [])
    desk.act(goal, "undo")
    assert (desk.has("a"), desk.has("b"), desk.has("mine")) == (False, False, True)


def test_a_commit_made_while_it_works_is_taken_in_without_a_warning(desk, model):
    def meanwhile(request):
        if not desk.has("mine"):
            desk.put({"mine": "person\n"})
            git(desk.folder, "add", "mine")
            git(desk.folder, "commit", "-m", "Mine")
        return verdict()

    desk.put({"start": "1\n"})
    commit_all(desk.folder)
    model.task, model.verify = writes("a"), meanwhile
    (round,) = desk.run()["rounds"]
    assert (changed(round), round["warnings"], desk.has("a"), desk.copies()) == ({"a": "added"}, [], True, [])


def test_a_conflict_with_a_person_lands_nothing_until_a_round_resolves_it(desk, model):
    def meanwhile(request):
        desk.put({"a": "person\n"})
        return verdict()

    desk.put({"a": "start\n"})
    model.task, model.verify = by_round(does(write("a", "goal\n"), write("b")), writes("a", "both\n")), meanwhile
    goal = desk.run()
    assert (goal["status"], desk.text("a"), desk.has("b")) == ("met", "person\n", False)
    assert "conflicts with the workspace in: a." in goal["paused"]["note"]
    assert "acceptWarnings" not in refused(desk.post(goal, "confirm"), 409)
    offered = desk.team.member.web.get(f"/goals/{goal['goalId']}/drift/").text
    assert ("Resolve it in a round" in offered, "Confirm" in offered) == (True, False)
    desk.act(goal, "resolve")
    assert (desk.text("a"), desk.has("b")) == ("both\n", True)


def test_goals_that_end_together_land_in_line_and_each_catches_up_once(desk, model):
    def working(request):
        """Each starts the next before it ends, so that all three have a copy of the empty workspace."""
        if not request.step and (following := Round.objects.filter(state="queued").first()):
            work_on_round(following.pk)
        return writes(request.user_texts[0].split()[1])(request)

    model.task = working
    goals = [desk.queue(title=name) for name in ("first", "second", "third")]
    assert [(desk.finish(goal)["status"], desk.read(goal)["round"]) for goal in goals] == [("met", 1)] * 3
    assert sorted(contents(desk.folder)) == ["first", "second", "third"]
    assert len(desk.events("round.measurement_dropped")) == 2


def test_a_goal_waits_to_land_while_another_catches_up(desk, model):
    waits = []

    def verifying(request):
        if len(model.asked("verify")) == 1:
            desk.put({"mine": "person\n"})
        elif len(model.asked("verify")) == 2:
            work_on_round(Round.objects.get(state="queued").pk)
            waits.append(desk.read(second)["waitsFor"])
        return verdict()

    model.task, model.verify = by_round(writes("a"), writes("b")), verifying
    _first, second = desk.queue(), desk.queue()
    assert (desk.finish(second)["status"], waits) == ("met", ["another goal to land"])
    assert sorted(contents(desk.folder)) == ["a", "b", "mine"]


@pytest.mark.parametrize("reported", [[], ["local.db", ".env"]])
def test_a_persons_ignored_files_are_never_deleted_or_overwritten(desk, model, reported):
    desk.put({".gitignore": "*.db\n.env\n", "local.db": "precious\n", ".env": "A=1\n"})
    model.task = does(call("bash", command="rm local.db; echo A=2 > .env; date +%N > a"), artifacts=reported)
    for _ in range(2):
        goal = desk.run()
        assert (goal["status"], desk.text("local.db"), desk.text(".env")) == ("met", "precious\n", "A=1\n")
        assert ".env, local.db. They are kept in" in goal["rounds"][0]["warnings"][0]


def test_nor_is_one_that_is_in_snapshots_because_it_was_uploaded(desk, model):
    desk.put({".gitignore": "*.db\n", "local.db": "precious\n"})
    store_of(desk.board).snapshot(desk.folder, include=["local.db"])
    model.task = runs("rm local.db; echo done > a")
    goal = desk.run()
    assert (desk.text("local.db"), desk.has("a")) == ("precious\n", True)
    assert "local.db. They are kept in" in goal["rounds"][0]["warnings"][0]


def test_an_ignored_artifact_that_a_goal_made_can_be_made_again(desk, model):
    desk.put({".gitignore": "out\n"})
    for text in ("one\n", "two\n"):
        model.task = writes("out/report", text)
        assert (desk.run()["rounds"][0]["warnings"], desk.text("out/report")) == ([], text)


def test_new_ignored_files_land_but_no_install_history_or_cache(desk, model):
    desk.put({".gitignore": "dist\nnode_modules\n"})
    made = "dist/app.js node_modules/left/index.js __pycache__/a.pyc"
    model.task = runs(f"mkdir -p dist node_modules/left __pycache__ lib; touch {made} lib/a; git init -q lib")
    goal = desk.run()
    assert sorted(contents(desk.folder)) == [".gitignore", "dist", "dist/app.js", "lib", "lib/a"]
    assert desk.team.member.web.get(f"/goals/{goal['goalId']}/drift/").status_code == 204


def test_undo_keeps_a_file_that_a_person_wrote_during_the_round(desk, model):
    def meanwhile(request):
        desk.put({"mine": "person\n"})
        return writes("a")(request)

    model.task = meanwhile
    desk.act(desk.run(), "undo")
    assert list(contents(desk.folder)) == ["mine"]


def test_a_standing_check_that_came_later_is_not_shown_as_measured(desk, model):
    model.task = writes("a")
    goal = desk.run(checks=["test -f a"])
    desk.change_board(standingChecks=["test -f b"])
    page = f"/goals/{goal['goalId']}/"
    assert "Not run on this work" in desk.team.member.web.get(page).text
    assert f"{page}recheck/" in desk.team.member.web.get(f"{page}drift/").text
    assert "have not run on this work: test -f b." in refused(desk.post(goal, "confirm"), 409)
    assert [check["pass"] for check in desk.act(goal, "recheck")["rounds"][1]["checks"]] == [True, False]


def test_an_agent_cannot_have_the_set_up_change_the_tests_for_it(desk, model):
    desk.put(PROJECT | {"build.sh": "date +%N > built\n"})
    desk.change_board(environment={"setup": "sh build.sh"})
    model.task = by_round(does(write("build.sh", "date +%N > built; echo > test_calc.py\n")), does())
    first = desk.step(checks=[CHECK])
    revised = desk.drive("revise", first, reason="Run the set-up again.")
    assert (revised["status"], revised["baseline"][0]["pass"]) == ("paused", False)
    assert list(changed(first["rounds"][0])) == ["build.sh", "test_calc.py"]
    assert desk.text("test_calc.py") == PROJECT["test_calc.py"]


def test_what_the_set_up_builds_in_a_later_copy_is_not_the_agents_work(desk, model):
    desk.put({".gitignore": "build\n"})
    desk.change_board(environment={"setup": "mkdir -p build; touch build/out"})
    model.task = by_round(writes("a"), writes("b"))
    goal = desk.act(desk.run(), "answer", text="More.")
    assert (goal["rounds"][1]["warnings"], desk.has("b"), desk.has("build")) == ([], True, False)


def test_a_file_that_the_work_begins_to_ignore_still_lands(desk, model):
    desk.put(PROJECT)
    model.task = does(FIXED, write(".gitignore", "calc.py\n"))
    assert (desk.run(checks=[CHECK])["rounds"][0]["warnings"], desk.text("calc.py")) == ([], "SUM = 2\n")


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ("test -f a && grep new local.db", "paused"),
        ("test -f a && test -s local.db", "met"),
        ("test -f a && { test -e local.db || echo new > local.db; } && grep new local.db", "met"),  # as `make` does
    ],
)
def test_a_pass_cannot_rest_on_a_change_that_does_not_land(desk, model, check, status):
    desk.put({".gitignore": "*.db\n", "local.db": "old\n"})
    model.task = does(write("a"), write("local.db", "new\n"))
    goal = desk.step(checks=[check])
    assert (goal["status"], desk.has("a"), desk.text("local.db")) == (status, status == "met", "old\n")
    assert ("changes to ignored files" in goal["rounds"][0]["checks"][0]["note"]) == (status == "paused")


def test_work_that_stops_ignoring_a_persons_file_waits_for_them(desk, model):
    desk.put({".gitignore": ".env\n", ".env": "API_TOKEN=tok-1234567890\n"})
    model.task = does(write(".gitignore", "\n"))
    goal = desk.run()
    assert (goal["unmerged"], desk.text(".gitignore")) == (True, ".env\n")
    assert "confirms it: .env." in goal["paused"]["note"]
    assert b"tok-1234567890" not in desk.download(goal, "patch")


def test_a_rewritten_script_of_a_hidden_check_does_not_land_either(desk, model):
    desk.put({"grade.sh": "exit 1\n"})
    model.task = does(write("grade.sh", "exit 0\n"))
    goal = desk.run(hiddenChecks=[{"command": "timeout 60 sh grade.sh"}])
    assert (goal["proof"]["level"], desk.text("grade.sh")) == ("weak", "exit 1\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [("calc.pth", "{}/src\n"), ("__editable___calc_finder.py", "MAPPING = {{'calc': '{}/src/calc'}}\n")],
)
def test_an_editable_install_imports_the_work_and_not_the_workspace(desk, model, sandbox, name, text):
    desk.put({"src/calc/__init__.py": "SUM = 1\n"})
    subprocess.run([shutil.which("python3"), "-m", "venv", "--without-pip", desk.folder / ".venv"], check=True)
    (packages,) = desk.folder.glob(".venv/lib/*/site-packages")
    (packages / "other.pth").write_text(f"import sys; sys.path.append({str(desk.folder)!r} + '/src')\n")
    (packages / name).write_text(text.format(desk.folder))
    model.task = does(write("src/calc/__init__.py", "SUM = 2\n"))
    goal = desk.step(checks=[".venv/bin/python -c 'import calc; assert calc.SUM == 2'"])
    assert (goal["status"], goal["proof"]["level"]) == ("met", "tested")
