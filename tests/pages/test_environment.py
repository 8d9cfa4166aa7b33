"""A board's suggestions, its settings form, and refused hosts."""

import re

import pytest

from cybernetics.models import Board, Event
from gate.actions import configure_board
from gate.sandbox import Backend
from gate.workspace import environment_of
from goals.models import Goal, Round
from tests.admin.forms import Form
from tests.support.driving import ok

SECRET = "secret-of-the-board"
SCRIPT = "for part in a b; do\n  make $part\ndone"


@pytest.fixture
def project(board):
    (board.workspace / "package.json").write_text('{"scripts": {"test": "jest"}, "devDependencies": {"jest": "*"}}')
    return f"/boards/{board.pk}/"


@pytest.fixture
def form(team, board):
    return lambda: Form(team.admin, f"/boards/{board.pk}/settings/")


def values(board):
    return {variable.name: variable.value for variable in board.variables.all()}


def shown(page):
    return {"shown": re.search(r'name="shown" value="(\w+)"', page.text)[1]}


def test_an_admin_takes_the_suggestions_with_one_click(team, board, project):
    team.admin.web.post(f"{project}suggestions/", shown(team.admin.web.get(project)))

    taken = ok(team.admin.api.get(f"/boards/{board.pk}"))
    suggested = ok(team.admin.api.get(f"/boards/{board.pk}/suggestions"))
    assert (taken["environment"]["setup"], taken["environment"]["setupNetwork"]) == (suggested["setup"], True)
    assert taken["standingChecks"] == ["npm test"]
    assert "Suggested" not in team.admin.web.get(project).text


def test_suggestions_replace_nothing_and_are_taken_only_as_shown(team, board, project):
    stale = shown(team.admin.web.get(project))
    configure_board(board, actor=team.admin.actor, setup_command="make deps")
    assert team.admin.web.post(f"{project}suggestions/", stale).status_code == 409

    team.admin.web.post(f"{project}suggestions/", shown(team.admin.web.get(project)))
    environment = environment_of(board)
    assert (environment.setup_command, environment.setup_network) == ("make deps", False)
    assert Board.objects.get().standing_checks == ["npm test"]


def test_a_member_uses_suggested_checks_for_a_goal(team, project, model):
    page = team.member.web.get(project).text
    assert 'name="suggested_check" value="npm test"' in page
    assert ("An admin can take these" in page, "Use these suggestions" in page) == (True, False)
    team.member.web.post(f"{project}goals/", {"title": "Mend", "suggested_check": "npm test", "checks": "true"})
    assert Goal.objects.get().checks == ["npm test", "true"]


def test_a_set_up_that_could_not_download_is_not_offered(team, board, project, monkeypatch):
    monkeypatch.setattr("gate.workspace.detect_backend", lambda: Backend.LANDLOCK)
    page = team.admin.web.get(project).text
    assert ("bubblewrap" in page, "Use these suggestions" in page) == (True, False)
    configure_board(board, actor=team.admin.actor, network=True)
    assert "Use these suggestions" in team.admin.web.get(project).text


def test_a_board_with_nothing_to_suggest_shows_nothing(team, board):
    assert "Suggested" not in team.admin.web.get(f"/boards/{board.pk}/").text


def test_the_form_saves_and_removes(board, form):
    form().save(
        setup="cd app\r\nmake",
        standing_checks="make test\r\n\r\nmake lint",
        hosts="Example.com",
        variables="MODE=a=b\r\nOLD = 1",
        secret_name="TOKEN",
        secrets=SECRET,
    )
    saved = environment_of(board)
    assert (saved.setup_command, saved.setup_network, saved.hosts) == ("cd app\nmake", True, ["example.com"])
    assert Board.objects.get().standing_checks == ["make test", "make lint"]
    assert values(board) == {"MODE": "a=b", "OLD": "1", "TOKEN": SECRET}
    assert SECRET not in form().html

    form().save(variables="MODE=a=b", remove_TOKEN="on")
    assert values(board) == {"MODE": "a=b"}


def test_saved_unchanged_it_changes_nothing_and_an_edit_keeps_the_rest(team, board, form):
    events = Event.objects.count()
    form().save()
    assert Event.objects.count() == events

    variables = {"LINES": "one\ntwo", "PADDED": " x "}
    given = {"standing_checks": [SCRIPT, "true"], "setup_command": "a\nb", "secrets": {"TOKEN": SECRET}}
    configure_board(board, actor=team.admin.actor, variables=variables, **given)
    events = Event.objects.count()
    form().save()
    assert Event.objects.count() == events

    form().save(standing_checks="make", variables="LINES=[masked]\r\nPADDED= x \r\nNEW=1")
    assert Board.objects.get().standing_checks == ["make", SCRIPT]
    assert values(board) == variables | {"NEW": "1", "TOKEN": SECRET}


def test_two_admins_do_not_overwrite_each_other(board, form):
    slower = form()
    form().save(hosts="example.com", variables="A=1")
    slower.save(variables="B=2")
    assert (environment_of(board).hosts, values(board)) == (["example.com"], {"A": "1", "B": "2"})


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"hosts": "https://example.com"}, "hosts"),
        ({"variables": "MODE"}, "variables"),
        ({"variables": "1ST=x"}, "variables"),
        ({"secrets": "1234"}, "secrets"),
        ({"secret_name": ""}, "secret_name"),
        ({"read_paths": "/etc"}, "read_paths"),
        ({"standing_checks": "true\n" * 101}, "standing_checks"),
    ],
)
def test_an_error_stands_beside_its_field_and_typed_text_is_kept(board, form, typed, field):
    events = Event.objects.count()
    refused = form().send(**{"setup": "make deps", "secret_name": "TOKEN", "secrets": SECRET} | typed)
    assert list(refused.context["form"].errors) == [field]
    assert ("make deps</textarea>" in refused.text, SECRET in refused.text) == (True, False)
    assert Event.objects.count() == events


def test_an_admin_allows_a_refused_host_from_its_round(team, board, member):
    goal_id = member.start()
    Round.objects.update(refused_hosts=["example.com", "example.org:8443"])
    address = f"/goals/{goal_id}/"
    assert ok(team.member.api.get(address[:-1]))["rounds"][0]["refusedHosts"] == ["example.com", "example.org:8443"]
    assert team.member.web.get(address).text.count("Ask an admin to allow it") == 2

    for _ in range(2):
        allowed = team.admin.web.post(f"/boards/{board.pk}/hosts/", {"host": "example.com", "goal": goal_id})
    page = team.admin.web.get(address).text
    assert (allowed.url, environment_of(board).hosts) == (address, ["example.com"])
    assert re.findall(r'name="host" value="(.*?)"', page) == ["example.org:8443"]
    assert "Allowed on this board" in page
