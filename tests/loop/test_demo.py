from goals.demo.board import start_demo
from tests.support.driving import Driver


def test_the_scripted_model_is_labelled_and_refuses_any_other_goal(team, monkeypatch):
    monkeypatch.setattr("goals.demo.script.PACE_SECONDS", 0)
    round = start_demo(team.organisation, actor=team.member.actor)
    member = Driver(team.member, round.board)
    goal = member.settled(round.goal_id)
    assert (goal["status"], goal["scripted"], goal["rounds"][0]["models"]["task"]) == ("met", True, "scripted/demo")
    assert [(each["report"]["done"], each["checks"][0]["pass"]) for each in goal["rounds"]] == [
        (True, False),
        (True, True),
    ]
    for refused in (
        member.tool("start", title="Other"),
        member.tool("revise", goalId=round.goal_id, objective="Other", reason="r"),
    ):
        assert (refused.status_code, "scripted" in refused.json()["detail"]) == (409, True)
