"""A goal that must change what the tests expect costs one click, or `mayChange`."""

import pytest

from cybernetics.models import Event
from goals.auto_confirm import OTHER_FILES
from goals.exchange.exporting import export_board
from goals.exchange.importing import import_folder
from goals.models import Goal, Round
from goals.rounds import checks
from tests.proof.projects import MENDED, UNITTEST
from tests.support.driving import UNMET, Driver, by_round, does, ok, refused
from tests.support.model_server import call, say
from tests.support.scripts import role_of, runs, steps, verdict

pytestmark = [pytest.mark.once, pytest.mark.processes]

CHECK = "python3 -m unittest"
DOUBLE = "sed -i 's/a + b/a + 2 * b/' calc.py; sed -i 's/, 5/, 8/' test_calc.py"
SKIPS_ONCE_RETIRED = "    @unittest.skipIf(hasattr(__import__('calc'), 'RETIRED'), 'retired')\n    def test_sum"
HIDDEN = [{"command": "true", "files": {}}]


@pytest.fixture
def project(desk, model):
    desk.put(UNITTEST | {"calc.py": MENDED})
    model.task = runs(DOUBLE)


def test_one_click_meets_it_and_costs_no_round(project, desk, model, monkeypatch):
    desk.configure(maxRounds=1, roundsPerSubgoal=1)
    asking = desk.run(checks=[CHECK])
    assert "allow these changes on the goal's page" in asking["paused"]["note"]
    assert "ran again" in refused(desk.post(asking, "allow-changes", round=0), 409)
    asked = len(model.requests)
    monkeypatch.setattr(checks, "run_check", None)  # nothing may run again
    goal = desk.act(asking, "allow-changes", round=1)
    assert (goal["status"], goal["proof"]["level"], goal["rounds"][1]["kind"]) == ("met", "self-tested", "recheck")
    assert [request for request in model.requests[asked:] if role_of(request) != "session"] == []
    assert (Goal.objects.get().lineage.rounds_counted, Goal.objects.get().allowed["by"]) == (1, "member")
    allowed = Event.objects.get(type="goal.changes_allowed")
    assert (allowed.actor_name, allowed.data["paths"]) == ("member", ["test_calc.py"])
    assert Event.objects.get(type="goal.met").data["proof"]["level"] == "self-tested"
    assert "is met" in refused(desk.post(goal, "allow-changes"), 409)


@pytest.mark.parametrize(("late", "status"), [({}, "confirmed"), ({"late": "Nobody has seen this."}, "met")])
def test_one_decision_allows_and_confirms_the_files_that_were_shown(project, desk, late, status):
    asking = desk.run(checks=[CHECK], isolated=True)
    desk.put(late)
    goal = desk.act(asking, "allow-changes", confirm=True)
    assert (goal["status"], "2 * b" in desk.text("calc.py")) == (status, not late)
    assert goal["leftToPeople"] == OTHER_FILES if late else goal["confirmed"]["by"] == "member"


def test_may_change_meets_it_with_no_click(project, desk):
    goal = desk.run(checks=[CHECK], mayChange=["test_*.py"])
    assert (goal["status"], goal["round"], goal["proof"]["level"]) == ("met", 1, "self-tested")


def test_only_the_version_that_was_shown_is_allowed(project, desk):
    goal = desk.run(checks=[CHECK])
    test = Round.objects.get().folder / "test_calc.py"
    test.write_text(test.read_text().replace("add(2, 3), 8", "1, 1"))
    goal = desk.act(goal, "allow-changes")
    assert (goal["paused"]["reason"], goal["rounds"][1]["harness"]["needsPermission"]) == ("human-input", True)


def test_a_test_that_is_gone_can_be_let_go(project, desk, model):
    desk.put({"test_calc.py": UNITTEST["test_calc.py"].replace("    def test_sum", SKIPS_ONCE_RETIRED)})
    model.task = runs("echo 'RETIRED = True' >> calc.py")
    goal = desk.step(checks=[CHECK])
    assert (goal["rounds"][0]["harness"], bool(goal["rounds"][0]["checks"][0]["lost"])) == (None, True)
    assert desk.act(goal, "allow-changes")["status"] == "met"


def test_the_work_goes_on_after_a_recheck_that_is_unmet(project, desk, model):
    desk.configure(roundsPerSubgoal=1, maxRounds=2)
    goal = desk.run(checks=[CHECK])
    desk.put({"late": "Since the files differ, the verifier is asked again."})
    model.task, model.verify = runs("touch notes"), by_round(UNMET, steps(verdict()))
    goal = desk.act(goal, "allow-changes")
    assert (goal["status"], [round["kind"] for round in goal["rounds"]]) == ("met", ["work", "recheck", "work"])
    assert "Put them back" not in goal["rounds"][1]["subgoal"] + goal["rounds"][2]["subgoal"]


