import json

import pytest
from django.conf import settings

from cybernetics.actions.boards import create_board
from cybernetics.masking import Masker
from cybernetics.models import Board, Event
from gate.sandbox import Backend, Mode
from gate.workspace import site_of
from tests.support.driving import ok
from tests.support.scripts import runs

SECRET = "hunter2"
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBgkq\nhkiG9w0BAQEFAASC\n-----END KEY-----\n"


@pytest.fixture
def whole(team):
    (data := team.root / "data").mkdir()
    return {
        "setup": "make deps\nmake data",
        "setupNetwork": True,
        "variables": {"MODE": "staging"},
        "secrets": {"TOKEN": SECRET},
        "readPaths": [str(data)],
        "network": False,
        "hosts": ["*.example.com", "example.org:8443"],
    }


@pytest.fixture
def change(team, board):
    return lambda **environment: team.admin.api.patch(f"/boards/{board.pk}", environment=environment)


def site(board):
    return site_of(board, folder=board.workspace, private=board.data_folder / "site", mode=Mode.WRITE)


def test_a_new_board_takes_an_environment_and_gives_it_back_without_secrets(team, whole):
    made = ok(team.admin.api.post("/boards", title="B", standingChecks=["make test"], environment=whole))
    address = f"/boards/{made['id']}"

    assert (made["environment"], made["standingChecks"]) == (whole | {"secrets": {"TOKEN": "[masked]"}}, ["make test"])
    assert ok(team.admin.api.get(address)) == made
    for other in (team.member, team.reviewer, team.agent):
        assert ok(other.api.get(address))["environment"] == made["environment"] | {"variables": {"MODE": "[masked]"}}
    events = team.admin.api.get(f"{address}/events").text
    assert ("TOKEN" in events, SECRET in events, "staging" in events) == (True, False, False)
    reached = site(Board.objects.get())
    assert (reached.variables, list(reached.hosts)) == ({"MODE": "staging", "TOKEN": SECRET}, whole["hosts"])


def test_what_is_left_out_stays_and_null_removes(board, change, whole):
    before = ok(change(**whole))["environment"]
    after = ok(change(hosts=["Example.NET", "example.net"], variables={"EMPTY": ""}))["environment"]
    assert after == before | {"hosts": ["example.net"], "variables": {"EMPTY": "", "MODE": "staging"}}

    ok(change(variables={"MODE": None, "NEVER_THERE": None}, secrets={"TOKEN": None, "EMPTY": "now-a-secret"}))
    assert site(board).variables == {"EMPTY": "now-a-secret"}


def test_sending_back_what_was_read_changes_nothing(team, board, change, whole):
    ok(change(setup=f"login {SECRET}", variables={"URL": f"db://me:{SECRET}@db"}))
    read = ok(change(secrets=whole["secrets"], readPaths=whole["readPaths"], hosts=whole["hosts"]))
    (team.root / "data").rmdir()
    events = Event.objects.count()

    assert SECRET not in json.dumps(read)
    assert ok(change(**read["environment"])) == read
    assert (Event.objects.count(), site(board).variables) == (events, {"TOKEN": SECRET, "URL": f"db://me:{SECRET}@db"})


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"hosts": ["https://example.com/"]}, "hosts: A host has no https://"),
        ({"hosts": "example.com"}, "hosts"),
        ({"host": ["example.com"]}, "host"),
        ({"readPaths": ["/etc"]}, "readPaths"),
        ({"variables": {"1ST": "x"}}, "is not a name"),
        ({"variables": {"PORT": 80}}, "PORT"),
        ({"variables": {"TOKEN": "other"}}, "Give it once"),
        ({"variables": {"COPY": SECRET}}, "Enter it as a secret"),
        ({"variables": {"NUL": "a\0b"}}, "cannot be stored"),
        ({"secrets": {"PIN": "1234"}}, "too short to mask"),
        ({"secrets": {"NEW": "[masked]"}}, "Give the value itself"),
        ({"secrets": {f"TOKEN={SECRET}": SECRET}}, "is not a name"),
        ({"setup": "x" * 10_001}, "setup is too long"),
    ],
)
def test_a_refused_request_stores_nothing(team, board, whole, bad, cause):
    before, events = ok(team.admin.api.get(f"/boards/{board.pk}")), Event.objects.count()
    folders = set(settings.HOME.glob("*/*"))
    body = {"title": "Renamed", "environment": whole | bad}
    for refused in (team.admin.api.patch(f"/boards/{board.pk}", body), team.admin.api.post("/boards", body)):
        assert refused.status_code in (413, 422)
        assert cause in refused.json()["detail"]
        assert SECRET not in refused.text
    assert ok(team.admin.api.get(f"/boards/{board.pk}")) == before
    assert (Board.objects.count(), Event.objects.count(), set(settings.HOME.glob("*/*"))) == (1, events, folders)


def test_a_bad_title_undoes_the_environment(team, board, whole):
    assert team.admin.api.patch(f"/boards/{board.pk}", title=" ", environment=whole).status_code == 422
    assert (site(board).variables, site(board).hosts) == ({}, ())


def test_a_secret_does_not_become_plain_by_its_mask(board, change):
    ok(change(secrets={"TOKEN": SECRET}))
    assert change(variables={"TOKEN": "[masked]"}).status_code == 422


def test_only_an_admin_gives_a_new_board_an_environment(team):
    assert team.member.api.post("/boards", title="B", environment={"network": True}).status_code == 403
    assert not Board.objects.exists()


def test_short_secrets_and_those_of_several_lines_are_masked_in_output(team, member, model, change):
    ok(change(secrets={"TOKEN": SECRET, "KEY": KEY}))
    model.task = runs('echo "$TOKEN"; echo "$KEY"; echo $KEY; echo "$KEY" | sed -n 2p')
    goal = member.run(checks=['echo "is $TOKEN"'])

    assert goal["rounds"][0]["checks"][0]["output"].strip() == "is [masked]"
    told = next(request.results[0] for request in model.requests if request.results)
    assert (told.count("[masked]"), "MIIE" in told, SECRET in told) == (4, False, False)
    assert Masker.of(team.organisation.pk).clean(json.dumps(KEY.strip())) == '"[masked]"'


def test_a_server_that_cannot_enforce_hosts_says_so(team, board, monkeypatch):
    monkeypatch.setattr("gate.workspace.detect_backend", lambda: Backend.LANDLOCK)
    assert "bubblewrap" in ok(team.admin.api.get(f"/boards/{board.pk}"))["hostsProblem"]
    assert "bubblewrap" in team.admin.web.get(f"/boards/{board.pk}/settings/").text


def test_suggestions(team):
    board = create_board(team.organisation, "B", workspace=team.root, actor=team.admin.actor)
    address = f"/boards/{board.pk}/suggestions"
    assert ok(team.member.api.get(address)) == {"setup": "", "checks": []}
    (team.root / "Makefile").write_text("test:\n\ttrue\n")
    assert ok(team.member.api.get(address)) == {"setup": "", "checks": ["make test"]}
