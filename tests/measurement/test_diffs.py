"""Diffs, patches, and what a person is told before confirming."""

import os
import shutil

import pytest

from tests.support.driving import UNMET, by_round, changed, commit_all, contents, does, git, ok, refused, write
from tests.support.scripts import runs, writes

pytestmark = pytest.mark.once

ODD_WORK = r"""
echo more >> tracked; rm old; printf '\0\1\2' > image.bin; ln -s tracked link; echo new > vendor/lib
echo odd > $'-a "b"\n数据'; echo odd > $'\xff'; chmod +x uncommitted
"""


def test_a_repository_is_diffed_patched_and_undone_without_touching_its_git(desk, model, bubblewrap, tmp_path):
    desk.put({"tracked": "one\r\n", "old": "old\n"})
    commit_all(desk.folder)
    desk.put({"tracked": "one\r\ntwo\r\n", "uncommitted": "mine\n", "vendor/lib": "lib\n"})
    commit_all(desk.folder / "vendor")
    before = contents(desk.folder)
    twin = shutil.copytree(desk.folder, tmp_path / "twin", ignore=shutil.ignore_patterns(".git"))
    model.task = runs(ODD_WORK)
    goal = desk.run()
    assert changed(goal["rounds"][0]) == {
        **dict.fromkeys(["tracked", "uncommitted", "vendor/lib"], "modified"),
        **dict.fromkeys(["image.bin", "link", '-a "b"\n数据', r"\xff"], "added"),
        "old": "deleted",
    }
    git(twin, "apply", input=desk.download(goal, "patch"))
    assert contents(twin) == {path: found for path, found in contents(desk.folder).items() if ".git" not in path}
    desk.act(goal, "rounds/1/undo")
    assert contents(desk.folder) == before


def test_the_goals_diff_joins_its_rounds_and_leaves_out_what_people_did_between(desk, model):
    model.task = by_round(writes("first", "ONE\n"), writes("second", "TWO\n"))
    goal = desk.run()
    desk.put({"theirs": "PERSON\n"})
    goal = desk.act(goal, "answer", text="And the second.")
    assert [changed(round) for round in goal["rounds"]] == [{"first": "added"}, {"second": "added"}]
    for whole in (desk.download(goal, "patch").decode(), model.asked("verify")[-1].text):
        assert [word in whole for word in ("+ONE", "+TWO", "PERSON")] == [True, True, False]
    assert b"+ONE" not in desk.download(goal, "patch", round=2)


def test_ignored_paths_are_listed_and_artifacts_are_stored_even_if_ignored(desk, model):
    desk.put({".gitignore": "node_modules\nout\n", "node_modules/runner": "real\n"})
    model.task = does(write("node_modules/runner"), write("out/report"), artifacts=["out/report"])
    goal = desk.run()
    assert changed(goal["rounds"][0]) == {"out/report": "added"}
    assert goal["rounds"][0]["diff"]["ignored"] == ["node_modules/runner"]
    assert "node_modules/runner" in model.asked("verify")[0].text
    assert "node_modules/runner" in desk.team.member.web.get(f"/goals/{goal['goalId']}/").text


def test_a_diff_over_the_limit_says_so_and_the_patch_is_whole(desk, model, monkeypatch):
    monkeypatch.setattr("gate.snapshots.values.MAX_DIFF_FILES", 1)
    model.task = does(write("a"), write("b"))
    goal = desk.run()
    assert goal["status"] == "met"
    assert goal["rounds"][0]["diff"].items() >= {"truncated": True, "totalFiles": 2}.items()
    assert "cut short" in model.asked("verify")[0].text
    assert desk.download(goal, "patch").count(b"+done") == 2


@pytest.mark.parametrize("isolated", [False, True])
def test_a_workspace_too_large_to_copy_is_worked_in_only_if_a_person_says_so(desk, model, monkeypatch, isolated):
    monkeypatch.setattr("gate.snapshots.values.MAX_FILES", 2)
    desk.put(dict.fromkeys("abc", "text"))
    model.task = by_round(does(write("a", "tampered")), writes("d"))
    goal = desk.run(isolated=isolated, protect=["a"], checks=["test -f d"])
    assert (goal["paused"]["reason"], model.requests) == ("human-input", [])
    assert "limit of 2 files" in goal["paused"]["note"]
    assert f"/goals/{goal['goalId']}/work-in-place/" in desk.team.member.web.get(f"/goals/{goal['goalId']}/").text
    assert desk.act(goal, "answer", text="Go on.")["paused"]["reason"] == "human-input"

    goal = desk.act(goal, "work-in-place")

    assert (goal["status"], goal["round"], goal["proof"]["level"]) == ("met", 4, "none")
    assert (desk.text("a"), desk.text("d"), desk.copies()) == ("text", "done\n", [])
    assert desk.post(goal, "rounds/4/undo").status_code == 409
    assert desk.api.get(f"/goals/{goal['goalId']}/evidence").status_code == 409
    assert desk.act(goal, "confirm")["status"] == "confirmed"


