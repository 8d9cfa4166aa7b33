"""What agents are told beforehand, and what they can tell people: questions, concerns and what is left undone."""

import json

import pytest

from cybernetics.actions.boards import create_board
from gate.proof.printed import figures, without_progress
from tests.proof.projects import MENDED, UNITTEST
from tests.support.driving import Desk, by_round, changed, does, ok, write
from tests.support.model_server import call
from tests.support.scripts import steps, verdict

pytestmark = pytest.mark.once


def test_each_agent_is_told_what_the_server_knows(desk, model):
    desk.put(UNITTEST | {f"data/{number}.txt": "" for number in range(70)} | {"docs/guide.md": ""})
    desk.change_board(standingChecks=["echo ..........; python3 -m unittest"])
    model.task = does(write("calc.py", MENDED), write("new.txt"))
    look = "tail -n 1 calc.py; ls new.txt; echo spoiled > calc.py"
    model.verify = steps(call("bash_on_base", command=look), call("read", path="calc.py"), verdict())
    assert (desk.run()["status"], desk.text("calc.py")) == ("met", MENDED)
    desk.change_board(autoConfirm="examined")
    desk.say("Hello")

    task, verify = model.asked("task")[0].text, model.asked("verify")[-1]
    before = "failed (tests: 1 passed, 1 failed, 0 skipped). Failing: test_calc.Calc.test_sum"
    assert all(told in task for told in (before, "-1 != 5", "calc.py, data/ (70), docs/ (1), test_calc.py"))
    assert (f"[Before the work: {before}]" in verify.text, ".git is read-only" in verify.system) == (True, True)
    assert "..........\n" not in task + verify.text
    on_base, now = verify.results
    assert ("a - b" in on_base, "No such file" in on_base, "a + b" in now) == (True, True, True)
    session = model.asked("session")[0].system
    assert all(told in session for told in ("python3 -m unittest", "self-tested up once it has passed its exam"))


@pytest.mark.parametrize("executor", ["ephemeral", "persistent"])
def test_a_question_pauses_at_once_and_keeps_the_edits(desk, model, team, executor):
    desk.say("Hello")
    model.task = does(write("draft.txt"), done=False, question="Teal <b>or</b> red?", nextStepThoughts=["More"])
    goal = desk.run(checks=["test -s draft.txt"], executor=executor)
    (round,) = goal["rounds"]
    assert goal["paused"] == {"reason": "human-input", "note": "Teal <b>or</b> red?"}
    assert (round["checks"], round["verdict"], round["triage"]) == ([], None, None)
    assert (changed(round), desk.has("draft.txt"), len(model.requests)) == ({"draft.txt": "added"}, False, 3)
    assert "Teal <b>or</b> red?" in desk.items("messages")[-1]["text"]
    for page in ("/inbox/", f"/goals/{goal['goalId']}/"):
        assert "Teal &lt;b&gt;or&lt;/b&gt; red?" in team.member.web.get(page).text

    model.task = does(question=" ")
    assert (desk.act(goal, "answer", text="Teal")["status"], desk.has("draft.txt")) == ("met", True)
    assert "In reply to: Teal <b>or</b> red?\n   member: Teal" in model.asked("task")[-1].text


def test_concerns_what_is_undone_and_figures_stand_beside_the_result(desk, model, team):
    desk.put({"speed": "parse: 120 ms\nruns: 3\n"})
    model.task = by_round(does(write("speed", "parse: 45 ms\nruns: 3\n"), nextStepThoughts=["The <i>docs"]))
    model.verify = steps(verdict(concerns=["More <i>memory"]))
    goal = desk.act(desk.run(checks=["cat speed"]), "recheck")
    assert (goal["status"], goal["concerns"], goal["leftUndone"]) == ("met", ["More <i>memory"], ["The <i>docs"])
    result = ok(desk.tool("collect", goalId=goal["goalId"]))["result"]
    assert (result["verdict"]["concerns"], result["report"]["leftUndone"]) == (goal["concerns"], goal["leftUndone"])
    assert goal["rounds"][0]["checks"][0]["figures"] == [["parse: 120 ms", "parse: 45 ms"]]
    above_the_button = team.member.web.get(f"/goals/{goal['goalId']}/").text.partition('id="choices"')[0]
    assert all(text in above_the_button for text in ("More &lt;i&gt;memory", "The &lt;i&gt;docs", "parse: 120 ms"))


def test_figures_are_the_lines_whose_numbers_changed():
    assert figures("sort   1.5 s\nsame 1\nold 1", "sort 900 ms\nsame  1\nnew 2") == [("sort   1.5 s", "sort 900 ms")]
    assert without_progress("tests/a.py ..F. [ 50%]\n....s\nE\nE   assert 1\n1 failed") == "E\nE   assert 1\n1 failed"


def test_goals_on_two_boards_share_all_of_the_prompt_but_its_end(team, model):
    for title in ("One", "Two"):
        desk = Desk(team, create_board(team.organisation, title, actor=team.admin.actor))
        desk.say("Hello")
        model.task = does(write("notes.txt"))
        desk.run(title)
    for role in ("session", "task", "verify"):
        first, second = (json.dumps(each.body["tools"]) + each.system for each in model.asked(role) if not each.step)
        shared, _, path = first.rpartition("The workspace is /")
        assert (first != second, second.startswith(shared), len(path.split())) == (True, True, 1)
