"""The work of a goal and its lineage is read and undone in one place, which says what it is based on."""

import re

import pytest

from goals.models import Goal
from goals.pages import diffs
from tests.pages.test_goal import GoalPage
from tests.pages.test_review import part
from tests.support.driving import UNMET, contents, ok, refused
from tests.support.scripts import runs

pytestmark = [pytest.mark.once, pytest.mark.processes]

SECRET = "hunter2-hunter2"


def page_of(desk, goal):
    return GoalPage(desk.team.member, Goal.objects.get(pk=goal["goalId"]))


def changes(page):
    return part(page, "all-changes", "</section>")


def revise(desk, goal, **given):
    return ok(desk.tool("revise", goalId=goal["goalId"], reason="More", waitSeconds=0, **given))


def test_after_revise_and_cancel_the_earlier_edits_are_read_and_undone_here(desk, model):
    desk.put({"a.py": "x = 1\n"})
    before = contents(desk.folder)
    model.task, model.verify = runs("echo 'x = 2' > a.py"), UNMET
    first = desk.step(title="First try")
    model.task = runs("echo 'import os' >> a.py; touch b")
    desk.drive("round", first)
    second = revise(desk, first, title="Second try")
    page = page_of(desk, second)
    assert ("a.py +2 −1" in changes(page), "import os" in changes(page)) == (True, False)
    assert '+<i class="keyword">import</i> os' in page.web.get(f"{page.address}diff/").text
    assert "still open" in refused(desk.post(second, "undo"), 409)

    desk.drive("cancel", second)
    assert "Its edits stay in its own copy" in part(page, "state", "</section>")
    assert "what this goal revises: First try . a.py +2 −1 @@ -1 +1,2 @@ -x = 1 +x = 2 +import os" in changes(page)
    assert b"+import os" in desk.download(second, "patch")
    assert "undo-all" not in page_of(desk, first).text + desk.team.reviewer.web.get(page.address).text
    assert "superseded" in refused(desk.post(first, "undo"), 409)

    assert page.post("undo", round=1, status="cancelled").status_code == 204
    assert contents(desk.folder) == contents(*desk.copies()) == before
    assert "Its edits were undone" in part(page, "state", "</section>")
    assert not re.search("edits stay|undo-all", page.text + page_of(desk, first).text)
    assert "no changes left" in refused(desk.post(second, "undo"), 409)


def test_an_undo_of_all_that_would_conflict_changes_nothing(desk, model):
    model.task = runs("echo one > a")
    first = desk.run()
    model.task = runs("echo two > b")
    second = desk.settled(revise(desk, first))
    assert "a New +1 −0 @@ -0,0 +1 @@ +one b New" in part(page_of(desk, second), "changed")
    desk.put({"a": "mine\n"})
    assert "later edits in: a" in refused(desk.post(second, "undo"), 409)
    assert (desk.text("a"), desk.text("b")) == ("mine\n", "two\n")


def test_confirmed_work_is_not_its_successors_to_show_or_undo(desk, model):
    model.task = runs("echo one > a")
    confirmed = desk.act(desk.settled(revise(desk, desk.run())), "confirm")
    cancelled = desk.drive("cancel", revise(desk, confirmed))
    assert "all-changes" not in page_of(desk, cancelled).text
    model.task = runs("echo two > b")
    desk.act(desk.drive("start", cancelled), "undo")
    assert (desk.has("a"), desk.has("b")) == (True, False)
    assert "All of the changes are undone" in part(page_of(desk, cancelled), "changed")


def test_it_names_the_unconfirmed_edits_that_it_was_made_on(desk, model):
    def run(title, **given):
        model.task = runs(f"echo {title} >> {title}")
        return desk.run(title, **given)

    desk.act(run("Confirmed"), "confirm")
    desk.act(run("Undone"), "undo")
    run("Apart", isolated=True)
    unfinished = run("Unfinished")
    pages = page_of(desk, run("Copied", isolated=True)), page_of(desk, run("Ours"))
    run("Later")
    for page in pages:
        assert part(page, "built-on", "</div>").endswith("may not apply without them: Unfinished · Met")
    assert "built-on" not in page_of(desk, unfinished).text
    desk.act(unfinished, "confirm", acceptWarnings=True)
    assert "built-on" not in pages[1].text


def test_the_banner_follows_a_copy(desk, model):
    model.task = runs("echo one > a")
    goal = desk.drive("cancel", desk.run(isolated=True))
    assert "stay in its own copy" in page_of(desk, goal).text
    text = page_of(desk, desk.act(goal, "discard")).text
    assert ("never reached the workspace" in text, "edits stay" in text, "undo-all" in text) == (True, False, False)


def test_no_secret_or_hidden_check_is_in_it_even_after_an_undo(desk, model):
    desk.change_board(environment={"secrets": {"TOKEN": SECRET}})
    model.task = runs("echo $TOKEN > a")
    first = desk.run(hiddenChecks=[{"command": "cp held-out left-behind", "files": {"held-out": "the answers"}}])
    model.task = runs("echo two > b")
    page = page_of(desk, desk.act(desk.settled(revise(desk, first)), "rounds/1/undo"))
    assert "1 round was undone" in part(page, "changed")
    for text in (part(page, "changed"), page.web.get(f"{page.address}diff/").text, desk.download(page.pk, "patch")):
        assert "[masked]" in str(text)
        assert not re.search(f"{SECRET}|held-out|left-behind|the answers", str(text))


def test_each_side_is_coloured_by_itself_and_numbered():
    patch = 'diff --git a/a.py b/a.py\n@@ -8,2 +9,2 @@ <f>\n-"""\n+if <b>:\n pass\n\\ No newline at end of file\n'
    diff = {"patch": patch, "files": [{"path": "a.py"}], "totalFiles": 1, "truncated": False}
    (file,) = diffs.by_file({"diff": diff}).items
    assert [(line.kind, str(line.new or ""), coloured) for line, coloured in file.runs[0].lines] == [
        ("info", "", "@@ -8,2 +9,2 @@ &lt;f&gt;"),
        ("bad", "", '-<i class="string">&quot;&quot;&quot;</i>'),
        ("good", "9", '+<i class="keyword">if</i> &lt;b&gt;:'),
        ("", "10", ' <i class="keyword">pass</i>'),
        ("", "", "\\ No newline at end of file"),
    ]


def test_proof_of_work_that_was_undone_says_so_wherever_it_is_shown(desk, model):
    def marked():
        addresses = (f"/goals/{second['goalId']}/", f"/boards/{desk.board.pk}/", "/inbox/")
        return ["Undone since" in desk.team.member.web.get(address).text for address in addresses]

    model.task = runs("touch a")
    first = desk.run(title="First try")
    second = revise(desk, first, title="Second try")
    desk.settled(second)
    assert marked() == [False] * 3
    board = desk.team.member.web.get(f"/boards/{desk.board.pk}/").text
    assert ("Revised from “First try”" in board, "Superseded by “Second try”" in board) == (True, True)

    ok(desk.post(second, "undo"))
    assert marked() == [True] * 3

    model.task = runs("touch b")
    desk.drive("round", second)
    assert (Goal.objects.get(pk=second["goalId"]).status, marked()) == ("met", [False] * 3)
