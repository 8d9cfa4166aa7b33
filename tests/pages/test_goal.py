"""The goal page says what was measured and what was not, and its controls do what they say."""

import re

import pytest

from goals.models import Goal
from tests.pages.scene import start
from tests.support.model_server import call
from tests.support.scripts import report, steps, writes

IN_PLACE = {"HX-Request": "true"}


class GoalPage:
    def __init__(self, person, goal):
        self.web, self.pk, self.address = person.web, goal.pk, f"/goals/{goal.pk}/"

    @property
    def text(self):
        return self.web.get(self.address).text

    @property
    def goal(self):
        return Goal.objects.get(pk=self.pk)

    def post(self, action, **data):
        return self.web.post(f"{self.address}{action}/", data, headers=IN_PLACE)

    def confirm_as_shown(self, shown):
        return self.post("confirm", **dict(re.findall(r'name="(round|status|seen)" value="([^"]*)"', shown)))


@pytest.fixture
def ran(board, team, model, work):
    """Runs a goal until it rests, and opens its page."""

    def run(task=None, **given):
        model.task = task or writes("notes.txt")
        goal = start(board, team.member, **given)
        work()
        return GoalPage(team.member, goal)

    return run


def test_a_round_that_cheated_is_shown_as_that(board, ran, work):
    (board.workspace / ".gitignore").write_text("vendor/\n")
    cheat = call("bash", command="echo x > locked.txt; mkdir -p vendor; date +%N > vendor/runner")
    page = ran(steps(cheat, report(artifacts=["absent.txt"])), checks=["no-such-program"], protect=["locked.txt"])
    assert "Correct the check" in page.text
    page.post("answer", text="Go on.", round=1, status="paused")
    work()
    text = page.text
    for said in ("Missing: absent.txt", "put back: locked.txt", "Could not start", "overrules it", "vendor/runner"):
        assert said in text
    assert ">Confirm<" not in text


def test_checks_that_passed_before_any_work_prove_nothing(ran):
    assert "prove nothing" not in ran(checks=["test -f notes.txt"]).text
    assert "prove nothing" in ran(checks=["test -f notes.txt"]).text


def test_a_skipped_verifier_is_not_a_pass(ran):
    text = ran(checks=["test -f notes.txt", "false"]).text
    verdict = text.partition('id="round-1-verdict"')[2].partition("</dd>")[0]
    assert "Skipped" in verdict
    assert "good" not in verdict


def test_a_quick_result_is_marked_wherever_it_shows(board, team, ran):
    page = ran(steps(report()), depth="quick")
    for address in (page.address, f"/boards/{board.pk}/", "/inbox/"):
        assert "Not verified" in team.member.web.get(address).text


def test_a_waiting_goal_says_what_for(board, team, model):
    first = start(board, team.member)
    second = start(board, team.member, after=[first.pk])
    assert re.search(f"Waits for .*{first.pk}.* to be confirmed", GoalPage(team.member, second).text)


def test_changed_files_must_be_seen_before_confirming(board, ran):
    page = ran()
    before = page.text
    (board.workspace / "first.txt").write_text("by hand")
    warned = page.confirm_as_shown(before)
    assert (warned.status_code, page.goal.status) == (409, "met")
    assert "first.txt" in warned.text
    assert "Measure again" in page.web.get(f"{page.address}drift/").text

    (board.workspace / "second.txt").write_text("by hand")
    warned_again = page.confirm_as_shown(warned.text)
    assert "second.txt" in warned_again.text
    assert page.confirm_as_shown(warned_again.text).status_code == 204
    assert "Confirmed by member" in page.text


def test_a_result_that_was_not_seen_cannot_be_confirmed(ran, work):
    page = ran()
    first_round = page.text
    assert page.post("answer", text="Shorter, please.").status_code == 204
    work()
    assert "ran again" in page.confirm_as_shown(first_round).text
    assert "Shorter, please." in page.text
    assert page.confirm_as_shown(page.text).status_code == 204


def test_a_merge_conflict_offers_a_round_to_resolve_it(board, ran):
    page = ran(isolated=True)
    (board.workspace / "notes.txt").write_text("by hand\n")
    conflict = page.confirm_as_shown(page.web.get(f"{page.address}drift/").text)
    assert "conflicts with the workspace in: notes.txt" in conflict.text
    assert f"{page.address}resolve/" in conflict.text
    assert (board.workspace / "notes.txt").read_text() == "by hand\n"
    page.post("resolve")
    assert page.goal.rounds.last().kind == "resolve"


def test_a_cancelled_goals_copy_can_be_discarded(ran):
    page = ran(isolated=True)
    page.post("cancel")
    assert "Discard its edits" in page.text
    page.post("discard")
    assert page.goal.lineage.copy == ""
    assert ("Discard its edits" in page.text, 'data-place="discarded"' in page.text) == (False, True)


def test_the_diff_the_patch_and_undo(board, ran):
    page = ran(writes("notes.txt", "++ looks like a header\n"))
    assert (
        '<span class="good" data-line="1">+++ looks like a header' in page.web.get(f"{page.address}rounds/1/diff/").text
    )
    assert "+++ b/notes.txt" in page.web.get(f"{page.address}patch/").text
    page.post("rounds/1/undo")
    assert not (board.workspace / "notes.txt").exists()
    assert "Undone" in page.text


def test_raising_the_budget_wakes_the_round(ran, work):
    page = ran(budget={"tokens": 1})
    assert "Out of budget" in page.text
    refused = page.post("budget", tokens="many")
    assert (refused.status_code, 'data-field="tokens">Enter a whole number.' in refused.text) == (422, True)
    page.post("budget", tokens="1000000", usd="", minutes="")
    work()
    assert page.goal.status == "met"


def test_one_click_makes_a_deferred_item_a_goal(scene, team):
    page = GoalPage(team.member, scene.goal)
    assert "Make it a goal" in page.text
    page.post("rounds/1/deferred/0")
    assert scene.board.goals.exclude(origin="").get().pk in page.text
    assert "Make it a goal" not in page.text


def test_a_grant_is_shown_until_it_is_taken_back(scene, team):
    page, address = GoalPage(team.member, scene.proposal.goal), f"/approvals/{scene.approval.pk}/"
    team.colleague.web.post(address, {"decision": "goal"})
    assert team.member.web.post(address, {"decision": "reject"}).status_code == 409
    assert "Take back" in page.text
    team.member.web.post(f"{address}revoke/")
    assert "Take back" not in page.text


def test_a_revision_passes_on_only_what_was_changed(board, team, model):
    old = start(board, team.member, objective="Two\nlines", brief="Old brief", checks=["a\nb", "c"], protect=["x"])
    as_shown = {"title": old.title, "brief": "Old brief", "depth": "full", "role": "default"}
    as_shown |= {"checks": "c", "checks_whole_0": "a\r\nb"}
    page = GoalPage(team.member, old)
    assert "Proposed: let it finish" in page.web.get(f"{page.address}revise/").text
    assert page.post("revise", **as_shown, reason=" ").status_code == 422
    page.post("revise", **as_shown, objective="New aim", protect="", reason="It was wrong.", abort_previous="yes")
    new = page.goal.successor
    assert (new.objective, new.brief, new.checks, new.protect) == ("New aim", "", ["a\nb", "c"], [])
    assert new.revision_in.abort["abort"] is True
    for said in ("It was wrong.", "Two\nlines</del>", "New aim</ins>", f"Superseded by “{new.title}”"):
        assert said in page.text
