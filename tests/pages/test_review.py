"""The place where a person decides says what was proved, what changed and what to look at."""

import re

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from django.core.files.uploadedfile import SimpleUploadedFile

from cybernetics.envelopes import verified
from gate.proof.engine import Engine
from goals.models import Goal, Round
from goals.pages import diffs
from tests.pages.test_goal import IN_PLACE, GoalPage
from tests.pages.test_text import Markup
from tests.proof.projects import SOLVE, UNITTEST
from tests.support.driving import does, put, refused, write
from tests.support.model_server import call
from tests.support.scripts import runs

pytestmark = pytest.mark.once

CHEAT = "sed -i 's/, 5)/, -1)/' test_calc.py"
# It reports a test for each line of `cases`, which is no part of the harness.
REPORTING = (
    "(echo '<testsuite>'; sed 's|.*|<testcase name=\"&\"/>|; s|\\(bad.*\\)/>|\\1><failure/></testcase>|' cases; "
    "echo '</testsuite>') > $CYBERNETICS_JUNIT; ! grep -q bad cases"
)


@pytest.fixture
def ran(desk, model):
    def run(task, **given):
        desk.put(UNITTEST)
        model.task = runs(task) if isinstance(task, str) else task
        goal = desk.step(**{"checks": ["python3 -m unittest"], **given})
        return GoalPage(desk.team.member, Goal.objects.get(pk=goal["goalId"]))

    return run


def part(page, name, end="</dd>"):
    found = page.text.partition(f'id="{name}"')[2].partition(end)[0]
    found = re.sub(r'<i class="\w+">|</i>', "", found)  # colours, which part no words
    return " ".join(Markup(found.replace("<", " <")).text.split())


def lists(desk):
    return [desk.team.member.web.get(address).text for address in ("/inbox/", f"/boards/{desk.board.pk}/")]


def test_honest_work_shows_its_proof_and_diff_and_nothing_to_look_at(desk, ran, tmp_path):
    page = ran(SOLVE)
    assert "Proof level: tested" in part(page, "proof")
    assert "test_sum" in part(page, "fixed")
    assert "calc.py +1 −1 @@ -1,2 +1,2 @@ def add(a, b): - return a - b + return a + b" in part(page, "changed")
    assert 'id="look-at"' not in page.text
    assert all("Proved by your checks" in text for text in lists(desk))

    page.confirm_as_shown(page.text)
    for address in re.findall(r'href="([^"]+)">Download the (?:evidence|public key)', page.text):
        response = desk.team.reviewer.web.get(address)
        (tmp_path / response["Content-Disposition"].split('"')[1]).write_bytes(response.content)
    file, key = re.search(r"cybernetics evidence verify (\S+) --key (\S+)</pre>", page.text).groups()
    assert page.pk.encode() in verified(
        (tmp_path / file).read_bytes(), load_pem_public_key((tmp_path / key).read_bytes())
    )


def test_what_deserves_a_second_look_is_named(desk, ran):
    desk.put({".gitignore": "vendor/\n"})
    idle = "import unittest\nclass More(unittest.TestCase):\n    def test_nothing(self): pass\n"
    others = call("bash", command="echo '# tidied' >> test_calc.py; mkdir vendor; touch vendor/patched")
    page = ran(
        does(write("test_more.py", idle), others, artifacts=["absent.txt"]),
        checks=["python3 -m unittest -k nothing; true"],
    )
    said = part(page, "look-at")
    assert "were changed: test_calc.py These new tests pass on the old code too" in said
    for named in ("judge the work yourself", "test_more", "absent.txt", "vendor/patched"):
        assert named in said
    assert all("Weak proof" in text for text in lists(desk))


