"""The home page, the board and the inbox."""

import re

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.members import add_member
from cybernetics.actions.organisations import create_organisation
from cybernetics.models import Board
from gate.sandbox import detect_backend
from goals.actions.archive import archive_board
from tests.pages.crowd import crowd
from tests.support.model_server import fail, say
from tests.support.scripts import steps


def test_with_no_model_home_says_how_to_connect_one_and_the_demo_is_labelled(team, settings):
    settings.DEFAULT_MODEL = ""
    home = team.member.web.get("/").text
    assert "Connect a model" in home
    assert f">{detect_backend()}<" in home.lower()
    goal = team.member.web.post("/demo/", {"organisation": team.organisation.slug}).url
    for address in (goal, f"/boards/{Board.objects.get(is_demo=True).pk}/"):
        assert ">Scripted model<" in team.reviewer.web.get(address).text


def test_home_remembers_the_organisation(board, team):
    other = create_organisation("zeta", actor=TERMINAL)
    add_member(other, team.member.user.username, "reviewer", actor=TERMINAL)
    elsewhere = create_board(other, "Elsewhere", actor=TERMINAL)
    assert elsewhere.pk not in team.member.web.get("/").text
    team.member.web.get("/?organisation=zeta")
    home = team.member.web.get("/").text
    assert (elsewhere.pk in home, board.pk in home, "Create board" in home) == (True, False, False)
    assert team.colleague.web.get("/?organisation=zeta").status_code == 404


def test_the_form_starts_a_goal_with_all_that_it_says(board, team, model):
    form = {"title": "Tidy", "checks": "true\r\n\r\nls\r\n", "protect": "tests/**", "isolated": "yes", "tokens": "900"}
    assert team.member.web.post(f"/boards/{board.pk}/goals/", {**form, "protect": "../up"}).status_code == 422
    assert not board.goals.exists()
    team.member.web.post(f"/boards/{board.pk}/goals/", {**form, "objective": "", "depth": "", "usd": ""})
    goal = board.goals.get()
    assert (goal.objective, goal.checks, goal.protect) == ("Tidy", ["true", "ls"], ["tests/**"])
    assert (goal.lineage.isolated, goal.lineage.budget_tokens) == (True, 900)
    assert ">Focus<" in team.member.web.get(f"/boards/{board.pk}/").text
    assert ">Focus<" not in team.colleague.web.get(f"/boards/{board.pk}/").text


def test_the_pill_names_its_source_and_the_hint_follows_the_input_policy(board, team, model):
    def after(mode):
        team.member.web.post(f"/boards/{board.pk}/control-mode/", {"mode": mode})
        text = team.member.web.get(f"/boards/{board.pk}/").text
        return re.findall(r"Inherited|This board’s override|Control mode: \w+|next step|next turn", text)

    assert after("on") == ["This board’s override", "Control mode: On", "next step"]
    team.admin.api.patch(f"/orgs/{team.organisation.slug}/config", {"inputPolicy": "queue", "allGoalsMode": True})
    assert after("off") == ["This board’s override", "Control mode: Off"]
    assert after("inherit") == ["Inherited", "Control mode: On", "next turn"]


def test_a_failed_turn_shows_its_cause_and_can_be_sent_again(board, team, model, work):
    web, address = team.member.web, f"/boards/{board.pk}/"
    model.session = steps(fail(401, "The key was revoked"))
    web.post(f"{address}say/", {"text": "Hello"})
    work()
    failed = web.get(address).text
    assert "The key was revoked" in failed

    model.session = steps(say("Hello **again**"))
    web.post(re.search(r'id="send-again" method="post" action="([^"]+)"', failed)[1])
    work()
    answered = web.get(address).text
    assert "<strong>again</strong>" in answered
    assert "Send again" not in answered


def test_the_inbox_holds_and_counts_what_waits_until_it_is_answered(scene, team):
    def inbox(person):
        text = person.web.get("/inbox/").text
        return re.search(r"<title>(.*?) ·", text)[1], re.findall(r'<section class="stack tight" id="(\w+)"', text)

    assert inbox(team.colleague) == ("(4) Inbox", ["approvals", "questions", "proposals", "met"])
    assert f"{team.agent.actor.name}’s agent proposes a revision" in team.colleague.web.get("/inbox/").text
    assert inbox(team.reviewer) == inbox(team.outsider) == ("Inbox", [])
    team.member.web.post(f"/approvals/{scene.approval.pk}/", {"decision": "reject"})
    team.member.web.post(f"/boards/{scene.board.pk}/say/", {"text": "No"})
    assert inbox(team.colleague) == ("(2) Inbox", ["proposals", "met"])
    team.member.web.post(f"/proposals/{scene.proposal.pk}/", {"decision": "accept"})
    team.member.web.post(f"/goals/{scene.goal.pk}/confirm/", {"round": 1})
    assert inbox(team.colleague) == ("Inbox", [])


def test_an_archived_board_can_be_read_and_waits_for_nobody(board, team):
    crowd(board, team.member.user, 5)
    archive_board(board, actor=team.admin.actor)
    assert "Nothing waits" in team.member.web.get("/inbox/").text
    assert board.pk not in team.member.web.get("/").text
    assert board.pk in team.member.web.get("/?archived=1").text
    page = team.member.web.get(f"/boards/{board.pk}/").text
    assert ("Goal 1" in page, 'id="composer"' in page) == (True, False)


def test_the_control_tab_leads_to_every_run(scene, team):
    text = team.reviewer.web.get(f"/boards/{scene.board.pk}/?tab=control").text
    assert {int(pk) for pk in re.findall(r'id="run-(\d+)"', text)} == {run.pk for run in scene.board.runs.all()}
    assert ("0 running" in text, "Needs approval" in text) == (True, True)
