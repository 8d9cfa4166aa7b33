"""Forms keep what was typed, and say what is wrong beside its field."""

import html
import re

import pytest

from cybernetics.errors import Invalid
from cybernetics.web.forms import placed
from goals.models import Goal
from tests.admin.forms import Form
from tests.pages.scene import start
from tests.support.driving import UNMET, refused

IN_PLACE = {"HX-Request": "true"}
SCRIPT = "for each in a b; do\n  test -f $each\ndone"


@pytest.mark.parametrize(
    ("edits", "checks"),
    [
        ({}, [SCRIPT, "true"]),
        ({"checks": "true\r\nfalse"}, ["true", "false", SCRIPT]),
        ({"checks_whole_0": "cd src\r\nmake"}, ["true", "cd src\nmake"]),
        ({"checks_whole_0": ""}, ["true"]),
    ],
)
def test_revising_keeps_a_check_of_several_lines_whole(board, team, model, edits, checks):
    old = start(board, team.member, title="Two\nlines", brief="A\nB", checks=[SCRIPT, "true"], protect=["a", "b"])
    Form(team.member, f"/goals/{old.pk}/revise/").save(reason="Again", **edits)
    new = Goal.objects.get(parent=old)
    assert (new.checks, list(new.revision_in.changes)) == (checks, ["checks"] if edits else [])


@pytest.mark.parametrize(("text", "notes"), [("Use tabs.", ["Use tabs."]), (" ", [])])
def test_continue_takes_along_the_note_above_it(team, member, model, text, notes):
    model.verify = UNMET
    goal = Goal.objects.get(pk=member.step()["goalId"])
    form = re.search(
        r'<form class="form" id="answer-1".*?</form>', team.member.web.get(f"/goals/{goal.pk}/").text, re.S
    )
    assert '<button class="button primary" name="continue"' in form[0]
    team.member.web.post(f"/goals/{goal.pk}/answer/", {"text": text, "continue": "1"})
    assert (goal.rounds.count(), list(goal.lineage.amendments.values_list("text", flat=True))) == (2, notes)


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"usd": "0"}, "usd", "It must be greater than 0."),
        ({"tokens": "1" + "0" * 13}, "tokens", "It can be at most 1,000,000,000,000."),
        ({"protect": "tests/**, run.sh"}, "protect", "“tests/**, run.sh” would be read as one path."),
        ({"may_change": "/etc"}, "may_change", "The path '/etc' is absolute."),
        ({"checks": "x" * 10_001}, "checks", "This field is too long"),
        ({"hidden-0-command": "true", "hidden-0-text": "x", "hidden-0-path": ""}, "hidden-0-path", "Give the file"),
        ({"hidden-0-command": "true", "hidden-0-path": "../x", "hidden_checks": ""}, "hidden_checks", "“../x” is not"),
    ],
)
def test_a_refusal_names_its_field_to_the_page_and_not_to_the_person(board, team, model, typed, field, words):
    reply = team.member.web.post(f"/boards/{board.pk}/goals/", {"title": "T", **typed}, headers=IN_PLACE)
    assert f'data-field="{field}">{words}' in html.unescape(reply.text)


@pytest.mark.parametrize("message", ["Name the variable.", "name.txt is too long.", "roles: It exists."])
def test_a_refusal_that_names_no_field_stays_as_it_is(message):
    assert placed(Invalid(message), ["name"]) == (None, message)


def test_a_comma_is_fine_in_braces_in_brackets_and_inside_a_name(board, team, model):
    globs = ["{a.py,b.py}", "src/{x,{y.c,z.c}}/**", "one[,] two.txt", "data,v", "my notes/*"]
    assert start(board, team.member, protect=globs).protect == globs


def test_a_goal_that_the_months_budget_stops_says_who_can_raise_that(team, desk):
    desk.configure(monthlyBudgetTokens=1)
    goal = desk.run()
    assert "An admin can raise it" in refused(desk.post(goal, "budget", tokens=10**8), 409)
    assert "An admin can raise the monthly budget" in team.member.web.get(f"/goals/{goal['goalId']}/").text


def test_a_goals_own_budget_can_be_raised_while_both_are_spent(desk):
    desk.configure(monthlyBudgetTokens=1)
    goal = desk.act(desk.run(budget={"tokens": 1}), "budget", tokens=10**6)
    assert (goal["budget"]["tokens"], goal["paused"]["reason"]) == (10**6, "budget")
