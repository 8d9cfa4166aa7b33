from datetime import timedelta

import pytest
from django.utils import timezone

from gate.snapshots import apply
from goals.actions import confirm
from goals.models import Round, WorkspaceChange
from goals.sweep import sweep
from tests.support.driving import by_round, changed, contents, does, ok, refused, write
from tests.support.model_server import call
from tests.support.scripts import runs, writes

pytestmark = pytest.mark.processes


def test_the_work_stays_in_a_full_copy_until_it_is_confirmed(desk, model, sandbox):
    desk.put({".gitignore": ".venv\n", ".venv/tool": "ignored\n", "old": "old\n"})
    model.task = runs("cp .venv/tool a; rm old")
    goal = desk.run(isolated=True, checks=["grep ignored a"])
    assert (goal["status"], goal["unmerged"], desk.has("a"), desk.has("old")) == ("met", True, False, True)
    goal = ok(desk.post(goal, "confirm"))
    assert (goal["unmerged"], goal["warnings"], desk.text("a"), desk.has("old")) == (False, [], "ignored\n", False)
    assert not desk.copies()


def test_the_copy_is_mounted_at_the_workspaces_path(desk, model, bubblewrap):
    model.task = runs(f"touch {desk.folder}/a")
    assert desk.run(isolated=True, checks=[f"test -f {desk.folder}/a"])["status"] == "met"
    assert not desk.has("a")


def test_a_board_can_isolate_by_default(desk):
    desk.change_board(isolateGoals=True)
    goals = desk.run(), desk.run(isolated=False), desk.run(depth="quick")
    assert [goal["isolated"] for goal in goals] == [True, False, False]


def test_goals_on_one_workspace_wait_for_nobody_and_land_as_they_were_asked(desk, model):
    model.task = lambda request: writes(request.user_texts[0].split()[1])(request)
    goals = desk.queue(title="first"), desk.queue(title="second", isolated=True), desk.queue(title="third")
    assert not any("waitsFor" in desk.read(goal) for goal in goals)
    goals = [desk.finish(goal) for goal in goals]
    assert [(goal["isolated"], goal["unmerged"]) for goal in goals] == [(False, False), (True, True), (False, False)]
    assert [list(changed(goal["rounds"][0])) for goal in goals] == [["first"], ["second"], ["third"]]
    assert sorted(contents(desk.folder)) == ["first", "third"]
    assert "the merge is unverified: third" in refused(desk.post(goals[1], "confirm"), 409)
    assert "the merge is unverified: third" in ok(desk.post(goals[1], "confirm", acceptWarnings=True))["warnings"][0]
    assert sorted(contents(desk.folder)) == ["first", "second", "third"]


def test_successors_go_on_in_the_copy_and_get_a_new_one_after_a_merge(desk, model):
    model.task = by_round(writes("a"), writes("b"), writes("c"))
    first = desk.run(isolated=True)
    second = desk.drive("revise", first, objective="And b", reason="More.")
    assert contents(desk.folder) == {}
    assert desk.download(second, "patch").count(b"+done") == 2
    third = desk.drive("revise", desk.act(second, "confirm"), objective="And c", reason="More.")
    assert sorted(contents(desk.folder)) == ["a", "b"]
    assert desk.download(third, "patch").count(b"+done") == 1
    desk.act(first, "rounds/1/undo")
    desk.act(third, "confirm", acceptWarnings=True)
    assert sorted(contents(desk.folder)) == ["b", "c"]


def test_a_conflict_changes_nothing_and_a_round_resolves_it(desk, model):
    desk.put({"a": "start\n"})
    model.task = by_round(
        does(write("a", "goal\n"), write("b")), does(call("read", path="a"), write("a", "goal and person\n"))
    )
    goal = desk.run(isolated=True)
    desk.put({"a": "person\n", "mine": "person\n"})
    before = contents(desk.folder)
    assert "conflicts with the workspace in: a." in refused(desk.post(goal, "confirm", acceptWarnings=True), 409)
    goal = desk.act(goal, "resolve")
    assert (goal["status"], contents(desk.folder)) == ("met", before)
    assert "<<<<<<< workspace" in model.asked("task")[-1].results[0]
    assert b"mine" not in desk.download(goal, "patch")
    assert ok(desk.post(goal, "confirm"))["warnings"] == []
    assert [desk.text(name) for name in ("a", "b", "mine")] == ["goal and person\n", "done\n", "person\n"]


