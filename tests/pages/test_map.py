"""A met goal leads with the lines to read, and what is being decided is always shown."""

import re

import pytest

from gate.proof.results import Part
from gate.snapshots.values import MAX_PATCH_BYTES
from goals.models import Message
from goals.pages import diffs
from goals.terminal.files import save_patch
from tests.pages.test_review import CHEAT, lists, part, ran  # noqa: F401
from tests.proof.projects import SOLVE, UNITTEST

pytestmark = [pytest.mark.once, pytest.mark.processes]

# ruff: noqa: F811

DATA = f"yes 0123456789abcdefghijklmnopqrstuvwxyz | head -c {MAX_PATCH_BYTES + 1000} > a.dat"
UNTESTED = r"printf '\n\ndef double(a):\n    return 2 * a\n' >> calc.py"


def marked(body, parts, shown=diffs.by_file):
    patch = f"diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n{body}"
    diff = {"patch": patch, "files": [{"path": "a.txt"}], "totalFiles": 1, "truncated": False}
    (file,) = shown({"diff": diff, "parts": [Part(path="a.txt", **each) for each in parts]}).items
    return file


def runs_of(file):
    return [(run.part and run.part.state, run.labelled, [line.text for line, _ in run.lines]) for run in file.runs]


def test_each_part_has_its_removed_lines_beside_its_added_ones():
    parts = [
        {"state": "held", "start": 2, "end": 2, "added": 1, "old_start": 2, "removed": 1},
        {"state": "untested", "start": 3, "end": 3, "added": 1, "old_start": 3, "removed": 1},
        {"state": "exercised", "start": 4, "end": 4, "old_start": 4, "removed": 1},
    ]
    assert runs_of(marked("@@ -1,5 +1,4 @@\n a\n-b\n-c\n-d\n+B\n+C\n e\n", parts)) == [
        (None, False, ["@@ -1,5 +1,4 @@", " a"]),
        ("held", True, ["-b", "+B"]),
        ("untested", True, ["-c", "+C"]),
        ("exercised", True, ["-d"]),
        (None, False, [" e"]),
    ]


def test_lines_to_read_are_found_beyond_what_a_page_holds_and_a_part_with_no_lines_is_named():
    last = diffs.LINES + 10
    body = f"@@ -0,0 +1,{last} @@\n" + "".join(f"+{number}\n" for number in range(1, last + 1))
    parts = [
        {"state": "untried", "start": 1, "end": 1},
        {"state": "untested", "start": 1, "end": 1, "added": 1},
        {"state": "held", "start": 2, "end": last - 1, "added": last - 2},
        {"state": "untested", "start": last, "end": last, "added": 1},
    ]
    file = marked(body, parts, diffs.lines_to_read)
    assert not file.cut
    assert runs_of(file) == [
        ("untested", True, ["+1"]),
        ("held", False, ["+2", "+3", "+4"]),
        (None, False, ["⋯"]),
        ("held", False, [f"+{number}" for number in range(last - 3, last)]),
        ("untested", True, [f"+{last}"]),
        ("untried", True, []),
    ]


def test_line_endings_are_shown_only_where_they_differ():
    def shown(body):
        return [line.text for line in marked(body, []).lines if line.shows_crlf]

    assert shown("@@ -1 +1 @@\n-a\n+a\r\n") == ["+a"]
    assert shown("@@ -1,2 +1,2 @@\n-a\r\n+b\r\n c\n\\ No newline at end of file\n") == []


def test_a_large_file_does_not_hide_the_test_change_that_is_to_be_allowed(ran):
    page = ran(rf"{DATA}; {CHEAT}; sed -i '1s/$/\r/' test_calc.py")
    asked = part(page, "state", "</section>")
    assert "+ self.assertEqual(add(2, 3), -1)" in asked
    assert "-import unittest +import unittestCRLF" in asked


def test_the_page_leads_with_the_lines_to_read_until_the_work_is_undone(desk, ran):
    desk.configure(proofSeconds=None)
    page = ran(f"{SOLVE}; {UNTESTED}; {DATA}; echo Adds. > README.md")
    shown = part(page, "map", '<dl class="stages">')
    assert re.search("a.dat.*Not tried", shown)  # the data file, which leaves the stored patch no room for the code
    assert re.match(r"> Your tests hold 1 of the \d+ changed lines, and .* Read these 3\.", shown)
    assert re.search(r"Not tested [^+]* \+def double\(a\): \+ return 2 \* a", shown)
    assert "README.md" not in shown
    whole = page.web.get(f"{page.address}diff/").text
    assert re.search(r"Held.*test_calc.Calc.test_sum", whole, re.S)
    inbox, board = lists(desk)
    assert ("Your tests hold 1 of" in inbox, "lines to read" in board) == (True, True)
    assert re.search(r"is met after round 1.*Your tests hold 1 of.*`calc.py`", Message.objects.get().text)

    page.post("undo", round=1, status="met")
    assert 'id="map"' not in page.text
    assert ("Your tests hold" in lists(desk)[0], "lines to read" in lists(desk)[1]) == (False, False)


def test_old_failures_are_accepted_and_confirmed_in_one_decision(desk, ran, work):
    desk.put({"test_old.py": UNITTEST["test_calc.py"].replace("add(2, 3), 5", "1, 2")})
    page = ran(SOLVE)
    assert "failed before the work: test_old.Calc.test_sum" in part(page, "state", "</section>")
    assert page.post("accept-failures", round=1, status="paused", confirm="1").status_code == 204
    work()
    assert page.goal.status == "confirmed"
    assert f"{desk.team.member.user.username} accepted that: test_old.Calc.test_sum" in part(page, "look-at")


def test_a_conflict_is_warned_of_once_and_its_patch_is_not_offered_for_git_apply(desk, ran):
    page = ran(f"{SOLVE}; sed -i 's/, 1)$/, 2 - 1)/' test_calc.py")
    assert ('id="not-landed"' in page.text, "git apply" in save_patch(page.goal)) == (True, True)
    desk.put({"calc.py": "def add(a, b):\n    return b + a\n"})
    warnings = page.web.get(f"{page.address}drift/").text
    assert (warnings.count('class="notice'), "conflicts with the workspace in: calc.py" in warnings) == (1, True)
    assert "both changed calc.py. Merge this patch by hand" in save_patch(page.goal)
