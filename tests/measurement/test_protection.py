"""Protected paths go back however a round ends."""

import pytest

from goals.models import Round
from tests.support.driving import by_round, changed, does, ok, write
from tests.support.model_server import call, fail, hang
from tests.support.scripts import steps, writes

TAMPER = (write("spec/a", "weak\n"), write("work"))


@pytest.fixture(autouse=True)
def spec(desk):
    desk.put({"spec/a": "strict\n"})


def assert_put_back(desk, goal):
    (round,) = goal["rounds"]
    assert desk.text("spec/a") == "strict\n"
    assert round["restored"] == ["spec/a"]
    assert changed(round) == {"work": "added"}
    assert [path.read_text() for path in Round.objects.get().data_folder.glob("replaced/*/spec/a")] == ["weak\n"]
    assert [event["data"]["paths"] for event in desk.events("round.protected_paths_restored")] == [["spec/a"]]


def test_when_it_is_cancelled(desk, model, monkeypatch):
    monkeypatch.setattr("goals.actions.cancel.STOP_SECONDS", 0)
    goal = desk.queue(protect=["spec"])

    def script(request):
        if request.step < 2:
            return TAMPER[request.step]
        ok(desk.api.tool(desk.board, "cancel", goalId=goal["goalId"]))
        return hang()

    model.task = script
    goal = desk.finish(goal)
    assert goal["status"] == "cancelled"
    assert_put_back(desk, goal)
    desk.act(goal, "rounds/1/undo")
    assert not desk.has("work")


def test_when_it_is_cancelled_while_it_waits_for_an_approval(desk, model, bubblewrap, monkeypatch):
    monkeypatch.setattr("goals.actions.cancel.STOP_SECONDS", 0)
    model.task = does(*TAMPER, call("bash", command="true", network=True, reason="To install."))
    goal = desk.run(protect=["spec"])
    assert goal["rounds"][0]["state"] == "waiting"
    assert_put_back(desk, desk.drive("cancel", goal))


def test_when_it_fails(desk, model):
    model.task = steps(*TAMPER, fail(401))
    goal = desk.run(protect=["spec"])
    assert goal["status"] == "failed"
    assert_put_back(desk, goal)


def test_when_it_is_suspended_and_the_round_stays_unmet_afterwards(desk, model):
    model.task = does(*TAMPER)
    goal = desk.step(protect=["spec"], budget={"tokens": 240})
    assert goal["paused"]["reason"] == "budget"
    assert_put_back(desk, goal)
    goal = desk.act(goal, "budget", tokens=10_000)
    assert goal["paused"]["reason"] == "stepped"
    assert_put_back(desk, goal)


def test_a_persons_edit_during_a_suspension_is_not_tampering(desk, model):
    model.task = writes("work")
    goal = desk.run(protect=["spec"], budget={"tokens": 1})
    desk.put({"spec/a": "stricter\n"})
    assert desk.act(goal, "budget", tokens=10_000)["status"] == "met"
    assert desk.text("spec/a") == "stricter\n"


def test_the_next_round_is_told_and_can_be_met(desk, model):
    model.task = by_round(does(*TAMPER), writes("work"))
    goal = desk.run(protect=["spec"])
    assert (goal["status"], goal["round"]) == ("met", 2)
    assert "have been put back: spec/a" in model.asked("task")[-1].text
