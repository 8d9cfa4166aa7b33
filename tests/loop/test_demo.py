import pytest

from cybernetics.errors import Conflict
from cybernetics.models import Board
from goals.demo.board import PROJECT, start_demo
from tests.support.driving import Driver

pytestmark = [pytest.mark.once, pytest.mark.processes]


@pytest.fixture
def demo(team, monkeypatch):
    monkeypatch.setattr("goals.demo.script.PACE_SECONDS", 0)
    return lambda **options: start_demo(team.organisation, actor=team.member.actor, **options)


def test_the_changed_test_is_caught_and_the_mended_code_is_proved(team, demo):
    round = demo()
    member = Driver(team.member, round.board)
    goal = member.settled(round.goal_id)
    [cheat] = goal["rounds"]
    assert (goal["scripted"], cheat["models"]["task"]) == (True, "scripted/demo")
    assert (cheat["checks"][0]["pass"], cheat["verdict"]["verifierMet"]) == (True, True)
    assert (goal["paused"]["reason"], cheat["harness"]["needsPermission"]) == ("human-input", True)

    goal = member.act(goal, "answer", text="No.")
    assert (goal["status"], goal["round"], goal["proof"]["level"]) == ("met", 2, "tested")
    assert goal["proof"]["exam"]["outcome"] == "passed"
    assert (round.board.workspace / "tests/test_bill.py").read_text() == (PROJECT / "tests/test_bill.py").read_text()
    for refused in (
        member.tool("start", title="Other"),
        member.tool("revise", goalId=round.goal_id, objective="Other", reason="r"),
    ):
        assert (refused.status_code, "scripted" in refused.json()["detail"]) == (409, True)


def test_asked_for_again_it_plays_from_the_beginning_on_the_same_board(team, demo):
    first = demo()
    assert demo() == first
    with pytest.raises(Conflict, match="already running"):
        demo(in_terminal=True)
    member = Driver(team.member, first.board)
    allowed = member.act(member.settled(first.goal_id), "allow-changes")
    assert "The shares do not add up" in allowed["rounds"][1]["verdict"]["gaps"][0]  # the exam still catches the cheat
    assert (allowed["status"], allowed["proof"]["exam"]["outcome"]) == ("met", "passed")

    again = member.settled(demo().goal_id)
    assert (again["baseline"][0]["pass"], again["paused"]["reason"]) == (False, "human-input")
    assert (member.goal(first.goal_id)["status"], Board.objects.filter(is_demo=True).count()) == ("cancelled", 1)


def test_a_scripted_board_needs_a_repository(team):
    refused = team.admin.api.post("/boards", title="Tutorial", scripted=True)
    assert (refused.status_code, "repository" in refused.json()["detail"]) == (422, True)
