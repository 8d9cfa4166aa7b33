"""A first visit leads to a first met goal, and a board says at a glance where its goals stand."""

import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from cybernetics.config import settings_of
from cybernetics.models import Board, Provider
from goals.projections.inbox import MOST_COUNTED
from tests.pages.crowd import crowd
from tests.pages.test_cost import listed
from tests.pages.test_goal import IN_PLACE
from tests.pages.test_review import part
from tests.support.model_server import call
from tests.support.scripts import runs, steps


def step(person):
    return re.findall(r'id="step-(\w+)" aria-current', person.web.get("/?organisation=team").text)


def connect(person, **given):
    return person.web.post("/orgs/team/model/", given, headers=IN_PLACE)


@pytest.mark.once
@pytest.mark.processes
def test_one_step_at_a_time_from_no_model_to_a_met_goal(team, model, settings, work, monkeypatch):
    monkeypatch.setattr(model, "models", ["session"])
    settings.DEFAULT_MODEL, settings.SERVER_PROVIDERS = "", {}
    operator, member = team.operator, team.member
    assert step(operator) == step(member) == ["model"]
    asked = member.web.get("/").text
    assert ("Ask admin." in asked, "api_key" in asked) == (True, False)
    member.web.post("/demo/", {"organisation": "team"})
    work()

    own = {"kind": "openai-compatible", "base_url": model.url, "model": "session"}
    assert "private address" in connect(team.admin, **own).text
    assert "API key" in connect(team.admin, kind="openai", model="any").text
    assert "must not be empty" in connect(operator, **own | {"model": " "}, allow_private="on").text
    assert not Provider.objects.exists()
    assert connect(operator, **own, allow_private="on")["HX-Redirect"] == "/"
    assert (step(member), step(team.reviewer)) == (["board"], [])

    address = member.web.post("/boards/", {"organisation": "team", "title": "Mine"}).url
    assert step(member) == ["files"]
    assert "Add your project’s files" in member.web.get(address).text
    member.web.post(f"{address}upload/", {"files": SimpleUploadedFile("a", b"")})
    assert step(member) == ["goal"]
    assert f'href="{address}?new-goal"' in member.web.get(f"{address}files/").text
    assert 'id="new-goal" open' in member.web.get(f"{address}?new-goal").text

    model.task = runs("touch b")
    member.web.post(f"{address}goals/", {"title": "Add b", "checks": "test -f b"})
    assert step(member) == ["met"]
    work()
    assert Board.objects.get(title="Mine").goals.get().status == "met"
    assert step(member) == []


def test_with_a_provider_only_the_model_is_asked_for(team, model, settings, monkeypatch):
    monkeypatch.setattr(model, "models", ["org/small"])
    settings.DEFAULT_MODEL = ""
    home = team.admin.web.get("/").text
    (provider,) = re.findall(r'name="provider"><option>(\w+)', home)
    assert "api_key" not in home
    connect(team.admin, provider=provider, model=f"{provider}/org/small")
    assert settings_of(team.organisation.pk).session_model == f"{provider}/org/small"


def test_a_model_that_fails_its_test_is_saved_only_when_asked_again(team, model, settings, monkeypatch):
    settings.DEFAULT_MODEL, settings.SERVER_PROVIDERS = "", {}
    monkeypatch.setattr(model, "models", ["large-2", "small-2"])
    own = {"kind": "openai-compatible", "base_url": model.url, "model": "small2", "allow_private": "on"}
    assert "tick the box" in connect(team.operator, kind=own["kind"], base_url=model.url, model="any").text
    assert "did not pass a test" in connect(team.operator, **own | {"base_url": f"{model.url}/wrong"}).text
    asked = connect(team.operator, **own).text
    assert "does not list “small2”. The nearest: small-2, large-2" in asked
    assert f'id="{re.search("form=.([a-z-]+)", asked)[1]}"' in team.operator.web.get("/").text
    assert (step(team.operator), Provider.objects.exists()) == (["model"], False)

    connect(team.operator, **own, anyway="yes")
    assert "does not list" in connect(team.operator, provider="compatible", model="other").text
    assert settings_of(team.organisation.pk).session_model == "compatible/small2"


def test_the_board_at_a_glance_and_an_approval_is_not_running(desk, model):
    def glance():
        return part(web.get(address), "glance", "</nav>").partition(">")[2].strip()

    web, address = desk.team.member.web, f"/boards/{desk.board.pk}/"
    paused, met, confirmed, _cancelled, failed = (goal.pk for goal in crowd(desk.board, desk.team.member.user, 5))
    model.task = steps(call("bash", command="true", network=True, reason="To fetch it"))
    asking = desk.run(isolated=True)["goalId"]
    running = desk.start(isolated=True)
    desk.start("Held back", after=[met])
    assert glance() == "4 Needs you 1 Running 1 Done"
    links = re.findall(r'data-in-place href="(\?status=[^"]+)', web.get(address).text)
    assert [set(listed(web.get(address + link))) for link in links] == [
        {paused, met, failed, asking},
        {running},
        {confirmed},
    ]
    assert listed(web.get(f"{address}?status=running")) == []
    assert "4 Needs you 0 Landed 1 Running" in part(web.get("/"), "glance", "</nav>")
    assert "Needs approval" in part(web.get(f"/goals/{asking}/"), "goal-head", "</div>")

    crowd(desk.board, desk.team.member.user, 2 * MOST_COUNTED)
    assert glance().startswith("99+ Needs you")
