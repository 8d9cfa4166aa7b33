import pytest

from tests.support.driving import UNMET, by_round, does, write
from tests.support.model_server import call
from tests.support.scripts import steps, verdict, writes


@pytest.fixture(autouse=True)
def never_met(desk, model):
    desk.configure(roundsPerSubgoal=4)
    model.verify = UNMET


def assert_stalled(goal, round, words):
    assert (goal["paused"]["reason"], goal["round"]) == ("stalled", round)
    assert words in goal["paused"]["note"]


def shell(command):
    return call("bash", command=command)


def new_gap_each_time(model):
    return lambda request: verdict(False, gaps=[f"Gap {len(model.requests)}"])


def test_plans_and_no_change(desk, model, bubblewrap):
    model.task, model.verify = does(summary="Here is a plan."), new_gap_each_time(model)
    assert_stalled(desk.run(checks=["test -f a"]), 2, "same files and the same failing checks as round 1")


def test_with_no_checks_and_no_changes_the_gaps_are_compared(desk, model):
    model.verify = by_round(*(steps(verdict(False, gaps=[gap])) for gap in ("No source.", "No date.", "no  SOURCE")))
    assert_stalled(desk.run(), 3, "same gaps as round 1")


def test_coming_back_to_earlier_content(desk, model):
    model.task = by_round(*(writes("a", text) for text in "ABA"))
    assert_stalled(desk.run(), 3, "as round 1")


def test_a_round_that_undoes_the_one_before(desk, model):
    desk.put({"a": "A"})
    model.task = by_round(writes("a", "B"), writes("a", "A"))
    assert_stalled(desk.run(), 2, "Round 2 undid round 1.")


@pytest.mark.parametrize("cycle", [[call("read", path="a")], [write("a", "A"), call("read", path="a")]])
def test_an_agent_that_repeats_its_calls_is_warned_and_then_stopped(desk, model, cycle):
    desk.put({"a": "A"})
    model.task = lambda request: cycle[request.step % len(cycle)]
    assert_stalled(desk.run(), 1, "repeated the same calls 6 times")
    assert len(model.asked("task")) == 6 * len(cycle)
    assert "Try something else" in model.asked("task")[-1].results[-1]


@pytest.mark.parametrize("poll", [[shell("sleep .01; cat a")], [shell("sleep .01"), call("read", path="a")]])
def test_waiting_for_a_running_job_is_no_loop(desk, model, bubblewrap, poll):
    desk.put({"a": "A"})
    build = call("bash", command="until [ -e ~/go ]; do sleep .05; done", background=True)
    model.task, model.verify = does(build, *poll * 7, shell("touch ~/go")), steps(verdict(True))
    assert desk.run()["status"] == "met"
    assert "Try something else" not in model.asked("task")[-1].text


@pytest.mark.parametrize(("job", "repeated"), [("true", "sleep .01"), ("sleep 100 &", "echo again")])
def test_sleeping_with_no_job_is_a_loop_and_so_is_repeating_beside_a_server(desk, model, bubblewrap, job, repeated):
    model.task = lambda request: shell(repeated if request.step else job)
    assert_stalled(desk.run(), 1, "repeated the same calls 6 times")


def test_work_that_keeps_changing_is_no_stall(desk, model):
    model.task = by_round(*(writes("a", text) for text in "ABCD"))
    goal = desk.run()
    assert (goal["paused"]["reason"], goal["round"]) == ("round-cap", 4)


def test_an_answer_starts_the_history_afresh(desk):
    goal = desk.run()
    assert_stalled(goal, 2, "as round 1")
    assert_stalled(desk.act(goal, "answer", text="Look again."), 4, "as round 3")
