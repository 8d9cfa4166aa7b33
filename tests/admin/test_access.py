"""Who gets which page, and that nothing of another organisation shows."""

import re
from decimal import Decimal

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.test import Client
from django.urls import reverse

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.providers import add_price, add_provider
from cybernetics.models import Event, ModelPrice, Organisation, Provider, User
from cybernetics.web.admin_base import ActionAdmin, ReadOnlyAdmin
from goals.models import Goal, Revision, Round
from goals.tool import ToolArguments, use_tool
from relay.models import RelayDecision
from tests.admin.forms import Form, errors_of, list_url, url_of

READ_ONLY = (Goal, Round, Revision, RelayDecision)


def populate(organisation, word, url):
    """One row for each page, with `word` in its name."""
    board = create_board(organisation, f"<b>{word}</b>", actor=TERMINAL)
    first = use_tool(board, ToolArguments(action="start", title=f"<b>{word}</b>"), actor=TERMINAL)["goalId"]
    use_tool(board, ToolArguments(action="revise", goal_id=first, objective=word, reason=word), actor=TERMINAL)
    return [
        organisation,
        organisation.config,
        board,
        add_provider(organisation, word, kind="openai-compatible", base_url=url, allow_private=True, actor=TERMINAL),
        add_price(organisation, f"{word}/small", input=Decimal(1), output=Decimal(2), actor=TERMINAL),
        Goal.objects.get(pk=first),
        Round.objects.get(goal=first),
        Revision.objects.get(previous=first),
        RelayDecision.objects.create(board=board, path="question-card", outcome="rejected", elapsed_ms=5),
    ]


@pytest.fixture
def ours(team, model, own_server):
    return populate(team.organisation, "ours", own_server.url)


@pytest.fixture
def theirs(neighbour, model, own_server):
    return populate(neighbour, "theirs", own_server.url)


def pages_of(rows):
    return [url for row in rows for url in (list_url(type(row)), url_of(row))]


def test_every_page_saves_through_actions_or_not_at_all():
    admin.autodiscover()
    assert admin.site.check(None) == []
    assert all(isinstance(page, ActionAdmin | ReadOnlyAdmin) for page in admin.site._registry.values())
    assert all(isinstance(admin.site.get_model_admin(model), ReadOnlyAdmin) for model in READ_ONLY)


def test_an_admin_sees_their_own_and_nothing_else(team, ours, theirs):
    lists = [list_url(model) for model in admin.site._registry if model is not User]
    for url in {"/admin/", *lists, *pages_of(ours), list_url(Provider, "add"), list_url(ModelPrice, "add")}:
        response = team.admin.web.get(url, follow=True)
        html = response.content.decode()
        assert response.status_code == 200, url
        assert not re.search(f"theirs|Next door|{theirs[5].pk}|<b>ours", html), url
        assert not re.search(r"<style|\sstyle=|\son[a-z]+=|<script(?![^>]*\ssrc=)", html), url


def test_the_operator_sees_all(team, ours, theirs):
    for url in pages_of([*ours, *theirs, team.member.user]):
        assert team.operator.web.get(url).status_code == 200, url
    html = team.operator.web.get(list_url(Goal)).content.decode()
    assert "ours" in html
    assert "theirs" in html


@pytest.mark.parametrize("who", ["member", "reviewer"])
def test_others_get_nothing_whatever_django_thinks_of_them(team, ours, who):
    person = getattr(team, who)
    User.objects.filter(pk=person.user.pk).update(is_staff=True)
    count = Event.objects.count()
    config = team.organisation.config
    for url in ["/admin/", *pages_of(ours), url_of(config, "preview"), url_of(config, "models")]:
        assert person.web.post(url, {"hard_gate": ""}).url.startswith("/admin/login/"), url
        assert person.web.get(url).url.startswith("/admin/login/"), url
    assert person.web.get("/admin/login/").status_code == 403
    assert Event.objects.count() == count


def test_an_admin_of_another_organisation_finds_nothing(team, ours, neighbour):
    web, config = team.outsider.web, team.organisation.config
    count = Event.objects.count()
    for url in [url_of(row, view) for row in ours for view in ("change", "history", "delete")]:
        assert (web.get(url).status_code, web.post(url, {"post": "yes"}).status_code) == (404, 404), url
    assert web.post(url_of(config, "preview")).status_code == 404
    assert web.get(url_of(config, "models"), {"provider": "ours"}).status_code == 404

    web.post(list_url(Provider), {"action": "test_connection", "_selected_action": ours[3].pk})
    filtered = web.get(list_url(Provider), {"organisation__id__exact": team.organisation.pk})
    assert not re.search(r"\bours\b", filtered.content.decode())

    form = Form(team.outsider, list_url(ModelPrice, "add"))
    refused = form.send(organisation=team.organisation.pk, model="ours/small", input="1", output="1")
    assert list(errors_of(refused)) == ["organisation"]
    assert Event.objects.count() == count


def test_users_are_the_operators_alone(team):
    assert team.admin.web.get(list_url(User)).status_code == 403
    assert team.admin.web.post(url_of(team.member.user)).status_code == 404
    assert team.admin.web.get(url_of(team.member.user, "history")).status_code == 404


def test_not_even_the_operator_changes_the_record(team, ours):
    for row in (row for row in ours if isinstance(row, READ_ONLY)):
        for url in (url_of(row), url_of(row, "delete"), list_url(type(row), "add")):
            assert team.operator.web.post(url, {"post": "yes"}).status_code == 403, url
    assert team.operator.web.post(url_of(team.organisation, "delete"), {"post": "yes"}).status_code == 403


def test_history_is_the_audit_log(team, ours):
    Form(team.admin, url_of(team.organisation)).save(name="Renamed")
    audit = reverse("audit", args=[Organisation.objects.get(name="Renamed").slug])
    assert all(team.admin.web.get(url_of(row, "history")).url.startswith(audit) for row in ours)
    assert not LogEntry.objects.exists()


def test_admin_takes_no_password_itself(team):
    team.admin.user.set_password("correct horse battery")
    team.admin.user.save()
    web, credentials = Client(), {"username": team.admin.user.username, "password": "correct horse battery"}

    sign_in = web.post("/admin/login/?next=/admin/", credentials).url
    assert sign_in == f"{reverse('account_login')}?next=/admin/"
    assert web.get("/admin/").status_code == 302

    assert web.post(sign_in, credentials | {"login": credentials["username"]}).url == "/admin/"
    assert web.get("/admin/").status_code == 200
