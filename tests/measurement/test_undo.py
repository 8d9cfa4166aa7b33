import html
import re

import pytest

from goals.models import Goal
from goals.projections.downloads import goal_diff
from goals.reverting import last_measured
from tests.support.driving import by_round, changed, commit_all, contents, does, ok, refused, write
from tests.support.scripts import runs, writes

pytestmark = pytest.mark.once

LINES = "".join(f"{number}\n" for number in range(10))


def test_it_reverts_one_round_and_keeps_later_edits_to_the_same_file(desk, model):
    desk.put({"a": LINES})
    model.task = by_round(does(write("a", LINES.replace("0", "agent")), write("new/b")), writes("c"))
    goal = desk.act(desk.run(), "answer", text="More.")
    desk.put({"a": desk.text("a").replace("9", "person")})
    goal = desk.act(goal, "rounds/1/undo")
    assert (desk.text("a"), desk.has("new"), desk.has("c")) == (LINES.replace("9", "person"), False, True)
    assert [round["undone"] for round in goal["rounds"]] == [True, False]
    assert "already undone" in refused(desk.post(goal, "rounds/1/undo"), 409)
    assert len(desk.events("round.undone")) == 1


def test_a_conflict_names_the_files_and_changes_nothing(desk, model):
    model.task = does(write("a"), write("b"))
    goal = desk.run()
    desk.put({"b": "edited since\n"})
    before = contents(desk.folder)
    assert "later edits in: b." in refused(desk.post(goal, "rounds/1/undo"), 409)
    assert contents(desk.folder) == before
    assert desk.run()["status"] == "met", "the workspace is free again"


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("suspended", [False, True])
def test_an_ignored_file_that_was_only_reported_is_not_deleted(desk, model, isolated, suspended):
    desk.put({".gitignore": "*.db\n", "mine.db": "precious"})
    model.task = does(write("made.db"), artifacts=["mine.db", "made.db"])
    goal = desk.run(isolated=isolated, budget={"tokens": 1 if suspended else 1000})
    desk.act(desk.act(desk.act(goal, "budget", tokens=1000), "confirm"), "rounds/1/undo")
    assert (desk.text("mine.db"), desk.has("made.db")) == ("precious", False)


def test_edits_made_during_a_suspension_are_not_the_rounds(desk, model):
    model.task = does(write("a"), write("b"))
    goal = desk.run(budget={"tokens": 1})
    desk.put({"mine": "person\n"})
    goal = desk.act(goal, "budget", tokens=1000)
    assert changed(goal["rounds"][0]) == {"a": "added", "b": "added"}
    desk.act(goal, "rounds/1/undo")
    assert list(contents(desk.folder)) == ["mine"]


def test_nor_are_they_lost_when_they_overlap_the_rounds_own(desk, model):
    model.task = does(write("a"), write("b"))
    goal = desk.run(budget={"tokens": 1})
    desk.put({"a": "person\n", "mine": "person\n"})
    goal = desk.act(desk.act(goal, "budget", tokens=1000), "rounds/1/undo")
    assert sorted(contents(desk.folder)) == ["a", "mine"]
    assert desk.text("a") == "person\n"
    assert "conflicts with the workspace in: a." in goal["paused"]["note"]


def test_it_is_refused_for_an_open_round_an_empty_one_and_a_copy_in_use(desk, model):
    assert "no recorded changes" in refused(desk.post(desk.run(), "rounds/1/undo"), 409)
    model.task = writes("a")
    done, working = desk.run(isolated=True), desk.queue()
    assert "still open" in refused(desk.post(working, "rounds/1/undo"), 409)
    assert refused(desk.post(done, "rounds/2/undo"), 404)
    ok(desk.post(done, "answer", text="More."))
    assert "in the same copy" in refused(desk.post(done, "rounds/1/undo"), 409)


@pytest.mark.parametrize("isolated", [False, True])
def test_undone_work_has_no_evidence_and_never_lands_until_it_is_measured_again(desk, model, isolated):
    model.task = by_round(writes("a"), writes("b"))
    goal = desk.act(desk.run(isolated=isolated), "answer", text="More.")
    evidence = f"/goals/{goal['goalId']}/evidence"
    ok(desk.api.get(evidence))
    ok(desk.post(goal, "rounds/2/undo"))
    assert "was undone" in refused(desk.api.get(evidence), 409)
    assert refused(desk.post(goal, "confirm", acceptWarnings=True), 409)
    assert (desk.has("a"), desk.has("b")) == (not isolated, False)

    goal = desk.act(desk.act(goal, "recheck"), "confirm")

    assert (desk.has("a"), desk.has("b"), desk.api.get(evidence).status_code) == (True, False, 200)