def test_ignored_files_that_would_fill_the_disk_are_not_copied(desk, model):
    desk.put({".gitignore": "data\n", "data/set": ""})
    os.truncate(desk.folder / "data/set", shutil.disk_usage(desk.folder).free)  # sparse, so it takes no room
    goal = desk.run()
    assert (goal["paused"]["reason"], desk.copies()) == ("human-input", [])
    assert "more than half of" in goal["paused"]["note"]


def test_a_workspace_that_can_be_copied_is_never_worked_in(desk, model):
    model.verify = UNMET
    assert "not too large" in refused(desk.post(desk.step(), "work-in-place"), 409)


@pytest.mark.parametrize("edited", [None, "a", "node_modules/runner"])
def test_confirming_names_what_changed_since_it_was_verified(desk, model, edited):
    desk.put({".gitignore": "node_modules\n", "node_modules/runner": "real\n"})
    model.task = writes("a")
    goal = desk.run()
    desk.put({edited: "later\n"} if edited else {"__pycache__/a.pyc": "cache"})
    expected = [f"The workspace has changed since this goal was verified: {edited}."] if edited else []
    if edited:
        warned = desk.post(goal, "confirm")
        assert (warned.status_code, warned.json()["warnings"], desk.read(goal)["status"]) == (409, expected, "met")
    confirmed = ok(desk.post(goal, "confirm", acceptWarnings=bool(edited)))
    assert (confirmed["status"], confirmed["confirmed"]["by"]) == ("confirmed", "member")
    assert confirmed["warnings"] == desk.events("goal.confirmed")[0]["data"]["warnings"] == expected


@pytest.mark.parametrize(("later", "status"), [("done, and more\n", "met"), ("broken\n", "paused")])
def test_a_recheck_measures_the_files_as_they_are_and_does_no_work(desk, model, bubblewrap, later, status):
    model.task = writes("a")
    goal = desk.run(checks=["grep done a"])
    desk.put({"a": later})
    goal = desk.act(goal, "recheck")
    assert (goal["status"], goal["rounds"][1]["kind"]) == (status, "recheck")
    assert (len(model.asked("task")), desk.text("a")) == (2, later)
    if status == "met":
        assert ok(desk.post(goal, "confirm"))["warnings"] == []


def test_a_recheck_looks_for_the_artifacts_again(desk, model):
    model.task = does(write("a"), write("b"), artifacts=["a", "b"])
    goal = desk.run()
    (desk.folder / "b").unlink()
    model.verify = UNMET
    goal = desk.act(goal, "recheck")
    assert "artifacts that do not exist: b\n" in model.asked("verify")[-1].text
    assert desk.download(goal, "rounds/2/artifacts/0") == b"done\n"


def test_an_install_is_one_calm_line_everywhere(desk, model):
    model.task = runs("mkdir -p .venv/lib; touch .venv/pyvenv.cfg .venv/lib/module{1..300}; echo fix > a")
    goal = desk.run(isolated=True)
    prompt, page = model.asked("verify")[0].text, desk.team.member.web.get(f"/goals/{goal['goalId']}/").text
    assert goal["rounds"][0]["diff"].items() >= {"ignored": [".venv/: 301 files"], "truncated": False}.items()
    for shown in (prompt, page):
        assert (".venv/: 301 files" in shown, "module17" in shown, "cut short" in shown) == (True, False, False)
    assert ok(desk.post(goal, "confirm"))["warnings"] == []
    assert (list(contents(desk.folder)), desk.copies()) == (["a"], [])


def test_a_merge_names_a_history_and_a_hard_link_that_it_cannot_bring(desk, model, bubblewrap):
    desk.put({"a": "1\n"})
    (desk.folder / "twin").hardlink_to(desk.folder / "a")
    model.task = runs("echo 2 > a; git init lib")
    links, history = ok(desk.post(desk.run(isolated=True), "confirm", acceptWarnings=True))["warnings"]
    assert links.endswith("hard links or set-id bits: a.")
    assert f"lib/.git. They are kept in {desk.copies()[0]}" in history