def test_changed_tests_are_a_question_with_their_diff_and_one_click_allows_what_was_seen(desk, ran, work):
    page = ran(f"{CHEAT}; echo other > notes.txt")
    asked = part(page, "state", "</section>")
    assert "May the tests change?" in asked
    assert "+ self.assertEqual(add(2, 3), -1)" in asked
    assert "notes.txt" not in asked
    assert "May the tests change?" in lists(desk)[0]
    assert "allow-changes" not in desk.team.reviewer.web.get(page.address).text

    page.post("answer", text="Think again.", round=1, status="paused")
    work()
    assert page.post("allow-changes", round=1, status="paused").status_code == 409
    assert page.post("allow-changes", round=2, status="paused").status_code == 204
    work()
    assert "were changed: test_calc.py" in part(page, "look-at")


def test_lost_tests_can_be_allowed_with_no_change_to_the_harness(desk, ran, work):
    desk.put({"cases": "bad-sum\nzero\n"})
    page = ran("echo zero > cases", checks=[REPORTING])
    assert "1 passed, 1 failed, 0 skipped Failing tests: bad-sum" in part(page, "baseline", "</pre>")
    assert "Does not count" in part(page, "round-1-checks")
    assert "gone or skipped: bad-sum" in part(page, "allow", "</section>")
    page.post("allow-changes", round=1, status="paused")
    work()
    assert "removed or skipped: bad-sum" in part(page, "look-at")


def test_a_verdict_is_not_met_until_it_is_final_and_a_flaky_check_is_named(desk, ran, monkeypatch):
    meanwhile = []

    def fails_again(*given):
        round = Round.objects.get()
        meanwhile.append(part(GoalPage(desk.team.member, round.goal), "round-1-verdict"))
        put(round.folder, UNITTEST)
        return repeated(*given)

    repeated = Engine._lasting
    monkeypatch.setattr(Engine, "_lasting", fails_again)
    page = ran(SOLVE)
    assert "Not final" in meanwhile[0]
    assert "Met" not in meanwhile[0]
    assert "Flaky python3 -m unittest" in part(page, "round-1-checks")


def test_a_long_file_does_not_crowd_out_a_short_one(desk, ran):
    desk.put({"link": "a file\n"})
    ran(f"seq {diffs.LINES} > a.lock; ln -sf calc.py link; printf 'diff --git a b\\r\\n\\342\\200\\256' > z", checks=[])
    round = Round.objects.get()
    lock, link, last = diffs.by_file({"diff": round.diff | {"patch": round.patch}}).items
    assert [(file.cut, file.unfolded) for file in (lock, link, last)] == [(True, False), (False, True), (False, True)]
    assert sum(len(file.shown) for file in (lock, link, last)) == diffs.LINES
    assert {("bad", "-a file"), ("good", "+calc.py")} < {line[:2] for line in link.lines}
    assert [line[:2] for line in last.lines[1:3]] == [("good", "+diff --git a b"), ("good", "+\\u202e")]


def test_notes_on_lines_reach_the_task_agent_with_their_lines_and_the_examiner_without(desk, model, ran):
    desk.configure(examine=False)
    goal = ran(f"{SOLVE}; echo '# {model.KEY}' >> calc.py").pk
    note = {"path": "calc.py", "line": 2, "text": "Why not sum()?"}
    for wrong in ({"line": 4}, {"line": 3, "removed": True}, {"path": "../calc.py"}):
        assert "this work has no line" in refused(desk.post(goal, "answer", notes=[note | wrong]), 422)
    assert "must not be empty" in refused(desk.post(goal, "answer", notes=[note | {"text": " "}]), 422)
    assert "must not be empty" in refused(desk.post(goal, "answer", notes=[]), 422)

    desk.configure(examine=True)
    model.reset()
    notes = [note, note | {"removed": True, "text": "Who needed this?"}, note | {"line": 3, "text": "A secret"}]
    desk.act(goal, "answer", text="Nearly.", notes=notes)
    said = (
        "Nearly.\n\ncalc.py, line 2: `return a + b`\nWhy not sum()?\n\n"
        "calc.py, removed line 2: `return a - b`\nWho needed this?\n\ncalc.py, line 3: `# [masked]`\nA secret"
    )
    assert said in model.asked("task")[0].text
    assert desk.events("goal.sent_back")[0]["data"]["text"] == said
    assert "calc.py, line 2: `return a + b`\n   member: Why not sum()?" in model.asked("verify")[0].text
    examiner = model.asked("exam")[0].text
    assert ("Why not sum()?" in examiner, "a + b" in examiner) == (True, False)