def test_nothing_can_be_allowed_where_nothing_is_asked(desk, model):
    model.verify = UNMET
    assert "not waiting" in refused(desk.post(desk.step(), "allow-changes"), 409)


def test_the_session_agent_allows_nothing_and_learns_the_level(project, desk, model):
    goal = desk.run(checks=[CHECK])
    model.task = does()
    tries = [
        call("cybernetics", action="revise", goalId=goal["goalId"], reason="They agreed.", mayChange=["**"]),
        call("cybernetics", action="start", goalId=goal["goalId"]),
    ]
    passes_on = steps(*tries, say("Passed on."))
    model.session = lambda request: say("Noted.") if "[Notice]" in request.user_texts[-1] else passes_on(request)
    desk.say("Yes, the tests may change.")
    request = model.asked("session")[-1]
    assert not {"mayChange", "hiddenChecks"} & request.schemas["cybernetics"]["properties"].keys()
    assert "Only a person" in request.results[0]
    goal = desk.goal(goal)
    assert (goal["round"], goal["paused"]["reason"], Goal.objects.get().allowed) == (2, "human-input", {})
    desk.act(goal, "allow-changes")
    model.session = lambda request: say("Noted.")
    desk.say("How did it go?")  # a notice is read with the next message
    assert "Proof level: self-tested." in model.asked("session")[-1].user_texts[-2]
    assert ok(desk.tool("collect", goalId=goal["goalId"]))["result"]["proof"]["level"] == "self-tested"


def test_successors_inherit_both_and_only_a_person_replaces_them(desk, team, tmp_path):
    agent, first = Driver(team.agent, desk.board), desk.start(mayChange=["tests/**"], hiddenChecks=HIDDEN)
    for action in ("start", "revise", "collect"):
        for given in ({"mayChange": []}, {"hiddenChecks": []}, {"hiddenChecks": HIDDEN}):
            assert "Only a person" in refused(agent.tool(action, goalId=first, reason="r", **given), 403)
    assert "quick" in refused(agent.tool("revise", goalId=first, reason="r", depth="quick"), 422)
    second = desk.settled(ok(agent.tool("revise", goalId=first, reason="r", title="Renamed")))
    assert (second["mayChange"], second["proof"]["hiddenChecks"]) == (["tests/**"], 1)
    assert "hiddenChecks: this never" in refused(desk.tool("start", goalId=second["goalId"], hiddenChecks=[]), 422)
    assert "mayChange: this never" in refused(desk.tool("start", goalId=second["goalId"], mayChange=["a"]), 422)
    assert "quick" in refused(desk.tool("start", goalId=second["goalId"], depth="quick"), 422)
    third = desk.drive("revise", second, reason="r", mayChange=["a"], hiddenChecks=HIDDEN * 2)
    changes = {"mayChange": {"before": ["tests/**"], "after": ["a"]}, "hiddenChecks": {"before": 1, "after": 2}}
    assert third["revisions"][-1]["changes"] == changes

    export_board(desk.board, tmp_path / "export", actor=team.operator.actor)
    import_folder(team.outsider.user.memberships.get().organisation, tmp_path / "export", actor=team.operator.actor)
    imported = Goal.objects.get(origin=f"imported:{third['goalId']}")
    assert (imported.may_change, imported.revision_in.changes) == (["a"], changes)


def with_files(*paths):
    return {"hiddenChecks": [{"command": "true", "files": dict.fromkeys(paths, "")}]}


def test_bad_input_is_named_and_stores_nothing(desk):
    outside = ("../a", "/etc/a", "//a", "a/../../b", ".git/hooks/a", ".", "a/", "x" * 256)
    for given, status, words in [
        *((with_files(path), 422, "inside the workspace") for path in outside),
        (with_files("a", "./a"), 422, "collides"),
        (with_files("a", "a/b"), 422, "collides"),
        (with_files("a/b", "a"), 422, "collides"),
        ({"hiddenChecks": [{"command": " "}]}, 422, "must not be empty"),
        ({"hiddenChecks": [{"command": "true", "file": {}}]}, 422, "file"),
        ({"hiddenChecks": HIDDEN, "depth": "quick"}, 422, "quick"),
        ({"mayChange": ["/etc"]}, 422, "mayChange"),
    ]:
        assert words in refused(desk.tool("start", title="A goal", **given), status), given
    assert not Goal.objects.exists()