def test_an_unmerged_round_is_undone_in_its_copy(desk, model):
    model.task = writes("a")
    goal = desk.run(isolated=True)
    desk.put({"a": "done\n"})
    desk.act(goal, "rounds/1/undo")
    assert desk.has("a")
    assert contents(*desk.copies()) == {}


def test_discarded_work_cannot_be_undone_in_the_workspace(desk, model):
    model.task = writes("a")
    goal = desk.run(isolated=True)
    desk.act(desk.drive("cancel", goal), "discard")
    desk.put({"a": "done\n"})
    assert "discarded" in refused(desk.post(goal, "rounds/1/undo"), 409)
    assert desk.has("a")


def test_the_goals_patch_leaves_out_what_was_undone(desk, model, team):
    model.task = by_round(does(write("a", "one\n")), does(write("a", "two\n"), write("second-file")))
    goal = desk.act(desk.run(), "answer", text="Again.")
    ok(desk.post(goal, "rounds/2/undo"))
    patch, page = desk.download(goal, "patch"), team.member.web.get(f"/goals/{goal['goalId']}/").text
    assert (b"+one" in patch, b"+two" in patch, b"second-file" in patch) == (True, False, False)
    shown = page.partition('id="changed"')[2].partition("</dd>")[0]
    assert ("+one" in shown, "second-file" in shown) == (True, False)
    assert b"+two" in desk.download(goal, "patch", round=2)
    ok(desk.post(goal, "rounds/1/undo"))
    assert desk.download(goal, "patch") == b""


@pytest.mark.parametrize("mine", [{"a": "mine\n"}, {"a": b"\0mine"}, {"a/inner": "mine\n"}])
def test_undoing_a_resolution_brings_back_the_persons_version(desk, model, mine):
    model.task = by_round(does(write("a", "goal\n"), write("b")), runs("rm -r a*; echo both > a"))
    goal = desk.run(isolated=True)
    desk.put(mine)
    before = contents(desk.folder)
    ok(desk.post(desk.act(goal, "resolve"), "confirm"))
    assert desk.text("a") == "both\n"
    ok(desk.post(goal, "rounds/2/undo"))
    (desk.folder / "b").unlink()
    assert contents(desk.folder) == before


def test_a_copy_that_is_behind_is_offered_the_workspaces_changes(desk, model, team):
    model.task = writes("a")
    goal = desk.run(isolated=True)
    desk.put({"other": "mine\n"})
    drift = f"/goals/{goal['goalId']}/drift/"
    assert f"/goals/{goal['goalId']}/resolve/" in team.member.web.get(drift).text
    desk.act(goal, "resolve")
    assert team.member.web.get(drift).status_code == 204


def test_the_goals_patch_leaves_out_an_undone_round_that_a_later_one_overlaps(desk, model):
    desk.put({"a": "start\n"})
    model.task = by_round(does(write("a", "one\n"), write("first")), does(write("a", "two\n"), write("second")))
    goal = desk.act(desk.run(), "answer", text="Again.")
    desk.put({"a": "one\n"})
    ok(desk.post(goal, "rounds/1/undo"))
    assert re.findall(rb"\+\+\+ b/(.*)", desk.download(goal, "patch")) == [b"second"]
    assert [each["path"] for each in goal_diff(last_measured(Goal.objects.get())).to_json()["files"]] == ["second"]


def test_what_it_cannot_give_back_is_named_before_and_after(desk, model, team, bubblewrap):
    desk.put({".gitignore": ".env\n", ".env": "key", "lib/a": "1"})
    commit_all(desk.folder / "lib")
    model.task = runs("rm -rf lib .env")
    goal = desk.run()
    page = html.unescape(team.member.web.get(f"/goals/{goal['goalId']}/").text)
    warnings = ok(desk.post(goal, "rounds/1/undo"))["warnings"]
    assert [warning.partition(": ")[2] for warning in warnings] == [".env.", "lib/.git."]
    assert all(warning in page for warning in warnings)
    assert desk.events("round.undone")[0]["data"]["warnings"] == warnings
    assert desk.text("lib/a") == "1"


@pytest.mark.parametrize("isolated", [False, True])
def test_work_that_no_patch_shows_is_merged_and_undone(desk, model, isolated):
    desk.put({"key": "1"})
    before = contents(desk.folder)
    model.task = runs("chmod 600 key; mkdir logs")
    goal = desk.act(desk.run(isolated=isolated), "confirm")
    assert goal["rounds"][0]["diff"]["attributes"] == ["key", "logs/"]
    assert ((desk.folder / "key").stat().st_mode & 0o777, desk.has("logs")) == (0o600, True)
    assert ok(desk.post(goal, "rounds/1/undo"))["warnings"] == []
    assert contents(desk.folder) == before