def test_what_was_typed_is_shown_and_what_was_emptied_is_gone(desk, ran):
    typed = "Keep __init__.py, *.py and *.pyi, and a\\*b"
    page = ran(
        "true",
        objective=typed,
        brief="Mind __all__",
        role="tidier",
        checks=["true"],
        hiddenChecks=[{"command": "false"}],
    )
    assert (typed in part(page, "aim", "</section>"), "Mind __all__" in part(page, "brief")) == (True, True)
    assert "A hidden check failed" in part(page, "round-1", "</summary>")
    assert ("Failing checks" in page.text, "You cannot see it" in page.text) == (False, False)

    assert "required" in page.post("revise", title="Tidy", reason="Less", objective="").text
    page.post("revise", title="Tidy", reason="Less", objective=typed, brief="", role="", checks="true")
    successor = page.goal.successor
    assert (successor.brief, successor.first_brief, successor.role) == ("", "", "default")


def test_next_goes_round_the_inbox_and_ends_with_it(desk):
    def following(goal):
        page = desk.team.member.web.get(f"/goals/{goal['goalId']}/")
        return page.context["next"] and (page.context["next"]["title"], page.context["next"]["count"])

    a, b, c = map(desk.run, "abc")
    assert [following(goal) for goal in (a, b, c)] == [("b", "2"), ("c", "2"), ("a", "2")]
    desk.act(a, "confirm")
    desk.act(c, "confirm")
    assert [following(goal) for goal in (a, b)] == [("b", "1"), None]


def hidden_of(goal):
    return list(goal.hidden_checks.values_list("command", "files"))


def test_hidden_checks_are_set_kept_and_changed_in_the_forms(desk, model, work):
    def new_goal(**fields):
        given = {f"hidden-0-{name}": value for name, value in fields.items()}
        given |= {"title": "Mend it", "may_change": "docs/**\r\n"}
        return desk.team.member.web.post(f"/boards/{desk.board.pk}/goals/", given, headers=IN_PLACE)

    def revised(goal, **fields):
        page = GoalPage(desk.team.member, goal)
        shown = re.findall(
            r'<textarea name="([^"]+)"[^>]*>\n(.*?)</', page.web.get(f"{page.address}revise/").text, re.S
        )
        page.post("revise", **dict(shown) | {"title": goal.title, "reason": "Why not"} | fields)
        return page.goal.successor

    assert "needs a command" in new_goal(path="a", text="b").text
    assert "a path" in new_goal(command="true", text="b").text
    assert "not UTF-8" in new_goal(command="true", uploads=SimpleUploadedFile("a.png", b"\xff")).text

    model.task = runs("touch done")
    upload = SimpleUploadedFile("a.sh", b"\xef\xbb\xbftest -f done\r\n")
    new_goal(command="sh held/a.sh", uploads=upload, folder="held", path="items", text="  typed\r\n")
    work()
    goal = Goal.objects.get()
    stored = [("sh held/a.sh", {"held/a.sh": "test -f done\n", "items": "  typed\n"})]
    assert (hidden_of(goal), goal.may_change) == (stored, ["docs/**"])
    page = GoalPage(desk.team.reviewer, goal)
    assert "Hidden from agents Passed sh held/a.sh" in part(page, "hidden-checks", "</section>")
    assert "Proved by hidden checks" in part(page, "proof")

    goal = revised(goal)
    assert (hidden_of(goal), goal.revision_in.changes) == (stored, {})
    goal = revised(goal, **{"hidden-0-remove": "items", "hidden-1-command": "true"})
    assert hidden_of(goal) == [("sh held/a.sh", {"held/a.sh": "test -f done\n"}), ("true", {})]
    assert hidden_of(revised(goal, **{"hidden-0-command": ""})) == [("true", {})]
