"""A measurement belongs to one tree, and a tree with our conflict markers is never met."""

from itertools import count

import pytest

from tests.support.driving import by_round, does, git, ok, put, write
from tests.support.model_server import call
from tests.support.scripts import steps, verdict, writes

pytestmark = pytest.mark.once

CHECK = "grep -qx done a && ! test -e broken"


@pytest.mark.parametrize(("tokens", "stage"), [(240, "verify"), (360, "verify"), (480, "triage")])
def test_a_pass_does_not_outlive_a_change_during_a_suspension(desk, model, tokens, stage):
    model.task = does(write("a"), nextStepThoughts=["More."])
    model.verify = steps(call("bash", command="ls"), verdict())
    goal = desk.step(checks=[CHECK], budget={"tokens": tokens})
    assert (goal["rounds"][0]["stage"], goal["rounds"][0]["checks"][0]["pass"]) == (stage, True)
    desk.put({"broken": "person\n"})

    goal = desk.act(goal, "budget", tokens=10**6)

    (round,) = goal["rounds"]
    assert (goal["paused"]["reason"], round["checks"][0]["pass"], round["verdict"]["met"]) == ("stepped", False, False)
    last = model.asked("verify")[-1]
    assert ('passed="false"' in last.text, 'passed="true"' in last.text) == (True, False)
    assert last.results[0].startswith("a\nbroken")
    assert goal["usage"]["requests"] == len(model.requests)
    assert not desk.has("a")


def test_an_untouched_tree_is_not_measured_twice(desk, model):
    model.task = writes("a")
    goal = desk.act(desk.run(checks=[CHECK], budget={"tokens": 240}), "budget", tokens=10**6)
    assert (goal["status"], desk.events("round.measurement_dropped")) == ("met", [])


def test_someone_elses_edit_is_measured_but_is_not_the_rounds_to_undo(desk, model):
    model.task = writes("a")
    goal = desk.run(checks=[CHECK], budget={"tokens": 240})
    desk.put({"mine": "person\n"})
    goal = desk.act(goal, "budget", tokens=10**6)
    assert (goal["status"], len(desk.events("round.measurement_dropped"))) == ("met", 1)
    desk.act(goal, "rounds/1/undo")
    assert (desk.has("a"), desk.has("mine")) == (False, True)


def test_a_change_while_the_verifier_works_is_measured_before_the_goal_is_met(desk, model):
    def meanwhile(request):
        desk.put({"broken": "person\n"})
        return verdict()

    model.task, model.verify = writes("a"), meanwhile
    assert desk.step(checks=[CHECK])["rounds"][0]["verdict"]["met"] is False


def test_work_waits_for_a_person_if_the_workspace_never_comes_to_rest(desk, model):
    numbers = count()

    def meanwhile(request):
        desk.put({"clock": str(next(numbers))})
        return verdict()

    model.task, model.verify = writes("a"), meanwhile
    goal = desk.run()
    assert (goal["status"], goal["unmerged"], desk.has("a")) == ("met", True, False)
    assert "keeps changing" in goal["paused"]["note"]


def in_conflict(desk, model, theirs, *later):
    desk.put({"a": "start\n"})
    model.task = by_round(writes("a", "goal\n"), *later)
    goal = desk.run(isolated=True)
    desk.put({"a": theirs})
    return desk.act(goal, "resolve")


@pytest.mark.parametrize(
    ("theirs", "work", "left"),
    [("person\n", does(), "a"), ("person\n", does(call("bash", command="mv a b")), "b"), (b"\0\1", does(), "a~goal")],
)
def test_what_a_merge_left_to_resolve_keeps_every_later_round_unmet(desk, model, theirs, work, left):
    goal = in_conflict(desk, model, theirs, work, does())
    assert goal["status"] == "paused"
    assert len(goal["rounds"]) > 2
    for round in goal["rounds"][1:]:
        assert f"Conflicts are not resolved: {left}." in round["verdict"]["gaps"][0]
    quick = desk.drive("revise", goal, objective="Look", depth="quick", reason="Around the verifier.")
    assert quick["status"] == "paused"


def test_a_resolve_rounds_diff_starts_at_the_workspaces_side(desk, model, tmp_path):
    goal = in_conflict(desk, model, "person\n", does(), writes("a", "both\n"))
    assert [round["verdict"]["met"] for round in goal["rounds"]] == [True, False, True]
    assert goal["rounds"][1]["diff"]["totalFiles"] == 1
    put(tmp_path / "theirs", {"a": "person\n"})
    for number in (2, 3):
        git(tmp_path / "theirs", "apply", input=desk.download(goal, "patch", round=number))
    ok(desk.post(goal, "confirm"))
    assert desk.text("a") == (tmp_path / "theirs" / "a").read_text() == "both\n"