def test_a_merge_builds_on_one_that_came_during_its_confirmation(desk, model, monkeypatch):
    desk.put({"a": "1\n2\n3\n4\n5\n"})
    model.task = does(write("a", "one\n2\n3\n4\n5\n"))
    first = desk.run(isolated=True)
    model.task = does(write("a", "1\n2\n3\n4\nfive\n"))
    second, drift_of = desk.run(isolated=True), confirm.drift_of

    def merged_meanwhile(goal):
        monkeypatch.setattr(confirm, "drift_of", drift_of)
        found = drift_of(goal)
        desk.act(first, "confirm")
        return found

    monkeypatch.setattr(confirm, "drift_of", merged_meanwhile)
    assert "changed just now" in refused(desk.post(second, "confirm"), 409)
    desk.act(second, "confirm", acceptWarnings=True)
    assert desk.text("a") == "one\n2\n3\n4\nfive\n"


def test_a_merge_never_overwrites_an_ignored_file(desk, model):
    model.task = writes("local.cfg")
    goal = desk.run(isolated=True)
    desk.put({".gitignore": "*.cfg\n", "local.cfg": "mine\n"})
    assert "local.cfg" in refused(desk.post(goal, "confirm", acceptWarnings=True), 409)
    assert desk.text("local.cfg") == "mine\n"


def test_a_merge_waits_for_no_goal_that_is_at_work(desk, model):
    model.task = writes("a")
    goal = desk.run(isolated=True)
    desk.queue()
    assert ok(desk.post(goal, "confirm"))["status"] == "confirmed"


def test_ignored_work_is_kept_and_named(desk, model):
    desk.put({".gitignore": "out\n", "out/model": "mine\n"})
    model.task = does(write("a"), write("out/model"))
    (warning,) = ok(desk.post(desk.run(isolated=True), "confirm"))["warnings"]
    (copy,) = desk.copies()
    assert f"out/model. They are kept in {copy}" in warning
    assert ((copy / "out/model").read_text(), desk.text("out/model")) == ("done\n", "mine\n")


def test_only_discarding_a_cancelled_goal_drops_its_copy(desk, model):
    model.task = writes("a")
    goal = desk.run(isolated=True)
    assert refused(desk.post(goal, "discard"), 409)
    assert desk.drive("cancel", goal)["unmerged"]
    assert desk.copies()
    assert not desk.act(goal, "discard")["unmerged"]
    assert not desk.copies()
    assert b"+done" in desk.download(goal, "patch")
    assert len(desk.events("goal.copy_discarded")) == 1


class Killed(BaseException):
    pass


def die_after_one_file(desk, goal, route):
    change = apply._change

    def change_and_die(*arguments):
        change(*arguments)
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(apply, "_change", change_and_die)
        with pytest.raises(Killed):
            desk.post(goal, route)
    assert len(contents(desk.folder)) == 1
    WorkspaceChange.objects.update(lease_until=timezone.now() - timedelta(seconds=1))


@pytest.fixture
def two_files(model):
    model.task = does(write("a"), write("b"))


def test_the_sweep_finishes_a_merge_that_broke_off(desk, two_files):
    goal = desk.run(isolated=True)
    die_after_one_file(desk, goal, "confirm")
    assert "being merged" in refused(desk.post(goal, "answer", text="Wait."), 409)
    waiting = desk.run(isolated=False)
    assert "(merge)" in waiting["waitsFor"]
    sweep()
    assert sorted(contents(desk.folder)) == ["a", "b"]
    assert desk.read(goal)["confirmed"]["by"] == "member"
    assert not desk.copies()
    assert desk.finish(waiting)["status"] == "met"


def test_a_goal_whose_worker_died_while_it_landed_is_met_with_all_of_its_work(desk, model, two_files):
    goal, change = desk.queue(), apply._change

    def change_and_die(*arguments):
        change(*arguments)
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(apply, "_change", change_and_die)
        with pytest.raises(Killed):
            desk.finish(goal)
    for rows in (WorkspaceChange.objects, Round.objects):
        rows.update(lease_until=timezone.now() - timedelta(seconds=1))
    sweep()
    goal = desk.finish(goal)
    assert (goal["status"], goal["round"], sorted(contents(desk.folder))) == ("met", 1, ["a", "b"])
    assert (len(model.asked("verify")), len(desk.events("goal.merged")), desk.copies()) == (1, 1, [])


def test_the_sweep_finishes_an_undo_that_broke_off(desk, two_files):
    goal = desk.run()
    die_after_one_file(desk, goal, "rounds/1/undo")
    sweep()
    assert contents(desk.folder) == {}
    assert desk.read(goal)["rounds"][0]["undone"]


def test_the_sweep_overwrites_no_edit_made_since_the_crash(desk, two_files):
    goal = desk.run(isolated=True)
    die_after_one_file(desk, goal, "confirm")
    desk.put({"b": "person\n"})
    sweep()
    assert desk.text("b") == "person\n"
    assert desk.read(goal).items() >= {"status": "met", "unmerged": True}.items()
    assert len(desk.events("workspace.change_failed")) == 1
